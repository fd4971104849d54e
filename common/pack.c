#include "pack.h"

#include <endian.h>

enum {
	ARRAY32 = 0xdd,
	MAP32 = 0xdf,
	CONTAINER32_BYTES = 5,
};

static int append(void *out, const char *bytes, size_t count)
{
	buffer_add(out, bytes, count);
	return 0;
}

static msgpack_packer after_key(struct buffer *out, const char *key)
{
	msgpack_packer packer = {out, append};
	if (key)
		msgpack_pack_str_with_body(&packer, key, strlen(key));
	return packer;
}

void pack_int(struct buffer *out, const char *key, int64_t value)
{
	msgpack_packer packer = after_key(out, key);
	msgpack_pack_int64(&packer, value);
}

void pack_double(struct buffer *out, const char *key, double value)
{
	msgpack_packer packer = after_key(out, key);
	msgpack_pack_double(&packer, value);
}

void pack_texts(struct buffer *out, const char *key, char *const *texts, size_t count)
{
	size_t list = pack_array(out, key);
	for (size_t i = 0; i < count; i++)
		pack_text(out, NULL, texts[i]);
	pack_close(out, list);
}

void pack_object(struct buffer *out, const char *key, const msgpack_object *value)
{
	msgpack_packer packer = after_key(out, key);
	msgpack_pack_object(&packer, value ? *value : (msgpack_object){.type = MSGPACK_OBJECT_NIL});
}

void pack_bool(struct buffer *out, const char *key, bool value)
{
	pack_object(out, key, &(msgpack_object){.type = MSGPACK_OBJECT_BOOLEAN, .via.boolean = value});
}

void pack_nil(struct buffer *out, const char *key)
{
	pack_object(out, key, NULL);
}

void pack_bytes(struct buffer *out, const char *key, const char *text, size_t bytes)
{
	msgpack_packer packer = after_key(out, key);
	msgpack_pack_str_with_body(&packer, text, bytes);
}

void pack_text(struct buffer *out, const char *key, const char *text)
{
	if (text)
		pack_bytes(out, key, text, strlen(text));
	else
		pack_nil(out, key);
}

static size_t open_container(struct buffer *out, const char *key, uint8_t type)
{
	after_key(out, key);
	buffer_add(out, (uint8_t[CONTAINER32_BYTES]){type}, CONTAINER32_BYTES);
	return out->size - CONTAINER32_BYTES;
}

size_t pack_map(struct buffer *out, const char *key)
{
	return open_container(out, key, MAP32);
}

size_t pack_array(struct buffer *out, const char *key)
{
	return open_container(out, key, ARRAY32);
}

void pack_close(struct buffer *out, size_t mark)
{
	uint32_t values = 0;
	for (size_t at = mark + CONTAINER32_BYTES, bytes;
	     (bytes = pack_value_bytes(out->data + at, out->size - at)); at += bytes)
		values++;
	uint32_t count = htobe32((uint8_t)out->data[mark] == MAP32 ? values / 2 : values);
	memcpy(out->data + mark + 1, &count, sizeof count);
}

/* For the type bytes from 0xc0: the width of the count that follows, the fixed bytes after that, and how
 * many values each counted item is (0 where bytes are counted). */
