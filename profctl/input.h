/* Opening the traces that a verb reads. */
#pragma once

#include "trace.h"

/* Like trace_open(), with progress on a terminal, and prints the trace's warnings. */
int input_open(char *const *paths, size_t count, struct trace **ret_trace, struct error *err);
