#include "requests.h"

#include "activities.h"
#include "attach.h"
#include "steps.h"

enum {
	ITERATIONS_TO_TAKE_OVER = 32 /* in one step, from a leader that seems to be stuck */
};

static _Thread_local struct server {
	uint64_t step;
	unsigned iterations; /* that it has ended in that step */
} self;

static struct {
	unsigned requests; /* under way, on all threads */
	uint64_t steps;
	const struct server *leader; /* whose iteration will end the step; only compared */
	/* Whether an iteration has ended in the current step, and the stage of the last that did. */
	bool step_has_work;
	enum profd_stage stage;
} state;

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
	state.leader = NULL;
	profd_set_stage(state.stage);
	step_after_inference();
}

static void begin_iteration(void)
{
	if (!state.leader)
		state.leader = &self;
}

static bool takes_over(void)
{
	if (self.step != state.steps)
		self = (struct server){.step = state.steps};
	return ++self.iterations >= ITERATIONS_TO_TAKE_OVER;
}

void request_begin(void)
{
	attach_once();
	if (state.requests++ == 0)
		profd_idle_end();
	begin_iteration();
}

void request_end(bool is_served)
{
	if (state.leader == &self)
		state.leader = NULL;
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
	if (state.leader == &self) {
		end_step();
	} else if (takes_over()) {
		profd_excuse_step();
		end_step();
	}
	begin_iteration();
}

void requests_end_step(enum profd_stage stage, long tokens)
{
	add_work(stage, tokens);
	end_step();
}

void requests_after_fork(void)
{
	state.requests = 0;
	state.leader = NULL;
	state.step_has_work = false;
}
