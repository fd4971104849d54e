/* Checkpoints, evaluation and the starts of epochs, where they take much of the time. */
#include "rows.h"
#include "rules.h"

/* A job needs some checkpoints and evaluation. The start of an epoch is a wait for input, and gains nothing.
 */
#define MIN_USEFUL_SHARE 0.20
#define MIN_WASTED_SHARE 0.10
#define MIN_SINGLE_SHARE 0.50
#define MIN_STEPLESS_COUNT 3

struct costly_activity {
	const struct job_grid *job;
	const struct member *member; /* the one that spends most time in it */
	struct ledger_filter filter;
	double count, each_ns;
	const struct ledger_mark *mark; /* the longest */
};

static double cause_share(const struct costly_activity *activity, unsigned causes)
{
	struct ledger_filter part = activity->filter;
	part.causes = causes;
	return ledger_ns(&activity->member->ledger, part) /
	       ledger_ns(&activity->member->ledger, activity->filter);
}

static void locate(struct finding *finding, const struct costly_activity *activity)
{
	if (activity->mark) {
		double total_ns = ledger_ns(&activity->member->ledger, activity->filter);
		finding_locate_mark(finding, activity->mark, fmin(activity->mark->steady_ns / total_ns, 1));
	}
	finding_locate_row(finding, activity->member, activity->filter);
}

/* How many steps there should be between two, for the activity to take a twentieth of the time. */
static double advised_interval(const struct costly_activity *activity)
{
	double training_ns = row_step_ns(activity->member, (struct ledger_filter){STEADY_TRAINING});
	return ceil(19 * activity->each_ns / fmax(training_ns, 1));
}

static void describe_checkpoints(struct finding *finding, const struct costly_activity *activity)
{
	finding_title(finding, "Checkpoints hold up %s", blamed_phrase(finding, activity->job).text);
	locate(finding, activity);
	double waiting = cause_share(activity, ONLY(CAUSE_BLOCKED));
	if (activity->member->ledger.has_samples)
		finding_evidence(finding, "It is blocked, as on storage, for %.0f%% of that time.",
		                 100 * waiting);
	if (activity->member->ledger.steps == 0)
		finding_advice(finding, "Save less often: every %s would bring the cost down to 5%%.",
		               TIME(20 * activity->each_ns));
	else
		finding_advice(finding, "Save less often: every %.0f steps would bring the cost down to 5%%.",
		               advised_interval(activity));
	if (activity->mark && strstr(activity->mark->subject, "async"))
		finding_advice(finding,
		               "The save is asynchronous already, so the time goes into copying the state "
		               "or waiting for the save before. Save less state.");
	else
		finding_advice(
			finding, "Copy the state and write it in the background%s, or save less of it.",
			activity->job->is_pytorch ? ", as torch.distributed.checkpoint.async_save does" : "");
	if (waiting >= 0.5)
		finding_advice(finding,
		               "Write to faster storage, such as a local disk, and upload from there.");
}

static void describe_evaluation(struct finding *finding, const struct costly_activity *activity)
{
	finding_title(finding, "Evaluation holds up %s", blamed_phrase(finding, activity->job).text);
	locate(finding, activity);
	finding_advice(
		finding,
		"Evaluate less often, or on fewer samples: every %.0f steps would bring the cost down to 5%%.",
		advised_interval(activity));
	double loading = cause_share(activity, ONLY(CAUSE_INPUT));
	if (loading >= 1.0 / 3)
		finding_advice(finding, "Speed up its loader, for which it waits %.0f%% of that time.",
		               100 * loading);
	if (finding->ranks.count > 0 && finding->ranks.count < activity->job->width)
		finding_advice(finding,
		               "Share the evaluation among all ranks, since the others wait meanwhile.");
}

static void describe_epoch_start(struct finding *finding, const struct costly_activity *activity)
{
	const struct member *member = activity->member;
	finding_title(finding, "The start of each epoch holds up %s",
	              blamed_phrase(finding, activity->job).text);
	finding->phase = analysis_phase_name(PHASE_LOADING);
	struct ledger_filter working = activity->filter;
	working.states =
		ONLY(THREAD_RUNNING) | ONLY(THREAD_RUNNABLE) | ONLY(THREAD_SLEEP) | ONLY(THREAD_DISK);
	if (ledger_stacks_ns(&member->ledger, working) < ledger_ns(&member->ledger, activity->filter) / 2)
		finding_locate_workers(finding, member, activity->filter);
	/* The mark's place is only the loop over the loader, so it comes last. */
	finding_locate_row(finding, member, activity->filter);
	if (activity->mark)
		finding_locate_mark(finding, activity->mark, NAN);
	if (member->ledger.workers_started >= activity->count) {
		finding_evidence(finding, "The loader starts new workers each time.");
		finding_advice(finding,
		               "Give the DataLoader persistent_workers=True, so that they start once.");
	} else {
		finding_advice(
			finding,
			"Prepare once what each epoch prepares anew, such as an index or a shuffle buffer.");
	}
	finding_advice(finding, "Make epochs longer, with a sampler that repeats the data.");
}

