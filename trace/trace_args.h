/* Looks into an event's arguments: MessagePack keys and values in turn, as the job gave them. Whatever
 * follows a malformed entry is ignored. */
#pragma once

#include "trace.h"

/* MessagePack's type bytes. The widths of each type follow one another, doubling. */
enum {
	PACKED_FIXMAP = 0x80,
	PACKED_FIXARRAY = 0x90,
	PACKED_FIXSTR = 0xa0,
	PACKED_FLOAT32 = 0xca,
	PACKED_UINT8 = 0xcc,
	PACKED_INT8 = 0xd0,
	PACKED_INT64 = 0xd3,
	PACKED_STR8 = 0xd9,
	PACKED_ARRAY16 = 0xdc,
	PACKED_MAP16 = 0xde,
	PACKED_NEGATIVE_FIXINT = 0xe0,
};

/* Takes one whole value off `rest`. */
static inline bool trace_packed_next(struct trace_bytes *rest, struct trace_bytes *ret_value)
{
	if (rest->size == 0)
		return false;
	uint8_t type = rest->data[0];
	size_t size = type < PACKED_FIXMAP             ? 1
	              : (type & 0xe0) == PACKED_FIXSTR ? 1u + (type & 31)
	                                               : pack_value_bytes(rest->data, rest->size);
	if (size == 0 || size > rest->size)
		return false;
	*ret_value = (struct trace_bytes){rest->data, size};
	*rest = (struct trace_bytes){rest->data + size, rest->size - size};
	return true;
}

/* Takes the first entry off `rest`. The key and the value are each one whole MessagePack value. */
static inline bool trace_args_next(struct trace_bytes *rest, struct trace_bytes *ret_key,
                                   struct trace_bytes *ret_value)
{
	return trace_packed_next(rest, ret_key) && trace_packed_next(rest, ret_value);
}

/* The text of a packed string; its data is NULL if the value is of another type. */
static inline struct trace_bytes trace_packed_text(struct trace_bytes value)
{
	uint8_t type = value.size ? value.data[0] : 0;
	size_t header = (type & 0xe0) == PACKED_FIXSTR                 ? 1
	                : type >= PACKED_STR8 && type < PACKED_ARRAY16 ? 1 + (1 << (type - PACKED_STR8))
	                                                               : 0;
	return header ? (struct trace_bytes){value.data + header, value.size - header}
	              : (struct trace_bytes){0};
}

/* False unless the value is an integer that fits. */
static inline bool trace_packed_int(struct trace_bytes value, int64_t *ret_number)
{
	uint8_t type = value.size ? value.data[0] : PACKED_FIXSTR;
	*ret_number = type < PACKED_FIXMAP ? type : type - 256;
	if (type < PACKED_UINT8 || type > PACKED_INT64)
		return type < PACKED_FIXMAP || type >= PACKED_NEGATIVE_FIXINT;
	uint64_t bits = type >= PACKED_INT8 && (value.data[1] & 0x80) ? UINT64_MAX : 0;
	for (size_t i = 1; i < value.size; i++)
		bits = bits << 8 | (uint8_t)value.data[i];
	*ret_number = (int64_t)bits;
	return type >= PACKED_INT8 || bits <= INT64_MAX;
}

/* Turns a whole list, or map, into its items. False, and no change, if the value is of another type. */
static inline bool trace_packed_enter(struct trace_bytes *value, bool map)
{
	uint8_t type = value->data[0], type16 = map ? PACKED_MAP16 : PACKED_ARRAY16;
	size_t header = (type & 0xf0) == (map ? PACKED_FIXMAP : PACKED_FIXARRAY) ? 1
	                : type == type16                                         ? 3
	                : type == type16 + 1                                     ? 5
	                                                                         : 0;
	*value = (struct trace_bytes){value->data + header, value->size - header};
	return header != 0;
}

/* The packed value of `key`, of size 0 if there is none. It allocates nothing, and serves to group by. */
struct trace_bytes trace_arg_packed(struct trace_bytes args, const char *key);

/* False if there is no such key. For one that is nearly always absent, this is far quicker than a look-up. */
bool trace_args_may_have(struct trace_bytes args, const char *key);

/* The value of `key`, or NULL. It lasts until `storage` is used again, and no longer than `args`. */
const msgpack_object *trace_arg(struct trace_bytes args, const char *key, struct unpacked *storage);

/* A missing key or a value of another type gives the fallback, or NULL data. */
int64_t trace_arg_int(struct trace_bytes args, const char *key, int64_t fallback);
double trace_arg_double(struct trace_bytes args, const char *key, double fallback);
struct trace_bytes trace_arg_text(struct trace_bytes args, const char *key);
