#include "input_cause.h"

#include "annotations.h"
#include "rows.h"
#include "stopped.h"
#include "user_code.h"

#define MAIN_LOADER_SHARE 0.9
#define MIN_PART_SHARE 0.25
#define MIN_REMAINING_SHARE 0.10
#define MAX_ADVISED_WORKERS 32

uint32_t loader_name(const struct member *member)
{
	const struct span_time *largest = span_times_largest(&member->loads);
	return largest ? largest->name : TRACE_NAME_NONE;
}

bool is_only_loader(const struct member *member)
{
	const struct span_time *largest = span_times_largest(&member->loads);
	double all_ns = 0;
	ARRAY_EACH (load, &member->loads.times)
		all_ns += load->ns;
	return !largest || largest->ns >= MAIN_LOADER_SHARE * all_ns;
}

/* The edges of the window cut some fetches off, so there may be fewer fetches than steps. It is then the time
 * of one fetch. */
double fetching_ns(const struct member *member)
{
	const struct workers *workers = &member->watched->workers;
	double steps = fmax(fmax((double)member->process->steps.count, member->summed_steps), 1);
	return workers->fetch_ns / fmin(workers->fetches, steps);
}

bool hand_over_is_slow(const struct member *member, double wait_ns)
{
	return member->watched->workers.fetches > 0 && fetching_ns(member) < wait_ns / 2;
}

/* ---- Who makes the batches, and how its time goes ---- */

static void add_stack(struct input_cause *cause, const struct ledger_stack *stack)
{
	cause->state_ns[stack->key.state] += stack->ns;
	stack_times_add(thread_is_blocked(stack->key.state) ? &cause->waiting : &cause->computing,
	                stack->key.stack, stack->ns);
}

static struct input_cause cause_in_workers(const struct member *member)
{
	const struct workers *workers = &member->watched->workers;
	struct input_cause cause = {.member = member, .maker = MADE_BY_WORKERS};
	memcpy(cause.state_ns, workers->state_ns, sizeof cause.state_ns);
	ARRAY_EACH (time, &workers->computing.list)
		stack_times_add(&cause.computing, time->stack, time->ns);
	ARRAY_EACH (time, &workers->waiting.list)
		stack_times_add(&cause.waiting, time->stack, time->ns);
	return cause;
}

/* A thread that waits for a queue has nothing to do. */
static struct input_cause cause_in_threads(const struct member *member)
{
	struct ledger_filter filter = {.periods = ONLY(PERIOD_STEADY), .threads = ONLY(LEDGER_OTHER_THREAD)};
	struct input_cause cause = {.member = member, .maker = MADE_BY_THREADS};
	ARRAY_EACH (stack, &member->ledger.stacks)
		if (ledger_takes(filter, &stack->key) && user_place_of(stack->key.stack).user &&
		    wait_kind_of(stack->key.stack) != WAIT_RESULT)
			add_stack(&cause, stack);
	return cause;
}

static double total_ns(const struct input_cause *cause)
{
	return cause->computing.total_ns + cause->waiting.total_ns;
}

struct input_cause find_input_cause(const struct job_grid *job, const struct member *member)
{
	struct input_cause own = {.member = member, .maker = MADE_BY_TRAINER};
	struct ledger_filter filter = {STEADY_TRAINING, .phases = ONLY(PHASE_LOADING)};
	if (job->reported_gc)
		filter.causes = ALL_BUT(CAUSE_GC);
	double for_threads_ns = 0;
	ARRAY_EACH (stack, &member->ledger.stacks) {
		if (!ledger_takes(filter, &stack->key))
			continue;
		add_stack(&own, stack);
		if (wait_kind_of(stack->key.stack) == WAIT_RESULT)
			for_threads_ns += stack->ns;
	}
	/* A job may train from one loader with no workers, and evaluate from another that has some. */
	enum loader_type type = loader_type_of(trace_name(job->analysis->trace, loader_name(member)).data);
	bool has_workers = member->watched->workers.fetches > 0 && type != LOADER_PYTORCH_WITHOUT_WORKERS;
	if (!has_workers && for_threads_ns <= total_ns(&own) / 2)
		return own;
	struct input_cause other = has_workers ? cause_in_workers(member) : cause_in_threads(member);
	if (total_ns(&other) == 0 && !has_workers) {
		input_cause_done(&other);
		return own;
	}
	input_cause_done(&own);
	return other;
}

