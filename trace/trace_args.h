/* Looks into an event's arguments: MessagePack keys and values in turn, as the job gave them. Whatever
 * follows a malformed entry is ignored. */
#pragma once

#include "trace.h"

/* Takes the first entry off `rest`. The key and the value are each one whole MessagePack value. */
bool trace_args_next(struct trace_bytes *rest, struct trace_bytes *ret_key, struct trace_bytes *ret_value);

/* The text of a packed string; its data is NULL if the value is of another type. */
struct trace_bytes trace_packed_text(struct trace_bytes value);

/* The packed value of `key`, of size 0 if there is none. It allocates nothing, and serves to group by. */
struct trace_bytes trace_arg_packed(struct trace_bytes args, const char *key);

/* The value of `key`, or NULL. It lasts until `storage` is used again, and no longer than `args`. */
const msgpack_object *trace_arg(struct trace_bytes args, const char *key, struct unpacked *storage);

/* A missing key or a value of another type gives the fallback, or NULL data. */
int64_t trace_arg_int(struct trace_bytes args, const char *key, int64_t fallback);
double trace_arg_double(struct trace_bytes args, const char *key, double fallback);
struct trace_bytes trace_arg_text(struct trace_bytes args, const char *key);
