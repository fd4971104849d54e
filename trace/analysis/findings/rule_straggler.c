/* A rank that always keeps the others waiting. */
#include "gpu_timing.h"
#include "lateness.h"
#include "straggler_cause.h"
#include "straggler_spot.h"

/* The cores of one machine differ this much when they are shared with other threads or guests. */
#define MIN_UNEXPLAINED_SHARE 0.25
#define MIN_NOISY_LATE_NS (2.0 * NS_PER_MS)

/* The scheduler moves a crowded thread to another core long before this has passed. */
#define MAX_NOISY_LATE_NS (2.0 * NS_PER_S)

#define MIN_TOLD_CORE_SHARE 0.1 /* of the lateness */

enum {
	MIN_NOISY_STEPS = 3,
};

/* A rank that shares its core is slower everywhere, by up to about half. A fault sits in one place. */
static bool is_beyond_noise(const struct job_grid *job, struct series lateness, const struct slow_spot *spot)
{
	if (job->steps < MIN_NOISY_STEPS)
		return false;
	if (lateness.median < fmin(MIN_NOISY_LATE_NS, job->median_step_ns / 2))
		return false;
	if (lateness.lower_quartile >= fmin(0.6 * job->median_step_ns, MAX_NOISY_LATE_NS))
		return true;

	double most_of_delay_ns = 0.7 * lateness.median;
	if (span_excess_ns(spot) >= most_of_delay_ns && spot->span.ns >= 3 * spot->others_span_ns)
		return true;
	if (phase_excess_ns(spot) < most_of_delay_ns)
		return false;
	return spot->own_ns >= 3 * spot->others_ns || lateness.lower_quartile >= 10 * MIN_NOISY_LATE_NS;
}

/* ---- The findings ---- */

static void describe_spot(struct finding *finding, const struct job_grid *job, const struct slow_spot *spot)
{
	if (spot->own_ns > 0)
		finding_evidence(finding, "It spends %s of %s time in %s; the others spend %s.",
		                 TIME(spot->own_ns), spot->on_device ? "GPU" : "host",
		                 phase_phrase(spot->phase), TIME(spot->others_ns));
	bool has_span = span_excess_ns(spot) >= finding->cost_ns / 3;
	if (has_span)
		finding_evidence(finding,
		                 "The largest difference is in %s: %s against %s, without what it calls.",
		                 name_phrase(job, spot->span.name).text, TIME(spot->span.ns),
		                 TIME(spot->others_span_ns));
}

/* For a trace whose stacks and sizes do not tell why. */
static void advise_on_spot(struct finding *finding, const struct job_grid *job, const struct slow_spot *spot)
{
	bool lacks_samples = job->is_pytorch && !job->straggler->ledger.has_samples;
	if (span_excess_ns(spot) >= finding->cost_ns / 3)
		finding_advice(
			finding,
			"Look there for work that only this rank does, such as logging or a rank test%s.",
			lacks_samples ? "; record with the source samples to see the Python line" : "");
	finding_advice(finding, "Check that ranks get equal work: batch sizes, sequence lengths, layers.");
	finding_advice(finding, "If the delay follows the machine rather than the rank, check %s.",
	               spot->on_device ? "that GPU's clocks and temperature (nvidia-smi -q -d PERFORMANCE)"
	                               : "its CPU load, affinity and thread count");
}

/* The host is worth naming only if the job runs on several. */
static void name_host(struct finding *finding, const struct job_grid *job)
{
	const char *host = job->straggler->source->host;
	ARRAY_EACH (member, &job->members) {
		if (*host && strcmp((*member)->source->host, host) != 0) {
			finding_evidence(finding, "It runs on %.100s.", host);
			return;
		}
	}
}