void input_cause_done(struct input_cause *cause)
{
	stack_times_done(&cause->computing);
	stack_times_done(&cause->waiting);
}

static double share_of(const struct input_cause *cause, double ns)
{
	return total_ns(cause) > 0 ? ns / total_ns(cause) : 0;
}

static double starved_share(const struct input_cause *cause)
{
	return share_of(cause, cause->state_ns[THREAD_RUNNABLE]);
}

static double computing_share(const struct input_cause *cause)
{
	return share_of(cause, cause->computing.total_ns) - starved_share(cause);
}

static double waiting_share(const struct input_cause *cause)
{
	return share_of(cause, cause->waiting.total_ns);
}

static double worker_count(const struct member *member)
{
	return fmax((double)member->watched->workers.roles.keys.count, 1);
}

bool input_lacks_only_cores(const struct input_cause *cause, double wait_ns)
{
	double fed_step_ns = unhindered_step_ns(cause->member);
	double fed_wait_ns = wait_ns * (1 - starved_share(cause));
	if (cause->maker == MADE_BY_WORKERS) {
		double fed_fetch_ns = fetching_ns(cause->member) * (1 - starved_share(cause));
		fed_wait_ns = fed_fetch_ns / worker_count(cause->member) - (fed_step_ns - wait_ns);
	}
	return fed_wait_ns < MIN_REMAINING_SHARE * fed_step_ns;
}

/* ---- The words ---- */

static const char *waiting_phrase(const struct input_cause *cause)
{
	static const char *const phrases[THREAD_STATES] = {
		[THREAD_SLEEP] = "sleeps",
		[THREAD_DISK] = "waits for storage",
		[THREAD_SOCKET] = "waits for the network",
		[THREAD_PIPE] = "waits for a pipe",
		[THREAD_LOCK] = "waits for a lock",
		[THREAD_CHILD] = "waits for a child process",
		[THREAD_BLOCKED] = "is blocked",
	};
	enum thread_state most = THREAD_BLOCKED;
	for (enum thread_state state = 0; state < THREAD_STATES; state++)
		if (thread_is_blocked(state) && cause->state_ns[state] > cause->state_ns[most])
			most = state;
	return phrases[most];
}

static bool mostly_waits(const struct input_cause *cause)
{
	return waiting_share(cause) > computing_share(cause);
}

static void describe_time(struct finding *finding, const struct input_cause *cause)
{
	static const char *const makers[] = {[MADE_BY_TRAINER] = "the training thread",
	                                     [MADE_BY_THREADS] = "the loading thread",
	                                     [MADE_BY_WORKERS] = "the worker"};
	if (total_ns(cause) == 0)
		return;
	const char *maker = makers[cause->maker];
	if (mostly_waits(cause))
		finding_evidence(
			finding, "As it loads, %s %s for %.0f%% of the time, and computes for %.0f%%.", maker,
			waiting_phrase(cause), 100 * waiting_share(cause), 100 * computing_share(cause));
	else
		finding_evidence(
			finding,
			"As it loads, %s computes for %.0f%% of the time, and is blocked for %.0f%%.", maker,
			100 * computing_share(cause), 100 * waiting_share(cause));
	if (starved_share(cause) >= MIN_PART_SHARE)
		finding_evidence(finding, "For %.0f%% of the time it is ready to run, but gets no core.",
		                 100 * starved_share(cause));
	finding_number(finding, "computing_percent", 100 * computing_share(cause));
	finding_number(finding, "waiting_percent", 100 * waiting_share(cause));
	finding_number(finding, "core_wait_percent", 100 * starved_share(cause));

	const char *label = cause->maker == MADE_BY_TRAINER ? NULL : maker;
	finding_locate_times(finding, mostly_waits(cause) ? &cause->waiting : &cause->computing, label);
	if (fmin(waiting_share(cause), computing_share(cause)) >= MIN_PART_SHARE)
		finding_locate_times(finding, mostly_waits(cause) ? &cause->computing : &cause->waiting,
		                     label);
}

