#include "requests.h"

#include "activities.h"
#include "attach.h"
#include "steps.h"

static struct {
	unsigned requests; /* under way, on all threads */
	uint64_t steps;
	/* Whether an iteration has ended in the current step, and the stage of the last that did. */
	bool step_has_work;
	enum profd_stage stage;
} state;

static _Thread_local uint64_t iteration_began_in_step;

bool requests_take_steps(void)
{
	return steps_are_automatic() && !steps_expect_training() && !activity_is_on(ACTIVITY_EVALUATION) &&
	       !activity_is_on(ACTIVITY_COMPILATION);
}

static void add_work(enum profd_stage stage, long tokens)
{
	if (tokens > 0)
		profd_add_tokens((uint64_t)tokens);
	state.step_has_work = true;
	state.stage = stage;
}

static void end_step(void)
{
	state.steps++;
	state.step_has_work = false;
	profd_set_stage(state.stage);
	step_after_inference();
}

void request_begin(void)
{
	attach_once();
	if (state.requests++ == 0)
		profd_idle_end();
	iteration_began_in_step = state.steps;
}

void request_end(bool is_served)
{
	if (state.requests == 0) /* a fork in between has reset it */
		return;
	if (--state.requests > 0 || !requests_take_steps())
		return;
	if (state.step_has_work)
		end_step();
	/* A job that has a loader works through its data, and has always something to do. */
	if (is_served && !steps_have_loaded())
		profd_idle_begin();
}

void request_end_iteration(enum profd_stage stage, long tokens)
{
	add_work(stage, tokens);
	if (iteration_began_in_step == state.steps)
		end_step();
	iteration_began_in_step = state.steps;
}

void requests_end_step(enum profd_stage stage, long tokens)
{
	add_work(stage, tokens);
	end_step();
}

void requests_after_fork(void)
{
	state.requests = 0;
	state.step_has_work = false;
}
