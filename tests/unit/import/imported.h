/* Imports JSON from memory and shows what the reader then makes of it. */
#pragma once

#include "trace.h"
#include "unit.h"

/* To keep the tests legible, ' in their JSON stands for ". */
struct buffer requoted(const char *json);

/* Returns the importer's result. On success `*ret_trace` is open. `warnings` gets one line each. */
int import_bytes(const struct buffer *input, struct trace **ret_trace, struct buffer *warnings,
                 struct error *err);

/* Must succeed, with no warning. */
struct trace *import_json(const char *json);

/* Appends a line for each event but annotations: "PID/LANE TYPE NAME BEGIN+DURATION", then whatever else
 * it has. A child is indented under its parent. */
void list_events(struct trace *trace, struct buffer *out);

void assert_bytes_import(const struct buffer *input, const char *events, const char *warnings);
void assert_import(const char *json, const char *events, const char *warnings);

/* `message` is what follows "cannot import test.json: ". */
void assert_bytes_refused(const struct buffer *input, const char *message);
void assert_refused(const char *json, const char *message);
