/* Writes strict JSON values, whatever they hold. */
#pragma once

#include "pack.h"

/* Bytes that are not UTF-8 become U+FFFD. */
void json_string(struct buffer *out, const char *text, size_t bytes);
void json_int(struct buffer *out, int64_t value);

/* JSON has no NaN or infinity: they become the strings "NaN", "Infinity" and "-Infinity". */
void json_double(struct buffer *out, double value);

/* A key that is not a string is written as the string of its JSON. */
void json_object(struct buffer *out, const msgpack_object *value);
