/* Numbers distinct byte strings from 0, in order of first sight. With an array beside it, indexed by that
 * number, it is a hash map from any key. A zeroed table is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alloc.h"

struct interned {
	const char *data; /* followed by a NUL, and never moved */
	uint32_t size, hash;
};

struct intern_table {
	ARRAY(struct interned) keys;
	size_t held_bytes; /* about how much memory the table uses */
	uint32_t *slots;   /* a key's number + 1 */
	size_t slot_count;
};

void intern_done(struct intern_table *table);

/* Returns the key's number. That of a new key is the count of keys before the call. */
uint32_t intern(struct intern_table *table, const void *key, size_t bytes);

bool intern_find(const struct intern_table *table, const void *key, size_t bytes, uint32_t *ret_number);

/* Yields the address of an ARRAY's item, first appending zeroed items until it exists. */
#define ARRAY_AT(array, index)                                                                               \
	({                                                                                                   \
		__auto_type grown_ = (array);                                                                \
		size_t at_ = (index);                                                                        \
		while (grown_->count <= at_)                                                                 \
			ARRAY_PUSH(grown_);                                                                  \
		&grown_->items[at_];                                                                         \
	})
