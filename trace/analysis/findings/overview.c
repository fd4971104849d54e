#include "overview.h"

#include "stopped.h"
#include "user_code.h"

#define MIN_HOT_SHARE 0.01

enum {
	MAX_HOTTEST = 5,
};

static double mean_ns(const struct job_grids *jobs, struct ledger_filter filter)
{
	double ns = 0;
	ARRAY_EACH (member, &jobs->members)
		ns += ledger_ns(&(*member)->ledger, filter) / (double)jobs->members.count;
	return ns;
}

static void add_row(struct findings *findings, enum ledger_activity activity, enum ledger_cause cause,
                    double ns)
{
	if (ns > 0)
		*ARRAY_PUSH(&findings->ledger) =
			(struct time_row){.activity = activity, .cause = cause, .ns = ns};
}

static void add_rows(struct findings *findings, const struct job_grids *jobs)
{
	findings->wall_ns = mean_ns(jobs, (struct ledger_filter){0});
	findings->training_ns = mean_ns(jobs, (struct ledger_filter){STEADY_TRAINING});
	for (enum ledger_activity activity = 0; activity < LEDGER_ACTIVITIES; activity++) {
		add_row(findings, activity, LEDGER_CAUSES,
		        mean_ns(jobs, (struct ledger_filter){.activities = ONLY(activity)}));
		if (activity != ACTIVITY_TRAINING)
			continue;
		for (enum ledger_cause cause = 0; cause < LEDGER_CAUSES; cause++)
			add_row(findings, activity, cause,
			        mean_ns(jobs,
			                (struct ledger_filter){STEADY_TRAINING, .causes = ONLY(cause)}));
	}
}

static void add_hottest(struct findings *findings, const struct job_grids *jobs)
{
	struct ledger_filter steady = {STEADY_WORK};
	AUTO_STACK_TIMES struct stack_times times = {0};
	ARRAY_EACH (member, &jobs->members)
		ledger_add_stacks(&(*member)->ledger, steady, 1 / (double)jobs->members.count, &times);
	double steady_ns = mean_ns(jobs, steady);
	code_spots spots = code_spots_of(&times);
	for (size_t i = 0; i < MIN(spots.count, MAX_HOTTEST); i++) {
		const struct code_spot *spot = &spots.items[i];
		if (spot->ns < MIN_HOT_SHARE * steady_ns || !spot->stack->file.size)
			continue;
		locations_add_stack(&findings->hottest, spot->stack, spot->ns / steady_ns);
		findings->hottest.items[findings->hottest.count - 1].line_share = spot->line_ns / steady_ns;
	}
	free(spots.items);
}

static char *explain_rest(const struct analysis *analysis, const struct job_grids *jobs)
{
	if (analysis->options.steps.ranges.count)
		return xstrdup("all but the steps that were chosen");
	struct ledger_filter rest = {.activities = ONLY(ACTIVITY_REST), .threads = ONLY(LEDGER_STEPPING)};
	const struct member *first = jobs->members.items[0];
	if (!(ledger_stacks_ns(&first->ledger, rest) > 0))
		return NULL;
	AUTO_STACK_TIMES struct stack_times own = {0};
	ARRAY_EACH (stack, &first->ledger.stacks)
		if (ledger_takes(rest, &stack->key) && user_place_of(stack->key.stack).user)
			stack_times_add(&own, stack->key.stack, stack->ns);
	if (own.total_ns > 0 && own.total_ns >= ledger_ns(&first->ledger, rest) / 2)
		return xasprintf("outside whole steps, above all at %s",
		                 place_phrase(heaviest_spot(&own).stack).text);
	enum trace_process_state state = first->source->state;
	if (state == TRACE_PROCESS_EXITED || state == TRACE_PROCESS_DIED)
		return xstrdup("mostly the program's exit, which frees its memory and libraries");
	return xstrdup("the parts of steps at the ends of the recording");
}

void findings_add_overview(struct findings *findings, const struct job_grids *jobs)
{
	add_rows(findings, jobs);
	add_hottest(findings, jobs);
	if (jobs->members.count)
		findings->rest = explain_rest(jobs->list.items[0].analysis, jobs);
}
