#include "leak_line.h"

#include "model_calls.h"
#include "rows.h"
#include "stack_traits.h"
#include "user_code.h"

/* How fast fresh pages are filled: at best, with huge ones, and at worst, in a slow virtual machine. */
#define MOST_BYTES_PER_NS 10.0
#define USUAL_BYTES_PER_NS 4.0
#define LEAST_BYTES_PER_NS 0.15

#define MIN_SAMPLES 3
#define MIN_LEAD 2.0 /* over the next function that could be the one */

struct leak_line {
	/* The code outside the model's phases that takes about that long. Its stack is NULL if there is none.
	 */
	struct code_spot filler;
	/* All code outside them is too quick, so the memory is made in them. */
	bool lies_in_model;
};

static bool may_fill(const struct ledger_key *key)
{
	struct ledger_filter outside = {
		STEADY_TRAINING,
		.causes = ONLY(CAUSE_PYTHON) | ONLY(CAUSE_OPERATORS),
		.phases = ONLY(PHASE_OTHER),
	};
	struct user_place place = user_place_of(key->stack);
	if (!ledger_takes(outside, key) || !place.user)
		return false;
	if (key->cause == CAUSE_OPERATORS)
		return key->inside & INSIDE_FILLING_OPERATOR;
	/* PyTorch's own Python only leads to operators. */
	return !place.library || !TEXT_IS(package_of(place.library->file), "torch");
}

static struct leak_line find_line(const struct member *member, double bytes_per_step)
{
	const struct ledger *ledger = &member->ledger;
	if (!ledger->has_samples)
		return (struct leak_line){0};
	AUTO_STACK_TIMES struct stack_times times = {0};
	ARRAY_EACH (stack, &ledger->stacks)
		if (may_fill(&stack->key))
			stack_times_add(&times, stack->key.stack, stack->ns * ledger_per_step(ledger));
	double seen_ns = MIN_SAMPLES * ledger->tick_ns * ledger_per_step(ledger);
	double least_ns = bytes_per_step / MOST_BYTES_PER_NS, most_ns = bytes_per_step / LEAST_BYTES_PER_NS;

	code_spots spots = code_spots_of(&times);
	AUTO_FREE void *items = spots.items;
	struct code_spot first = {0}, second = {0};
	ARRAY_EACH (spot, &spots) {
		if (spot->ns > most_ns || spot->ns < least_ns)
			continue;
		if (!first.stack)
			first = *spot;
		else if (!second.stack)
			second = *spot;
	}
	if (first.stack && first.ns >= seen_ns && first.ns >= MIN_LEAD * second.ns)
		return (struct leak_line){.filler = first};
	double usual_ns = bytes_per_step / USUAL_BYTES_PER_NS;
	bool is_too_quick = usual_ns >= seen_ns && (!spots.count || spots.items[0].ns < usual_ns / 2);
	return (struct leak_line){.lies_in_model = is_too_quick && (ledger->phases & ONLY(PHASE_FORWARD))};
}

static void advise_on_tensors(struct finding *finding)
{
	finding_advice(finding,
	               "Look for tensors that outlive their step, such as losses or outputs that the loop "
	               "or a forward hook adds to a list or a sum. Keep loss.item() instead; a .detach() "
	               "frees the graph, but not the tensor itself.");
}

/* A backward pass frees most of its graph, so a call that none follows is the likelier to leave one. */
static void locate_model_calls(struct finding *finding, const struct member *member)
{
	struct model_calls calls = model_calls_find(member);
	const char *label = "a call of the model whose result may be kept";
	finding_locate_stack(finding, calls.extra, NAN, label);
	finding_locate_stack(finding, calls.trained, NAN, label);
}

/* No line can be told from the others, so these are only where to begin. */
static void locate_loop(struct finding *finding, const struct member *member)
{
	struct ledger_filter loop = {STEADY_WORK};
	struct ledger_filter outside = {STEADY_WORK, .phases = ONLY(PHASE_OTHER)};
	bool has_outside = ledger_stacks_ns(&member->ledger, outside) > 0;
	AUTO_STACK_TIMES struct stack_times times = {0};
	ledger_add_stacks(&member->ledger, has_outside ? outside : loop, 1, &times);
	finding_locate_times(finding, &times, "code of the loop that may add to it");
}

void leak_explain(struct finding *finding, const struct job_grid *job, const struct member *member,
                  double bytes_per_step, bool is_of_tensors)
{
	struct leak_line line = find_line(member, bytes_per_step);
	if (line.filler.stack) {
		finding_locate_stack(finding, line.filler.stack, NAN, "code that probably fills it");
		finding_evidence(
			finding,
			"Filling new memory takes time, and outside the model only %s takes about that "
			"long: %s per step.",
			spot_phrase(line.filler.stack).text, TIME(line.filler.ns));
		finding_advice(finding,
		               "See what keeps the result of that line, such as a list or a cache, and "
		               "bound it.");
		return;
	}
	bool blames_model = job->is_pytorch && (is_of_tensors || line.lies_in_model);
	if (blames_model && !is_of_tensors)
		finding_evidence(finding,
		                 "No code outside the model takes long enough to fill that much, so it is "
		                 "probably what the model or the loader makes that is kept.");
	if (blames_model || model_calls_find(member).extra)
		locate_model_calls(finding, member);
	if (!blames_model || !finding->locations.count)
		locate_loop(finding, member);
	if (!blames_model)
		finding_advice(finding, "Look for lists, caches and arrays that each step adds to.");
	/* A small leak is too quick to show in samples, so it may be of either kind. */
	if (job->is_pytorch)
		advise_on_tensors(finding);
}

void leak_explain_on_device(struct finding *finding, const struct job_grid *job, const struct member *member)
{
	locate_model_calls(finding, member);
	if (!finding->locations.count)
		locate_loop(finding, member);
	if (job->is_pytorch)
		advise_on_tensors(finding);
}
