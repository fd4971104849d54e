/* What ranks cost each other: a straggler, ranks that take turns at being late, and communication that no
 * computation hides. The rank that spends least time in collectives is the one that the others waited for,
 * which holds whatever the skew between their clocks. */
#include "rules.h"

#define MIN_LATE_SHARE 0.10
#define MIN_NOISY_LATE_NS (2.0 * NS_PER_MS)
#define MIN_EXPOSED_SHARE 0.10
#define MIN_NOISY_EXPOSED_SHARE 0.40
#define MIN_NOISY_EXPOSED_NS (30.0 * NS_PER_MS)

/* Where a rank is slower than the others, per step. */
struct slow_spot {
	enum analysis_phase phase;
	bool on_device;
	double own_ns, others_ns; /* in the phase; 0 if the others' waiting hides the difference */
	struct span_time span;    /* the name with the largest excess */
	double others_span_ns;
};

static double workload_ns(const struct job *job, const struct cell *cell, int value)
{
	double ns = value == STEP_EXPOSED ? -cell_value(cell, value) : cell_value(cell, value);
	return ns - blamed_ns(job, cell);
}

/* With no collectives to show it, a late rank has either longer steps, or more work before the point where
 * ranks meet. */
static int lateness_measure(const struct job *job)
{
	if (job_series(job, STEP_COLLECTIVES, LEAST).mean > 0)
		return STEP_EXPOSED;
	double shortest_ns = job_series(job, STEP_DURATION, LEAST).median;
	return job_series(job, STEP_DURATION, MOST).median > (1 + MIN_LATE_SHARE) * shortest_ns
	               ? STEP_DURATION
	               : CLUE_LEAD;
}

/* By how much each rank held up each step, beyond what earlier findings explain. It is measured from the
 * lower median of the ranks, so that half of them may be late. */
static double *lateness_by_member(const struct job *job)
{
	int value = lateness_measure(job);
	double *late = xcalloc(job->width * job->steps, sizeof *late);
	AUTO_FREE double *loads = xcalloc(job->width, sizeof *loads);
	for (size_t step = 0; step < job->steps; step++) {
		for (size_t i = 0; i < job->width; i++)
			loads[i] = workload_ns(job, job_cell(job, step, i), value);
		double usual_ns = series_of(loads, job->width).median;
		for (size_t i = 0; i < job->width; i++)
			late[i * job->steps + step] =
				workload_ns(job, job_cell(job, step, i), value) - usual_ns;
	}
	return late;
}

static void find_slow_span(const struct job *job, size_t late, struct slow_spot *spot)
{
	const struct member *member = job->members.items[late];
	/* Spans are summed over all steps, also those in which this rank had to wait inside one. */
	double waited_ns = fmax(job_series(job, STEP_EXPOSED, (int)late).mean -
	                                job_series(job, STEP_EXPOSED, OTHERS - (int)late).mean,
	                        0);
	for (size_t at = 0; at < member->spans.times.count; at++) {
		struct span_time own = member->spans.times.items[at];
		own.ns /= member->summed_steps;
		own.ns -= own.ns >= waited_ns ? waited_ns : 0;
		if (own.ns <= spot->span.ns - spot->others_span_ns ||
		    (job->blamed_input && own.phase == PHASE_LOADING))
			continue;
		double others_ns = 0;
		for (size_t i = 0; i < job->width; i++) {
			const struct span_time *other =
				span_times_find(&job->members.items[i]->spans, own.name);
			if (other && i != late)
				others_ns += other->ns / job->members.items[i]->summed_steps /
				             (double)(job->width - 1);
		}
		if (own.ns - others_ns > spot->span.ns - spot->others_span_ns) {
			spot->span = own;
			spot->others_span_ns = others_ns;
		}
	}
}

static void find_slow_phase(const struct job *job, size_t late, int first_value, struct slow_spot *spot)
{
	spot->own_ns = spot->others_ns = 0;
	for (int phase = job->blamed_input; phase < PHASE_COUNT; phase++) {
		double own_ns = job_series(job, first_value + phase, (int)late).median;
		double others_ns = job_series(job, first_value + phase, OTHERS - (int)late).median;
		if (own_ns - others_ns > spot->own_ns - spot->others_ns) {
			spot->phase = phase;
			spot->own_ns = own_ns;
			spot->others_ns = others_ns;
		}
	}
}

/* The phase in which the others wait is as long for them as for the late rank. So if no phase shows the
 * delay, it lies in that one. */
