/* Follows which thread drives a process, through a walk by time. A server may step on a new thread for each
 * request. */
#pragma once

#include "trace.h"

/* How strongly an event says that its thread drives the job. */
enum claim {
	CLAIM_NONE,
	CLAIM_HAS_SPANS,
	CLAIM_IS_MAIN,
	CLAIM_RUNS_MODEL,
	CLAIM_STEPS,
};

/* Zero it for a new walk. */
struct stepper {
	const struct trace_lane *lane; /* NULL until a thread has an event */
	enum claim claim;
	int64_t since_ns;                 /* when it took over from another that stepped, or 0 */
	const struct trace_lane *awaited; /* the thread that will end step 0, until it has an event */
};

void stepper_follow(struct stepper *stepper, const struct trace_process *process,
                    const struct trace_event *event);
