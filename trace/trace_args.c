#include "trace_args.h"

enum {
	FIXSTR = 0xa0,
	STR8 = 0xd9,
	STR32 = 0xdb,
	FLOAT32 = 0xca,
	INT64 = 0xd3,
	NEGATIVE_FIXINT = 0xe0,
};

static bool take_value(struct trace_bytes *rest, struct trace_bytes *ret_value)
{
	size_t size = rest->size ? pack_value_bytes(rest->data, rest->size) : 0;
	if (size == 0)
		return false;
	*ret_value = (struct trace_bytes){rest->data, size};
	*rest = (struct trace_bytes){rest->data + size, rest->size - size};
	return true;
}

bool trace_args_next(struct trace_bytes *rest, struct trace_bytes *ret_key, struct trace_bytes *ret_value)
{
	return take_value(rest, ret_key) && take_value(rest, ret_value);
}

struct trace_bytes trace_packed_text(struct trace_bytes value)
{
	uint8_t type = value.size ? value.data[0] : 0;
	size_t header = (type & 0xe0) == FIXSTR         ? 1
	                : type >= STR8 && type <= STR32 ? 1 + (1 << (type - STR8))
	                                                : 0;
	return header ? (struct trace_bytes){value.data + header, value.size - header}
	              : (struct trace_bytes){0};
}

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

const msgpack_object *trace_arg(struct trace_bytes args, const char *key, struct unpacked *storage)
{
	struct trace_bytes value = trace_arg_packed(args, key);
	return value.size && unpack(storage, value.data, value.size) ? &storage->root : NULL;
}

/* Nil unless the value is a number. */
static msgpack_object number_of(struct trace_bytes value)
{
	msgpack_object number = {.type = MSGPACK_OBJECT_NIL};
	uint8_t type = value.size ? value.data[0] : FIXSTR;
	/* Only containers are allocated, so no zone is needed. */
	msgpack_zone unused = {0};
	if (type < 0x80 || type >= NEGATIVE_FIXINT || (type >= FLOAT32 && type <= INT64))
		msgpack_unpack(value.data, value.size, NULL, &unused, &number);
	return number;
}

int64_t trace_arg_int(struct trace_bytes args, const char *key, int64_t fallback)
{
	msgpack_object number = number_of(trace_arg_packed(args, key));
	return object_int(&number, NULL, fallback);
}

double trace_arg_double(struct trace_bytes args, const char *key, double fallback)
{
	msgpack_object number = number_of(trace_arg_packed(args, key));
	return object_double(&number, NULL, fallback);
}

struct trace_bytes trace_arg_text(struct trace_bytes args, const char *key)
{
	return trace_packed_text(trace_arg_packed(args, key));
}
