#include "trace_args.h"

struct trace_bytes trace_arg_packed(struct trace_bytes args, const char *key)
{
	size_t size = args.size ? strlen(key) : 0;
	for (struct trace_bytes packed_key, value; trace_args_next(&args, &packed_key, &value);) {
		struct trace_bytes text = trace_packed_text(packed_key);
		if (text.data && text.size == size && memcmp(text.data, key, size) == 0)
			return value;
	}
	return (struct trace_bytes){0};
}

bool trace_args_may_have(struct trace_bytes args, const char *key)
{
	if (args.size == 0)
		return false;
	size_t size = strlen(key);
	const char *end = args.data + args.size;
	for (const char *at = args.data; (at = memchr(at, key[0], (size_t)(end - at))); at++)
		if ((size_t)(end - at) >= size && memcmp(at, key, size) == 0)
			return true;
	return false;
}

const msgpack_object *trace_arg(struct trace_bytes args, const char *key, struct unpacked *storage)
{
	struct trace_bytes value = trace_arg_packed(args, key);
	return value.size && unpack(storage, value.data, value.size) ? &storage->root : NULL;
}

int64_t trace_arg_int(struct trace_bytes args, const char *key, int64_t fallback)
{
	int64_t value;
	return trace_packed_int(trace_arg_packed(args, key), &value) ? value : fallback;
}

double trace_arg_double(struct trace_bytes args, const char *key, double fallback)
{
	struct trace_bytes value = trace_arg_packed(args, key);
	uint8_t type = value.size ? value.data[0] : PACKED_FIXSTR;
	if (type >= PACKED_FIXMAP && type < PACKED_NEGATIVE_FIXINT &&
	    (type < PACKED_FLOAT32 || type > PACKED_INT64))
		return fallback;
	/* Only containers are allocated, so no zone is needed. */
	msgpack_object number = {.type = MSGPACK_OBJECT_NIL};
	msgpack_unpack(value.data, value.size, NULL, &(msgpack_zone){0}, &number);
	return object_double(&number, NULL, fallback);
}

struct trace_bytes trace_arg_text(struct trace_bytes args, const char *key)
{
	return trace_packed_text(trace_arg_packed(args, key));
}
