/* Finds where a process's steps begin and end, and which of them count. */
#include "gpu_steps.h"
#include "measure.h"
#include "results.h"
#include "shm_steps.h"
#include "thinning.h"
#include "trace_args.h"
#include "units.h"

/* Of the step before. */
#define STUB_WORK_SHARE 0.8
#define STUB_HOST_SHARE 0.5

/* An idle device starts a kernel far sooner than this after its launch. */
#define QUEUED_NS NS_PER_MS

/* When it began, and when its launch and all work before it had ended. */
struct first_work {
	int64_t begin_ns, ready_ns;
};

/* What a step or a recording launched first. A copy may wait in the kernels' queue, or pass it. */
struct opening {
	struct first_work kernel, any;
};

static const struct opening no_opening = {
	.kernel = {.begin_ns = INT64_MAX, .ready_ns = INT64_MIN},
	.any = {.begin_ns = INT64_MAX, .ready_ns = INT64_MIN},
};

struct finder {
	struct measure *measure;
	bool is_foreign;
	int64_t first_work_ns;  /* when the work that the first step launched began */
	int64_t earlier_end_ns; /* when work from before the steps ended */
	struct opening of_first_step, of_recording;
	size_t last_step_with_work; /* counts from 1 */
	struct thinning thinning;
	int64_t last_begin_ns; /* of the newest step, after any work of the step before it */
	struct gpu_step_finder gpu;
};

enum {
	TOO_MANY_STEPS = 1, /* ends a walk */
};

static double tokens_of(const struct trace_event *step)
{
	return (double)MAX(trace_arg_int(step->args, "tokens", 0), 0);
}

/* Returns whether the last step is a run of unmeasured ones that this one could join. */
static bool join_unmeasured(struct measure *measure, const struct trace_event *event)
{
	const struct number_set *selected = &measure->analysis->options.steps;
	struct analysis_step *last = &measure->steps.items[measure->steps.count - 1];
	if (!last->unmeasured || last->unmeasured == UINT32_MAX)
		return false;
	if (number_set_has(selected, last->number) != number_set_has(selected, event->step))
		return false;
	/* The sweep will give the run all of its time, but that between two steps is no step's. */
	double gap_ns = (double)MAX(event->begin_ns - last->end_ns, 0);
	last->values[STEP_DURATION] -= gap_ns;
	last->values[STEP_OTHER] -= gap_ns;
	last->values[STEP_HOST_DURATION] += event_ns(event);
	last->values[STEP_SAMPLE_COUNT] += (double)event->samples;
	last->values[STEP_TOKEN_COUNT] += tokens_of(event);
	last->unmeasured++;
	last->host_end_ns = event->end_ns;
	last->end_ns = MAX(last->end_ns, event->end_ns);
	return true;
}

/* Keeps what a run of unmeasured steps would lose of the newest step, now that `next` begins. */
static void time_last_step(struct finder *finder, const struct trace_event *next)
{
	struct measure *measure = finder->measure;
	struct analysis_process *process = measure->process;
	int64_t end_ns = INT64_MIN;
	if (measure->steps.count) {
		const struct analysis_step *last = &measure->steps.items[measure->steps.count - 1];
		end_ns = MAX(last->end_ns, finder->last_begin_ns);
		if (last->gpu.has_end && !process->has_device_work)
			end_ns = MAX(end_ns, last->gpu.end_ns);
		else if (last->has_result && !process->has_device_work)
			end_ns = MAX(end_ns, last->result_ns);
		if (last->unmeasured && number_set_has(&measure->analysis->options.steps, last->number)) {
			const struct host_step *host =
				&measure->host_steps.items[measure->host_steps.count - 1];
			*ARRAY_PUSH(&process->unmeasured_ns) = (double)(end_ns - finder->last_begin_ns);
			stat_add(&process->unmeasured_host_ns, (double)(host->end_ns - host->begin_ns),
			         (double)process->unmeasured_ns.count);
		}
	}
	finder->last_begin_ns = MAX(next->begin_ns, end_ns);
	*ARRAY_PUSH(&measure->host_steps) = (struct host_step){next->begin_ns, next->end_ns};
}