static const struct layout {
	uint8_t count_width, fixed_bytes, values_per_item;
} layouts[32] = {
	[0x04] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* bin */
	[0x07] = {1, 1, 0}, {2, 1, 0}, {4, 1, 0},                        /* ext */
	[0x0a] = {0, 4, 0}, {0, 8, 0},                                   /* float */
	[0x0c] = {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
	[0x10] = {0, 1, 0}, {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
	[0x14] = {0, 2, 0}, {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
	[0x19] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* str */
	[0x1c] = {2, 0, 1}, {4, 0, 1}, {2, 0, 2}, {4, 0, 2},             /* array, map */
};

/* msgpack-c allocates a container at its declared size before reading it, so sizes are proved first. */
size_t pack_value_bytes(const char *data, size_t bytes)
{
	uint64_t at = 0;
	for (uint64_t pending = 1; pending > 0; pending--) {
		if (at >= bytes || pending > bytes - at)
			return 0;
		uint8_t type = data[at++];
		if (type < 0x80 || type >= 0xe0)
			continue;
		if (type < 0xc0) {
			if (type >= 0xa0)
				at += type & 31;
			else
				pending += type < 0x90 ? (type & 15) * 2 : type & 15;
			continue;
		}
		struct layout layout = layouts[type - 0xc0];
		if (type == 0xc1 || layout.count_width > bytes - at)
			return 0;
		uint64_t count = 0;
		for (unsigned i = 0; i < layout.count_width; i++)
			count = count << 8 | (uint8_t)data[at++];
		pending += count * layout.values_per_item;
		at += layout.fixed_bytes + (layout.values_per_item ? 0 : count);
	}
	return at <= bytes ? at : 0;
}

size_t unpack(struct unpacked *out, const char *data, size_t bytes)
{
	if (out->zone)
		msgpack_zone_clear(out->zone);
	else
		out->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
	size_t length = pack_value_bytes(data, bytes);
	if (length && out->zone &&
	    msgpack_unpack(data, length, NULL, out->zone, &out->root) == MSGPACK_UNPACK_SUCCESS)
		return length;
	out->root.type = MSGPACK_OBJECT_NIL;
	return 0;
}

void unpacked_done(struct unpacked *unpacked)
{
	msgpack_zone_free(unpacked->zone);
	*unpacked = (struct unpacked){0};
}

static bool text_equals(const msgpack_object *value, const char *text)
{
	size_t bytes = strlen(text);
	return value && value->type == MSGPACK_OBJECT_STR && value->via.str.size == bytes &&
	       (bytes == 0 || memcmp(value->via.str.ptr, text, bytes) == 0);
}

const msgpack_object *object_get(const msgpack_object *object, const char *key)
{
	if (!key || !object)
		return object;
	for (uint32_t i = 0; object->type == MSGPACK_OBJECT_MAP && i < object->via.map.size; i++)
		if (text_equals(&object->via.map.ptr[i].key, key))
			return &object->via.map.ptr[i].val;
	return NULL;
}

static const msgpack_object *typed(const msgpack_object *object, const char *key, msgpack_object_type type)
{
	const msgpack_object *value = object_get(object, key);
	return value && value->type == type ? value : NULL;
}

int64_t object_int(const msgpack_object *object, const char *key, int64_t fallback)
{
	const msgpack_object *value = object_get(object, key);
	bool is_int = value && (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ||
	                        value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER);
	return is_int ? value->via.i64 : fallback;
}

double object_double(const msgpack_object *object, const char *key, double fallback)
{
	const msgpack_object *value = object_get(object, key);
	switch (value ? value->type : MSGPACK_OBJECT_NIL) {
	case MSGPACK_OBJECT_FLOAT32:
	case MSGPACK_OBJECT_FLOAT64:
		return value->via.f64;
	case MSGPACK_OBJECT_POSITIVE_INTEGER:
		return (double)value->via.u64;
	case MSGPACK_OBJECT_NEGATIVE_INTEGER:
		return (double)value->via.i64;
	default:
		return fallback;
	}
}

bool object_bool(const msgpack_object *object, const char *key)
{
	const msgpack_object *value = typed(object, key, MSGPACK_OBJECT_BOOLEAN);
	return value && value->via.boolean;
}

msgpack_object_str object_text(const msgpack_object *object, const char *key)
{
	const msgpack_object *value = typed(object, key, MSGPACK_OBJECT_STR);
	return value && value->via.str.size ? value->via.str : (msgpack_object_str){0, ""};
}

char *object_strdup(const msgpack_object *object, const char *key)
{
	const msgpack_object *value = typed(object, key, MSGPACK_OBJECT_STR);
	return value ? xmemdup(value->via.str.ptr, value->via.str.size) : NULL;
}

bool object_text_is(const msgpack_object *object, const char *key, const char *text)
{
	return text_equals(object_get(object, key), text);
}

msgpack_object_array object_array(const msgpack_object *object, const char *key)
{
	const msgpack_object *value = typed(object, key, MSGPACK_OBJECT_ARRAY);
	return value ? value->via.array : (msgpack_object_array){0};
}

msgpack_object_map object_map(const msgpack_object *object, const char *key)
{
	const msgpack_object *value = typed(object, key, MSGPACK_OBJECT_MAP);
	return value ? value->via.map : (msgpack_object_map){0};
}
