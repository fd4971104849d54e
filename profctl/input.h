/* Opening the traces that a verb reads. */
#pragma once

#include "parts.h"

/* Like trace_open(), with progress on a terminal, and prints the trace's warnings. */
int input_open_as_recorded(char *const *paths, size_t count, struct trace **ret_trace, struct error *err);

/* The same, but puts several parts on one clock, and warns of what they lack. */
int input_open(char *const *paths, size_t count, struct trace **ret_trace, struct error *err);

/* Like parts_align(), with progress on a terminal, and prints the warnings that arise. */
int input_align(struct trace *trace, struct parts *ret_parts, struct error *err);

/* Prints the trace's warnings, but for the first `shown`. */
void input_show_warnings(const struct trace *trace, size_t shown);
