/* Sweeps over a process in the order of time, and gives each instant to a step and to what was active. */
#include "devices.h"
#include "job_layout.h"
#include "pass.h"

/* In the order in which they claim an instant. */
enum activity {
	ACTIVE_KERNEL,
	ACTIVE_MEMCPY,
	ACTIVE_MEMSET,
	ACTIVE_COLLECTIVE_KERNEL,
	ACTIVE_COLLECTIVE_SPAN,
	ACTIVE_ENQUEUE, /* a collective's span, where a kernel does the work */
	ACTIVE_CALL,
	ACTIVE_LOADING,
	ACTIVE_OPERATOR,
	ACTIVE_SPAN,
	ACTIVE_PREFETCH,
	ACTIVE_BLOCKING, /* beside a collective's span, if the operator around it only waits for it */
	ACTIVE_NOTHING,

	/* These claim nothing, and only tell communication apart. */
	ACTIVE_COLLECTIVE, /* one that is no send or receive */
	ACTIVE_AWAITING,   /* the operator that is open has stopped for a collective, if one runs */
	ACTIVE_OWN_PASS,   /* a phase of the step, with no send or receive begun inside it */
	ACTIVITIES,
};

#define BIT(activity) (1u << (activity))
#define DEVICE_BITS (BIT(ACTIVE_COLLECTIVE_KERNEL + 1) - 1)

struct sweep {
	struct measure *measure;
	struct devices *devices;
	int64_t now_ns, until_ns[ACTIVITIES];
	unsigned active;
	size_t step; /* the first that has not ended by `now_ns` */
	int64_t busy_until_ns;
	size_t idle_step; /* and by `busy_until_ns` */
	const struct trace_lane *awaiting_lane;
	int64_t issued_ns;         /* when the operator ended that began the wait there */
	ARRAY(bool) in_background; /* by the slot of a span or step */
};

/* Returns the step that `time_ns` is in, `backlog` or `outside`, and lowers `limit_ns` to when that changes.
 */
static struct analysis_step *step_from(struct measure *measure, size_t *cursor, int64_t time_ns,
                                       int64_t *limit_ns)
{
	if (time_ns < measure->backlog.end_ns) {
		*limit_ns = MIN(*limit_ns, measure->backlog.end_ns);
		return &measure->backlog;
	}
	while (*cursor < measure->steps.count && measure->steps.items[*cursor].end_ns <= time_ns)
		++*cursor;
	if (*cursor == measure->steps.count)
		return &measure->outside;
	struct analysis_step *step = &measure->steps.items[*cursor];
	bool inside = time_ns >= step->begin_ns;
	*limit_ns = MIN(*limit_ns, inside ? step->end_ns : step->begin_ns);
	return inside ? step : &measure->outside;
}

/* With neither kernels nor operators, a span around a collective may only be waiting for it. */
static bool computes(const struct analysis_process *process, unsigned active, bool communicates)
{
	if (process->has_kernels)
		return active & BIT(ACTIVE_KERNEL);
	if (communicates && (active & BIT(ACTIVE_AWAITING)))
		return false;
	if (process->has_operators)
		return (active & BIT(ACTIVE_OPERATOR)) && !(active & BIT(ACTIVE_BLOCKING));
	return !communicates && (active & (BIT(ACTIVE_SPAN) | BIT(ACTIVE_LOADING))) == BIT(ACTIVE_SPAN);
}

static void account(const struct analysis_process *process, unsigned active, double *values, double ns)
{
	static const uint8_t shares[] = {STEP_KERNEL,        STEP_MEMCPY,        STEP_MEMSET,
	                                 STEP_COMMUNICATION, STEP_COMMUNICATION, STEP_COMMUNICATION,
	                                 STEP_RUNTIME,       STEP_DATA_LOADING,  STEP_CPU_EXECUTION,
	                                 STEP_CPU_EXECUTION, STEP_DATA_LOADING,  STEP_COMMUNICATION,
	                                 STEP_OTHER};
	enum step_value share = shares[__builtin_ctz(active | BIT(ACTIVE_NOTHING))];
	bool communicates = active & (BIT(ACTIVE_COLLECTIVE_KERNEL) | BIT(ACTIVE_COLLECTIVE_SPAN));
	bool only_transfers = communicates && !(active & BIT(ACTIVE_COLLECTIVE));
	bool computing = computes(process, active, communicates);
	/* A send stays open on the host while its thread goes on with the next pass. */
	if (only_transfers && !process->has_kernels && (active & BIT(ACTIVE_OWN_PASS)))
		computing = true;
	values[STEP_DURATION] += ns;
	values[share] += ns;
	if (computing)
		values[STEP_COMPUTATION] += ns;
	if (communicates) {
		values[STEP_COLLECTIVES] += ns;
		values[computing ? STEP_OVERLAP : STEP_EXPOSED] += ns;
	}
	if (only_transfers && !computing)
		values[STEP_PEER_WAIT] += ns;
	if (process->has_device_work && !(active & DEVICE_BITS) &&
	    (active & BIT(ACTIVE_LOADING) || share == STEP_DATA_LOADING))
		values[STEP_IDLE_LOADING] += ns;
}

