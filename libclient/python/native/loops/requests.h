/* Makes steps and idle time of the requests that a process serves, on any number of threads.
 *
 * A process has one series of steps. So that a step stays as long as an iteration while several requests run,
 * the first iteration that begins in a step is the one to end it. The others add their work to it. */
#pragma once

#include "native.h"

/* The job's own steps and those of training come first. A trainer's evaluation is no serving either. */
bool requests_take_steps(void);

/* The request's first iteration begins with it. */
void request_begin(void);

/* `is_served` is false for a call that only tried a model out. */
void request_end(bool is_served);

/* The thread's next iteration begins at once. */
void request_end_iteration(enum profd_stage stage, long tokens);

/* For an engine, which batches all requests into its iterations. */
void requests_end_step(enum profd_stage stage, long tokens);

void requests_after_fork(void);
