#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

#include "sorter.h"
#include "unit.h"

struct item {
	struct sort_record record;
	uint8_t filler[];
};

static uint64_t scramble(uint64_t i)
{
	return (i + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 20;
}

/* Some are larger than a window on a run, and a few than the whole memory. */
static size_t filler_bytes(uint64_t i)
{
	return i % 1000 == 0 ? 70000 : i % 100 == 0 ? 3001 : i % 13;
}

static struct sorter *filled(size_t memory_bytes, uint64_t count)
{
	struct sorter *sorter = sorter_new(memory_bytes);
	for (uint64_t i = 0; i < count; i++) {
		struct sort_key key = {scramble(i) % 500, scramble(i) % 7, i};
		struct item *item = sorter_add(sorter, key, sizeof *item + filler_bytes(i));
		memset(item->filler, (uint8_t)i, filler_bytes(i));
	}
	return sorter;
}

static void check_order(struct sorter *sorter, uint64_t count)
{
	uint64_t seen = 0, previous = 0;
	sorter_rewind(sorter);
	for (const struct item *item; (item = sorter_next(sorter)); seen++) {
		struct sort_key key = item->record.key;
		uint64_t rank = (key.major * 7 + key.minor) * count + key.tie + 1;
		assert_true(rank > previous);
		previous = rank;
		size_t bytes = filler_bytes(key.tie);
		assert_int_equal(item->record.bytes, sizeof *item + bytes);
		assert_true(!bytes || (item->filler[0] == (uint8_t)key.tie &&
		                       item->filler[bytes - 1] == (uint8_t)key.tie));
	}
	assert_null(sorter_next(sorter));
	assert_int_equal(seen, count);
	assert_int_equal(sorter_result(sorter, &(struct error){0}), 0);
}

TEST(sorts_the_same_in_any_amount_of_memory_and_again)
{
	const size_t memories[] = {16 << 10, 256 << 10, SORTER_DEFAULT_BYTES};
	const uint64_t counts[] = {0, 1, 25, 20000};
	for (size_t i = 0; i < COUNT_OF(memories) * COUNT_OF(counts); i++) {
		uint64_t count = counts[i % COUNT_OF(counts)];
		struct sorter *sorter = filled(memories[i / COUNT_OF(counts)], count);
		check_order(sorter, count);
		check_order(sorter, count);
		sorter_free(sorter);
	}
}

TEST(a_full_disk_is_an_error_with_a_remedy)
{
	struct rlimit before;
	getrlimit(RLIMIT_FSIZE, &before);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, before.rlim_max});
	struct sorter *sorter = filled(16 << 10, 5000);
	sorter_rewind(sorter);
	setrlimit(RLIMIT_FSIZE, &before);
	struct error err;
	assert_null(sorter_next(sorter));
	assert_int_equal(sorter_result(sorter, &err), -EFBIG);
	assert_non_null(strstr(err.text, "TMPDIR"));
	sorter_free(sorter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sorts_the_same_in_any_amount_of_memory_and_again),
		cmocka_unit_test(a_full_disk_is_an_error_with_a_remedy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