static void advance(struct sweep *sweep, int64_t to_ns)
{
	while (sweep->now_ns < to_ns) {
		int64_t next_ns = to_ns;
		for (unsigned rest = sweep->active; rest; rest &= rest - 1) {
			int activity = __builtin_ctz(rest);
			if (sweep->until_ns[activity] <= sweep->now_ns)
				sweep->active &= ~BIT(activity);
			else
				next_ns = MIN(next_ns, sweep->until_ns[activity]);
		}
		struct analysis_step *step = step_from(sweep->measure, &sweep->step, sweep->now_ns, &next_ns);
		account(sweep->measure->process, sweep->active, step->values,
		        (double)(next_ns - sweep->now_ns));
		sweep->now_ns = next_ns;
	}
}

static void activate(struct sweep *sweep, enum activity activity, const struct trace_event *event)
{
	if (event->begin_ns > sweep->until_ns[activity])
		advance(sweep, event->begin_ns);
	sweep->until_ns[activity] = MAX(sweep->until_ns[activity], event->end_ns);
	sweep->active |= BIT(activity);
}

/* In the order of time a kernel has no span, so the process must be known to send or receive. */
static bool is_transfer(struct measure *measure, const struct trace_event *event)
{
	if (!measure->process->placement->has_transfers)
		return false;
	struct collective collective = collective_of(event, &measure->traits);
	if (event->type == TRACE_EVENT_ACTIVITY)
		return collective.is_unmatchable;
	return transfer_of(&collective).direction != TRANSFER_NONE;
}

static void add_communication(struct sweep *sweep, const struct trace_event *event)
{
	if (!is_transfer(sweep->measure, event)) {
		activate(sweep, ACTIVE_COLLECTIVE, event);
		return;
	}
	advance(sweep, event->begin_ns);
	sweep->until_ns[ACTIVE_OWN_PASS] = MIN(sweep->until_ns[ACTIVE_OWN_PASS], event->begin_ns);
}

static bool is_own_pass(const struct measure *measure, const struct trace_event *span)
{
	if (!measure->process->placement->has_transfers || span->lane != measure->stepping_lane)
		return false;
	return span->kind >= TRACE_KIND_FORWARD && span->kind <= TRACE_KIND_OPTIMIZER;
}

static void add_idle(struct sweep *sweep, int64_t to_ns, enum idle_cause cause)
{
	while (sweep->busy_until_ns < to_ns) {
		int64_t next_ns = to_ns;
		struct analysis_step *step =
			step_from(sweep->measure, &sweep->idle_step, sweep->busy_until_ns, &next_ns);
		step->values[STEP_IDLE_HOST + cause] += (double)(next_ns - sweep->busy_until_ns);
		sweep->busy_until_ns = next_ns;
	}
}

static void add_work(struct sweep *sweep, const struct trace_event *work)
{
	struct measure *measure = sweep->measure;
	enum activity activity = ACTIVE_KERNEL + (work->activity->type - TRACE_ACTIVITY_KERNEL);
	activate(sweep, work->kind == TRACE_KIND_COMMUNICATION ? ACTIVE_COLLECTIVE_KERNEL : activity, work);
	if (work->kind == TRACE_KIND_COMMUNICATION)
		add_communication(sweep, work);
	struct idle_gap gap = idle_gap_before(work, sweep->busy_until_ns);
	add_idle(sweep, gap.queued_ns, IDLE_HOST);
	add_idle(sweep, work->begin_ns, gap.cause_once_queued);
	sweep->busy_until_ns = MAX(sweep->busy_until_ns, work->end_ns);

	const struct trace_launch *launch = &work->activity->launch;
	int64_t launch_ns = launch->call_id ? launch->begin_ns : work->begin_ns;
	const struct analysis_step *step = NULL;
	if (lies_in_step(measure, work))
		step = step_at(measure->steps.items, measure->steps.count, launch_ns);
	if (event_selected(measure, step ?: &measure->outside, launch_ns))
		devices_add(sweep->devices, work);
}

/* What a collective or a prefetching thread calls is not the step's computation. */
static void note_background(struct measure *measure, const struct trace_event *span)
{
	const struct trace_event *parent = span->parent;
	bool is_inside =
		parent && (parent->kind == TRACE_KIND_COMMUNICATION || is_prefetch(measure, parent) ||
	                   measure->sweep->in_background.items[parent->slot]);
	*ARRAY_AT(&measure->sweep->in_background, span->slot) = is_inside;
}

static bool is_background(const struct measure *measure, const struct trace_event *span)
{
	return measure->sweep->in_background.items[span->slot];
}

