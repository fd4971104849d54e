/* Runs the rules over each job, and puts the most important findings first. */
#include "gains.h"
#include "overview.h"
#include "rules.h"

#define MIN_EXCUSED_SHARE 0.05
#define SHORTEST_SAMPLED_NS (30.0 * NS_PER_MS)
#define MIN_UNSEEN_SHARE 0.25
#define MIN_RECORDING_NS (1.0 * NS_PER_MS)

/* Those that judge a job's speed. */
static void (*const rules[])(struct findings *findings, struct job_grid *job) = {
	/* clang-format off */
	rule_debug_mode,
	rule_compilation,
	rule_activities,
	rule_gil_contention,
	rule_cpu_contention,
	rule_garbage_collection,
	rule_input,
	rule_redundant_communication,
	rule_slow_link,
	rule_straggler,
	rule_gpu_throttled,
	rule_slowdown,
	rule_memory_growth,
	rule_gpu_memory_pressure,
	rule_python_bound,
	rule_outside_operators,
	rule_blocked,
	rule_outliers,
	rule_communication,
	rule_idle_device,
	rule_pageable_copies,
	rule_tensor_cores,
	rule_inefficient_kernels,
	rule_startup,
	/* clang-format on */
};

static bool comes_before(const struct finding *a, const struct finding *b)
{
	if (a->order != b->order)
		return a->order < b->order;
	return a->share > b->share;
}

/* An insertion sort, so that equal findings stay in the order of their rules. */
static void sort_findings(struct findings *findings)
{
	struct finding *list = findings->list.items;
	for (size_t i = 1; i < findings->list.count; i++) {
		struct finding moved = list[i];
		size_t at = i;
		for (; at > 0 && comes_before(&moved, &list[at - 1]); at--)
			list[at] = list[at - 1];
		list[at] = moved;
	}
}

static void note_missing_ranks(struct findings *findings, const struct job_grid *job)
{
	int64_t world_size = job->members.items[0]->source->world_size;
	struct number_set present = {0};
	ARRAY_EACH (member, &job->members)
		*ARRAY_PUSH(&present.ranges) =
			(struct number_range){(*member)->source->rank, (*member)->source->rank};
	struct number_set missing = number_set_complement(&present, world_size);
	AUTO_FREE char *ranks = number_set_phrase(&missing, "rank");
	if (world_size > (int64_t)job->members.count)
		findings_note(findings,
		              xasprintf("The trace has %zu of %" PRId64 " ranks; give the traces of %s too, "
		                        "to find a straggler among them.",
		                        job->members.count, world_size, ranks));
	free(present.ranges.items);
	free(missing.ranges.items);
}

static void note_unfinished_steps(struct findings *findings, const struct job_grid *job)
{
	ARRAY_EACH (member, &job->members)
		if (analysis_steps_lacking_work((*member)->process))
			findings_note(
				findings,
				xstrdup("Steps were left out that launched GPU work which was not seen to "
			                "end; 'profctl summary --view steps' marks them unfinished."));
}

static void note_unsampled_time(struct findings *findings, const struct job_grid *job)
{
	const struct ledger *ledger = &job->members.items[0]->ledger;
	double steady_ns = ledger_ns(ledger, (struct ledger_filter){STEADY_WORK});
	double unseen_ns =
		ledger_ns(ledger, (struct ledger_filter){STEADY_TRAINING, .causes = ONLY(CAUSE_UNSEEN)});
	if (ledger->has_samples || !(unseen_ns > MIN_UNSEEN_SHARE * steady_ns))
		return;
	const char *remedy = "Record with profd's source samples to see the Python code and the waits in it.";
	if (steady_ns < SHORTEST_SAMPLED_NS)
		remedy = "It is too short for samples; record for longer.";
	findings_note(findings, xasprintf("The trace does not say what %.0f%% of the time went into. %s",
	                                  100 * unseen_ns / steady_ns, remedy));
}

static void note_lack_of_steps(struct findings *findings, const struct job_grid *job)
{
	const struct member *first = job->members.items[0];
	if (job->is_stepless && first->process->counted_steps)
		findings_note(
			findings,
			xstrdup("The ranks have no whole step in common, so their mean steps were judged."));
	else if (job->is_stepless && first->process->steps.count)
		findings_note(
			findings,
			xstrdup("The trace has no whole step to judge; record for longer, or with --steps."));
	else if (job->is_stepless)
		findings_note(
			findings,
			xstrdup("With no steps, the recording was judged as one; profd_step() or profd.step() marks them."));
}

