/* Gives each step its phases and counts, by where on the host things began. */
#include "annotations.h"
#include "pass.h"
#include "phase.h"
#include "trace_args.h"

static int64_t end_in_step(const struct measure *measure, const struct trace_event *event)
{
	if (measure->step == &measure->outside)
		return event->end_ns;
	return MIN(event->end_ns, measure->step->host_end_ns);
}

/* Adds the part of the event that no earlier one covered, up to the end of the step, and returns it. */
static double cover(struct measure *measure, enum step_value value, const struct trace_event *event)
{
	struct analysis_step *step = measure->step;
	int64_t *until_ns = &measure->covered_until_ns[value];
	int64_t from_ns = MAX(event->begin_ns, *until_ns);
	int64_t to_ns = end_in_step(measure, event);
	double added = to_ns > from_ns ? (double)(to_ns - from_ns) : 0;
	*until_ns = MAX(*until_ns, event->end_ns);
	step->values[value] += added;
	return added;
}

/* Takes over what is left of the spans that began before the step. */
static void enter_step(struct measure *measure, const struct trace_event *event)
{
	struct analysis_step *step = measure->step;
	memcpy(step->end_bytes, measure->allocated_bytes, sizeof step->end_bytes);
	if (event->begin_ns != step->host_begin_ns)
		return; /* it is in the midst of a run of unmeasured steps, which has those spans already */
	for (enum step_value value = STEP_HOST_PHASE; value <= STEP_GC; value++) {
		int64_t until_ns = measure->covered_until_ns[value];
		if (until_ns <= event->begin_ns)
			continue;
		step->values[value] += (double)(MIN(until_ns, step->host_end_ns) - event->begin_ns);
		if (step == measure->steps.items)
			measure->outside.values[value] -= (double)(until_ns - event->begin_ns);
	}
}

static void enter_phase(struct measure *measure, const struct trace_event *span, struct frame *frame)
{
	bool in_optimizer = frame->phase == PHASE_OPTIMIZER;
	enum analysis_phase phase =
		span_phase(span, frame->phase, &measure->traits, measure->process->declares_forward);
	if (phase == frame->phase)
		return;
	frame->phase = phase;
	if (is_prefetch(measure, span))
		return;
	frame->opens_phase = true;
	if (span->kind == TRACE_KIND_BACKWARD)
		measure->backward = span;
	if (!frame->selected)
		return;
	double *phases_ns = &measure->step->values[STEP_HOST_PHASE];
	if (phase == PHASE_OTHER) {
		/* The optimizer hands this time back to the job's closure. */
		double closure_ns = (double)(end_in_step(measure, span) - span->begin_ns);
		phases_ns[PHASE_OPTIMIZER] -= closure_ns;
		phases_ns[PHASE_OTHER] -= closure_ns;
		return;
	}
	double added = cover(measure, STEP_HOST_PHASE + phase, span);
	cover(measure, STEP_HOST_PHASE + PHASE_OTHER, span); /* finish_step() turns it into the rest */
	bool in_closure = !in_optimizer && frame->phase_slot != NO_SLOT;
	if (in_optimizer)
		phases_ns[PHASE_OPTIMIZER] -= added;
	else if (in_closure)
		phases_ns[PHASE_OTHER] += added;
}

/* Without operators nothing on autograd's thread says what it does, so the span that waits for it must. */
static bool serves_backward(const struct measure *measure, const struct trace_event *root)
{
	const struct trace_event *backward = measure->backward;
	if (!backward || root->begin_ns >= backward->end_ns)
		return false;
	if (root->lane == backward->lane || root->lane == measure->stepping_lane)
		return false;
	return launchers_is_autograd(&measure->launchers, root->lane);
}

static void begin(struct measure *measure)
{
	for (int i = 0; i < STEP_VALUES; i++)
		measure->covered_until_ns[i] = INT64_MIN;
}