static enum activity activity_of(struct measure *measure, const struct trace_event *span)
{
	switch (span->kind) {
	case TRACE_KIND_OPERATOR:
		if (span->parent && span->parent->kind == TRACE_KIND_OPERATOR)
			return ACTIVE_NOTHING; /* which covers it */
		return is_background(measure, span) ? ACTIVE_NOTHING : ACTIVE_OPERATOR;
	case TRACE_KIND_COMMUNICATION:
		return only_enqueues(measure, span) ? ACTIVE_ENQUEUE : ACTIVE_COLLECTIVE_SPAN;
	case TRACE_KIND_LOADING:
		return is_prefetch(measure, span) ? ACTIVE_PREFETCH : ACTIVE_LOADING;
	case TRACE_KIND_FUNCTION:
	case TRACE_KIND_MODULE:
		return ACTIVE_NOTHING;
	default:
		/* A span such as "epoch" says nothing about what went on in its steps. */
		return span_holds_a_step(measure, span) || is_background(measure, span) ? ACTIVE_NOTHING
		                                                                        : ACTIVE_SPAN;
	}
}

static void begin_sweep(struct measure *measure)
{
	struct sweep *sweep = measure->sweep = xcalloc(1, sizeof *sweep);
	sweep->measure = measure;
	sweep->devices = devices_new(measure);
	sweep->now_ns = measure->outside.begin_ns;
	sweep->busy_until_ns = measure->outside.begin_ns;
	for (int i = 0; i < ACTIVITIES; i++)
		sweep->until_ns[i] = INT64_MIN;
}

/* Paddle and MindSpore run a collective on the thread that computes, inside an operator. */
static bool blocks_its_operator(struct measure *measure, const struct trace_event *span)
{
	bool is_in_operator = span->parent && span->parent->kind == TRACE_KIND_OPERATOR && !span->track;
	return is_in_operator && (event_traits(measure, span) & TRAIT_HOST_BACKEND);
}

static bool is_inside_operator(const struct trace_event *span)
{
	for (const struct trace_event *outer = span->parent; outer; outer = outer->parent)
		if (outer->kind == TRACE_KIND_OPERATOR)
			return true;
	return false;
}

/* A hook of FSDP's, or an autograd.Function, waits for its collective inside a node of autograd. The wait has
 * no span. It lasts until the thread's next operator, or the end of the span that issued the collective. */
static void follow_waits(struct measure *measure, const struct trace_event *span)
{
	struct sweep *sweep = measure->sweep;
	unsigned traits = event_traits(measure, span);
	bool awaits = sweep->until_ns[ACTIVE_AWAITING] > span->begin_ns;
	if (awaits && span->lane == sweep->awaiting_lane && span->begin_ns >= sweep->issued_ns) {
		advance(sweep, span->begin_ns);
		sweep->until_ns[ACTIVE_AWAITING] = span->begin_ns;
	}
	const struct trace_event *waiter = NULL;
	if ((traits & TRAIT_ISSUES) && is_inside_operator(span))
		waiter = span->parent;
	else if (traits & (TRAIT_ISSUES | TRAIT_AWAITS))
		waiter = span;
	if (!waiter)
		return;
	advance(sweep, span->begin_ns);
	sweep->until_ns[ACTIVE_AWAITING] = waiter->end_ns;
	sweep->active |= BIT(ACTIVE_AWAITING);
	sweep->awaiting_lane = span->lane;
	sweep->issued_ns = span->end_ns;
}

static void sweep_event(struct measure *measure, const struct trace_event *event)
{
	enum activity activity = ACTIVE_NOTHING;
	if (event->type <= TRACE_EVENT_STEP)
		note_background(measure, event);
	if (is_device_work(event))
		add_work(measure->sweep, event);
	else if (event->type == TRACE_EVENT_CALL && !is_watchdog_call(&measure->traits, event))
		activity = ACTIVE_CALL;
	else if (event->type == TRACE_EVENT_SPAN)
		activity = activity_of(measure, event);
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_OPERATOR &&
	    !is_background(measure, event))
		follow_waits(measure, event);
	if (activity != ACTIVE_NOTHING)
		activate(measure->sweep, activity, event);
	if (activity == ACTIVE_COLLECTIVE_SPAN && blocks_its_operator(measure, event))
		activate(measure->sweep, ACTIVE_BLOCKING, event);
	if (activity == ACTIVE_COLLECTIVE_SPAN)
		add_communication(measure->sweep, event);
	else if (event->type == TRACE_EVENT_SPAN && is_own_pass(measure, event))
		activate(measure->sweep, ACTIVE_OWN_PASS, event);
}

static void end_sweep(struct measure *measure)
{
	struct sweep *sweep = measure->sweep;
	int64_t end_ns = measure->outside.end_ns;
	advance(sweep, end_ns);
	if (measure->process->has_device_work) {
		/* A device with work outstanding does not wait for the host, though the trace lacks that
		 * work. */
		add_idle(sweep, MIN(end_ns, measure->outstanding_from_ns), IDLE_HOST);
		add_idle(sweep, end_ns, IDLE_OTHER);
	}
	devices_finish(sweep->devices);
	free(sweep->in_background.items);
	free(sweep);
	measure->sweep = NULL;
}

const struct pass timeline_pass = {
	.begin_time_order = begin_sweep,
	.in_time_order = sweep_event,
	.end_time_order = end_sweep,
};