static void note_blind_spots(struct findings *findings, const struct job_grid *job, bool has_stopped)
{
	/* Recording a job that has stopped for longer would give it no more steps. */
	if (!has_stopped)
		note_lack_of_steps(findings, job);
	if (job->is_thinned)
		findings_note(
			findings,
			xasprintf("The ledger covers all steps. Medians and counts are from %s of them, "
		                  "which include the slowest.",
		                  format_count((int64_t)job->steps).text));
	note_missing_ranks(findings, job);
	if (findings->list.count == job->first_finding)
		note_unsampled_time(findings, job);
	note_unfinished_steps(findings, job);
	if (job->excused_share >= MIN_EXCUSED_SHARE)
		findings_note(
			findings,
			xasprintf(
				"Steps that the job excused took %.0f%% of the time beyond the usual. They were not "
				"taken for outliers; --steps 1- judges them like the others.",
				100 * job->excused_share));
}

/* Only how a process stood in its last window is judged. */
static void note_earlier_hangs(struct findings *findings, const struct trace *trace)
{
	if (findings->list.count && findings->list.items[0].order == ORDER_STOPS_THE_JOB)
		return;
	ARRAY_EACH (file, &trace->files)
		if (saved_by_trigger(*file, "hang"))
			findings_note(findings,
			              xasprintf("A hang saved %s; diagnose that file alone to see it.",
			                        (*file)->path));
}

/* In a trace of several jobs, a title must say which it means. */
static void name_job(struct finding *finding, const struct job_grid *job)
{
	AUTO_FREE char *title = finding->title;
	const struct trace_process *source = job->members.items[0]->source;
	if (source->rank < 0 || !*job->name)
		finding->title = xasprintf("%s (process %" PRId64 ")", title, source->pid);
	else
		finding->title = xasprintf("%s (job %s)", title, job->name);
}

static bool shows_speed(const struct job_grid *job, bool has_stopped)
{
	const struct analysis_process *first = job->members.items[0]->process;
	if (!(job->step_ns > 0) || !(job->steady_step_ns > 0))
		return false;
	if (first->counted_steps)
		return true;
	/* A piece of a step says nothing about speed, and nor does the start of a job that then stopped. */
	if (first->steps.count || has_stopped)
		return false;
	return job->step_ns >= MIN_RECORDING_NS;
}

static void judge(struct findings *findings, struct job_grid *job, bool is_among_others)
{
	size_t first = job->first_finding = findings->list.count;
	rule_stopped(findings, job);
	bool has_stopped =
		findings->list.count > first && findings->list.items[first].order == ORDER_STOPS_THE_JOB;
	if (shows_speed(job, has_stopped))
		for (size_t i = 0; i < COUNT_OF(rules); i++)
			rules[i](findings, job);
	if (is_among_others)
		for (size_t i = first; i < findings->list.count; i++)
			name_job(&findings->list.items[i], job);
	note_blind_spots(findings, job, has_stopped);
}

int findings_find(const struct analysis *analysis, struct findings *ret_findings, struct error *err)
{
	*ret_findings = (struct findings){.work_name = analysis_work_name(analysis)};
	AUTO_GRIDS struct job_grids jobs;
	grids_init(&jobs, analysis);
	int result = grids_gather_details(&jobs, analysis, err);
	if (result < 0)
		return result;
	grids_fill(&jobs);
	double total_ns = 0;
	for (size_t i = 0; i < jobs.list.count; i++) {
		struct job_grid *job = &jobs.list.items[i];
		judge(ret_findings, job, jobs.list.count > 1);
		result = gains_add(ret_findings, job, err);
		if (result < 0)
			return result;
		if (job->is_stepless)
			continue;
		ret_findings->steps += (size_t)job->steady_steps;
		total_ns += job->steady_step_ns * job->steady_steps;
	}
	findings_add_overview(ret_findings, &jobs);
	rule_losses(ret_findings, analysis);
	sort_findings(ret_findings);
	note_earlier_hangs(ret_findings, analysis->trace);
	ret_findings->processes = jobs.members.count;
	ret_findings->step_ns = ret_findings->steps ? total_ns / (double)ret_findings->steps : NAN;
	return 0;
}

static void free_texts(char **texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(texts[i]);
	free(texts);
}

void findings_done(struct findings *findings)
{
	for (size_t i = 0; i < findings->list.count; i++) {
		struct finding *finding = &findings->list.items[i];
		free(finding->title);
		free(finding->job);
		free(finding->ranks.items);
		locations_done(&finding->locations);
		free_texts(finding->evidence.items, finding->evidence.count);
		free_texts(finding->advice.items, finding->advice.count);
		free(finding->stacks);
		buffer_done(&finding->numbers);
	}
	free(findings->list.items);
	free(findings->ledger.items);
	free(findings->rest);
	locations_done(&findings->hottest);
	free_texts(findings->notes.items, findings->notes.count);
	*findings = (struct findings){0};
}
