#include "hang_links.h"

#include <stdio.h>

#include "user_code.h"

/* The library's thread writes a sample every second or so, unless the whole process is stopped. */
#define SUSPENDED_NS (3 * NS_PER_S)

enum {
	MAX_SHOWN_STACKS = 3,
};

struct phrase link_phrase(const struct job_grid *job, const struct wait_link *link)
{
	struct phrase party = party_phrase(job, link->party), phrase;
	if (!link->is_other_thread)
		return party;
	struct trace_bytes name = link->position->name;
	snprintf(phrase.text, sizeof phrase.text, "thread %" PRId64 "%s%.*s%s of %.100s", link->position->tid,
	         name.size ? " (" : "", (int)MIN(name.size, 40), name.data, name.size ? ")" : "", party.text);
	return phrase;
}

static const char *doing_phrase(const struct position *position)
{
	static const char *const by_state[THREAD_STATES] = {
		[THREAD_RUNNING] = "runs",
		[THREAD_RUNNABLE] = "runs",
		[THREAD_GIL] = "waits for the GIL",
		[THREAD_SLEEP] = "sleeps",
		[THREAD_DISK] = "waits for storage",
		[THREAD_SOCKET] = "waits for a socket",
		[THREAD_PIPE] = "waits for a pipe",
		[THREAD_LOCK] = "waits for a lock or an event",
		[THREAD_CHILD] = "waits for a child process",
		[THREAD_BLOCKED] = "is blocked",
		[THREAD_UNKNOWN] = "stands",
	};
	if (waits_for_room(position->stack))
		return "waits for room in a full queue";
	switch (wait_kind_of(position->stack)) {
	case WAIT_BATCH:
		return "waits for a batch";
	case WAIT_COLLECTIVE:
		return "waits for other ranks";
	case WAIT_RENDEZVOUS:
		return "waits for the other ranks to start";
	case WAIT_RESULT:
		return "waits for another thread or process";
	case WAIT_COMMAND:
		return "waits for a command";
	default:
		return by_state[position->state];
	}
}

bool has_line(const struct position *position)
{
	return position && position->stack && position->stack->file.size;
}

static void describe_link(struct finding *finding, const struct job_grid *job, const struct wait_link *link)
{
	if (link->party.worker && !link->is_other_thread)
		describe_party(finding, job, link->party);
	if (!link->position)
		return;
	AUTO_FREE char *place = has_line(link->position)
	                                ? xasprintf(" at %s", place_phrase(link->position->stack).text)
	                                : xstrdup("");
	finding_evidence(finding, "%s%s %s%s.", link_phrase(job, link).text,
	                 link->is_guess ? ", which may be the one that it waits for," : "",
	                 doing_phrase(link->position), place);
}

void locate_link(struct finding *finding, const struct job_grid *job, const struct wait_link *link,
                 bool is_labelled)
{
	if (has_line(link->position))
		finding_locate_stack(finding, link->position->stack, NAN,
		                     is_labelled ? link_phrase(job, link).text : NULL);
}

/* Events and conditions have no holder, and wait in a function of the library's. A lock has no such frame. */
static bool waits_for_plain_lock(const struct position *position)
{
	struct trace_bytes function = position->stack->function;
	bool is_event = !is_user_file(position->stack->file) &&
	                memmem(function.data, function.size, "wait", strlen("wait"));
	return position->state == THREAD_LOCK && !is_event;
}

static bool trusts_guess(const struct wait_link *waiter)
{
	if (!has_line(waiter->position))
		return false;
	return wait_kind_of(waiter->position->stack) == WAIT_RESULT || waits_for_plain_lock(waiter->position);
}

/* The end of the chain is the most telling. */
static void locate_chain(struct finding *finding, const struct job_grid *job, const struct wait_chain *chain)
{
	bool is_labelled = chain->count > 1 || job->members.count > 1 || finding->locations.count;
	const struct wait_link *end = chain_end(chain), *last = &chain->links[chain->count - 1];
	if (last != end && trusts_guess(end))
		locate_link(finding, job, last, true);
	for (size_t i = (size_t)(end - chain->links) + 1; i-- > 0;)
		locate_link(finding, job, &chain->links[i], is_labelled);
	if (last != end && !trusts_guess(end))
		locate_link(finding, job, last, true);
}

static void describe_dead_ends(struct finding *finding, const struct job_grid *job,
                               const struct wait_chain *chain)
{
	const struct failure *worker = &chain->dead_worker;
	if (worker->kind != FAILURE_NONE) {
		AUTO_FREE char *text = failure_text(worker);
		struct phrase who = party_phrase(job, worker->party);
		finding_evidence(finding, "%s, which it may wait for, %s.", who.text, text);
		if (worker->kind == FAILURE_EXCEPTION)
			locate_exception(finding, &worker->exception, who.text);
	}
	if (chain->has_dead_thread) {
		const struct job_exception *exception = &chain->thread_exception;
		AUTO_FREE char *text = exception_text(exception->type, exception->message);
		AUTO_FREE char *who = xasprintf("thread '%.*s'", (int)MIN(exception->thread.size, 60),
		                                exception->thread.data);
		finding_evidence(finding, "Its %s, which it may wait for, ended with %s", who, text);
		locate_exception(finding, exception, who);
	}
}

static bool is_suspended(const struct ending *ending)
{
	const struct trace_process *process = ending->process;
	if (process->state != TRACE_PROCESS_RUNNING || process->flushed || !ending->positions.last_sample_ns)
		return false;
	return ending->positions.last_sample_ns < process->end_ns - SUSPENDED_NS;
}

