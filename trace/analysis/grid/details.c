/* The walk that gathers what only the rules need: the spans to blame, the device's gaps, and how each
 * process stood at the end. */
#include "annotations.h"
#include "devices.h"
#include "grid.h"
#include "phase.h"
#include "trace_args.h"
#include "traits.h"
#include "units.h"
#include "watch.h"

enum {
	LONG_GAP_NS = NS_PER_MS,
	MAX_RUNNING_SPANS = 256,
};

/* A span, step or call that has been entered and not yet left. */
struct nesting {
	double children_ns;
	enum analysis_phase phase;
};

/* The same, on whatever thread, for as long as it may be what the device waits for. */
struct running {
	int64_t end_ns;
	uint32_t name;
	bool takes_idle_time;
};

struct gatherer {
	struct member *member;
	const struct trace_process *process;
	const struct number_set *selected_steps;
	ARRAY(struct nesting) slots;
	struct traits traits;
	const struct trace_lane *step_lane;
	ARRAY(struct running) running;
	int64_t device_busy_until_ns;
	int64_t idle_given_until_ns; /* the idle time before this has been given to spans */
	int64_t last_startup_step;
	struct step_details unmeasured;
	struct step_details *last_details; /* those of `last_number`, or NULL */
	int64_t last_number;
	ARRAY(struct span_time) spans; /* by name, until the walk is over */
};

/* Only the steps that the analysis measured have details of their own. */
static struct step_details *details_of(struct gatherer *gatherer, const struct trace_event *event)
{
	struct member *member = gatherer->member;
	int64_t number = member->process->counted_steps ? event->step : TRACE_NO_STEP;
	if (gatherer->last_details && gatherer->last_number == number)
		return gatherer->last_details;
	uint32_t index;
	bool is_measured = intern_find(&member->step_numbers, &number, sizeof number, &index);
	gatherer->last_number = number;
	gatherer->last_details = is_measured ? &member->details.items[index] : &gatherer->unmeasured;
	return gatherer->last_details;
}

static void add_details(struct member *member, int64_t number)
{
	ARRAY_AT(&member->details, intern(&member->step_numbers, &number, sizeof number));
}

/* Sums leave out start-up. */
static bool is_summed(const struct gatherer *gatherer, const struct trace_event *event)
{
	size_t steps = gatherer->member->process->counted_steps;
	if (steps == 0)
		return true;
	if (event->step == TRACE_NO_STEP)
		return false;
	if (event->step <= gatherer->last_startup_step)
		return false;
	return number_set_has(gatherer->selected_steps, event->step);
}

static void span_time_add(struct span_time *sum, struct span_time time)
{
	sum->name = time.name;
	sum->phase = time.phase;
	sum->ns += time.ns;
	sum->calls += time.calls;
}

static void span_times_add(struct span_times *table, struct span_time time)
{
	span_time_add(ARRAY_AT(&table->times, intern(&table->names, &time.name, sizeof time.name)), time);
}

static enum analysis_phase phase_of(struct gatherer *gatherer, const struct trace_event *event)
{
	enum analysis_phase outer = PHASE_OTHER;
	if (event->parent)
		outer = gatherer->slots.items[event->parent->slot].phase;
	if (event->type != TRACE_EVENT_SPAN)
		return outer;
	return span_phase(event, outer, &gatherer->traits, gatherer->member->process->declares_forward);
}

/* Gives the device's idle time up to an event to the newest span, of any thread, that was open then. */
static void give_idle_time(struct gatherer *gatherer, const struct trace_event *event)
{
	int64_t now_ns = MAX(gatherer->idle_given_until_ns, gatherer->device_busy_until_ns);
	gatherer->idle_given_until_ns = event->begin_ns;
	for (; gatherer->running.count; gatherer->running.count--) {
		struct running *newest = &gatherer->running.items[gatherer->running.count - 1];
		int64_t until_ns = MIN(newest->end_ns, event->begin_ns);
		if (until_ns > now_ns && newest->takes_idle_time)
			span_times_add(&gatherer->member->idle,
			               (struct span_time){.name = newest->name,
			                                  .ns = (double)(until_ns - now_ns),
			                                  .calls = 1});
		now_ns = MAX(now_ns, until_ns);
		if (newest->end_ns > event->begin_ns)
			break;
	}
}