/* Its lateness leaves that wait out, but a replay that takes away its extra work takes the wait with it. */
static void describe_core_wait(struct finding *finding, const struct job_grid *job, size_t late)
{
	double own_ns = member_series(job, FIGURE_CORE_WAIT, late).mean;
	double more_ns = own_ns - others_series(job, FIGURE_CORE_WAIT, late).mean;
	if (more_ns >= MIN_TOLD_CORE_SHARE * finding->cost_ns)
		finding_evidence(
			finding,
			"It also waits %s longer for a core, which its share leaves out and its gain includes.",
			TIME(more_ns));
}

static void report_straggler(struct findings *findings, struct job_grid *job, size_t late,
                             struct series lateness, const struct slow_spot *spot,
                             const struct straggler_cause *cause)
{
	job->straggler = job->members.items[late];
	/* One very late step is an outlier, and must not set the cost. */
	double cost_ns = fmin(lateness.mean, lateness.trimmed_mean + lateness.median);
	struct finding *finding = finding_add(findings, job, "straggler", cost_ns);
	finding->phase = analysis_phase_name(spot->phase);
	finding_blame(finding, job->straggler);
	if (cause->reason == REASON_UNKNOWN)
		finding_title(finding, "%s is a straggler: it is slow in %s",
		              member_phrase(job->straggler).text, phase_phrase(spot->phase));
	else
		finding_title(finding, "%s is a straggler: %s", member_phrase(job->straggler).text,
		              straggler_reason_phrase(cause->reason));
	finding_evidence(finding,
	                 "It is %s behind the others in the median step, and at least %s in three of four.",
	                 TIME(lateness.median), TIME(fmax(lateness.lower_quartile, 0)));
	finding_number(finding, "median_late_ns", lateness.median);
	describe_straggler_cause(finding, job, cause, spot->on_device);
	describe_spot(finding, job, spot);
	describe_core_wait(finding, job, late);
	if (cause->reason == REASON_UNKNOWN)
		advise_on_spot(finding, job, spot);
	double own_ns = member_series(job, STEP_EXPOSED, late).mean;
	double others_ns = others_series(job, STEP_EXPOSED, late).mean;
	if (others_ns > own_ns)
		finding_evidence(
			finding,
			"The others' long collectives are waits for it: %s per step, against its %s.",
			TIME(others_ns), TIME(own_ns));
}

static void blame_equally_late(struct finding *finding, const struct job_grid *job,
                               const struct series *lateness, size_t worst)
{
	for (size_t i = 0; i < job->width; i++)
		if (lateness[i].lower_quartile >= lateness[worst].median / 2)
			finding_blame(finding, job->members.items[i]);
	if (finding->ranks.count > 1)
		finding_evidence(finding, "In all, %s are late by half as much or more.",
		                 blamed_phrase(finding, job).text);
}

/* It must be late in the typical step, and either in nearly all steps or by a great deal. */
static bool is_steadily_late(const struct job_grid *job, struct series lateness)
{
	double least_ns = MIN_LATE_SHARE * job->median_step_ns;
	if (lateness.median < least_ns)
		return false;
	return lateness.lower_quartile >= least_ns / 2 || lateness.median >= outlier_floor_ns(job);
}

static bool runs_on_one_host(const struct job_grid *job)
{
	ARRAY_EACH (member, &job->members)
		if (!trace_same_node((*member)->source, job->members.items[0]->source))
			return false;
	return true;
}

/* Whether it runs the same code on the same work, only somewhat slower throughout. */
static bool may_be_uneven_cores(const struct job_grid *job, struct series lateness,
                                const struct straggler_cause *cause)
{
	if (job->has_device || !cause->stacks.is_known || !runs_on_one_host(job) || cause->has_fewer_cpus)
		return false;
	if (cause->reason == REASON_OWN_CODE || cause->reason == REASON_MORE_WORK)
		return false;
	return lateness.median < MIN_UNEXPLAINED_SHARE * job->median_step_ns;
}

static size_t find_latest(const struct job_grid *job, const struct series *lateness)
{
	size_t latest = 0;
	for (size_t i = 0; i < job->width; i++)
		if (lateness[i].median > lateness[latest].median)
			latest = i;
	return latest;
}

