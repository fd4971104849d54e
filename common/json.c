#include "json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "text.h"

void json_string(struct buffer *out, const char *text, size_t bytes)
{
	char *next = buffer_room(out, bytes * 6 + 3);
	*next++ = '"';
	for (size_t i = 0, length; i < bytes; i += MAX(length, 1)) {
		uint32_t code = (uint8_t)text[i];
		length = code < 0x80 ? 1 : utf8_sequence(text + i, bytes - i, &code);
		if (length == 0) {
			next = stpcpy(next, "\\ufffd");
		} else if (length > 1 && code >= 0xa0) {
			next = mempcpy(next, text + i, length);
		} else if (code < 0x20 || code >= 0x7f) {
			next += sprintf(next, "\\u%04x", code);
		} else {
			if (code == '"' || code == '\\')
				*next++ = '\\';
			*next++ = (char)code;
		}
	}
	*next++ = '"';
	out->size = next - out->data;
}

void json_int(struct buffer *out, int64_t value)
{
	char digits[24], *first = digits + sizeof digits;
	uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
	do
		*--first = (char)('0' + rest % 10);
	while (rest /= 10);
	if (value < 0)
		*--first = '-';
	buffer_add(out, first, digits + sizeof digits - first);
}

void json_double(struct buffer *out, double value)
{
	if (!isfinite(value)) {
		buffer_add_text(out, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
		return;
	}
	char text[32];
	snprintf(text, sizeof text, "%.15g", value);
	if (strtod(text, NULL) != value)
		snprintf(text, sizeof text, "%.17g", value);
	buffer_add_text(out, text);
}

static void json_key(struct buffer *out, const msgpack_object *key)
{
	if (key->type == MSGPACK_OBJECT_STR) {
		json_object(out, key);
		return;
	}
	/* Containers as keys would be escaped again at each level, which grows without bound. */
	AUTO_BUFFER struct buffer text = {0};
	if (key->type != MSGPACK_OBJECT_ARRAY && key->type != MSGPACK_OBJECT_MAP)
		json_object(&text, key);
	json_string(out, text.data, text.size);
}

static void json_map(struct buffer *out, msgpack_object_map map)
{
	buffer_add_byte(out, '{');
	for (uint32_t i = 0; i < map.size; i++) {
		if (i)
			buffer_add_text(out, ", ");
		json_key(out, &map.ptr[i].key);
		buffer_add_text(out, ": ");
		json_object(out, &map.ptr[i].val);
	}
	buffer_add_byte(out, '}');
}

static void json_array(struct buffer *out, msgpack_object_array array)
{
	buffer_add_byte(out, '[');
	for (uint32_t i = 0; i < array.size; i++) {
		if (i)
			buffer_add_text(out, ", ");
		json_object(out, &array.ptr[i]);
	}
	buffer_add_byte(out, ']');
}

void json_object(struct buffer *out, const msgpack_object *value)
{
	switch (value->type) {
	case MSGPACK_OBJECT_BOOLEAN:
		buffer_add_text(out, value->via.boolean ? "true" : "false");
		break;
	case MSGPACK_OBJECT_POSITIVE_INTEGER:
	case MSGPACK_OBJECT_NEGATIVE_INTEGER:
		if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 > INT64_MAX)
			buffer_printf(out, "%" PRIu64, value->via.u64);
		else
			json_int(out, value->via.i64);
		break;
	case MSGPACK_OBJECT_FLOAT32:
	case MSGPACK_OBJECT_FLOAT64:
		json_double(out, value->via.f64);
		break;
	case MSGPACK_OBJECT_STR:
		json_string(out, value->via.str.ptr, value->via.str.size);
		break;
	case MSGPACK_OBJECT_ARRAY:
		json_array(out, value->via.array);
		break;
	case MSGPACK_OBJECT_MAP:
		json_map(out, value->via.map);
		break;
	default:
		buffer_add_text(out, "null");
	}
}