static enum step_stage stage_of(const struct trace_event *step)
{
	struct trace_bytes word = trace_arg_text(step->args, STEP_STAGE);
	if (TEXT_IS(word, "prefill"))
		return STAGE_PREFILL;
	return TEXT_IS(word, "decode") ? STAGE_DECODE : STAGE_NONE;
}

static void add_step(struct finder *finder, const struct trace_event *event)
{
	struct measure *measure = finder->measure;
	uint32_t weight = thinning_weigh(&finder->thinning, &measure->analysis->options, event);
	if (finder->thinning.stride && measure->analysis->options.times_all_steps)
		time_last_step(finder, event);
	if (!weight && join_unmeasured(measure, event))
		return;
	struct analysis_step *step = ARRAY_PUSH(&measure->steps);
	*step = (struct analysis_step){
		.number = event->step,
		.begin_ns = event->begin_ns,
		.end_ns = event->end_ns,
		.host_begin_ns = event->begin_ns,
		.host_end_ns = event->end_ns,
		.source = measure->source,
		.state = event->state,
		.stage = stage_of(event),
		.counted = event->state == TRACE_WHOLE && weight,
		.weight = weight,
		.unmeasured = !weight,
	};
	measure->stepping_lane = event->lane;
	step->values[STEP_HOST_DURATION] = event_ns(event);
	step->values[STEP_SAMPLE_COUNT] = (double)event->samples;
	step->values[STEP_TOKEN_COUNT] = tokens_of(event);
}

static void note_first_work(struct first_work *first, const struct trace_event *work, bool is_candidate)
{
	if (is_candidate && first->begin_ns == INT64_MAX) {
		first->begin_ns = work->begin_ns;
		first->ready_ns = MAX(first->ready_ns, work->activity->launch.end_ns);
	} else if (work->begin_ns < first->begin_ns) {
		first->ready_ns = MAX(first->ready_ns, work->end_ns);
	}
}

static void note_opening(struct opening *opening, const struct trace_event *work, bool is_own)
{
	note_first_work(&opening->any, work, is_own);
	note_first_work(&opening->kernel, work, is_own && work->activity->type == TRACE_ACTIVITY_KERNEL);
}

static bool waited(const struct first_work *first)
{
	return first->begin_ns != INT64_MAX && first->begin_ns - QUEUED_NS >= first->ready_ns;
}

/* A host that runs ahead has work queued when recording starts. Where the trace lacks that work, all that
 * shows is first work that starts long after it could have. Returns INT64_MIN if there is no such sign. */
static int64_t backlog_end_ns(const struct opening *opening)
{
	if (waited(&opening->kernel))
		return opening->kernel.begin_ns;
	return waited(&opening->any) ? opening->any.begin_ns : INT64_MIN;
}

static void add_work(struct finder *finder, const struct trace_event *work, struct analysis_step *step)
{
	struct measure *measure = finder->measure;
	bool is_kernel = work->activity->type == TRACE_ACTIVITY_KERNEL;
	measure->process->has_device_work = true;
	if (is_kernel && work->kind == TRACE_KIND_COMMUNICATION)
		measure->process->has_communication_kernels = true;
	else if (is_kernel)
		measure->process->has_kernels = true;

	if (step == &measure->outside) {
		if (work->end_ns < finder->first_work_ns)
			finder->earlier_end_ns = MAX(finder->earlier_end_ns, work->end_ns);
	} else if (work->parent) {
		step->end_ns = MAX(step->end_ns, work->end_ns);
		finder->last_step_with_work = measure->steps.count;
		if (step == measure->steps.items)
			finder->first_work_ns = MIN(finder->first_work_ns, work->begin_ns);
	}
	note_opening(&finder->of_first_step, work, work->parent && step == measure->steps.items);
	note_opening(&finder->of_recording, work, work->parent != NULL);
	if (work->activity->precedes_trace) {
		measure->earlier_work_count++;
		measure->earlier_work_ns += event_ns(work);
	}
	step->values[STEP_DEVICE_WORK_COUNT] += work->parent != NULL;
	if (work->parent)
		measure->outstanding_from_ns = INT64_MAX;
}