static void enter(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	if (event->type == TRACE_EVENT_STEP)
		enter_step(measure, event);
	const struct frame *parent = frame_of(measure, event->parent);
	if (parent)
		frame->phase = parent->phase;
	else
		frame->phase = serves_backward(measure, event) ? PHASE_BACKWARD : PHASE_OTHER;
	frame->phase_slot = !parent               ? NO_SLOT
	                    : parent->opens_phase ? event->parent->slot
	                                          : parent->phase_slot;
	frame->under_eligible = parent && parent->under_eligible;
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_OPERATOR)
		frame->under_eligible |= (event_traits(measure, event) & TRAIT_ELIGIBLE) != 0;
	if (event->type == TRACE_EVENT_SPAN)
		enter_phase(measure, event, frame);
	if (!frame->selected)
		return;
	double *values = measure->step->values;
	bool step_counts = measure->step->counted || measure->step->unmeasured;
	frame->averaged = event->state == TRACE_WHOLE && (step_counts || !measure->has_counted);
	frame->starts_up = measure->step->starts_up;
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_GC) {
		cover(measure, STEP_GC, event);
		values[STEP_GC_COUNT]++;
	} else if (event->type == TRACE_EVENT_CALL && (event_traits(measure, event) & TRAIT_WAITS)) {
		values[STEP_SYNC] += event_ns(event);
		values[STEP_SYNC_COUNT]++;
	}
}

static void leave(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	if (!frame->opens_phase)
		return;
	if (event == measure->backward)
		measure->backward = NULL;
	if (frame->phase_slot != NO_SLOT) {
		measure->frames.items[frame->phase_slot].ceded_host_ns += event_ns(event);
		measure->frames.items[frame->phase_slot].ceded_device_ns += frame->call_sums.total.device_ns;
	}
	if (!frame->averaged || frame->phase == PHASE_OTHER || frame->phase != declared_phase(event->kind))
		return;
	if (clears_gradients(event->text))
		return;
	struct analysis_process *process = measure->process;
	struct analysis_phase_spans *spans =
		frame->starts_up ? &process->startup_phases[frame->phase] : &process->phases[frame->phase];
	spans->calls++;
	stat_add(&spans->host_ns, MAX(event_ns(event) - frame->ceded_host_ns, 0), spans->calls);
	stat_add(&spans->device_ns, frame->call_sums.total.device_ns - frame->ceded_device_ns, spans->calls);
}

/* One call may launch much work, and its time counts once. */
static double call_ns_once(const struct trace_event *call, uint64_t *last_id)
{
	if (!call || call->id == *last_id)
		return 0;
	*last_id = call->id;
	return event_ns(call);
}

/* With a GPU, PyTorch's backward pass launches from another thread while its caller waits. */
static void credit_backward(struct measure *measure, const struct trace_event *work)
{
	const struct trace_event *backward = measure->backward, *call = work->parent;
	if (backward && call->lane != backward->lane && call->begin_ns < backward->end_ns)
		frame_of(measure, backward)->ceded_device_ns -= event_ns(work);
}

static void add_work(struct measure *measure, const struct trace_event *work, bool selected)
{
	if (!selected)
		return;
	const struct trace_event *call = work->parent;
	const struct frame *frame = frame_of(measure, call);
	double *values = measure->step->values, ns = event_ns(work);
	unsigned traits = event_traits(measure, work);
	values[STEP_DEVICE_PHASE + (frame ? frame->phase : PHASE_OTHER)] += ns;
	if (frame && frame->phase == PHASE_BACKWARD)
		credit_backward(measure, work);
	values[STEP_LAUNCH] += call_ns_once(call, &measure->launch_call_id);
	values[STEP_LAUNCH_DELAY] += call ? launch_delay_ns(work) : 0;
	if (work->activity->type == TRACE_ACTIVITY_COPY && (traits & TRAIT_PAGEABLE)) {
		values[STEP_PAGEABLE] += ns;
		values[STEP_PAGEABLE_HOST] += call_ns_once(call, &measure->pageable_call_id);
		values[STEP_PAGEABLE_BYTES] += (double)work->activity->bytes;
	}
	if (work->activity->type != TRACE_ACTIVITY_KERNEL)
		return;
	values[STEP_KERNEL_COUNT]++;
	values[STEP_SHORT_KERNEL_COUNT] += call && call->call.activities == 1 && ns < event_ns(call);
	if (work->kind == TRACE_KIND_COMMUNICATION)
		return;
	values[STEP_KERNEL_SUM] += ns;
	if (traits & TRAIT_TENSOR_CORE)
		values[STEP_TENSOR_CORE] += ns;
	if ((traits & TRAIT_TENSOR_CORE) || (frame && frame->under_eligible))
		values[STEP_TENSOR_CORE_ELIGIBLE] += ns;
}

const struct pass step_sums_pass = {
	.begin_launch_order = begin,
	.enter = enter,
	.leave = leave,
	.work = add_work,
};