static struct slow_spot find_slow_spot(const struct job *job, size_t late, double late_ns)
{
	struct slow_spot spot = {0};
	find_slow_phase(job, late, STEP_DEVICE_PHASE, &spot);
	spot.on_device = spot.own_ns - spot.others_ns >= late_ns / 3;
	if (spot.on_device)
		return spot;
	find_slow_span(job, late, &spot);
	find_slow_phase(job, late, CLUE_PHASE, &spot);
	if (spot.own_ns - spot.others_ns >= late_ns / 3)
		return spot;
	spot.own_ns = spot.others_ns = 0;
	if (spot.span.ns - spot.others_span_ns >= late_ns / 3)
		spot.phase = spot.span.phase;
	else
		spot.phase = job_series(job, CLUE_PHASE + PHASE_BACKWARD, (int)late).median >= late_ns
		                     ? PHASE_BACKWARD
		                     : PHASE_OTHER;
	return spot;
}

/* A rank that shares its core is slower everywhere, by up to about half. A fault sits in one place. */
static bool beyond_noise(const struct job *job, struct series late, const struct slow_spot *spot)
{
	bool in_one_phase = spot->own_ns - spot->others_ns >= 0.7 * late.median &&
	                    (spot->own_ns >= 3 * spot->others_ns || late.low >= 10 * MIN_NOISY_LATE_NS);
	bool in_one_span = spot->span.ns - spot->others_span_ns >= 0.7 * late.median &&
	                   spot->span.ns >= 3 * spot->others_span_ns;
	return job->steps >= 3 && late.median >= fmin(MIN_NOISY_LATE_NS, job->median_step_ns / 2) &&
	       (in_one_phase || in_one_span || late.low >= 0.6 * job->median_step_ns);
}

static void describe_spot(struct finding *finding, const struct job *job, const struct slow_spot *spot)
{
	if (spot->own_ns > 0)
		finding_evidence(finding, "It spends %s of %s time in %s; the others spend %s.",
		                 TIME(spot->own_ns), spot->on_device ? "GPU" : "host",
		                 phase_phrase(spot->phase), TIME(spot->others_ns));
	bool has_span = spot->span.ns - spot->others_span_ns >= finding->cost_ns / 3;
	if (has_span)
		finding_evidence(finding,
		                 "The largest difference is in %s: %s against %s, without what it calls.",
		                 name_phrase(job, spot->span.name).text, TIME(spot->span.ns),
		                 TIME(spot->others_span_ns));
	if (has_span && job->pytorch)
		finding_advice(
			finding,
			"Look there for work that only this rank does, such as logging or a rank test; "
			"record with --stacks to see the Python line.");
	else if (has_span)
		finding_advice(
			finding,
			"Look there for work that only this rank does, such as logging or a rank test.");
	finding_advice(finding, "Check that ranks get equal work: batch sizes, sequence lengths, layers.");
	finding_advice(finding, "If the delay follows the machine rather than the rank, check %s.",
	               spot->on_device ? "that GPU's clocks and temperature (nvidia-smi -q -d PERFORMANCE)"
	                               : "its CPU load, affinity and thread count");
}

static void name_host(struct finding *finding, const struct job *job)
{
	const char *host = job->straggler->source->host;
	ARRAY_EACH (member, &job->members) {
		if (*host && strcmp((*member)->source->host, host) != 0) {
			finding_evidence(finding, "It runs on %.100s.", host);
			return;
		}
	}
}

static void report_straggler(struct findings *findings, struct job *job, size_t late, struct series by,
                             const struct slow_spot *spot)
{
	job->straggler = job->members.items[late];
	struct finding *finding =
		finding_add(findings, job, "straggler", fmin(by.mean, by.trimmed_mean + by.median));
	finding->phase = analysis_phase_name(spot->phase);
	finding_blame(finding, job->straggler);
	finding_title(finding, "%s is a straggler: it is slow in %s", member_phrase(job->straggler).text,
	              phase_phrase(spot->phase));
	finding_evidence(finding,
	                 "It is %s behind the others in the median step, and at least %s in three of four.",
	                 TIME(by.median), TIME(fmax(by.low, 0)));
	finding_number(finding, "median_late_ns", by.median);
	describe_spot(finding, job, spot);
	name_host(finding, job);
	double own_ns = job_series(job, STEP_EXPOSED, (int)late).mean;
	double others_ns = job_series(job, STEP_EXPOSED, OTHERS - (int)late).mean;
	if (others_ns > own_ns)
		finding_evidence(
			finding,
			"The others' long collectives are waits for it: %s per step, against its %s.",
			TIME(others_ns), TIME(own_ns));
}

static void blame_equally_late(struct finding *finding, const struct job *job, const struct series *by,
                               size_t worst)
{
	for (size_t i = 0; i < job->width; i++)
		if (by[i].low >= by[worst].median / 2)
			finding_blame(finding, job->members.items[i]);
	if (finding->ranks.count > 1)
		finding_evidence(finding, "In all, %s are late by half as much or more.",
		                 blamed_phrase(finding, job).text);
}