/* profd marks a launch whose work it never saw. In another profiler's trace, the call's name must tell. */
static bool lacks_its_work(struct finder *finder, const struct trace_event *call)
{
	if (call->call.unfinished)
		return true;
	return finder->is_foreign && call->call.correlation && call->call.activities == 0 &&
	       (event_traits(finder->measure, call) & TRAIT_LAUNCHES);
}

static void add_call(struct finder *finder, const struct trace_event *call, struct analysis_step *step)
{
	struct measure *measure = finder->measure;
	if (!lacks_its_work(finder, call))
		return;
	step->lacks_work = true;
	measure->outstanding_from_ns = MIN(measure->outstanding_from_ns, call->end_ns);
}

static int visit(void *context, const struct trace_event *event)
{
	struct finder *finder = context;
	struct measure *measure = finder->measure;
	if (event->type == TRACE_EVENT_STEP && !measure->ignores_steps)
		add_step(finder, event);
	size_t most_steps = measure->analysis->options.most_steps;
	if (most_steps && measure->steps.count > most_steps && !finder->thinning.stride)
		return TOO_MANY_STEPS;
	if (event->step != TRACE_NO_STEP && measure->steps.count) {
		struct analysis_step *last = &measure->steps.items[measure->steps.count - 1];
		gpu_steps_add(&finder->gpu, event, last);
		results_add(event, last);
	}
	if (event->type > TRACE_EVENT_CALL && !is_device_work(event))
		return 0;
	if (is_watchdog_call(&measure->traits, event))
		return 0;
	launchers_add(&measure->launchers, event);
	struct analysis_step *step = &measure->outside;
	if (lies_in_step(measure, event))
		step = &measure->steps.items[measure->steps.count - 1];
	if (event->type == TRACE_EVENT_ACTIVITY) {
		add_work(finder, event, step);
	} else if (event->type == TRACE_EVENT_CALL) {
		add_call(finder, event, step);
	} else if (event->type == TRACE_EVENT_SPAN) {
		step->values[STEP_SPAN_COUNT] += event->kind != TRACE_KIND_FUNCTION;
		measure->process->has_operators |= event->kind == TRACE_KIND_OPERATOR;
		measure->process->declares_forward |= event->kind == TRACE_KIND_FORWARD;
	}
	measure->outside.begin_ns = MIN(measure->outside.begin_ns, event->begin_ns);
	measure->outside.end_ns = MAX(measure->outside.end_ns, event->end_ns);
	return 0;
}

static bool shrinks(const struct analysis_step *step, enum step_value value, double share)
{
	return step->values[value] < share * step[-1].values[value];
}

/* Stopping another profiler leaves a last step that is almost empty, or steps whose device work was not all
 * collected, and does not mark them. */
static void discount_stubs(struct analysis_step *steps, size_t count)
{
	size_t kept = count;
	while (kept && steps[kept - 1].values[STEP_DEVICE_WORK_COUNT] == 0)
		kept--;
	if (kept > 1 && shrinks(&steps[kept - 1], STEP_DEVICE_WORK_COUNT, STUB_WORK_SHARE))
		kept--;
	if (kept == 0 && count > 1 && shrinks(&steps[count - 1], STEP_HOST_DURATION, STUB_HOST_SHARE) &&
	    steps[count - 1].values[STEP_SPAN_COUNT] <=
	            STUB_HOST_SHARE * steps[count - 2].values[STEP_SPAN_COUNT])
		kept = count - 1;
	for (size_t i = kept; kept && i < count; i++)
		steps[i].counted = false;
}

