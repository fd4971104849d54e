/* Runs the passes over each process, and joins the windows of one process. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#include "bandwidths.h"
#include "efficiency.h"
#include "graph.h"
#include "job_layout.h"
#include "order.h"
#include "passes.h"
#include "roles.h"
#include "system_sums.h"

struct trace_bytes analysis_text(const struct analysis *analysis, uint32_t text)
{
	const struct interned *found = &analysis->texts.keys.items[text];
	return (struct trace_bytes){found->data, found->size};
}

const char *analysis_phase_name(enum analysis_phase phase)
{
	static const char *const names[] = {"loading", "forward", "backward", "optimizer", "other"};
	return names[phase];
}

const char *analysis_group_kind(const struct analysis_group *group)
{
	static const char *const types[] = {
		[TRACE_EVENT_STEP] = "step", [TRACE_EVENT_CALL] = "call", [TRACE_EVENT_MEMORY] = "memory"};
	static const char *const activities[] = {"kernel", "memcpy", "memset"};
	if (group->key.type == TRACE_EVENT_SPAN)
		return trace_kind_name(group->key.kind);
	return group->key.type == TRACE_EVENT_ACTIVITY ? activities[group->key.kind] : types[group->key.type];
}

char *analysis_process_label(const struct analysis_process *process)
{
	const struct trace_process *source = process->source;
	const char *role = process->helper ? source->role : "", *space = *role ? " " : "";
	if (source->rank < 0)
		return xasprintf("pid %" PRId64 "%s%s", source->pid, space, role);
	if (!process->helper || (*role && isdigit((unsigned char)role[strlen(role) - 1])))
		return xasprintf("rank %" PRId64 "%s%s", source->rank, space, role);
	return xasprintf("rank %" PRId64 "%s%s pid %" PRId64, source->rank, space, role, source->pid);
}

static bool has_phase(const struct analysis_process *process, enum analysis_phase phase)
{
	return process->phases[phase].calls + process->startup_phases[phase].calls > 0;
}

const char *analysis_work_name(const struct analysis *analysis)
{
	bool infers = false, has_steps = false;
	ARRAY_EACH (process, &analysis->processes) {
		if (has_phase(*process, PHASE_BACKWARD) || has_phase(*process, PHASE_OPTIMIZER))
			return "training";
		has_steps |= (*process)->steps.count != 0;
		infers |= has_phase(*process, PHASE_FORWARD);
		ARRAY_EACH (step, &(*process)->steps)
			infers |= step->stage != STAGE_NONE;
	}
	if (infers)
		return "inference";
	return has_steps ? "training" : "work";
}

/* ---- Processes ---- */

static void process_free(struct analysis_process *process)
{
	for (size_t i = 0; i < process->memory.count; i++)
		free(process->memory.items[i].curve.items);
	free(process->memory.items);
	free(process->steps.items);
	free(process->unmeasured_ns.items);
	free(process->devices.items);
	free(process->streams.items);
	free(process->collectives.items);
	system_sums_free(process->system);
	free(process);
}

static struct analysis_process *find_process(struct analysis *analysis, const struct trace_process *source)
{
	for (size_t i = analysis->processes.count; i-- > 0;) {
		const struct trace_process *known = analysis->processes.items[i]->source;
		if (known->file != source->file && trace_same_process(known, source))
			return analysis->processes.items[i];
	}
	return *ARRAY_PUSH(&analysis->processes) = xcalloc(1, sizeof(struct analysis_process));
}

/* A process with no steps follows its parent's or, as a fork server may stand between them, its rank's. */
static const struct analysis_process *find_trainer(const struct measure *measure)
{
	const struct trace_process *source = measure->source;
	for (size_t i = measure->analysis->processes.count; i-- > 0 && !measure->steps.count;) {
		const struct analysis_process *other = measure->analysis->processes.items[i];
		bool related = other->source->pid == source->parent_pid ||
		               (other->source->rank == source->rank && has_helper_role(source));
		if (related && other->steps.count && trace_same_node(other->source, source))
			return other;
	}
	return NULL;
}

static int compare_steps(const void *left, const void *right)
{
	const struct analysis_step *a = left, *b = right;
	return COMPARE(a->host_begin_ns, b->host_begin_ns);
}

static void add_values(double *sums, const double *values)
{
	for (int i = 0; i < STEP_VALUES; i++)
		sums[i] += values[i];
}

/* The first window's steps are moved, as a long trace may have too many to hold twice. */
static void hand_over_steps(struct measure *measure, size_t count)
{
	struct analysis_process *process = measure->process;
	size_t earlier = process->steps.count;
	if (!process->steps.items && count) {
		process->steps.items = xrealloc(measure->steps.items, count * sizeof *process->steps.items);
		process->steps.count = process->steps.capacity = count;
		memset(&measure->steps, 0, sizeof measure->steps);
		return;
	}
	for (size_t i = 0; i < count; i++)
		*ARRAY_PUSH(&process->steps) = measure->steps.items[i];
	if (count && compare_steps(&process->steps.items[earlier - 1], &process->steps.items[earlier]) > 0)
		qsort(process->steps.items, process->steps.count, sizeof *process->steps.items,
		      compare_steps);
}

