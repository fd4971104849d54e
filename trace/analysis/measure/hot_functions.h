/* The user's functions in which the samples fell. A function's time includes the libraries that it called,
 * but not the user's other functions. Where the thread that drives the job has none of the user's code on
 * its stack, the library's function stands in. */
#pragma once

#include "sample_sums.h"

enum hot_place {
	HOT_IN_MAIN,   /* the thread that drives the job */
	HOT_IN_THREAD, /* another thread of such a process */
	HOT_IN_HELPER,
};

struct hot_function {
	enum hot_place place;
	const struct trace_frame *frame;   /* at its hottest line */
	const struct trace_frame *library; /* what that line mostly called, or NULL */
	enum thread_state state;           /* the commonest */
	double ns, line_ns;
};

struct hot_functions {
	ARRAY(struct hot_function) list; /* the hottest first */
	/* What the times are of: the steady steps of all ranks together or, with none, the recording. */
	double steps, wall_ns;
};

/* Of one process or, with NULL, of all. The analysis needs the option `samples`. */
struct hot_functions hot_functions_find(const struct analysis *analysis,
                                        const struct analysis_process *process);
void hot_functions_done(struct hot_functions *functions);
#define AUTO_HOT_FUNCTIONS __attribute__((cleanup(hot_functions_done)))

/* "main", "thread" or "worker". */
const char *hot_place_name(enum hot_place place);
