#include "patterns.h"

enum {
	MAX_HELD_BYTES = 2 << 20,
	MAX_ARGS_BYTES = 4096,
};

void patterns_done(struct patterns *patterns)
{
	intern_done(&patterns->table);
	buffer_done(&patterns->key);
}

uint32_t patterns_add(struct patterns *patterns, uint32_t name, struct trace_bytes args)
{
	if (name == TRACE_NAME_EXCESS || args.size > MAX_ARGS_BYTES)
		return 0;
	struct buffer *key = &patterns->key;
	key->size = 0;
	buffer_add(key, &name, sizeof name);
	buffer_add(key, args.data, args.size);
	if (patterns->table.held_bytes < MAX_HELD_BYTES)
		return intern(&patterns->table, key->data, key->size) + 1;
	uint32_t index;
	return intern_find(&patterns->table, key->data, key->size, &index) ? index + 1 : 0;
}