struct activity_rule {
	enum ledger_activity activity;
	enum mark mark;
	double min_share;
	void (*describe)(struct finding *finding, const struct costly_activity *activity);
};

static const struct activity_rule activity_rules[] = {
	{ACTIVITY_CHECKPOINT, MARK_CHECKPOINT, MIN_USEFUL_SHARE, describe_checkpoints},
	{ACTIVITY_EVALUATION, MARK_EVALUATION, MIN_USEFUL_SHARE, describe_evaluation},
	{ACTIVITY_EPOCH_START, MARK_EPOCH_START, MIN_WASTED_SHARE, describe_epoch_start},
};

static const struct ledger_mark *longest_mark(const struct ledger *ledger, enum mark wanted)
{
	const struct ledger_mark *longest = NULL;
	ARRAY_EACH (mark, &ledger->marks)
		if (mark->mark == wanted && mark->steady_ns > (longest ? longest->steady_ns : 0))
			longest = mark;
	return longest;
}

static void judge(struct findings *findings, struct job_grid *job, const struct activity_rule *rule)
{
	struct ledger_filter filter = {.periods = ONLY(PERIOD_STEADY),
	                               .activities = ONLY(rule->activity),
	                               .threads = ONLY(LEDGER_STEPPING)};
	const struct member *member = member_with_most(job, filter);
	const struct ledger *ledger = &member->ledger;
	double share = row_share(member, filter), count = ledger->steps_with[rule->activity];
	/* A program with no steps may be there to evaluate, or to save its one result. */
	if (ledger->steps == 0 && rule->activity == ACTIVITY_CHECKPOINT &&
	    ledger->checkpoints >= MIN_STEPLESS_COUNT)
		count = ledger->checkpoints;
	if (share < MIN_WASTED_SHARE || count == 0)
		return;
	double total_ns = ledger_ns(ledger, filter);
	const char *title = ledger_activity_title(rule->activity, findings->work_name);
	/* One alone does not say how often it comes. */
	if (count == 1 && share < MIN_SINGLE_SHARE) {
		findings_note(
			findings,
			xasprintf(
				"One step spent %s on %s, which is %.0f%% of the steps' time. Record for longer "
				"to see how often that comes.",
				TIME(total_ns), title, 100 * share));
		return;
	}
	if (share < rule->min_share) {
		findings_note(findings, xasprintf("%.0f%% of the steps' time went into %s: %s each time, %s.",
		                                  100 * share, title, TIME(total_ns / count),
		                                  times_phrase(count).text));
		return;
	}
	struct costly_activity activity = {
		.job = job,
		.member = member,
		.filter = filter,
		.count = count,
		.each_ns = total_ns / count,
		.mark = longest_mark(ledger, rule->mark),
	};
	struct finding *finding =
		finding_add(findings, job, ledger_activity_key(rule->activity), row_step_ns(member, filter));
	finding_blame_row(finding, job, filter);
	job->reported_activities |= ONLY(rule->activity);
	if (ledger->steps == 0)
		finding_evidence(finding, "It happens %s and takes %s each time.", times_phrase(count).text,
		                 TIME(activity.each_ns));
	else
		finding_evidence(finding,
		                 "It happens %s in %.0f steps and takes %s each time; a step trains for %s.",
		                 times_phrase(count).text, ledger->steps, TIME(activity.each_ns),
		                 TIME(row_step_ns(member, (struct ledger_filter){STEADY_TRAINING})));
	finding_number(finding, "count", count);
	finding_number(finding, "mean_ns", activity.each_ns);
	rule->describe(finding, &activity);
}

void rule_activities(struct findings *findings, struct job_grid *job)
{
	for (size_t i = 0; i < COUNT_OF(activity_rules); i++)
		judge(findings, job, &activity_rules[i]);
}
