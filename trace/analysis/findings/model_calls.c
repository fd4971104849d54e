#include "model_calls.h"

#include "user_code.h"

static struct ledger_filter in_phase(enum analysis_phase phase)
{
	return (struct ledger_filter){STEADY_TRAINING, .phases = ONLY(phase)};
}

static const struct trace_frame *frame_in_function(const struct trace_frame *stack,
                                                   const struct trace_frame *function)
{
	while (stack && !same_function(stack, function))
		stack = stack->caller;
	return stack;
}

/* The loop is the innermost function of the user's that the backward pass is in too. */
static const struct trace_frame *frame_in_loop(const struct trace_frame *forward,
                                               const struct trace_frame *backward)
{
	const struct trace_frame *frame = user_place_of(forward).user;
	while (frame && !frame_in_function(backward, frame))
		frame = user_place_of(frame->caller).user;
	return frame;
}

static bool is_nearer(const struct trace_frame *call, const struct trace_frame *other,
                      const struct trace_frame *backward)
{
	if (call->line > frame_in_function(backward, call)->line)
		return false;
	if (!other)
		return true;
	if (same_function(call, other))
		return call->line > other->line;
	return frame_in_function(call, other) != NULL;
}

struct model_calls model_calls_find(const struct member *member)
{
	AUTO_STACK_TIMES struct stack_times forwards = {0}, backwards = {0}, calls = {0};
	ledger_add_stacks(&member->ledger, in_phase(PHASE_FORWARD), 1, &forwards);
	ledger_add_stacks(&member->ledger, in_phase(PHASE_BACKWARD), 1, &backwards);
	const struct trace_frame *backward = heaviest_spot(&backwards).stack;
	ARRAY_EACH (forward, &forwards.list) {
		const struct trace_frame *call = frame_in_loop(forward->stack, backward);
		if (call)
			stack_times_add(&calls, call, forward->ns);
	}

	struct model_calls found = {0};
	ARRAY_EACH (call, &calls.list)
		if (is_nearer(call->stack, found.trained, backward))
			found.trained = call->stack;
	double extra_ns = 0;
	ARRAY_EACH (call, &calls.list) {
		if (call->stack == found.trained || call->ns <= extra_ns)
			continue;
		found.extra = call->stack;
		extra_ns = call->ns;
	}
	return found;
}
