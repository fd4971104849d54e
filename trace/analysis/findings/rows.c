#include "rows.h"

#include <stdio.h>

#include "order.h"
#include "text.h"
#include "user_code.h"

#define MIN_SAMPLED_NS (100.0 * NS_PER_MS)
#define NEARLY 0.75
#define MAX_OUTLIERS_SHARE 0.75
#define MIN_SHARE_BESIDE_UNSEEN_GPU 0.40
#define MIN_PLAIN_WORK_SHARE 0.05
#define MIN_PLAIN_WAIT_SHARE 0.25
#define MIN_PLAIN_WAIT_NS (500.0 * NS_PER_MS)

enum {
	MIN_STEPS_FOR_OUTLIERS = 6,
	MAX_FUNCTION_BYTES = 100,
};

double row_step_ns(const struct member *member, struct ledger_filter filter)
{
	return ledger_ns(&member->ledger, filter) * ledger_per_step(&member->ledger);
}

double row_share(const struct member *member, struct ledger_filter filter)
{
	double step_ns = row_step_ns(member, (struct ledger_filter){STEADY_WORK});
	return step_ns > 0 ? row_step_ns(member, filter) / step_ns : 0;
}

double unhindered_step_ns(const struct member *member)
{
	return row_step_ns(member, (struct ledger_filter){STEADY_WORK, .causes = ALL_BUT(CAUSE_CORE)});
}

const struct member *member_to_judge(const struct job_grid *job, member_cost *cost)
{
	if (job->width == 1)
		return job->members.items[0];
	AUTO_FREE double *costs = xcalloc(job->width, sizeof *costs);
	AUTO_FREE double *sorted = xcalloc(job->width, sizeof *sorted);
	for (size_t i = 0; i < job->width; i++)
		costs[i] = sorted[i] = cost(job, job->members.items[i]);
	double middle = lower_median(sorted, job->width);
	double wanted = job->straggler ? middle : sorted[job->width - 1];
	for (size_t i = 0; i < job->width; i++)
		if (costs[i] == wanted)
			return job->members.items[i];
	return job->members.items[0];
}

void finding_blame_by_cost(struct finding *finding, const struct job_grid *job, member_cost *cost)
{
	for (size_t i = 0; i < job->width; i++)
		if (cost(job, job->members.items[i]) >= finding->cost_ns / 2)
			finding_blame(finding, job->members.items[i]);
}

const struct member *member_with_most(const struct job_grid *job, struct ledger_filter filter)
{
	const struct member *most = job->members.items[0];
	for (size_t i = 1; i < job->width; i++)
		if (row_step_ns(job->members.items[i], filter) > row_step_ns(most, filter))
			most = job->members.items[i];
	return most;
}

void finding_blame_row(struct finding *finding, const struct job_grid *job, struct ledger_filter filter)
{
	double most_ns = row_step_ns(member_with_most(job, filter), filter);
	for (size_t i = 0; i < job->width; i++)
		if (row_step_ns(job->members.items[i], filter) >= most_ns / 2)
			finding_blame(finding, job->members.items[i]);
}

/* Whether a cause comes back, and does not lie in one or two slow steps, which are outliers. */
static bool cause_recurs(const struct member *member, enum ledger_cause cause)
{
	size_t count = member->process->steps.count;
	if (member->process->steady_steps < MIN_STEPS_FOR_OUTLIERS)
		return true;
	AUTO_FREE double *values = xcalloc(count, sizeof *values);
	double total_ns = 0;
	for (size_t i = 0; i < count; i++) {
		values[i] = member->ledger.by_step[i].cause_ns[cause];
		total_ns += values[i];
	}
	sort_doubles(values, count);
	return values[count - 1] + values[count - 2] <= MAX_OUTLIERS_SHARE * total_ns;
}

bool is_well_sampled(const struct member *member, double step_ns, double least_share)
{
	const struct ledger *ledger = &member->ledger;
	double total_ns = step_ns / ledger_per_step(ledger);
	double sure_ns = ledger_at_least_ns(ledger, total_ns) * ledger_per_step(ledger);
	return total_ns >= MIN_SAMPLED_NS && sure_ns >= NEARLY * least_share * unhindered_step_ns(member);
}

/* A program with neither steps nor a model may be there to run Python, or to wait for other threads and
 * processes. But a wait in its own code for time, storage or the network keeps it from what it computes. */
