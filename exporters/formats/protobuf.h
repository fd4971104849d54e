/* Appends fields in the wire format of Protocol Buffers. */
#pragma once

#include "buffer.h"
#include "text.h"
#include "varint.h"

enum proto_wire_type {
	PROTO_VARINT = 0,
	PROTO_FIXED64 = 1,
	PROTO_BYTES = 2,
	PROTO_FIXED32 = 5,
};

#define PROTO_FIELD_BYTES ((size_t)2 * VARINT_MAX_BYTES) /* the most for a tag and a number */

static inline void proto_varint(struct buffer *out, uint64_t value)
{
	char *end = varint_put(buffer_room(out, VARINT_MAX_BYTES), value);
	out->size = end - out->data;
}

/* These two write where there is known to be room, and return the end. */
static inline char *proto_put_number(char *next, uint32_t field, uint64_t value)
{
	return varint_put(varint_put(next, field << 3 | PROTO_VARINT), value);
}

/* The end is also the place of the mark that proto_close() takes. */
static inline char *proto_put_open(char *next, uint32_t field)
{
	next = varint_put(next, field << 3 | PROTO_BYTES);
	*next = 0;
	return next + 1;
}

static inline void proto_number(struct buffer *out, uint32_t field, uint64_t value)
{
	char *end = proto_put_number(buffer_room(out, PROTO_FIELD_BYTES), field, value);
	out->size = end - out->data;
}

/* `value` is a uint64_t or a double. */
static inline void proto_fixed64(struct buffer *out, uint32_t field, const void *value)
{
	proto_varint(out, field << 3 | PROTO_FIXED64);
	buffer_add(out, value, sizeof(uint64_t));
}

static inline void proto_bytes(struct buffer *out, uint32_t field, const char *data, size_t bytes)
{
	proto_varint(out, field << 3 | PROTO_BYTES);
	proto_varint(out, bytes);
	buffer_add(out, data, bytes);
}

/* Opens a field of a length not yet known, and returns the mark that proto_close() takes. */
static inline size_t proto_open(struct buffer *out, uint32_t field)
{
	char *end = proto_put_open(buffer_room(out, PROTO_FIELD_BYTES), field);
	out->size = end - out->data;
	return out->size;
}

/* Nearly every length fits the one byte that was left for it. */
static inline void proto_close(struct buffer *out, size_t mark)
{
	char length[VARINT_MAX_BYTES];
	size_t bytes = out->size - mark, more = varint_put(length, bytes) - length - 1;
	if (more) {
		buffer_room(out, more);
		memmove(out->data + mark + more, out->data + mark, bytes);
		memcpy(out->data + mark, length + 1, more);
		out->size += more;
	}
	out->data[mark - 1] = length[0];
}

/* Writes a string field. Bytes that are not UTF-8 become U+FFFD. */
static inline void proto_text(struct buffer *out, uint32_t field, const char *text, size_t bytes)
{
	size_t mark = proto_open(out, field);
	for (size_t i = 0, length; i < bytes; i += MAX(length, 1)) {
		length = utf8_sequence(text + i, bytes - i, &(uint32_t){0});
		if (length)
			buffer_add(out, text + i, length);
		else
			buffer_add_text(out, "\xef\xbf\xbd");
	}
	proto_close(out, mark);
}
