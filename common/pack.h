/* Short forms for writing MessagePack into a buffer and for looking into what was parsed. */
#pragma once

#include <msgpack.h>
#include <stdbool.h>

#include "buffer.h"

/* Where a writer takes `key`, it writes a map entry, or a bare value if `key` is NULL. */
void pack_int(struct buffer *out, const char *key, int64_t value);
void pack_double(struct buffer *out, const char *key, double value);
void pack_bool(struct buffer *out, const char *key, bool value);
void pack_nil(struct buffer *out, const char *key);
void pack_text(struct buffer *out, const char *key, const char *text); /* NULL is nil */
void pack_bytes(struct buffer *out, const char *key, const char *text, size_t bytes);
void pack_texts(struct buffer *out, const char *key, char *const *texts, size_t count);
void pack_object(struct buffer *out, const char *key, const msgpack_object *value); /* NULL is nil */

/* Open a container of a size not yet known, and return the mark that pack_close() takes to count it. */
size_t pack_map(struct buffer *out, const char *key);
size_t pack_array(struct buffer *out, const char *key);
void pack_close(struct buffer *out, size_t mark);

/* The length of the value at the start of `data`, or 0 if it is cut short or malformed. */
size_t pack_value_bytes(const char *data, size_t bytes);

/* A parsed value. Its strings point into the parsed bytes, which must outlive it. */
struct unpacked {
	msgpack_object root;
	msgpack_zone *zone;
};

/* Parses the first value, replacing what `out` held. Returns its length, or 0 as pack_value_bytes() does.
 * Safe on untrusted bytes: memory use is bounded by their count. */
size_t unpack(struct unpacked *out, const char *data, size_t bytes);
void unpacked_done(struct unpacked *unpacked);
#define AUTO_UNPACKED __attribute__((cleanup(unpacked_done)))

/* Each getter reads `key` of a map, or `object` itself if `key` is NULL. A NULL object, a missing key or a
 * value of another type gives the fallback, NULL or an empty list. */
const msgpack_object *object_get(const msgpack_object *object, const char *key);
int64_t object_int(const msgpack_object *object, const char *key, int64_t fallback);
double object_double(const msgpack_object *object, const char *key, double fallback);
bool object_bool(const msgpack_object *object, const char *key);
msgpack_object_str object_text(const msgpack_object *object, const char *key);
char *object_strdup(const msgpack_object *object, const char *key);
bool object_text_is(const msgpack_object *object, const char *key, const char *text);
msgpack_object_array object_array(const msgpack_object *object, const char *key);
msgpack_object_map object_map(const msgpack_object *object, const char *key);