static bool holds_up_plain_program(const struct member *member, enum ledger_cause cause)
{
	if (cause != CAUSE_BLOCKED)
		return false;
	struct ledger_filter computing = {STEADY_TRAINING,
	                                  .causes = ONLY(CAUSE_PYTHON) | ONLY(CAUSE_OPERATORS)};
	struct ledger_filter waiting = {
		STEADY_TRAINING,
		.causes = ONLY(CAUSE_BLOCKED),
		.states = ONLY(THREAD_SLEEP) | ONLY(THREAD_DISK) | ONLY(THREAD_SOCKET),
	};
	double computing_ns = 0, waiting_ns = 0;
	ARRAY_EACH (stack, &member->ledger.stacks) {
		if (!user_place_of(stack->key.stack).user)
			continue;
		if (ledger_takes(computing, &stack->key))
			computing_ns += stack->ns;
		if (ledger_takes(waiting, &stack->key))
			waiting_ns += stack->ns;
	}
	double all_ns = unhindered_step_ns(member);
	if (computing_ns < fmax(MIN_PLAIN_WORK_SHARE * all_ns, MIN_SAMPLED_NS))
		return false;
	return waiting_ns >= fmax(MIN_PLAIN_WAIT_SHARE * all_ns, MIN_PLAIN_WAIT_NS);
}

bool host_time_is_a_cost(struct findings *findings, const struct member *member, enum ledger_cause cause,
                         double step_ns, double least_share)
{
	const struct ledger *ledger = &member->ledger;
	if (ledger->steps == 0 && !ledger->has_framework && !holds_up_plain_program(member, cause))
		return false;
	if (!cause_recurs(member, cause))
		return false;
	double share = step_ns / unhindered_step_ns(member);
	const char *remedy = NULL;
	if (!is_well_sampled(member, step_ns, least_share))
		remedy = "That rests on few samples; record for longer.";
	else if (ledger->has_unseen_gpu && share < MIN_SHARE_BESIDE_UNSEEN_GPU)
		remedy = "The GPU may hide that; record with the source gpu to see whether it does.";
	if (remedy)
		findings_note(findings, xasprintf("The thread that steps %s for %.0f%% of the time. %s",
		                                  cause == CAUSE_PYTHON ? "runs Python" : "is blocked",
		                                  100 * share, remedy));
	return !remedy;
}

void finding_locate_row(struct finding *finding, const struct member *member, struct ledger_filter filter)
{
	AUTO_STACK_TIMES struct stack_times times = {0};
	ledger_add_stacks(&member->ledger, filter, 1, &times);
	finding_locate_times(finding, &times, NULL);
}

void finding_locate_workers(struct finding *finding, const struct member *member, struct ledger_filter filter)
{
	filter.threads = ONLY(LEDGER_WORKER);
	filter.causes = 0;
	AUTO_STACK_TIMES struct stack_times times = {0};
	ARRAY_EACH (stack, &member->ledger.stacks)
		if (ledger_takes(filter, &stack->key) && user_place_of(stack->key.stack).user)
			stack_times_add(&times, stack->key.stack, stack->ns);
	finding_locate_times(finding, &times, "a loader's worker");
}

static struct trace_bytes bytes_of(const char *text)
{
	return (struct trace_bytes){text, strlen(text)};
}

void finding_locate_mark(struct finding *finding, const struct ledger_mark *mark, double share)
{
	if (!*mark->file)
		return;
	const char *function = *mark->function ? mark->function : mark->subject;
	struct finding_location *location =
		finding_locate(finding, bytes_of(mark->file), mark->line, bytes_of(function), share);
	bool names_call = mark->mark == MARK_CHECKPOINT || mark->mark == MARK_EVALUATION;
	if (names_call && !location->call && strcmp(mark->subject, "loop") != 0)
		location->call = xstrdup(mark->subject);
}

void finding_name_phase(struct finding *finding, const struct member *member, struct ledger_filter filter)
{
	double most_ns = 0;
	for (enum analysis_phase phase = 0; phase < PHASE_COUNT; phase++) {
		filter.phases = ONLY(phase);
		double ns = ledger_stacks_ns(&member->ledger, filter);
		if (ns > most_ns) {
			most_ns = ns;
			finding->phase = analysis_phase_name(phase);
		}
	}
}

struct phrase spot_phrase(const struct trace_frame *stack)
{
	const struct trace_frame *frame = spot_frame(stack);
	struct trace_bytes name = frame->function;
	struct phrase phrase;
	/* A module's top level has no name that says anything, but what it calls has. */
	const struct trace_frame *library = user_place_of(stack).library;
	if (TEXT_IS(name, "<module>") && !library) {
		AUTO_FREE char *path = xmemdup(frame->file.data, frame->file.size);
		const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
		snprintf(phrase.text, sizeof phrase.text, "the top level of %.*s",
		         (int)utf8_prefix(file, strlen(file), MAX_FUNCTION_BYTES), file);
		return phrase;
	}
	if (TEXT_IS(name, "<module>"))
		name = library->function;
	int bytes = (int)utf8_prefix(name.data, name.size, MAX_FUNCTION_BYTES);
	snprintf(phrase.text, sizeof phrase.text, "'%.*s'", bytes, name.data);
	return phrase;
}

struct phrase times_phrase(double count)
{
	if (count == 1)
		return (struct phrase){"once"};
	if (count == 2)
		return (struct phrase){"twice"};
	struct phrase phrase;
	snprintf(phrase.text, sizeof phrase.text, "%s times", format_count(llround(count)).text);
	return phrase;
}
