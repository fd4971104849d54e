#include "passes.h"

#include "bandwidth_pass.h"
#include "graph_pass.h"
#include "layout_pass.h"
#include "pass.h"

/* Each event goes to the passes in this order. The groups come first, since they work out the sums of a
 * frame, which others read when it is left. */
static const struct pass *const all_passes[] = {
	&groups_pass,   &step_sums_pass, &memory_pass,     &collectives_pass, &event_types_pass,
	&timeline_pass, &counters_pass,  &system_pass,     &samples_pass,     &bandwidth_pass,
	&layout_pass,   &graph_pass,     &efficiency_pass,
};

/* Calls one callback of each running pass that has it. */
#define CALL_PASSES(measure, callback, ...)                                                                  \
	ARRAY_EACH (pass_, &(measure)->passes)                                                               \
		if ((*pass_)->callback)                                                                      \
	(*pass_)->callback(measure, ##__VA_ARGS__)

void passes_begin(struct measure *measure)
{
	measure->matcher = matcher_new();
	for (size_t i = 0; i < COUNT_OF(all_passes); i++) {
		const struct pass *pass = all_passes[i];
		if (pass->is_wanted && !pass->is_wanted(&measure->analysis->options))
			continue;
		*ARRAY_PUSH(&measure->passes) = pass;
		if (pass->enter)
			*ARRAY_PUSH(&measure->entering) = pass;
		if (pass->leave)
			*ARRAY_PUSH(&measure->leaving) = pass;
		if (pass->in_time_order)
			*ARRAY_PUSH(&measure->timed) = pass;
	}
}

/* A run of steps that are not measured counts as one. */
static bool begins_next_step(const struct measure *measure, const struct trace_event *step)
{
	if (!measure->steps_seen || !measure->steps.items[measure->steps_seen - 1].unmeasured)
		return true;
	if (measure->steps_seen == measure->steps.count)
		return false;
	const struct analysis_step *next = &measure->steps.items[measure->steps_seen];
	return next->number == step->step && next->host_begin_ns == step->begin_ns;
}

static int visit_in_launch_order(void *context, const struct trace_event *event)
{
	struct measure *measure = context;
	if (event->type == TRACE_EVENT_STEP && !measure->ignores_steps && begins_next_step(measure, event))
		measure->steps_seen++;
	if (!lies_in_step(measure, event))
		measure->step = &measure->outside;
	else
		measure->step = &measure->steps.items[measure->steps_seen - 1];

	bool selected = event_selected(measure, measure->step, event->begin_ns);
	measure->analysis->event_count += selected && !is_observation(event);
	if (event->type <= TRACE_EVENT_CALL) {
		struct frame *frame = ARRAY_AT(&measure->frames, event->slot);
		*frame = (struct frame){.selected = selected};
		ARRAY_EACH (pass, &measure->entering)
			(*pass)->enter(measure, event, frame);
	} else if (is_device_work(event)) {
		CALL_PASSES(measure, work, event, selected);
	} else if (event->type == TRACE_EVENT_MEMORY) {
		CALL_PASSES(measure, memory, event, selected);
	} else {
		CALL_PASSES(measure, other, event, selected);
	}
	return 0;
}

static int leave(void *context, const struct trace_event *event)
{
	struct measure *measure = context;
	struct frame *frame = frame_of(measure, event);
	ARRAY_EACH (pass, &measure->leaving)
		(*pass)->leave(measure, event, frame);
	return 0;
}

int passes_walk_in_launch_order(struct measure *measure, struct error *err)
{
	struct trace_visitor visitor = {
		.order = TRACE_BY_LAUNCH, .context = measure, .event = visit_in_launch_order, .leave = leave};
	measure->steps_seen = 0;
	CALL_PASSES(measure, begin_launch_order);
	return trace_walk_process(measure->trace, measure->source, &visitor, err);
}

static int visit_in_time_order(void *context, const struct trace_event *event)
{
	struct measure *measure = context;
	ARRAY_EACH (pass, &measure->timed)
		(*pass)->in_time_order(measure, event);
	return 0;
}

int passes_walk_in_time_order(struct measure *measure, struct error *err)
{
	struct trace_visitor visitor = {
		.order = TRACE_BY_TIME, .context = measure, .event = visit_in_time_order};
	CALL_PASSES(measure, begin_time_order);
	int result = trace_walk_process(measure->trace, measure->source, &visitor, err);
	CALL_PASSES(measure, end_time_order);
	return result;
}

int passes_read_collectives(struct measure *measure, struct error *err)
{
	matcher_rewind(measure->matcher);
	for (struct matched_collective collective; matcher_next(measure->matcher, &collective);) {
		CALL_PASSES(measure, collective, &collective);
	}
	return matcher_result(measure->matcher, err);
}

void passes_finish(struct measure *measure)
{
	CALL_PASSES(measure, finish);
	matcher_free(measure->matcher);
	free(measure->passes.items);
	free(measure->entering.items);
	free(measure->leaving.items);
	free(measure->timed.items);
}