static bool is_foreign(const struct trace_process *source)
{
	return !object_get(source->description, "begin_time") && !object_get(source->description, "begin_ns");
}

/* A step ends with the last work that it launched, so the length of one that lacks some is unknown. */
static void discount_unfinished(const struct finder *finder)
{
	struct measure *measure = finder->measure;
	for (size_t i = 0; i < measure->steps.count; i++) {
		struct analysis_step *step = &measure->steps.items[i];
		/* A foreign launch may have had no work to lose, as when it was captured into a graph. Only
		 * where the recorded work stops can the profiler's stop be the cause. */
		bool at_the_stop = finder->last_step_with_work && i + 1 >= finder->last_step_with_work;
		if (!step->counted || (finder->is_foreign && !at_the_stop))
			step->lacks_work = false;
		if (step->lacks_work)
			step->counted = false;
	}
}

static void discount_steps(const struct finder *finder)
{
	struct measure *measure = finder->measure;
	/* A process that was killed takes its last launches with it, as well as their work. */
	bool lost_its_end = !measure->source->flushed || measure->source->state == TRACE_PROCESS_DIED;
	if (finder->is_foreign || (lost_its_end && finder->last_step_with_work))
		discount_stubs(measure->steps.items, measure->steps.count);
	discount_unfinished(finder);
}

/* When the device was done with what came before the first step. */
static int64_t first_step_free_ns(const struct finder *finder)
{
	if (finder->first_work_ns == INT64_MAX)
		return INT64_MIN;
	int64_t end_ns = backlog_end_ns(&finder->of_first_step);
	if (end_ns != INT64_MIN)
		return end_ns;
	return MIN(finder->earlier_end_ns, finder->first_work_ns);
}

static int find_with(struct measure *measure, struct thinning thinning, struct error *err)
{
	struct finder finder = {
		.measure = measure,
		.is_foreign = is_foreign(measure->source),
		.first_work_ns = INT64_MAX,
		.earlier_end_ns = INT64_MIN,
		.of_first_step = no_opening,
		.of_recording = no_opening,
		.thinning = thinning,
	};
	struct trace_visitor visitor = {.order = TRACE_BY_LAUNCH, .context = &finder, .event = visit};
	measure->outside =
		(struct analysis_step){.number = TRACE_NO_STEP, .begin_ns = INT64_MAX, .end_ns = INT64_MIN};
	measure->backlog = (struct analysis_step){.number = TRACE_NO_STEP, .end_ns = INT64_MIN};
	measure->earlier_work_count = measure->earlier_work_ns = 0;
	measure->steps.count = 0;
	measure->host_steps.count = 0;
	measure->stepping_lane = NULL;
	measure->outstanding_from_ns = INT64_MAX;
	launchers_reset(&measure->launchers);
	measure->process->declares_forward = measure->has_counted = false;
	int result = trace_walk_process(measure->trace, measure->source, &visitor, err);
	if (measure->outside.begin_ns > measure->outside.end_ns)
		measure->outside.begin_ns = measure->outside.end_ns = measure->source->begin_ns;

	discount_steps(&finder);
	gpu_steps_apply(measure);
	results_apply(measure);
	int64_t previous_end_ns = first_step_free_ns(&finder);
	for (size_t i = 0; i < measure->steps.count; i++) {
		struct analysis_step *step = &measure->steps.items[i];
		step->begin_ns = MAX(step->begin_ns, previous_end_ns);
		previous_end_ns = step->end_ns = MAX(step->end_ns, step->begin_ns);
		step->end_bytes[PLACE_HOST] = step->end_bytes[PLACE_DEVICE] = NAN;
		measure->has_counted |=
			step->counted && number_set_has(&measure->analysis->options.steps, step->number);
	}
	startup_find(measure, finder.is_foreign);
	if (!measure->has_counted)
		measure->backlog.end_ns = backlog_end_ns(&finder.of_recording);
	return result;
}

