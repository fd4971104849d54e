/* Communication that no computation hides. It is judged on the rank that spends least time in it, since the
 * others also wait for that rank. */
#include "job_layout.h"
#include "lateness.h"
#include "rows.h"
#include "traits.h"

#define MIN_EXPOSED_SHARE 0.10
#define MIN_NOISY_EXPOSED_SHARE 0.40
#define MIN_NOISY_EXPOSED_NS (30.0 * NS_PER_MS)
#define MIN_UNAVOIDABLE_SHARE 0.40
#define MIN_OWN_CALLS_SHARE 0.25

#define MANY_CALLS_PER_STEP 20.0
#define SMALL_CALL_BYTES (1024.0 * 1024)

/* Only ranks that do the same work, and are all in the trace, show how long their sends and receives take. */
static bool transfers_are_waits(const struct job_grid *job)
{
	return is_pipeline(job) || lacks_ranks(job);
}

static bool is_wait_for_a_peer(const struct job_grid *job, const struct analysis_collective *collective)
{
	return transfers_are_waits(job) && job->members.items[0]->process->placement->has_transfers &&
	       names_sends_or_receives(analysis_text(job->analysis, collective->name).data);
}

static double exposed_ns(const struct job_grid *job, bool has_stages, const struct cell *cell)
{
	double ns = cell_figure(cell, STEP_EXPOSED);
	if (has_stages)
		return ns - pipeline_wait_ns(cell);
	return lacks_ranks(job) ? ns - cell_figure(cell, STEP_PEER_WAIT) : ns;
}

/* Of each step's rank with the least. */
static struct series exposed_series(const struct job_grid *job)
{
	bool has_stages = is_pipeline(job);
	AUTO_FREE double *least_ns = xcalloc(job->steps, sizeof *least_ns);
	for (size_t step = 0; step < job->steps; step++) {
		least_ns[step] = INFINITY;
		for (size_t i = 0; i < job->width; i++)
			least_ns[step] =
				fmin(least_ns[step], exposed_ns(job, has_stages, job_cell(job, step, i)));
	}
	return series_of(least_ns, job->steps);
}

static const struct analysis_collective *largest_collective(const struct job_grid *job)
{
	const struct analysis_collective *largest = NULL;
	ARRAY_EACH (collective, &job->members.items[0]->process->collectives)
		if (collective->calls > 0 && !is_wait_for_a_peer(job, collective) &&
		    (!largest || collective->duration_ns.total > largest->duration_ns.total))
			largest = collective;
	return largest;
}

static void describe_largest_collective(struct finding *finding, const struct job_grid *job)
{
	const struct analysis_collective *largest = largest_collective(job);
	if (!largest)
		return;
	AUTO_FREE char *size =
		largest->bytes > 0 ? xasprintf(" with a mean of %s", SIZE(largest->bytes / largest->calls))
				   : NULL;
	finding_evidence(finding, "The largest part is '%.100s': %.0f calls%s, which take %s on average.",
	                 analysis_text(job->analysis, largest->name).data, largest->calls, size ? size : "",
	                 TIME(largest->duration_ns.total / largest->calls));
}

/* The rank that waits least, whose waits are the transfers themselves. */
static const struct member *last_to_arrive(const struct job_grid *job)
{
	size_t last = 0;
	double least_ns = INFINITY;
	for (size_t i = 0; i < job->width; i++) {
		double ns = member_series(job, STEP_EXPOSED, i).mean;
		if (ns < least_ns) {
			last = i;
			least_ns = ns;
		}
	}
	return job->members.items[last];
}

/* The part of a rank's waits that lies outside the model's passes, and so in calls that the job makes. */
static double own_calls_share(const struct member *member)
{
	struct ledger_filter waits = {STEADY_TRAINING, .causes = ONLY(CAUSE_RANK)};
	double all_ns = ledger_stacks_ns(&member->ledger, waits);
	waits.phases = ALL_BUT(PHASE_FORWARD) & ALL_BUT(PHASE_BACKWARD);
	return all_ns > 0 ? ledger_stacks_ns(&member->ledger, waits) / all_ns : 0;
}

/* With no GPU, a collective is work for the cores, so nothing could hide the framework's own. */
static double least_share(const struct job_grid *job, const struct member *last)
{
	if (job->has_device || !job->is_pytorch || !last->ledger.has_samples)
		return MIN_EXPOSED_SHARE;
	return own_calls_share(last) > 0.5 ? MIN_OWN_CALLS_SHARE : MIN_UNAVOIDABLE_SHARE;
}

