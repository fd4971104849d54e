/* A job that waits for a core: behind its own threads, behind other processes, or for its cgroup's quota. */
#include "rows.h"
#include "rules.h"

/* Ranks that fill their cores wait a fifth of the time behind their own communication threads. */
#define MIN_CORE_WAIT_SHARE 0.35
#define MIN_SETTING_SHARE 0.20 /* where a setting is seen to cause it */
#define MIN_NOTED_SHARE 0.10

/* A job that uses this much of its CPUs has only itself to wait for. */
#define OWN_USE_SHARE 0.70

static const struct ledger_filter core_wait = {STEADY_WORK, .causes = ONLY(CAUSE_CORE)};

/* Unknown figures are NAN, and compare as false. */
struct cpu_use {
	double allowed, quota;
	double by_process, by_job; /* CPUs in use; the job is its ranks on this node, with their workers */
	double throttled_ns;       /* in one step */
	double compute_threads;
	int ranks;
};

static double per_ns(const struct member *member, double amount)
{
	return amount / ledger_ns(&member->ledger, (struct ledger_filter){.periods = ONLY(PERIOD_STEADY)});
}

static struct cpu_use measure_use(const struct job_grid *job, const struct member *member)
{
	const double *system = member->ledger.system;
	struct cpu_use use = {
		.allowed = system[SYSTEM_ALLOWED_CPUS],
		.quota = system[SYSTEM_CGROUP_CPU_LIMIT],
		.by_process = per_ns(member, system[SYSTEM_CPU_NS]),
		.throttled_ns = system[SYSTEM_CGROUP_THROTTLED_NS] * ledger_per_step(&member->ledger),
		.compute_threads = object_double(member->source->metadata, METADATA_COMPUTE_THREADS,
	                                         system[SYSTEM_FRAMEWORK_THREADS]),
	};
	for (size_t i = 0; i < job->width; i++) {
		const struct member *other = job->members.items[i];
		if (!trace_same_node(other->source, member->source))
			continue;
		use.ranks++;
		use.by_job +=
			per_ns(other, other->ledger.system[SYSTEM_CPU_NS] + other->ledger.workers_cpu_ns);
	}
	return use;
}

static bool is_throttled(const struct cpu_use *use, double wait_ns)
{
	return use->throttled_ns >= wait_ns / 2 && use->quota > 0;
}

/* For each rank on the node. */
static double fitting_threads(const struct cpu_use *use)
{
	double threads = floor(use->allowed / use->ranks);
	return threads < 1 ? 1 : threads;
}

static const char *plural(double count)
{
	return count == 1 ? "" : "s";
}

static void describe_quota(struct finding *finding, const struct job_grid *job, const struct cpu_use *use)
{
	finding_title(finding, "The cgroup's CPU quota throttles %s", blamed_phrase(finding, job).text);
	finding_evidence(finding, "The quota is %.2g CPU%s, and held the cgroup back for %s %s.", use->quota,
	                 plural(use->quota), TIME(use->throttled_ns), per_step(job));
	finding_number(finding, "throttled_ns", use->throttled_ns);
	finding_advice(finding, "Raise the container's CPU limit.");
	if (use->compute_threads > ceil(use->quota))
		finding_advice(finding,
		               "Or lower the framework's %.0f threads to %.0f, with OMP_NUM_THREADS.",
		               use->compute_threads, ceil(use->quota));
}

static void describe_own_threads(struct finding *finding, const struct job_grid *job,
                                 const struct member *member, const struct cpu_use *use)
{
	double fitting = fitting_threads(use);
	if (use->compute_threads > fitting) {
		finding_title(finding, "The job's own threads compete for cores: %.0f threads on %.0f core%s",
		              use->compute_threads * use->ranks, use->allowed, plural(use->allowed));
		finding_advice(finding,
		               "Give the framework %.0f thread%s rather than %.0f, with %sOMP_NUM_THREADS.",
		               fitting, plural(fitting), use->compute_threads,
		               job->is_pytorch ? "torch.set_num_threads() or " : "");
		finding_number(finding, "compute_threads", use->compute_threads);
	} else {
		finding_title(finding, "The job's own threads and processes compete for %.0f core%s",
		              use->allowed, plural(use->allowed));
		struct ledger_filter running = {.periods = ONLY(PERIOD_STEADY),
		                                .states = ONLY(THREAD_RUNNING)};
		bool by_workers = per_ns(member, member->ledger.workers_cpu_ns) >= use->by_process / 2;
		if (by_workers) {
			finding_locate_workers(finding, member, running);
		} else {
			running.threads = ONLY(LEDGER_OTHER_THREAD);
			finding_locate_row(finding, member, running);
		}
		finding_advice(finding, "Run fewer %s at once, or make their work cheaper.",
		               by_workers ? "loader workers" : "threads or ranks");
	}
	finding_evidence(finding, "The job itself keeps %.1f of its %.0f CPU%s busy.",
	                 fmin(use->by_job, use->allowed), use->allowed, plural(use->allowed));
	if (use->allowed < member->ledger.system[SYSTEM_NODE_CPUS])
		finding_advice(finding, "Or widen its affinity: the node has %.0f CPUs.",
		               member->ledger.system[SYSTEM_NODE_CPUS]);
}

