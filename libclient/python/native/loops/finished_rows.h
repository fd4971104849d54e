/* Which sequences of a batch have ended. generate() goes on padding those until the last one has.
 *
 * The flags are on the model's device, and reading them there would wait for it. So each iteration starts a
 * copy to the host, and the next reads what has arrived. */
#pragma once

#include "native.h"

/* Zero it for a new batch. */
struct finished_rows {
	bool is_set_up;
	PyObject *start_copy; /* it keeps the flags' memory alive; NULL if they cannot be followed */
	const volatile bool *newest;
	bool *ended; /* by prompt */
	long rows;
};

/* `is_done` is what the stopping criteria say of this iteration, with as many rows for each prompt. Returns
 * how many prompts had a row that ended before it. */
long finished_rows_add(struct finished_rows *finished, PyObject *is_done, long prompts);

void finished_rows_done(struct finished_rows *finished);