/* A Profiler begins a step with its window. Around code that ends none, such as a notebook's cell, that is no
 * piece of a longer step, and the window is judged as a recording with no steps. */
static bool never_stepped(const struct measure *measure)
{
	if (measure->steps.count != 1 || measure->steps.items[0].state != TRACE_CUT)
		return false;
	if (measure->process->steps.count || measure->analysis->options.steps.ranges.count)
		return false;
	return object_text_is(measure->source->file->info, "reason", "driven");
}

int steps_find(struct measure *measure, struct error *err)
{
	struct thinning thinning = {0};
	measure->ignores_steps = false;
	int result = find_with(measure, thinning, err);
	if (result == 0 && never_stepped(measure)) {
		measure->ignores_steps = true;
		return find_with(measure, thinning, err);
	}
	if (result != TOO_MANY_STEPS)
		return result;
	return thinning_plan(&thinning, measure->analysis, measure->source, err)
	               ?: find_with(measure, thinning, err);
}

double *analysis_durations_ns(const struct analysis_process *process, size_t *ret_count)
{
	double *durations =
		xcalloc(process->steps.count + process->unmeasured_ns.count + 1, sizeof *durations);
	size_t count = 0;
	ARRAY_EACH (step, &process->steps)
		if (step_is_steady(step))
			durations[count++] = step->values[STEP_DURATION];
	ARRAY_EACH (ns, &process->unmeasured_ns)
		durations[count++] = *ns;
	*ret_count = count;
	return durations;
}

size_t analysis_steps_lacking_work(const struct analysis_process *process)
{
	size_t count = 0;
	ARRAY_EACH (step, &process->steps)
		count += step->lacks_work;
	return count;
}

bool step_selected(const struct measure *measure, const struct analysis_step *step)
{
	const struct analysis_options *options = &measure->analysis->options;
	if (options->counted_steps_only && measure->has_counted && !step->counted && !step->unmeasured)
		return false;
	return !options->steps.ranges.count || number_set_has(&options->steps, step->number);
}

size_t steps_begun(const struct analysis_step *steps, size_t count, int64_t time_ns)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (steps[middle].host_begin_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first step that begins at or after that time. False if there is none. */
static bool find_next_step(const struct measure *measure, int64_t time_ns, struct host_step *ret_step)
{
	if (measure->host_steps.count == 0) {
		size_t next = steps_begun(measure->steps.items, measure->steps.count, time_ns - 1);
		if (next == measure->steps.count)
			return false;
		const struct analysis_step *step = &measure->steps.items[next];
		*ret_step = (struct host_step){step->host_begin_ns, step->host_end_ns};
		return true;
	}
	size_t low = 0;
	for (size_t high = measure->host_steps.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (measure->host_steps.items[middle].begin_ns < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == measure->host_steps.count)
		return false;
	*ret_step = measure->host_steps.items[low];
	return true;
}

bool span_holds_a_step(const struct measure *measure, const struct trace_event *span)
{
	struct host_step step;
	if (!find_next_step(measure, span->begin_ns, &step) || span->end_ns < step.end_ns)
		return false;
	return span->end_ns - span->begin_ns > step.end_ns - step.begin_ns;
}

struct analysis_step *step_at(struct analysis_step *steps, size_t count, int64_t time_ns)
{
	size_t begun = steps_begun(steps, count, time_ns);
	return begun && time_ns < steps[begun - 1].host_end_ns ? &steps[begun - 1] : NULL;
}

bool event_selected(const struct measure *measure, const struct analysis_step *step, int64_t begin_ns)
{
	const struct analysis_options *options = &measure->analysis->options;
	const struct analysis_process *trainer = measure->trainer;
	if (!options->steps.ranges.count && !options->counted_steps_only)
		return true;
	return trainer ? step_at(trainer->steps.items, trainer->steps.count, begin_ns) != NULL
	               : step_selected(measure, step);
}
