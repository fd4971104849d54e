#include "intern.h"

#define XXH_INLINE_ALL /* most keys are a few bytes, for which the call would cost more than the hash */
#include <xxhash.h>

enum {
	FIRST_SLOTS = 64,
	BYTES_BESIDE_KEY = 64, /* its entry, its slots and the allocator's header */
};

void intern_done(struct intern_table *table)
{
	for (size_t i = 0; i < table->keys.count; i++)
		free((char *)table->keys.items[i].data);
	free(table->keys.items);
	free(table->slots);
	*table = (struct intern_table){0};
}

/* The slot that holds the key, or the empty one where it would go. */
static uint32_t *find_slot(const struct intern_table *table, const void *key, size_t bytes, uint32_t hash)
{
	for (size_t at = hash;; at++) {
		uint32_t *slot = &table->slots[at & (table->slot_count - 1)];
		if (*slot == 0)
			return slot;
		const struct interned *known = &table->keys.items[*slot - 1];
		if (known->hash == hash && known->size == bytes &&
		    (!bytes || memcmp(known->data, key, bytes) == 0))
			return slot;
	}
}

static void grow(struct intern_table *table)
{
	free(table->slots);
	table->slot_count = MAX(table->slot_count * 2, FIRST_SLOTS);
	table->slots = xcalloc(table->slot_count, sizeof *table->slots);
	for (size_t i = 0; i < table->keys.count; i++) {
		const struct interned *key = &table->keys.items[i];
		*find_slot(table, key->data, key->size, key->hash) = i + 1;
	}
}

uint32_t intern(struct intern_table *table, const void *key, size_t bytes)
{
	if (table->keys.count >= table->slot_count / 2)
		grow(table);
	uint32_t hash = XXH3_64bits(key, bytes);
	uint32_t *slot = find_slot(table, key, bytes, hash);
	if (*slot == 0) {
		*ARRAY_PUSH(&table->keys) = (struct interned){xmemdup(key, bytes), bytes, hash};
		*slot = table->keys.count;
		table->held_bytes += bytes + BYTES_BESIDE_KEY;
	}
	return *slot - 1;
}

bool intern_find(const struct intern_table *table, const void *key, size_t bytes, uint32_t *ret_number)
{
	uint32_t slot = table->slot_count ? *find_slot(table, key, bytes, XXH3_64bits(key, bytes)) : 0;
	if (slot)
		*ret_number = slot - 1;
	return slot != 0;
}
