/* What the caller of an export chooses. */
#pragma once

#include "export_formats.h"
#include "number_set.h"

/* What to write of a trace. A zeroed cut is all of it. */
struct export_cut {
	struct number_set ranks, steps;
	int64_t from_ns, to_ns; /* after the beginning of the trace; `to_ns` is 0 for no choice */
};

/* Takes "1.5s-2s", "500ms-" or "-2s". */
int export_cut_parse_time(struct export_cut *cut, const char *text, struct error *err);

void export_cut_done(struct export_cut *cut);

/* The most JSON that chrome://tracing loads. ui.perfetto.dev crawls from about there. */
#define EXPORT_VIEWER_JSON_BYTES (256 << 20)

/* The most of Perfetto's packets, before compression, that fit the 2 GB which a browser gives a page. Its
 * engine takes 3 to 8 bytes of memory for each byte of them, and the most where arguments never repeat. */
#define EXPORT_VIEWER_PACKET_BYTES (192 << 20)

struct trace_process;

struct export_mark {
	int64_t begin_ns, end_ns;
	const char *name, *kind;
	size_t name_bytes;
};

/* Stretches of time that an analysis found. Perfetto's format gives them a track in each process. */
struct export_marks {
	const char *title, *category;
	/* Takes processes in the trace's order, and gives the marks of each in the order of time, with no
	 * overlap. Returns 1 with a mark, 0 after the process's last, or -errno. */
	int (*next)(void *context, const struct trace_process *process, struct export_mark *ret_mark,
	            struct error *err);
	void *context;
};

struct export_options {
	const struct export_format *format; /* NULL for the default */
	struct export_cut cut;
	const struct export_marks *marks; /* may be NULL */
	uint64_t most_bytes; /* unless 0, an export that passes this before compression fails with -E2BIG */
	/* Called many times a second with the share that is done, from 0 to 1. A negative result abandons the
	 * export and is returned. May be NULL. */
	int (*progress)(void *context, double fraction);
	void *context;
	struct error *warning; /* gets a sentence if the output may not serve the user; may be NULL */
};
