/* The table of formats, and the writing of a trace in one of them. */
#pragma once

#include "trace.h"

struct export_output;

struct export_format {
	const char *name;    /* "chrome" */
	const char *suffix;  /* for a file whose name the user did not choose: ".json.gz" */
	const char *summary; /* one line for help */
	int (*write)(struct trace *trace, struct export_output *output, struct error *err);
};

/* Ends with NULL. The first is the default. */
extern const struct export_format *const export_formats[];

/* NULL for an unknown name, with a message that lists the known ones. */
const struct export_format *export_find_format(const char *name, struct error *err);

/* The first format whose suffix the path has, with or without ".gz"; or else the default. */
const struct export_format *export_format_of_path(const char *path);

struct export_options {
	const struct export_format *format; /* NULL for the default */
	/* Called many times a second with the share that is done, from 0 to 1. A negative result abandons the
	 * export and is returned. May be NULL. */
	int (*progress)(void *context, double fraction);
	void *context;
};

/* Writes the trace to `path`: standard output for "-", and gzip if it ends in ".gz". A file gets its name
 * only once it is whole, so a failure leaves what was there. An input is never replaced. */
int export_trace(struct trace *trace, const char *path, const struct export_options *options,
                 struct error *err);
