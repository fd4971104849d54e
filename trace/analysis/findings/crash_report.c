#include "crash_report.h"

#include <signal.h>

#include "crash_gpu.h"
#include "crash_gpu_memory.h"
#include "crash_memory.h"
#include "hang_ranks.h"
#include "roles.h"

enum {
	MAX_FOLLOWERS = 3,
	MIN_LASTING_SAMPLES = 5,
};

/* ---- How the first one failed ---- */

static void describe_exception(struct finding *finding, const struct failure *failure, const char *label)
{
	const struct job_exception *exception = &failure->exception;
	AUTO_FREE struct trace_frame *frames = NULL;
	const struct trace_frame *stack = exception_stack(exception, &frames);
	finding_locate_stack(finding, stack, NAN, label);
	const struct ending *ending = member_ending(failure->party.member);
	if (ending->last_step == TRACE_NO_STEP)
		finding_evidence(finding, "It had finished no step in its last window.");
	else
		finding_evidence(finding, "It last finished step %" PRId64 ".", ending->last_step);
	if (exception->origin.size)
		finding_evidence(finding, "It was raised in %.*s.", (int)MIN(exception->origin.size, 100),
		                 exception->origin.data);
	if (exception->cause_type.size) {
		AUTO_FREE char *cause = exception_text(exception->cause_type, exception->cause_message);
		finding_evidence(finding, "It began as %s", cause);
	}
	AUTO_BUFFER struct buffer lines = {0};
	buffer_add_text(&lines, "Traceback (innermost call first):\n");
	add_stack_lines(&lines, stack);
	buffer_printf(&lines, "%.*s: %.*s\n", (int)exception->type.size, exception->type.data,
	              (int)exception->message.size, exception->message.data);
	finding->stacks = xstrdup(buffer_text(&lines));
}

static void advise_on_exception(struct finding *finding, const struct job_exception *exception,
                                const char *label)
{
	AUTO_FREE struct trace_frame *frames = NULL;
	const struct trace_frame *stack = exception_stack(exception, &frames);
	if (exception_lacks_memory(exception))
		finding_advice(
			finding,
			"Use smaller batches or activation checkpointing. If the memory rose from step "
			"to step, look for tensors that outlive their step.");
	else if (exception_kind_of(exception) != EXCEPTION_OWN)
		finding_advice(finding,
		               "It only waited for another process. Look at any ranks that the trace lacks, "
		               "and then at the network.");
	else if (label)
		finding_advice(finding, "Start at %s. The other processes' errors only follow from this one.",
		               place_phrase(stack).text);
	else
		finding_advice(finding, "Mend the exception where it was raised, at %s.",
		               place_phrase(stack).text);
}

static void describe_exit(struct finding *finding, const struct failure *failure, const char *label)
{
	AUTO_FREE struct trace_frame *frames = NULL;
	const struct trace_frame *stack = exception_stack(&failure->exception, &frames);
	if (failure->number)
		finding_number(finding, "exit_status", (double)failure->number);
	if (!stack) {
		finding_advice(
			finding,
			"Look for the 'raise SystemExit' that it reached; Python kept no line for it.");
		return;
	}
	finding_locate_stack(finding, stack, NAN, label);
	finding_advice(finding, "See what made it give up at %s, and read its own error output.",
	               place_phrase(stack).text);
}

/* A job that catches an exception may exit with words of its own. */
static void add_exit_message(struct finding *finding, const struct failure *failure)
{
	struct job_exception exit;
	if (!exception_find(party_ending(failure->party)->process, EXCEPTION_OF_EXIT, &exit) ||
	    !exit.message.size)
		return;
	AUTO_FREE char *text = exception_text(exit.type, exit.message);
	finding_evidence(finding, "The job caught it, and ended with %s", text);
}

/* Such an end comes at once, from a line that no sample need have seen. */
static bool ended_itself(const struct failure *failure)
{
	if (failure->kind == FAILURE_SIGNAL)
		return failure->number == SIGABRT || !failure_may_end_a_hang(failure);
	return failure->kind == FAILURE_STATUS;
}

static bool ran_to_its_end(const struct ending *ending, const struct position *position)
{
	if (ending_open_span(ending, TRACE_KIND_OPERATOR))
		return true;
	return position->running_samples >= MIN_LASTING_SAMPLES;
}

