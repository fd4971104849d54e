/* Code that calls operators for something else than the model, such as a metric or a statistic for a log. */
#include "rows.h"
#include "rules.h"
#include "user_code.h"

#define MIN_OUTSIDE_SHARE 0.25
#define MIN_OUTSIDE_NS (2.0 * NS_PER_MS)

/* Code between the passes may be the loss. Then the backward pass takes at least about as long. */
#define MIN_DOUBTFUL_SHARE 0.30
#define BACKWARD_FACTOR 1.25

/* With no operators or no backward pass, nothing says what else that code may be. */
#define MIN_BLIND_SHARE 0.50

enum {
	MIN_STRETCHES = 3,
};

static const struct ledger_filter in_model = {
	STEADY_TRAINING,
	.causes = ALL_BUT(CAUSE_CORE),
	.phases = ONLY(PHASE_FORWARD) | ONLY(PHASE_BACKWARD) | ONLY(PHASE_OPTIMIZER),
};

/* Random numbers are the model's noise or its data. */
static bool lies_outside(const struct job_grid *job, const struct ledger_key *key)
{
	struct ledger_filter outside = {
		STEADY_TRAINING,
		.causes = ONLY(CAUSE_OPERATORS) | ONLY(CAUSE_PYTHON),
		.phases = ONLY(PHASE_OTHER),
	};
	if (!ledger_takes(outside, key) || (key->inside & INSIDE_RANDOM_OPERATOR))
		return false;
	/* An operator that only waits, as for a device, computes nothing here. */
	if (thread_is_blocked(key->state))
		return false;
	if (job->grown_stack && same_spot(key->stack, job->grown_stack))
		return false;
	return user_place_of(key->stack).user;
}

/* Tiny operators are a loop in Python, which has its own rule. */
static struct code_spot heaviest_operators(const struct job_grid *job, const struct ledger *ledger,
                                           unsigned left_out)
{
	AUTO_STACK_TIMES struct stack_times times = {0};
	ARRAY_EACH (stack, &ledger->stacks) {
		const struct ledger_key *key = &stack->key;
		if (key->cause != CAUSE_OPERATORS || (key->inside & (left_out | INSIDE_TINY_OPERATOR)))
			continue;
		if (job->python_stack && same_spot(key->stack, job->python_stack))
			continue;
		if (lies_outside(job, key))
			stack_times_add(&times, key->stack, stack->ns * ledger_per_step(ledger));
	}
	return heaviest_spot(&times);
}

/* A helper may split its time between Python and operators so that neither is enough by itself. So a function
 * that never calls the model counts with its Python too, of which every loop has some. */
static struct code_spot heaviest_helper(const struct job_grid *job, const struct ledger *ledger)
{
	struct intern_table model_callers = {0};
	ARRAY_EACH (stack, &ledger->stacks)
		if (ledger_takes(in_model, &stack->key))
			for (const struct trace_frame *frame = user_place_of(stack->key.stack).user; frame;
			     frame = user_place_of(frame->caller).user)
				intern_function(&model_callers, function_frame(frame));
	AUTO_STACK_TIMES struct stack_times times = {0};
	ARRAY_EACH (stack, &ledger->stacks) {
		const struct ledger_key *key = &stack->key;
		if ((key->inside & INSIDE_LOSS) || !lies_outside(job, key))
			continue;
		if (!knows_function(&model_callers, spot_frame(key->stack)))
			stack_times_add(&times, key->stack, stack->ns * ledger_per_step(ledger));
	}
	intern_done(&model_callers);
	return heaviest_spot(&times);
}

/* What lies in a few steps is an outlier. */
static bool recurs(const struct job_grid *job, const struct ledger *ledger, struct code_spot spot)
{
	unsigned stretches = 0;
	ARRAY_EACH (stack, &ledger->stacks)
		if (lies_outside(job, &stack->key) && same_spot(stack->key.stack, spot.stack))
			stretches |= ONLY(stack->key.stretch);
	return __builtin_popcount(stretches) >= MIN_STRETCHES;
}

