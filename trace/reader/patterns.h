/* A job calls the same operators with the same shapes in every step. Each such pair of a name and its
 * arguments is held once, and a row has only its number. */
#pragma once

#include "intern.h"
#include "trace.h"

/* A zeroed one is empty. */
struct patterns {
	struct intern_table table; /* each key is a name's number, and then the arguments */
	struct buffer key;
};

void patterns_done(struct patterns *patterns);

/* Returns a number from 1, or 0 if the pair is new and there is no room for it. */
uint32_t patterns_add(struct patterns *patterns, uint32_t name, struct trace_bytes args);

static inline struct trace_bytes pattern_args(const struct patterns *patterns, uint32_t pattern)
{
	const struct interned *key = &patterns->table.keys.items[pattern - 1];
	return (struct trace_bytes){(const char *)key->data + sizeof(uint32_t), key->size - sizeof(uint32_t)};
}
