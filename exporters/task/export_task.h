/* What a format is given: what was chosen of a trace, and where to write them. */
#pragma once

#include "export_options.h"
#include "export_output.h"
#include "trace.h"

struct export_stretch {
	int64_t begin_ns, end_ns;
};

/* What is chosen of one process. */
struct export_process {
	const struct trace_process *process;
	int64_t rank;             /* 0 in a trace with no ranks */
	int64_t begin_ns, end_ns; /* the process's, within the cut */
	bool has_steps;           /* known only in a cut by step */
	/* In order, and apart. Empty unless the cut is by step or time. */
	ARRAY(struct export_stretch) stretches;
};

struct export_task {
	struct trace *trace;
	const struct export_options *options;
	const char *path;
	struct export_process *processes; /* in the order of the trace's processes */
	size_t process_count;
	struct export_stretch window; /* what lies outside it is cut off */
	struct export_output *output; /* NULL while `path` is a folder */
	struct error *err;
};

/* ---- export_cut.c ---- */

/* Fills in the processes and the window. A cut that leaves nothing is an error. */
int export_choose_processes(struct export_task *task);
void export_free_processes(struct export_task *task);

bool export_is_whole(const struct export_task *task);

/* Like trace_walk(), for what the cut leaves. A span that crosses an edge arrives shortened, as TRACE_CUT.
 * Parents, and events given to `leave`, are as in the trace: `leave` may see some that were left out. */
int export_walk(const struct export_task *task, const struct trace_visitor *visitor);

/* A copy of a window's description with the edges of the cut. */
struct trace_file export_cut_window(const struct export_task *task, const struct trace_file *file);

/* ---- export_task.c ---- */

/* Has `write` fill the file that the task's path names, and uploads it if that is a URL. */
int export_write_file(struct export_task task, int (*write)(struct export_task *task, void *context),
                      void *context);

/* For a format of several files: has `write` fill one file of the folder with some processes. */
int export_file(const struct export_task *task, const char *name, struct export_process *processes,
                size_t process_count, int (*write)(struct export_task *task, void *context), void *context);

void export_warn(const struct export_task *task, const char *format, ...) PRINTF_LIKE(2);

/* For a format that has no place for the counts of lost events. */
void export_warn_of_losses(const struct export_task *task);
