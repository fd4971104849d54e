#include "stepper.h"

static enum claim claim_of(const struct trace_process *process, const struct trace_event *event)
{
	if (event->lane->is_stream)
		return CLAIM_NONE;
	if (event->type == TRACE_EVENT_STEP)
		return CLAIM_STEPS;
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_FORWARD)
		return CLAIM_RUNS_MODEL;
	if (event->lane->tid == process->inner_pid)
		return CLAIM_IS_MAIN;
	return event->type == TRACE_EVENT_SPAN ? CLAIM_HAS_SPANS : CLAIM_NONE;
}

void stepper_follow(struct stepper *stepper, const struct trace_process *process,
                    const struct trace_event *event)
{
	enum claim claim = claim_of(process, event);
	/* Step 0 begins with the process. The main thread starts the job up, until the other one exists. */
	if (claim == CLAIM_STEPS && event->step == 0 && event->lane->tid != process->inner_pid) {
		stepper->awaited = event->lane;
		return;
	}
	if (event->lane == stepper->awaited)
		claim = CLAIM_STEPS;
	if (claim != CLAIM_STEPS && claim <= stepper->claim)
		return;
	if (claim == CLAIM_STEPS)
		stepper->awaited = NULL;
	if (stepper->claim == CLAIM_STEPS && stepper->lane != event->lane)
		stepper->since_ns = event->begin_ns;
	stepper->claim = claim;
	stepper->lane = event->lane;
}