static void note_running(struct gatherer *gatherer, const struct trace_event *event,
                         enum analysis_phase phase)
{
	give_idle_time(gatherer, event);
	if (gatherer->running.count == MAX_RUNNING_SPANS)
		ARRAY_REMOVE(&gatherer->running, MAX_RUNNING_SPANS / 2);
	/* Loading and garbage collection have rules of their own. */
	bool has_own_rule = phase == PHASE_LOADING || event->kind == TRACE_KIND_GC;
	*ARRAY_PUSH(&gatherer->running) = (struct running){
		.end_ns = event->end_ns,
		.name = event->name,
		.takes_idle_time = is_summed(gatherer, event) && !has_own_rule,
	};
}

static void note_activity(struct gatherer *gatherer, const struct trace_event *event)
{
	if (!is_device_work(event))
		return;
	give_idle_time(gatherer, event);
	int64_t since_ns = gatherer->device_busy_until_ns;
	struct idle_gap gap = idle_gap_before(event, since_ns);
	/* Launching faster does nothing about the time that work then spends in its queue. */
	int64_t until_ns = gap.cause_once_queued == IDLE_OTHER ? gap.queued_ns : event->begin_ns;
	int64_t gap_ns = until_ns - since_ns;
	if (gap_ns > 0 && gap_ns < LONG_GAP_NS)
		details_of(gatherer, event)->short_gaps_ns += (double)gap_ns;
	gatherer->device_busy_until_ns = MAX(gatherer->device_busy_until_ns, event->end_ns);
}

/* Another thread's loading is prefetching, which keeps nobody waiting. */
static void note_loading(struct gatherer *gatherer, const struct trace_event *event)
{
	if (gatherer->step_lane && event->lane != gatherer->step_lane)
		return;
	double ns = event_ns(event);
	span_times_add(&gatherer->member->loads, (struct span_time){.name = event->name,
	                                                            .ns = is_summed(gatherer, event) ? ns : 0,
	                                                            .calls = 1});
}

static void enter_step(struct gatherer *gatherer, const struct trace_event *step)
{
	gatherer->step_lane = step->lane;
	/* Snapshots may overlap, so an earlier window may have had this step too. */
	if (step->state == TRACE_WHOLE && gatherer->member->process->counted_steps)
		*details_of(gatherer, step) = (struct step_details){0};
}

static int on_event(void *context, const struct trace_event *event)
{
	struct gatherer *gatherer = context;
	struct member *member = gatherer->member;
	if (event->type == TRACE_EVENT_ANNOTATION)
		return 0;
	watched_add(member->watched, gatherer->process, event);
	if (event->type == TRACE_EVENT_ACTIVITY)
		note_activity(gatherer, event);
	if (event->type > TRACE_EVENT_CALL)
		return 0;

	/* It is a span, a step or a call. */
	enum analysis_phase phase = phase_of(gatherer, event);
	*ARRAY_AT(&gatherer->slots, event->slot) = (struct nesting){.phase = phase};
	if (event->type == TRACE_EVENT_STEP)
		enter_step(gatherer, event);
	if (member->process->has_kernels && !is_watchdog_call(&gatherer->traits, event))
		note_running(gatherer, event, phase);
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_LOADING)
		note_loading(gatherer, event);
	if (!member->is_pytorch)
		member->is_pytorch = is_pytorch_name(event->text);
	unsigned traits = traits_of(&gatherer->traits, event);
	member->is_compiled |= (traits & TRAIT_COMPILED) != 0;
	member->has_fused_optimizer |= (traits & TRAIT_FUSED_OPTIMIZER) != 0;
	return 0;
}

static void leave_step(struct gatherer *gatherer, const struct trace_event *event)
{
	AUTO_UNPACKED struct unpacked storage = {0};
	const msgpack_object *excused = trace_arg(event->args, "excused", &storage);
	details_of(gatherer, event)->is_excused = object_bool(excused, NULL) || object_int(excused, NULL, 0);
	if (is_summed(gatherer, event))
		gatherer->member->summed_steps++;
}

static void note_gc(struct gatherer *gatherer, const struct trace_event *event, struct span_time time)
{
	struct step_details *details = details_of(gatherer, event);
	details->gc_in_phase_ns[time.phase] += time.ns;
	details->longest_gc_ns = fmax(details->longest_gc_ns, time.ns);
}

/* The outermost of the operators around a call is the one that the program's text shows. */
static uint32_t asker_of(const struct trace_event *call)
{
	const struct trace_event *asker = call;
	while (asker->parent && asker->parent->type == TRACE_EVENT_SPAN &&
	       asker->parent->kind == TRACE_KIND_OPERATOR)
		asker = asker->parent;
	return asker->name;
}