/* Compares the ranks of `job`, which is all of `whole` or one of its stages. Returns whether it reported the
 * loader, after which the remaining lateness has to be judged again. */
static bool judge_lateness(struct findings *findings, struct job_grid *whole, struct job_grid *job)
{
	AUTO_FREE struct series *lateness = lateness_by_member(job);
	size_t worst = find_latest(job, lateness);
	if (!is_steadily_late(job, lateness[worst]))
		return false;

	struct slow_spot spot = find_slow_spot(job, worst, lateness[worst].median);
	bool may_be_noise = job->is_noisy && job->members.items[worst]->is_crowded;
	if (may_be_noise && !is_beyond_noise(job, lateness[worst], &spot)) {
		note_held_back(findings, job, "a straggler");
		return false;
	}
	if (spot.phase == PHASE_LOADING && !job->reported_input) {
		report_input(findings, whole);
		return true;
	}
	AUTO_STRAGGLER_CAUSE struct straggler_cause cause =
		find_straggler_cause(job, worst, lateness[worst].median);
	/* Stages differ in their work by design, and have been judged by that. */
	if (is_pipeline(job) && cause.reason != REASON_OWN_CODE)
		return false;
	if (may_be_uneven_cores(job, lateness[worst], &cause)) {
		findings_note(
			findings,
			xasprintf(
				"The others wait %s per step for %s, which runs the same code a little slower. "
				"Cores can differ so much; see whether it is the same rank in another run.",
				TIME(lateness[worst].median), member_phrase(job->members.items[worst]).text));
		return false;
	}
	report_straggler(findings, job, worst, lateness[worst], &spot, &cause);
	struct finding *finding = &findings->list.items[findings->list.count - 1];
	blame_equally_late(finding, job, lateness, worst);
	if (job->width < whole->width)
		finding_evidence(finding, "The others here are those of its own stage of the pipeline.");
	whole->straggler = job->straggler;
	name_host(finding, whole);
	return false;
}

/* The stage whose latest rank is furthest behind the rest of it; NULL if none has two ranks. */
static struct job_grid *find_latest_stage(const stage_grids *stages)
{
	struct job_grid *latest = NULL;
	double latest_ns = -INFINITY;
	ARRAY_EACH (stage, stages) {
		if (stage->width < 2)
			continue;
		AUTO_FREE struct series *lateness = lateness_by_member(stage);
		double ns = lateness[find_latest(stage, lateness)].median;
		if (ns > latest_ns) {
			latest = stage;
			latest_ns = ns;
		}
	}
	return latest;
}

/* Returns the same as judge_lateness(). */
static bool judge_among_its_like(struct findings *findings, struct job_grid *job)
{
	AUTO_STAGE_GRIDS stage_grids stages = stage_grids_of(job);
	struct job_grid *stage = find_latest_stage(&stages);
	if (!stage)
		return !job->reported_imbalance && judge_lateness(findings, job, job);
	if (!judge_gpu_speeds(findings, stage))
		return judge_lateness(findings, job, stage);
	job->straggler = stage->straggler;
	return false;
}

void rule_straggler(struct findings *findings, struct job_grid *job)
{
	if (job->width < 2 || job->is_stepless)
		return;
	if (host_times_cannot_tell(job)) {
		note_untimed_gpu(findings, "whether a rank holds up the others");
		return;
	}
	/* Where the GPUs are only timed, the spans of sends and receives show nothing of their waits. */
	bool shows_stages = is_pipeline(job) && !gpus_are_timed(job);
	if (shows_stages)
		judge_stages(findings, job);
	if (judge_among_its_like(findings, job))
		judge_among_its_like(findings, job);
	if (!job->straggler)
		judge_imbalance(findings, job);
	if (shows_stages)
		judge_bubbles(findings, job);
}