static void describe_neighbours(struct finding *finding, const struct job_grid *job,
                                const struct cpu_use *use)
{
	finding_title(finding, "Other processes take the cores from %s", blamed_phrase(finding, job).text);
	finding_evidence(finding, "The job gets only %.1f of the %.0f CPU%s that it may use.", use->by_job,
	                 use->allowed, plural(use->allowed));
	finding_advice(finding,
	               "See with top what else runs there, and stop it or give the job cores of its own.");
}

/* Its share of the node's CPUs may be all that a rank is bound to, or it may share them with the others. */
static bool competes_with_itself(const struct member *member, const struct cpu_use *use)
{
	double own = use->by_process + per_ns(member, member->ledger.workers_cpu_ns);
	if (own >= OWN_USE_SHARE * use->allowed)
		return true;
	double shared = fmin(use->allowed * use->ranks, member->ledger.system[SYSTEM_NODE_CPUS]);
	return use->by_job >= OWN_USE_SHARE * shared;
}

static void describe(struct finding *finding, const struct job_grid *job, const struct member *member,
                     const struct cpu_use *use)
{
	if (is_throttled(use, row_step_ns(member, core_wait))) {
		describe_quota(finding, job, use);
	} else if (isnan(use->allowed) || isnan(use->by_job)) {
		finding_title(finding, "There are too few cores for %s", blamed_phrase(finding, job).text);
		finding_advice(finding, "Record with the source system to see whether its own threads, other "
		                        "processes or a quota are the cause.");
	} else if (competes_with_itself(member, use)) {
		describe_own_threads(finding, job, member, use);
	} else {
		describe_neighbours(finding, job, use);
	}
}

/* The finding about an activity has all of its time, so a wait in it must not count again. */
static double unreported_wait_ns(const struct job_grid *job, const struct member *member)
{
	struct ledger_filter filter = core_wait;
	filter.activities &= ~job->reported_activities;
	return row_step_ns(member, filter);
}

void rule_cpu_contention(struct findings *findings, struct job_grid *job)
{
	const struct member *member = member_with_most(job, core_wait);
	double share = row_share(member, core_wait), wait_ns = row_step_ns(member, core_wait);
	if (share < MIN_NOTED_SHARE)
		return;
	struct cpu_use use = measure_use(job, member);
	bool has_setting = is_throttled(&use, wait_ns) || use.compute_threads > fitting_threads(&use);
	double least_share = has_setting ? MIN_SETTING_SHARE : MIN_CORE_WAIT_SHARE;
	if (share < least_share || !is_well_sampled(member, wait_ns, least_share)) {
		AUTO_FREE char *where =
			job->width > 1 ? xasprintf(" in %s, which waited most", member_phrase(member).text)
				       : NULL;
		findings_note(findings, xasprintf("The job waited for a core for %.0f%% of the time%s.",
		                                  100 * share, where ?: ""));
		return;
	}
	job->reported_cpu = true;
	job->reported_host_ns += wait_ns;
	struct finding *finding =
		finding_add(findings, job, "cpu_contention", unreported_wait_ns(job, member));
	finding_blame_row(finding, job, core_wait);
	finding_evidence(finding, "The thread that steps is ready to run but has no core for %s %s.",
	                 TIME(wait_ns), per_step(job));
	finding_number(finding, "core_wait_ns", wait_ns);
	describe(finding, job, member, &use);
	if (!finding->locations.count)
		finding_locate_row(finding, member, core_wait);
}
