/* A training thread that sleeps, or waits for something other than its input, its GPU or another rank. */
#include "rows.h"
#include "rules.h"

#define MIN_BLOCKED_SHARE 0.10
#define MIN_BLOCKED_NS (1.0 * NS_PER_MS)

static const struct ledger_filter blocked = {STEADY_TRAINING, .causes = ONLY(CAUSE_BLOCKED)};

struct wait_words {
	const char *doing, *advice;
};

static const struct wait_words words_by_state[THREAD_STATES] = {
	[THREAD_SLEEP] = {"sleeps",
                          "Take the sleep or the polling out of the loop, or hand what it waits for to "
                          "another thread."},
	[THREAD_DISK] = {"waits for storage",
                         "Read ahead, or write, on another thread, and sync less often. A local "
                         "disk may be faster."},
	[THREAD_SOCKET] = {"waits for the network",
                           "Make that request on another thread, or for several steps at "
                           "once."},
	[THREAD_PIPE] = {"waits on a pipe",
                         "Speed up the process at the pipe's other end, or talk to it from another "
                         "thread."},
	[THREAD_LOCK] = {"waits for a lock or a queue",
                         "Speed up the thread or process that it waits for, or let "
                         "that work ahead of the step."},
	[THREAD_CHILD] = {"waits for a child process", "Run that program less often, or do not wait for it."},
	[THREAD_BLOCKED] = {"is blocked", "Make that call on another thread, or less often."},
};

static double blocked_cost(const struct job_grid *job, const struct member *member)
{
	double ns = row_step_ns(member, blocked);
	if (!job->grown_stack)
		return ns;
	ARRAY_EACH (stack, &member->ledger.stacks)
		if (ledger_takes(blocked, &stack->key) && same_spot(stack->key.stack, job->grown_stack))
			ns -= stack->ns * ledger_per_step(&member->ledger);
	return ns;
}

static enum thread_state commonest_state(const struct ledger *ledger)
{
	enum thread_state commonest = THREAD_BLOCKED;
	double most_ns = 0;
	for (enum thread_state state = THREAD_SLEEP; state <= THREAD_BLOCKED; state++) {
		struct ledger_filter filter = blocked;
		filter.states = ONLY(state);
		double ns = ledger_stacks_ns(ledger, filter);
		if (ns > most_ns) {
			most_ns = ns;
			commonest = state;
		}
	}
	return commonest;
}

/* What another thread computes for about as long is likely what the wait is for. */
static void locate_awaited_thread(struct finding *finding, const struct member *member)
{
	struct ledger_filter running = {.activities = ONLY(ACTIVITY_TRAINING),
	                                .threads = ONLY(LEDGER_OTHER_THREAD),
	                                .states = ONLY(THREAD_RUNNING)};
	AUTO_STACK_TIMES struct stack_times times = {0};
	ledger_add_stacks(&member->ledger, running, ledger_per_step(&member->ledger), &times);
	struct code_spot spot = heaviest_spot(&times);
	if (spot.stack && spot.ns >= finding->cost_ns / 3)
		finding_locate_stack(finding, spot.stack, NAN, "another thread, meanwhile");
}

void rule_blocked(struct findings *findings, struct job_grid *job)
{
	const struct member *member = member_to_judge(job, blocked_cost);
	double cost_ns = blocked_cost(job, member);
	if (cost_ns < MIN_BLOCKED_NS || cost_ns < MIN_BLOCKED_SHARE * unhindered_step_ns(member))
		return;
	AUTO_STACK_TIMES struct stack_times times = {0};
	ledger_add_stacks(&member->ledger, blocked, 1, &times);
	struct code_spot spot = heaviest_spot(&times);
	if (!spot.stack || !host_time_is_a_cost(findings, member, CAUSE_BLOCKED, cost_ns, MIN_BLOCKED_SHARE))
		return;
	job->blocked_stack = spot.stack;
	job->reported_host_ns += cost_ns;

	enum thread_state state = commonest_state(&member->ledger);
	const struct wait_words *words = &words_by_state[state];
	struct finding *finding = finding_add(findings, job, "blocked", cost_ns);
	finding_blame_by_cost(finding, job, blocked_cost);
	bool is_plural = finding->ranks.count > 1 && finding->ranks.count < job->members.count;
	AUTO_FREE char *who =
		xasprintf("%s%s", is_plural ? "each of " : "", blamed_phrase(finding, job).text);
	if (spot.stack->file.size)
		finding_title(finding, "%s %s in %s", who, words->doing, spot_phrase(spot.stack).text);
	else
		finding_title(finding, "%s %s", who, words->doing);
	finding_evidence(finding, "The %s is blocked for %s %s%s.",
	                 job->is_stepless ? "main thread" : "thread that steps", TIME(cost_ns), per_step(job),
	                 job->has_device ? ", while the GPU has nothing to do" : "");
	if (member->ledger.has_unseen_gpu)
		finding_evidence(finding,
		                 "The GPU's work was not recorded, and may hide a part of that time.");
	finding_number(finding, "blocked_ns", cost_ns);
	finding_locate_times(finding, &times, NULL);
	if (state == THREAD_LOCK)
		locate_awaited_thread(finding, member);
	finding_name_phase(finding, member, blocked);
	finding_advice(finding, "%s", words->advice);
}