/* Until now the other phase held the time that any phase covered. It becomes the rest of the step. */
static void finish_step(struct analysis_step *step)
{
	double *other = &step->values[STEP_HOST_PHASE + PHASE_OTHER];
	*other = MAX(step->values[STEP_HOST_DURATION] - *other, 0);
	step->values[STEP_OTHER] = MAX(step->values[STEP_OTHER], 0); /* a run has had its gaps taken off */
}

static void keep_steps(struct measure *measure)
{
	struct analysis_process *process = measure->process;
	size_t kept = 0;
	for (size_t i = 0; i < measure->steps.count; i++) {
		struct analysis_step step = measure->steps.items[i];
		if (!step_selected(measure, &step))
			continue;
		/* The trace has no work of a device to show apart, so the wait for it is part of the rest. */
		if (process->has_results)
			step.values[STEP_HOST_DURATION] = step.values[STEP_DURATION];
		finish_step(&step);
		measure->steps.items[kept++] = step;
		process->recorded_ns += step.values[STEP_DURATION];
	}
	hand_over_steps(measure, kept);
	double outside_ns = measure->outside.values[STEP_DURATION] + measure->backlog.values[STEP_DURATION];
	measure->outside.values[STEP_HOST_DURATION] = outside_ns;
	finish_step(&measure->outside);
	if (measure->trainer || step_selected(measure, &measure->outside)) {
		add_values(process->totals, measure->outside.values);
		process->recorded_ns += outside_ns;
		process->earlier_work_count += measure->earlier_work_count;
		process->earlier_work_ns += measure->earlier_work_ns;
	}
}

static int report_progress(void *context, double fraction)
{
	static const double shares[] = {0, 0.5, 0.8, 1}; /* the first walk also sorts */
	struct measure *measure = context;
	double count = (double)measure->trace->processes.count, index = measure->source->index;
	const double *from = &shares[measure->walks];
	fraction = (index + from[0] + (from[1] - from[0]) * (fraction * count - index)) / count;
	measure->progress = MAX(measure->progress, fraction);
	return measure->analysis->options.progress(measure->analysis->options.context, measure->progress);
}

static bool selects_by_trainer(const struct analysis *analysis)
{
	const struct analysis_options *options = &analysis->options;
	return analysis->trace->processes.count > 1 &&
	       (options->steps.ranges.count || options->counted_steps_only || options->without_helpers);
}

/* Returns 1 instead, if the process has no steps and `may_wait`: its trainer may be yet to come. */
static int measure_process(struct measure *measure, const struct trace_process *source, bool may_wait,
                           struct error *err)
{
	struct analysis *analysis = measure->analysis;
	struct analysis_process *process = measure->process = find_process(analysis, source);
	bool is_new = !process->source;
	process->source = measure->source = source;
	measure->walks = 0;
	int result = steps_find(measure, err);
	measure->trainer = find_trainer(measure);
	bool waits = may_wait && !measure->steps.count && !measure->trainer;
	if (waits || (analysis->options.without_helpers && (has_helper_role(source) || measure->trainer))) {
		if (is_new)
			process_free(analysis->processes.items[--analysis->processes.count]);
		return result ?: waits;
	}
	process->dropped += source->dropped;
	process->damaged += source->damaged;
	process->cpu_ns += (double)source->cpu_ns;
	process->cpu_wall_ns += (double)source->cpu_wall_ns;
	measure->walks = 1;
	result = result ?: passes_walk_in_launch_order(measure, err);
	measure->walks = 2;
	result = result ?: passes_walk_in_time_order(measure, err);
	if (result == 0)
		keep_steps(measure);
	return result;
}

static bool rank_is_selected(const struct measure *measure, const struct trace_process *source)
{
	/* A job with no ranks is rank 0. */
	int64_t rank = measure->trace->processes.items[0]->rank < 0 ? 0 : source->rank;
	return number_set_has(&measure->analysis->options.ranks, rank);
}

static int measure_processes(struct measure *measure, struct error *err)
{
	const struct trace *trace = measure->trace;
	AUTO_FREE bool *waiting = xcalloc(trace->processes.count + 1, sizeof *waiting);
	int result = 0;
	ARRAY_EACH (source, &trace->processes)
		if (rank_is_selected(measure, *source))
			trace_read_ahead(measure->trace, *source);
	for (size_t i = 0; i < trace->processes.count && result >= 0; i++) {
		const struct trace_process *source = trace->processes.items[i];
		if (!rank_is_selected(measure, source))
			continue;
		result = measure_process(measure, source, selects_by_trainer(measure->analysis), err);
		waiting[i] = result == 1;
	}
	trace_stop_reading_ahead(measure->trace);
	for (size_t i = 0; i < trace->processes.count && result >= 0; i++)
		if (waiting[i])
			result = measure_process(measure, trace->processes.items[i], false, err);
	return MIN(result, 0);
}

