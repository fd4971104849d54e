#include "heap.h"

/* Each level of a descent waits for the one before. With four children there are half as many. */
enum {
	CHILDREN = 4
};

static size_t parent_of(size_t at)
{
	return (at - 1) / CHILDREN;
}

/* Puts the entry in the free place `at`, or in that of one of its ancestors. */
static void rise(struct heap_entry *items, size_t at, struct heap_entry entry)
{
	while (at && entry.key < items[parent_of(at)].key) {
		items[at] = items[parent_of(at)];
		at = parent_of(at);
	}
	items[at] = entry;
}

void heap_push(min_heap *heap, int64_t key, size_t value)
{
	ARRAY_PUSH(heap);
	rise(heap->items, heap->count - 1, (struct heap_entry){key, value});
}

/* Arithmetic takes the place of branches, which would be mispredicted half of the time. */
static size_t lowest_of_four(const struct heap_entry *items)
{
	size_t left = items[1].key < items[0].key;
	size_t right = 2 + (items[3].key < items[2].key);
	size_t takes_right = MIN(items[2].key, items[3].key) < MIN(items[0].key, items[1].key);
	return left + takes_right * (right - left);
}

static size_t lowest_from(const struct heap_entry *items, size_t first, size_t count)
{
	if (first + CHILDREN <= count)
		return first + lowest_of_four(items + first);
	size_t lowest = first;
	for (size_t at = first + 1; at < count; at++)
		if (items[at].key < items[lowest].key)
			lowest = at;
	return lowest;
}

/* The last entry nearly always belongs at the bottom. So the free place sinks all the way, and the entry
 * rises from there. */
struct heap_entry heap_pop(min_heap *heap)
{
	struct heap_entry *items = heap->items;
	struct heap_entry first = items[0];
	size_t count = --heap->count;
	size_t at = 0;
	while (CHILDREN * at + 1 < count) {
		size_t child = lowest_from(items, CHILDREN * at + 1, count);
		items[at] = items[child];
		at = child;
	}
	rise(items, at, items[count]);
	return first;
}
