#include "heap.h"
#include "unit.h"

enum {
	KEYS = 23,
	LARGEST_HEAP = 90, /* five levels, with every size of the last group of children on the way */
};

/* Keys repeat, and some are negative. */
static int64_t key_of(size_t value)
{
	return (int64_t)((value + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 20) % KEYS - KEYS / 2;
}

/* `held` says by value which entries the heap has. */
static void pop_and_check(min_heap *heap, bool *held, size_t values)
{
	struct heap_entry entry = heap_pop(heap);
	assert_true(held[entry.value]);
	assert_int_equal(entry.key, key_of(entry.value));
	held[entry.value] = false;
	for (size_t value = 0; value < values; value++)
		assert_true(!held[value] || key_of(value) >= entry.key);
}

TEST(a_heap_of_any_size_gives_each_entry_once_and_the_lowest_first)
{
	for (size_t size = 1; size <= LARGEST_HEAP; size++) {
		min_heap heap = {0};
		bool held[2 * LARGEST_HEAP] = {0};
		for (size_t value = 0; value < 2 * size; value++) {
			if (value >= size)
				pop_and_check(&heap, held, 2 * size);
			heap_push(&heap, key_of(value), value);
			held[value] = true;
		}
		for (size_t left = size; left > 0; left--)
			pop_and_check(&heap, held, 2 * size);
		assert_false(heap_has_below(&heap, INT64_MAX));
		free(heap.items);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_heap_of_any_size_gives_each_entry_once_and_the_lowest_first),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