static void locate_last_position(struct finding *finding, const struct failure *failure, const char *label)
{
	const struct ending *ending = party_ending(failure->party);
	const struct position *position = ending_last_position(ending);
	if (!position || !position->stack || !position->stack->file.size)
		return;
	bool worked_on = ending->last_event_ns > position->until_ns;
	bool had_left = ended_itself(failure) && (worked_on || !ran_to_its_end(ending, position));
	const char *which = had_left ? "a sample from before the end" : "the last sample";
	AUTO_FREE char *sample = xasprintf("%s%s%s", which, label ? " of " : "", label ?: "");
	finding_locate_stack(finding, position->stack, NAN, sample);
	finding_evidence(finding, "It was last seen at %s, %s before the end.",
	                 place_phrase(position->stack).text,
	                 TIME(fmax((double)failure->time_ns - (double)position->until_ns, 0)));
	if (had_left)
		finding_evidence(
			finding,
			"Its line is not known for sure, since it ended between two samples. It is that "
			"one, or one that runs soon after.");
	else if (worked_on)
		finding_evidence(finding,
		                 "It worked on after that sample, so it ended somewhere after that line.");
	else if (ended_itself(failure) && !ending_open_span(ending, TRACE_KIND_OPERATOR))
		finding_evidence(finding, "It had run there for a while, but may have ended just after.");
	AUTO_BUFFER struct buffer lines = {0};
	buffer_add_text(&lines, "Last sample (innermost call first):\n");
	add_stack_lines(&lines, position->stack);
	finding->stacks = xstrdup(buffer_text(&lines));
}

static void advise_on_signal(struct finding *finding, const struct failure *failure)
{
	switch (failure->number) {
	case SIGBUS:
		finding_advice(finding,
		               "Check that /dev/shm has room for the loader's batches, and that no mapped "
		               "file was cut short.");
		break;
	case SIGSEGV:
	case SIGILL:
	case SIGFPE:
	case SIGABRT:
		finding_advice(finding,
		               "Native code failed. Read its error output, and run with PYTHONFAULTHANDLER=1 "
		               "or a core dump for the exact place.");
		break;
	default:
		finding_advice(finding,
		               "The signal was sent to it. Look in the scheduler's log for a time limit or "
		               "a preemption%s.",
		               failure->number == SIGKILL ? ", and in dmesg for a lack of memory" : "");
		break;
	}
}

static void describe_death(struct finding *finding, const struct failure *failure)
{
	bool may_be_memory = failure->kind == FAILURE_UNKNOWN ||
	                     (failure->kind == FAILURE_SIGNAL && failure->number == SIGKILL);
	if (failure->kind == FAILURE_OUT_OF_MEMORY || (may_be_memory && memory_was_nearly_full(failure)))
		describe_lack_of_memory(finding, failure);
	if (failure->kind == FAILURE_SIGNAL) {
		finding_number(finding, "signal", (double)failure->number);
		advise_on_signal(finding, failure);
	} else if (failure->kind == FAILURE_STATUS) {
		finding_number(finding, "exit_status", (double)failure->number);
		finding_advice(finding, "Read its own error output.");
	} else if (failure->kind == FAILURE_UNKNOWN) {
		finding_advice(finding, "Read its own error output. If there is none, look in dmesg and the "
		                        "scheduler's log for a kill, as for lack of memory.");
	}
}

/* ---- Those that followed ---- */

static void describe_follower(struct finding *finding, const struct job_grid *job,
                              const struct failure *first, const struct member *member)
{
	struct failure failure = failure_of((struct party){.member = member});
	if (failure.kind == FAILURE_NONE) {
		describe_party(finding, job, failure.party);
		return;
	}
	bool lost_peer = failure.kind == FAILURE_EXCEPTION &&
	                 exception_kind_of(&failure.exception) == EXCEPTION_LOST_PEER;
	AUTO_FREE char *text = lost_peer ? xstrdup("lost its connection") : failure_text(&failure);
	struct phrase who = member_phrase(member);
	double later_ns = (double)failure.time_ns - (double)first->time_ns;
	if (later_ns > 0)
		finding_evidence(finding, "%s followed %s later: it %s.", who.text, TIME(later_ns), text);
	else
		finding_evidence(finding, "%s followed at once: it %s.", who.text, text);
	/* When all only waited for each other, each one's line matters. */
	bool all_waited = first->kind == FAILURE_EARLY_EXIT ||
	                  (first->kind == FAILURE_EXCEPTION && failure_may_end_a_hang(first));
	if (all_waited && failure.kind == FAILURE_EXCEPTION)
		locate_exception(finding, &failure.exception, who.text);
}