static void advise(struct finding *finding, const struct job_grid *job, const struct member *last)
{
	const struct analysis_collective *largest = largest_collective(job);
	if (largest && largest->calls >= MANY_CALLS_PER_STEP * last->summed_steps && largest->bytes > 0 &&
	    largest->bytes / largest->calls < SMALL_CALL_BYTES)
		finding_advice(
			finding,
			"Each call pays the full latency, so join the many small ones into a few large.");
	if (own_calls_share(last) > 0.5)
		finding_advice(finding,
		               "The job makes these calls itself. Make them less often, as for logging, or "
		               "with async_op=True, and wait for them later.");
	else if (job->is_pytorch)
		finding_advice(
			finding,
			"Start collectives earlier: tune DDP's bucket_cap_mb or FSDP's prefetching, and "
			"give your own async_op=True.");
	else
		finding_advice(finding,
		               "Start each collective as soon as its data is ready, and wait for it later.");
	finding_advice(finding,
	               "Send less, or less often: 16-bit gradients, or more samples for each update.");
	if (job->has_device)
		finding_advice(finding, "Check with NCCL_DEBUG=INFO that the fastest links are in use.");
}

/* On a crowded host, a collective also waits for its threads to be scheduled. */
static bool is_beyond_noise(const struct job_grid *job, struct series exposed)
{
	return exposed.lower_quartile >=
	       fmax(MIN_NOISY_EXPOSED_SHARE * job->median_step_ns, MIN_NOISY_EXPOSED_NS);
}

/* The threads of a collective wait for cores as the stepping thread does, and each rank's wait holds up all.
 */
static double core_wait_ns(const struct job_grid *job)
{
	double most_ns = 0;
	for (size_t i = 0; i < job->width && !job->has_device; i++) {
		const struct ledger *ledger = &job->members.items[i]->ledger;
		double others_ns =
			ledger->system[SYSTEM_RUN_QUEUE_NS] - ledger->system[SYSTEM_THREAD_RUN_QUEUE_NS];
		most_ns = fmax(most_ns, others_ns * ledger_per_step(ledger));
	}
	return job->reported_cpu ? most_ns : 0;
}

/* A collective on the host goes on only while the rank that is worst off has a core. */
static double share_with_cores(const struct job_grid *job)
{
	double least = 1;
	for (size_t i = 0; i < job->width && !job->has_device; i++) {
		const struct member *member = job->members.items[i];
		double step_ns = row_step_ns(member, (struct ledger_filter){STEADY_WORK});
		if (step_ns > 0)
			least = fmin(least, unhindered_step_ns(member) / step_ns);
	}
	return least;
}

void rule_communication(struct findings *findings, struct job_grid *job)
{
	struct series exposed = exposed_series(job);
	double cost_ns = (exposed.median - job->redundant_ns - core_wait_ns(job)) * share_with_cores(job);
	if (cost_ns < MIN_EXPOSED_SHARE * job->step_ns)
		return;
	const struct member *last = last_to_arrive(job);
	if (cost_ns < least_share(job, last) * job->step_ns)
		return;
	/* Without operators or kernels, a collective on another thread may well be hidden. */
	if (job->is_pytorch && job_series(job, STEP_COMPUTATION, MOST).max == 0)
		return;
	if (job->is_noisy && !is_beyond_noise(job, exposed)) {
		note_held_back(findings, job, "communication that nothing hides");
		return;
	}
	double all_ns = job_series(job, STEP_COLLECTIVES, LEAST).median;
	struct finding *finding = finding_add(findings, job, "exposed_communication", cost_ns);
	finding_title(finding, "Communication is not overlapped with computation");
	finding_evidence(finding, "Collectives run for %s %s, and for %s of that nothing computes%s.",
	                 TIME(all_ns), per_step(job), TIME(exposed.median),
	                 job->width > 1 ? ", even on the last rank to arrive" : "");
	finding_number(finding, "communication_ns", all_ns);
	describe_largest_collective(finding, job);
	if (lacks_ranks(job))
		finding_evidence(finding, "Some of it may be waiting for a rank that is not in the trace.");
	AUTO_STACK_TIMES struct stack_times times = {0};
	ledger_add_stacks(&last->ledger, (struct ledger_filter){STEADY_TRAINING, .causes = ONLY(CAUSE_RANK)},
	                  1, &times);
	finding_locate_times(finding, &times, NULL);
	advise(finding, job, last);
}
