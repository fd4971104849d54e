/* The table of formats, and the writing of a trace, or a part of one, in one of them. */
#pragma once

#include "number_set.h"
#include "trace.h"

struct export_job;

struct export_format {
	const char *name;         /* "chrome" */
	const char *suffix;       /* for an output whose name the user did not choose: ".json.gz" */
	const char *other_suffix; /* that users give such files too; may be NULL */
	const char *summary;      /* one line for help */
	bool is_folder;           /* it writes several files, side by side */
	int (*write)(struct export_job *job);
};

/* Ends with NULL. The first is the default. */
extern const struct export_format *const export_formats[];

/* NULL for an unknown name, with a message that lists the known ones. */
const struct export_format *export_find_format(const char *name, struct error *err);

/* The first format whose suffix the path has, with or without ".gz"; or else the default. */
const struct export_format *export_format_of_path(const char *path);

/* The part of a trace to write. A zeroed cut is all of it. */
struct export_cut {
	struct number_set ranks, steps;
	int64_t from_ns, to_ns; /* after the beginning of the trace; `to_ns` is 0 for no choice */
};

/* Takes "1.5s-2s", "500ms-" or "-2s". */
int export_cut_parse_time(struct export_cut *cut, const char *text, struct error *err);

void export_cut_done(struct export_cut *cut);

struct export_options {
	const struct export_format *format; /* NULL for the default */
	struct export_cut cut;
	/* Called many times a second with the share that is done, from 0 to 1. A negative result abandons the
	 * export and is returned. May be NULL. */
	int (*progress)(void *context, double fraction);
	void *context;
	struct error *warning; /* gets a sentence if the output may not serve the user; may be NULL */
};

/* Writes the trace to `path`: standard output for "-", and gzip if it ends in ".gz". A file gets its name
 * only once it is whole, so a failure leaves what was there. An input is never replaced. For a format of
 * several files `path` is a folder, which is made if need be. It may be a URL, as in url.h. */
int export_trace(struct trace *trace, const char *path, const struct export_options *options,
                 struct error *err);

/* Removes an export: a file, or a folder with the files in it. Returns 0 or -errno. */
int export_remove(const char *path);