static const char *advice_on_wait(const struct position *position)
{
	if (waits_for_room(position->stack))
		return "Nothing takes from that queue any more: see whether its consumer has ended or is stuck, "
		       "and give put() a timeout.";
	if (position->state == THREAD_LOCK && wait_kind_of(position->stack) == WAIT_RESULT)
		return "See whether the thread or process that it waits for has ended or is stuck, and give the "
		       "wait a timeout.";
	switch (position->state) {
	case THREAD_RUNNING:
	case THREAD_RUNNABLE:
		return "It computes or spins there: check that the loop can end, and that what it polls for can come.";
	case THREAD_SLEEP:
		return "It sleeps or polls there: check what it waits for, and give the wait a limit.";
	case THREAD_DISK:
		return "The kernel holds it in a file operation: check that file system, above all a network mount, or the other end of a named pipe.";
	case THREAD_SOCKET:
	case THREAD_PIPE:
		return "The other end does not answer: check it, and give the call a timeout.";
	case THREAD_CHILD:
		return "See what its child process does, with 'profctl stacks' or ps.";
	case THREAD_LOCK:
		return "Check who should release the lock or set the event, and that threads take locks in one order.";
	default:
		return "See what the call waits for, with 'profctl stacks --native' while the job still hangs.";
	}
}

void advise_on_chain(struct finding *finding, const struct job_grid *job, const struct wait_chain *chain)
{
	const struct wait_link *end = chain_end(chain);
	if (is_suspended(party_ending(end->party)))
		finding_advice(finding,
		               "None of the threads of %s has run for a while: see whether a signal or a "
		               "debugger has stopped it.",
		               party_phrase(job, end->party).text);
	else if (chain->has_dead_thread || chain->dead_worker.kind != FAILURE_NONE)
		finding_advice(finding,
		               "Mend that failure, and hand failures on to whoever waits for the result.");
	else if (!end->position)
		finding_advice(finding, "See what %s waits for, such as a lock, a file or its loader, %s.",
		               party_phrase(job, end->party).text,
		               finding->stacks ? "in its stacks"
		                               : "with 'profctl stacks' while the job still hangs");
	else
		finding_advice(finding, "%s", advice_on_wait(end->position));
	if (end->party.worker && has_line(end->position) && waits_for_plain_lock(end->position))
		finding_advice(finding,
		               "A lock that a thread held when the worker was forked stays locked in it; "
		               "multiprocessing_context=\"spawn\" avoids that.");
}

static char *stacks_of_process(const struct wait_link *link)
{
	char *reported = object_strdup(party_ending(link->party)->process->metadata, "stacks");
	if (reported || !has_line(link->position))
		return reported;
	AUTO_BUFFER struct buffer lines = {0};
	buffer_printf(&lines, "Thread %" PRId64 ", %s (innermost call first):\n", link->position->tid,
	              thread_state_name(link->position->state));
	add_stack_lines(&lines, link->position->stack);
	return xstrdup(buffer_text(&lines));
}

static void add_ranks_at(struct buffer *lines, const struct job_grid *job, const struct trace_frame *stack)
{
	struct finding there = {0};
	ARRAY_EACH (member, &job->members)
		if (stack_of(*member) == stack)
			finding_blame(&there, *member);
	buffer_printf(lines, "In %s (innermost call first):\n",
	              ranks_phrase(there.ranks.items, there.ranks.count).text);
	add_stack_lines(lines, stack);
	free(there.ranks.items);
}

/* Each stack at which some rank stands, once. That of `first` comes first. */
static void add_stacks_of_ranks(struct buffer *lines, const struct job_grid *job, const struct member *first)
{
	const struct trace_frame *shown[MAX_SHOWN_STACKS];
	size_t count = 0;
	for (size_t i = 0; i <= job->members.count && count < MAX_SHOWN_STACKS; i++) {
		const struct trace_frame *stack = stack_of(i == 0 ? first : job->members.items[i - 1]);
		bool is_new = stack && stack->file.size;
		for (size_t earlier = 0; earlier < count; earlier++)
			is_new &= shown[earlier] != stack;
		if (!is_new)
			continue;
		shown[count++] = stack;
		add_ranks_at(lines, job, stack);
	}
}

char *stacks_of(const struct job_grid *job, const struct wait_link *link)
{
	if (job->members.count == 1 || !has_line(link->position))
		return stacks_of_process(link);
	AUTO_BUFFER struct buffer lines = {0};
	if (link->party.worker || link->is_other_thread) {
		buffer_printf(&lines, "In %s (innermost call first):\n", link_phrase(job, link).text);
		add_stack_lines(&lines, link->position->stack);
	}
	add_stacks_of_ranks(&lines, job, link->party.member);
	AUTO_FREE char *reported = object_strdup(party_ending(link->party)->process->metadata, "stacks");
	if (reported)
		buffer_printf(&lines, "All threads of %s:\n%s", party_phrase(job, link->party).text,
		              reported);
	return xstrdup(buffer_text(&lines));
}

void describe_chain(struct finding *finding, const struct job_grid *job, const struct wait_chain *chain)
{
	describe_party(finding, job, chain->links[0].party);
	for (size_t i = 0; i < chain->count; i++)
		describe_link(finding, job, &chain->links[i]);
	describe_dead_ends(finding, job, chain);
	locate_chain(finding, job, chain);
}