static int on_leave(void *context, const struct trace_event *event)
{
	struct gatherer *gatherer = context;
	struct nesting nesting = gatherer->slots.items[event->slot];
	struct span_time time = {
		.name = event->name, .phase = nesting.phase, .ns = event_ns(event), .calls = 1};
	if (event->parent)
		gatherer->slots.items[event->parent->slot].children_ns += time.ns;
	bool is_span = event->type == TRACE_EVENT_SPAN;
	if (event->state != TRACE_WHOLE || (is_span && event->kind == TRACE_KIND_COMMUNICATION))
		return 0;
	if (is_watchdog_call(&gatherer->traits, event))
		return 0;
	if (is_span && event->kind == TRACE_KIND_GC) {
		note_gc(gatherer, event, time);
		return 0;
	}
	if (event->type == TRACE_EVENT_STEP)
		leave_step(gatherer, event);
	time.ns -= nesting.children_ns;
	struct step_details *details = details_of(gatherer, event);
	if (time.ns > details->longest.ns)
		details->longest = time;
	if (!is_summed(gatherer, event))
		return 0;
	if (event->type == TRACE_EVENT_CALL && traits_of(&gatherer->traits, event) & TRAIT_WAITS) {
		time.name = asker_of(event);
		span_times_add(&gatherer->member->syncs, time);
	} else {
		span_time_add(ARRAY_AT(&gatherer->spans, time.name), time);
	}
	return 0;
}

static int64_t last_startup_step(const struct analysis_process *process, const struct trace_process *window)
{
	int64_t number = TRACE_NO_STEP;
	ARRAY_EACH (step, &process->steps)
		if (step->starts_up && step->source == window)
			number = step->number;
	return number;
}

static int gather_process(struct member *member, const struct analysis *analysis,
                          const struct trace_process *process, struct error *err)
{
	if (!trace_same_process(process, member->source))
		return watched_walk_worker(member->watched, analysis->trace, process, err);
	struct gatherer gatherer = {
		.member = member,
		.process = process,
		.selected_steps = &analysis->options.steps,
		.device_busy_until_ns = process->begin_ns,
		.last_startup_step = last_startup_step(member->process, process),
	};
	struct trace_visitor visitor = {.context = &gatherer, .event = on_event, .leave = on_leave};
	int result = trace_walk_process(analysis->trace, process, &visitor, err);
	ARRAY_EACH (time, &gatherer.spans)
		if (time->calls)
			span_times_add(&member->spans, *time);
	free(gatherer.spans.items);
	free(gatherer.slots.items);
	free(gatherer.running.items);
	free(gatherer.traits.by_name.items);
	/* The process is still sorted now, so the ledger's walks of it are cheap. */
	if (result == 0 && process == member->source)
		result = ledger_make(analysis, member->process, &member->ledger, err);
	return result;
}

/* The trace lists processes by rank. So a member's other windows and its workers lie beside it if they have
 * its rank, and at the end of the list if they have none. */
static int gather_member(struct member *member, const struct analysis *analysis, struct error *err)
{
	const struct trace_process *source = member->source;
	struct trace_process *const *processes = analysis->trace->processes.items;
	size_t count = analysis->trace->processes.count, first = source->index;
	while (first > 0 && processes[first - 1]->rank == source->rank)
		first--;
	add_details(member, TRACE_NO_STEP);
	ARRAY_EACH (step, &member->process->steps)
		if (step->counted)
			add_details(member, step->number);
	int result = 0;
	for (size_t i = first; result == 0 && i < count && processes[i]->rank == source->rank; i++)
		result = gather_process(member, analysis, processes[i], err);
	for (size_t i = count - 1; result == 0 && source->rank >= 0 && processes[i]->rank < 0; i--)
		result = gather_process(member, analysis, processes[i], err);
	member->summed_steps = fmax(member->summed_steps, 1);
	return result;
}

int grids_gather_details(struct job_grids *jobs, const struct analysis *analysis, struct error *err)
{
	int result = 0;
	ARRAY_EACH (member, &jobs->members)
		trace_read_ahead(analysis->trace, (*member)->source);
	for (size_t i = 0; result == 0 && i < jobs->members.count; i++)
		result = gather_member(jobs->members.items[i], analysis, err);
	trace_stop_reading_ahead(analysis->trace);
	return result;
}