static void advise_on_code(struct finding *finding, const struct job_grid *job,
                           const struct input_cause *cause)
{
	if (total_ns(cause) > 0 && mostly_waits(cause))
		finding_advice(
			finding,
			"Shorten the wait at %s: copy the data to local disk, read a few large shards rather "
			"than many small files, or keep several reads in flight.",
			place_phrase(heaviest_spot(&cause->waiting).stack).text);
	else if (total_ns(cause) > 0)
		finding_advice(
			finding,
			"Make %s cheaper: do it once ahead of time, on whole batches, or on smaller inputs.",
			place_phrase(heaviest_spot(&cause->computing).stack).text);
	if (finding->ranks.count > 0 && finding->ranks.count < job->width)
		finding_advice(finding, "Compare the shard, storage and CPU load of %s with the others'.",
		               blamed_phrase(finding, job).text);
	else if (total_ns(cause) == 0)
		finding_advice(
			finding,
			"Make a sample cheaper: decode and transform ahead of time, or read from local disk.");
}

static void advise_on_workers(struct finding *finding, const struct input_cause *cause,
                              double rest_of_step_ns)
{
	if (starved_share(cause) >= MIN_PART_SHARE) {
		finding_advice(finding,
		               "Give the job more cores, or fewer threads: more workers would only share the "
		               "cores that these lack.");
		return;
	}
	double needed =
		fmax(ceil(fetching_ns(cause->member) / rest_of_step_ns), worker_count(cause->member)) + 1;
	finding_advice(finding, "Keeping up with one to spare takes num_workers=%.0f, where it has %.0f%s.",
	               needed, worker_count(cause->member),
	               mostly_waits(cause) ? "; they mostly wait, so they need few cores"
	                                   : ", and a free core for each");
}

static void describe_workers(struct finding *finding, const struct job_grid *job,
                             const struct input_cause *cause, double own_wait_ns)
{
	double fetch_ns = fetching_ns(cause->member);
	double rest_of_step_ns = fmax(job->step_ns - finding->cost_ns, 1);
	finding_evidence(finding,
	                 "Fetching a step's data takes a worker %s, and the rest of the step takes %s.",
	                 TIME(fetch_ns), TIME(rest_of_step_ns));
	finding_number(finding, "fetch_ns", fetch_ns);
	if (hand_over_is_slow(cause->member, own_wait_ns)) {
		AUTO_STACK_TIMES struct stack_times times = {0};
		ledger_add_stacks(&cause->member->ledger,
		                  (struct ledger_filter){STEADY_TRAINING, .phases = ONLY(PHASE_LOADING)}, 1,
		                  &times);
		finding_locate_times(finding, &times, NULL);
		finding_advice(
			finding,
			"The time goes into handing batches over: return a few large tensors rather than "
			"many small ones or Python objects, and give each rank and worker a core.");
		return;
	}
	describe_time(finding, cause);
	advise_on_workers(finding, cause, rest_of_step_ns);
	advise_on_code(finding, job, cause);
}

void describe_input_cause(struct finding *finding, const struct job_grid *job,
                          const struct input_cause *cause, double own_wait_ns)
{
	if (cause->maker == MADE_BY_WORKERS) {
		describe_workers(finding, job, cause, own_wait_ns);
		return;
	}
	enum loader_type type =
		loader_type_of(trace_name(job->analysis->trace, loader_name(cause->member)).data);
	if (type == LOADER_PYTORCH_WITHOUT_WORKERS) {
		double loading_ns = job_series(job, phase_figure(PLACE_HOST, PHASE_LOADING), MOST).mean;
		double rest_of_step_ns = fmax(job->step_ns - finding->cost_ns, 1);
		bool copies_pageable = job_series(job, STEP_PAGEABLE, MOST).mean > 0;
		finding_evidence(finding,
		                 "The DataLoader has no workers, so the training thread loads each batch.");
		finding_advice(
			finding,
			"Give the DataLoader num_workers=%.0f or more%s, so that it loads during the step.%s",
			fmin(ceil(loading_ns / rest_of_step_ns) + 1, MAX_ADVISED_WORKERS),
			copies_pageable ? " and pin_memory=True" : "",
			computing_share(cause) > waiting_share(cause) ? " Each needs a free core." : "");
	} else if (type == LOADER_PYTORCH) {
		finding_advice(
			finding,
			"Raise the DataLoader's num_workers. The trace lacks its workers, so it cannot "
			"say what they do.");
	} else if (cause->maker == MADE_BY_THREADS) {
		finding_advice(finding, mostly_waits(cause)
		                                ? "Load on more threads at once."
		                                : "Load in processes, since threads share the GIL.");
	} else {
		finding_advice(finding,
		               "Load the next batch on other threads or processes while this one trains.");
	}
	describe_time(finding, cause);
	advise_on_code(finding, job, cause);
}