/* Returns whether it reported the loader, after which the remaining lateness has to be judged again. */
static bool judge_lateness(struct findings *findings, struct job *job)
{
	AUTO_FREE double *late_ns = lateness_by_member(job);
	AUTO_FREE struct series *by = xcalloc(job->width, sizeof *by);
	size_t worst = 0;
	for (size_t i = 0; i < job->width; i++) {
		by[i] = series_of(&late_ns[i * job->steps], job->steps);
		worst = by[i].median > by[worst].median ? i : worst;
	}
	struct series late = by[worst];
	double least_ns = MIN_LATE_SHARE * job->median_step_ns;
	if (late.median < least_ns || (late.low < least_ns / 2 && late.median < outlier_floor_ns(job)))
		return false;
	struct slow_spot spot = find_slow_spot(job, worst, late.median);
	if (job->noisy && job->members.items[worst]->crowded && !beyond_noise(job, late, &spot))
		return false;
	if (spot.phase == PHASE_LOADING && !job->blamed_input) {
		report_input(findings, job);
		return true;
	}
	report_straggler(findings, job, worst, late, &spot);
	blame_equally_late(&findings->list.items[findings->list.count - 1], job, by, worst);
	return false;
}

static void judge_turns(struct findings *findings, const struct job *job)
{
	AUTO_FREE double *waits = xcalloc(job->steps, sizeof *waits);
	for (size_t step = 0; step < job->steps; step++)
		waits[step] = job_value(job, step, STEP_EXPOSED, AVERAGE) -
		              job_value(job, step, STEP_EXPOSED, LEAST);
	struct series wait = series_of(waits, job->steps);
	if (wait.low < MIN_LATE_SHARE * job->median_step_ns)
		return;
	struct finding *finding = finding_add(findings, job, "imbalance", wait.median);
	finding_title(finding, "Ranks take turns at being late");
	finding_evidence(finding,
	                 "The average rank waits %s per step for the last one, which is not always the same.",
	                 TIME(wait.median));
	finding_advice(finding,
	               "Give ranks equal work in each step: batch by length or token count, or accumulate "
	               "gradients over more batches.");
}

void rule_straggler(struct findings *findings, struct job *job)
{
	if (job->width < 2 || job->stepless)
		return;
	if (judge_lateness(findings, job))
		judge_lateness(findings, job);
	if (job->steps >= 4 && !job->noisy && !job->straggler && !job->blamed_gc && !job->blamed_input)
		judge_turns(findings, job);
}

static void describe_largest_collective(struct finding *finding, const struct job *job)
{
	const struct analysis_process *process = job->members.items[0]->process;
	const struct analysis_collective *largest = NULL;
	for (size_t i = 0; i < process->collectives.count; i++)
		if (!largest || process->collectives.items[i].duration_ns.total > largest->duration_ns.total)
			largest = &process->collectives.items[i];
	if (!largest || largest->calls == 0)
		return;
	AUTO_FREE char *size =
		largest->bytes > 0 ? xasprintf(" of %s", SIZE(largest->bytes / largest->calls)) : NULL;
	finding_evidence(finding, "The largest part is '%.100s': %.0f calls%s, which take %s on average.",
	                 analysis_text(job->analysis, largest->name).data, largest->calls, size ? size : "",
	                 TIME(largest->duration_ns.total / largest->calls));
}

void rule_communication(struct findings *findings, struct job *job)
{
	struct series exposed = job_series(job, STEP_EXPOSED, LEAST);
	if (exposed.median < MIN_EXPOSED_SHARE * job->step_ns ||
	    (job->noisy &&
	     exposed.low < fmax(MIN_NOISY_EXPOSED_SHARE * job->median_step_ns, MIN_NOISY_EXPOSED_NS)))
		return;
	/* Without operators or kernels, a collective on another thread may well be hidden. */
	if (job->pytorch && job_series(job, STEP_COMPUTATION, MOST).max == 0)
		return;
	double all_ns = job_series(job, STEP_COLLECTIVES, LEAST).median;
	struct finding *finding = finding_add(findings, job, "exposed_communication", exposed.median);
	finding_title(finding, "Communication is not overlapped with computation");
	finding_evidence(finding, "Collectives run for %s %s, and for %s of that nothing computes%s.",
	                 TIME(all_ns), per_step(job), TIME(exposed.median),
	                 job->width > 1 ? ", even on the last rank to arrive" : "");
	finding_number(finding, "communication_ns", all_ns);
	describe_largest_collective(finding, job);
	if (job->members.items[0]->source->world_size > (int64_t)job->width)
		finding_evidence(finding, "Some of it may be waiting for a rank that is not in the trace.");
	if (job->pytorch)
		finding_advice(
			finding,
			"Start collectives earlier: tune DDP's bucket_cap_mb or FSDP's prefetching, and "
			"give your own async_op=True.");
	else
		finding_advice(finding,
		               "Start each collective as soon as its data is ready, and wait for it later.");
	finding_advice(
		finding,
		"Send less, or less often: 16-bit gradients, larger batches, or gradient accumulation%s.",
		job->pytorch ? " under no_sync()" : "");
	if (job->has_device)
		finding_advice(finding, "Check with NCCL_DEBUG=INFO that the fastest links are in use.");
}