static int compare_processes(const void *left, const void *right)
{
	const struct analysis_process *a = *(struct analysis_process *const *)left;
	const struct analysis_process *b = *(struct analysis_process *const *)right;
	if (a->helper != b->helper)
		return a->helper - b->helper;
	return COMPARE(a->source->index, b->source->index);
}

static void finish_process(struct analysis_process *process, bool any_has_steps)
{
	process->helper = has_helper_role(process->source) || (any_has_steps && !process->steps.count);
	ARRAY_EACH (step, &process->steps) {
		process->counted_steps += step->counted + step->unmeasured;
		process->steady_steps += step_steady_count(step);
		process->unmeasured_steps += step->unmeasured;
		if (step->starts_up)
			process->startup_ns += step->values[STEP_DURATION];
	}
	if (process->counted_steps)
		memset(process->totals, 0, sizeof process->totals);
	ARRAY_EACH (step, &process->steps) {
		double *values = step->values;
		/* Collectives that run side by side wait at the same time. */
		values[STEP_WAITING] = MIN(values[STEP_WAITING], values[STEP_COLLECTIVES]);
		if (step_steady_count(step) || !process->counted_steps)
			add_values(process->totals, values);
	}
	process->totals[STEP_WAITING] = MIN(process->totals[STEP_WAITING], process->totals[STEP_COLLECTIVES]);
}

/* Two launches differ in their keys or, failing that, have the same ranks. Processes are by rank. */
static bool mixes_launches(const struct analysis *analysis)
{
	const struct trace_process *previous = NULL;
	ARRAY_EACH (process, &analysis->processes) {
		const struct trace_process *source = (*process)->source;
		if ((*process)->helper || !(*process)->counted_steps)
			continue;
		if (previous && (!trace_same_launch(previous, source) ||
		                 (source->rank >= 0 && source->rank == previous->rank)))
			return true;
		previous = source;
	}
	return false;
}

static int finish(struct analysis *analysis, struct error *err)
{
	bool any_has_steps = false;
	for (size_t i = 0; i < analysis->processes.count; i++)
		any_has_steps |= analysis->processes.items[i]->steps.count != 0;
	for (size_t i = 0; i < analysis->processes.count; i++)
		finish_process(analysis->processes.items[i], any_has_steps);
	if (analysis->processes.count)
		qsort(analysis->processes.items, analysis->processes.count, sizeof *analysis->processes.items,
		      compare_processes);
	analysis->mixes_launches = mixes_launches(analysis);
	if (analysis->options.ranks.ranges.count && !analysis->processes.count)
		return error_set(
			err, ENOENT,
			"the trace has none of those ranks; 'profctl summary --view processes' lists them");
	if (analysis->options.steps.ranges.count && !any_has_steps)
		return error_set(err, ENOENT,
		                 "the trace has none of those steps, which go by the job's own numbers; "
		                 "'profctl summary --view steps' lists them");
	return 0;
}

static void measure_done(struct measure *measure)
{
	for (size_t i = 0; i < measure->frames.count; i++)
		free(measure->frames.items[i].namesake);
	free(measure->frames.items);
	free(measure->flops_by_pattern.items);
	free(measure->steps.items);
	free(measure->host_steps.items);
	launchers_reset(&measure->launchers);
	free(measure->traits.by_name.items);
	intern_done(&measure->group_keys);
	free(measure->last_group_of_name.items);
	buffer_done(&measure->text);
	unpacked_done(&measure->unpacked);
}

int analysis_run(struct trace *trace, const struct analysis_options *options, struct analysis **ret_analysis,
                 struct error *err)
{
	AUTO_ANALYSIS struct analysis *analysis = xcalloc(1, sizeof *analysis);
	analysis->trace = trace;
	analysis->options = *options;
	intern(&analysis->texts, "", 0);
	struct measure measure = {.analysis = analysis, .trace = trace};
	if (options->progress)
		trace_watch_progress(trace, report_progress, &measure);
	passes_begin(&measure);
	int result = measure_processes(&measure, err) ?: passes_read_collectives(&measure, err);
	passes_finish(&measure);
	if (result == 0 && analysis->graph)
		result = graph_result(analysis->graph, err);
	result = result ?: finish(analysis, err);
	if (options->progress)
		trace_watch_progress(trace, NULL, NULL);
	measure_done(&measure);
	if (result == 0) {
		*ret_analysis = analysis;
		analysis = NULL;
	}
	return result;
}

void analysis_free(struct analysis *analysis)
{
	if (!analysis)
		return;
	for (size_t i = 0; i < analysis->processes.count; i++)
		process_free(analysis->processes.items[i]);
	free(analysis->processes.items);
	free(analysis->groups.items);
	free(analysis->counters.items);
	efficiency_free(analysis->efficiency);
	ARRAY_EACH (thread, &analysis->threads)
		free(*thread);
	free(analysis->threads.items);
	free(analysis->samples.items);
	bandwidths_free(analysis->bandwidths);
	layout_free(analysis->layout);
	graph_free(analysis->graph);
	intern_done(&analysis->texts);
	free(analysis);
}
