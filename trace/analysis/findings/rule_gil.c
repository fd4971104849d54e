/* Another thread that keeps the GIL from the one that steps. */
#include "rows.h"
#include "rules.h"

#define MIN_GIL_SHARE 0.10

static const struct ledger_filter gil_wait = {STEADY_TRAINING, .causes = ONLY(CAUSE_GIL)};

static const char *thread_name(const struct trace_process *process, uint32_t tid)
{
	ARRAY_EACH (lane, &process->lanes)
		if (!(*lane)->is_stream && (*lane)->tid == tid)
			return (*lane)->name;
	return "";
}

static bool computes_beside(const struct ledger_key *key)
{
	struct ledger_filter filter = {
		.activities = ONLY(ACTIVITY_TRAINING),
		.threads = ONLY(LEDGER_OTHER_THREAD),
		.states = ONLY(THREAD_RUNNING) | ONLY(THREAD_RUNNABLE),
	};
	return ledger_takes(filter, key) && key->stack->file.size;
}

/* Each holder's stacks count for as much as it was waited for, since other threads may run without the GIL.
 */
static void add_holders_stacks(const struct ledger *ledger, struct stack_times *times)
{
	struct intern_table tids = {0};
	ARRAY_EACH (holder, &ledger->gil_holders)
		intern(&tids, &holder->tid, sizeof holder->tid);
	AUTO_FREE double *running_ns = xcalloc(ledger->gil_holders.count + 1, sizeof *running_ns);
	uint32_t index;
	ARRAY_EACH (stack, &ledger->stacks)
		if (computes_beside(&stack->key) &&
		    intern_find(&tids, &stack->key.tid, sizeof stack->key.tid, &index))
			running_ns[index] += stack->ns;
	ARRAY_EACH (stack, &ledger->stacks)
		if (computes_beside(&stack->key) &&
		    intern_find(&tids, &stack->key.tid, sizeof stack->key.tid, &index))
			stack_times_add(times, stack->key.stack,
			                stack->ns / running_ns[index] * ledger->gil_holders.items[index].ns);
	intern_done(&tids);
}

static void name_holder(struct finding *finding, const struct member *member)
{
	const struct ledger_holder *most = NULL;
	double total_ns = 0;
	ARRAY_EACH (holder, &member->ledger.gil_holders) {
		total_ns += holder->ns;
		if (!most || holder->ns > most->ns)
			most = holder;
	}
	if (!most)
		return;
	const char *name = thread_name(member->source, most->tid);
	finding_evidence(finding, "Thread %u%s%.100s%s holds it for %.0f%% of that time.", most->tid,
	                 *name ? " ('" : "", name, *name ? "')" : "", 100 * most->ns / total_ns);
	finding_number(finding, "holder_tid", most->tid);
}

void rule_gil_contention(struct findings *findings, struct job_grid *job)
{
	const struct member *member = member_with_most(job, gil_wait);
	double wait_ns = row_step_ns(member, gil_wait);
	if (wait_ns < MIN_GIL_SHARE * unhindered_step_ns(member))
		return;
	if (!is_well_sampled(member, wait_ns, MIN_GIL_SHARE))
		return;
	job->reported_gil = true;
	job->reported_host_ns += wait_ns;
	struct finding *finding = finding_add(findings, job, "gil_contention", wait_ns);
	finding_blame_row(finding, job, gil_wait);
	finding_title(finding, "Another thread keeps the GIL from %s", blamed_phrase(finding, job).text);
	finding_evidence(finding, "The thread that steps waits %s %s for the GIL%s.", TIME(wait_ns),
	                 per_step(job), job->is_pytorch ? ", which it needs back after every operator" : "");
	name_holder(finding, member);
	AUTO_STACK_TIMES struct stack_times holders = {0};
	add_holders_stacks(&member->ledger, &holders);
	finding_locate_times(finding, &holders, "the thread that holds it");
	if (!finding->locations.count)
		finding_locate_row(finding, member, gil_wait);
	finding_advice(finding,
	               "Move that thread's work to another process, or have it run less often and wait "
	               "in between.");
}