static double least_doubtful_ns(const struct member *member)
{
	const struct ledger *ledger = &member->ledger;
	if (!ledger->process->has_operators || !(ledger->phases & ONLY(PHASE_BACKWARD)))
		return MIN_BLIND_SHARE * unhindered_step_ns(member);
	struct ledger_filter backward = {STEADY_TRAINING, .causes = ALL_BUT(CAUSE_CORE) & ALL_BUT(CAUSE_RANK),
	                                 .phases = ONLY(PHASE_BACKWARD)};
	double backward_ns = ledger_stacks_ns(ledger, backward) * ledger_per_step(ledger);
	return fmax(MIN_DOUBTFUL_SHARE * unhindered_step_ns(member), BACKWARD_FACTOR * backward_ns);
}

/* Its stack is NULL if no function is costly. */
static struct code_spot find_costly(const struct job_grid *job, const struct member *member)
{
	const struct ledger *ledger = &member->ledger;
	const struct code_spot none = {0};
	/* A model or an optimizer that is written as plain operators has no phase to lie outside of. */
	bool knows_update =
		(ledger->phases & ONLY(PHASE_OPTIMIZER)) || !(ledger->phases & ONLY(PHASE_BACKWARD));
	if (!(ledger->phases & ONLY(PHASE_FORWARD)) || !knows_update)
		return none;
	/* With a GPU, an operator's time on the host says nothing of its cost. */
	if (ledger->process->has_device_work || ledger->has_unseen_gpu)
		return none;
	struct code_spot spot = heaviest_operators(job, ledger, 0);
	if (spot.ns >= least_doubtful_ns(member))
		return spot;
	if (!ledger->process->has_operators)
		return none;
	spot = heaviest_operators(job, ledger, INSIDE_LOSS);
	if (spot.ns >= MIN_OUTSIDE_SHARE * unhindered_step_ns(member))
		return spot;
	/* A finding about Python has counted that of every function. */
	if (job->python_stack)
		return none;
	spot = heaviest_helper(job, ledger);
	return spot.ns >= MIN_OUTSIDE_SHARE * unhindered_step_ns(member) ? spot : none;
}

static double outside_cost(const struct job_grid *job, const struct member *member)
{
	return find_costly(job, member).ns;
}

static void name_operator(struct finding *finding, const struct job_grid *job, const struct ledger *ledger)
{
	const struct ledger_operator *longest = NULL;
	ARRAY_EACH (sum, &ledger->outside_operators)
		if (!longest || sum->ns > longest->ns)
			longest = sum;
	if (longest && longest->ns * ledger_per_step(ledger) >= finding->cost_ns / 2)
		finding_evidence(finding, "The costliest operator outside them is %s, which ran %s.",
		                 name_phrase(job, longest->name).text, times_phrase(longest->calls).text);
}

static void report(struct findings *findings, const struct job_grid *job, const struct member *member,
                   struct code_spot spot)
{
	const struct ledger *ledger = &member->ledger;
	struct finding *finding = finding_add(findings, job, "python_bound", spot.ns);
	finding_blame_by_cost(finding, job, outside_cost);
	finding_title(finding, "Work outside the model, in %s, holds up %s", spot_phrase(spot.stack).text,
	              blamed_phrase(finding, job).text);
	finding->phase = analysis_phase_name(PHASE_OTHER);
	finding_evidence(finding, "It takes %s per step; the model's passes and its optimizer take %s.",
	                 TIME(spot.ns), TIME(ledger_stacks_ns(ledger, in_model) * ledger_per_step(ledger)));
	name_operator(finding, job, ledger);
	finding_number(finding, "outside_ns", spot.ns);
	finding_locate_stack(finding, spot.stack, 1, NULL);
	finding_advice(finding,
	               "If it is a metric or a log, compute it less often or on a sample of the values.");
	finding_advice(finding, "If it prepares data, do it once, ahead of time or in a loader's workers.");
}

void rule_outside_operators(struct findings *findings, struct job_grid *job)
{
	const struct member *member = member_to_judge(job, outside_cost);
	struct code_spot spot = find_costly(job, member);
	if (!spot.stack || spot.ns < MIN_OUTSIDE_NS || !recurs(job, &member->ledger, spot))
		return;
	if (!is_well_sampled(member, spot.ns, MIN_OUTSIDE_SHARE)) {
		findings_note(findings,
		              xasprintf("Work outside the model, in %s, takes %.0f%% of the time. That rests "
		                        "on few samples; record for longer.",
		                        spot_phrase(spot.stack).text,
		                        100 * spot.ns / unhindered_step_ns(member)));
		return;
	}
	report(findings, job, member, spot);
	job->outside_stack = spot.stack;
}
