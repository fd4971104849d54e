/* The bytes of the input, inflated if it is gzip. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "trace_import.h"

struct byte_source;

struct byte_source *byte_source_new(const struct trace_import *request);
void byte_source_free(struct byte_source *source);

/* Returns the bytes stored, 0 at the end, or -errno. */
ssize_t byte_source_read(struct byte_source *source, char *out, size_t room, struct error *err);

/* Whether the input ended inside a gzip stream. */
bool byte_source_was_cut(const struct byte_source *source);