static void describe_followers(struct finding *finding, const struct job_grid *job,
                               const struct failure *first)
{
	size_t followers = 0;
	if (first->party.worker)
		describe_follower(finding, job, first, first->party.member);
	ARRAY_EACH (member, &job->members) {
		if (*member == first->party.member)
			continue;
		if (followers++ < MAX_FOLLOWERS)
			describe_follower(finding, job, first, *member);
	}
	if (followers > MAX_FOLLOWERS)
		finding_evidence(finding, "None of the %zu other ranks failed before it.", followers);
}

/* ---- Whether it is a crash ---- */

/* A process that ends with _exit() looks as if it died, but it leaves no work undone. */
static bool may_have_finished(const struct job_grid *job, const struct failure *first)
{
	const struct member *dead = first->party.member;
	if (first->kind != FAILURE_UNKNOWN || saved_by_trigger(dead->source->file, "death"))
		return false;
	ARRAY_EACH (member, &job->members) {
		const struct ending *ending = member_ending(*member);
		if (ending->open.count || ending->last_step != member_ending(dead)->last_step)
			return false;
		if ((*member)->source->state == TRACE_PROCESS_STALLED)
			return false;
	}
	return !anyone_waits(job);
}

/* As when its time is up. How it ran until then is of more interest than how it ended. */
static bool whole_job_was_told_to_end(const struct job_grid *job)
{
	ARRAY_EACH (member, &job->members) {
		struct failure failure = failure_of((struct party){.member = *member});
		if (!failure_was_asked_for(&failure))
			return false;
	}
	return true;
}

/* A child that goes while it is idle is not reported as a crash. A pool ends its idle workers with a signal,
 * and a fork that calls exec looks as if it died. */
static bool is_dismissed_child(const struct job_grid *job, const struct failure *first)
{
	const struct member *dead = first->party.member;
	const struct trace_process *child = dead->source;
	if (job->members.count > 1 || dead->process->steps.count || saved_by_trigger(child->file, "death"))
		return false;
	if (first->kind == FAILURE_OUT_OF_MEMORY)
		return false;
	if (first->kind != FAILURE_EXIT && !failure_may_end_a_hang(first))
		return false;
	ARRAY_EACH (span, &member_ending(dead)->open)
		if (span->kind != TRACE_KIND_FUNCTION)
			return false;
	ARRAY_EACH (process, &job->analysis->processes) {
		const struct trace_process *parent = (*process)->source;
		if (parent->pid == child->parent_pid && trace_same_node(parent, child))
			return parent->rank == child->rank && !has_helper_role(parent);
	}
	return false;
}

void report_crash(struct findings *findings, const struct job_grid *job, const struct failure *first)
{
	if (first->kind == FAILURE_EXCEPTION && failure_was_asked_for(first))
		return;
	if (is_dismissed_child(job, first))
		return;
	struct finding *finding = finding_add(findings, job, "crash", NAN);
	struct phrase who = party_phrase(job, first->party);
	const char *label = job->members.count > 1 || first->party.worker ? who.text : NULL;
	AUTO_FREE char *text = failure_text(first);
	finding_blame(finding, first->party.member);
	finding_title(finding, "%s %s%s", who.text, job->members.count > 1 ? "failed first: it " : "", text);
	if (first->kind != FAILURE_EXCEPTION)
		describe_party(finding, job, first->party);
	if (first->kind == FAILURE_EXCEPTION) {
		describe_exception(finding, first, label);
		add_exit_message(finding, first);
		bool has_advice = describe_lack_of_gpu_memory(findings, finding, job, first) ||
		                  describe_gpu_errors(finding, job, first);
		if (!has_advice)
			advise_on_exception(finding, &first->exception, label);
	} else if (first->kind == FAILURE_EXIT) {
		describe_exit(finding, first, label);
	} else if (first->kind == FAILURE_EARLY_EXIT) {
		finding_advice(finding,
		               "Check that all ranks have the same number of batches, and that they decide "
		               "together when to stop.");
	} else {
		locate_last_position(finding, first, label);
		describe_gpu_errors(finding, job, first);
		describe_death(finding, first);
	}
	describe_followers(finding, job, first);
	describe_stop(finding, first->party.member);
	if (may_have_finished(job, first))
		finding_advice(finding,
		               "If it ended on purpose, with _exit(), call profd_shutdown() before that.");
	else if (!whole_job_was_told_to_end(job))
		finding->order = ORDER_STOPS_THE_JOB;
}
