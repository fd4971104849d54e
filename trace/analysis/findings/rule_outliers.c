/* Steps that took far longer than the rest, for a reason that no earlier finding gives. A rank's own time is
 * judged apart from its collectives, so that its peers' waits are not counted again. */
#include "order.h"
#include "rows.h"
#include "rules.h"
#include "stages.h"

#define MIN_OUTLIER_SHARE 0.01
#define MIN_JITTER_SHARE 0.10
#define MAX_JITTER_NS (250.0 * NS_PER_MS)
#define IN_COLLECTIVES SIZE_MAX

enum {
	MIN_STEPS = 4,
	MAX_LISTED_STEPS = 5,
};

/* By how much one step was slower than usual, and where. */
struct outlier {
	size_t step;
	size_t member; /* or IN_COLLECTIVES, if all ranks spent that much more there */
	double excess_ns;
};

/* The phase of a step that was longer than usual by the most. */
struct grown_phase {
	enum analysis_phase phase;
	double ns;
};

static double unexplained_ns(const struct job_grid *job, size_t step, size_t member)
{
	const struct cell *cell = job_cell(job, step, member);
	double ns = cell_figure(cell, FIGURE_OWN_TIME) - explained_ns(job, cell);
	/* A collection that was not worth a finding is not worth one as an outlier. */
	return job->reported_gc ? ns : ns - cell_figure(cell, STEP_GC);
}

static double usual_unexplained_ns(const struct job_grid *job, size_t member)
{
	AUTO_FREE double *values = xcalloc(job->steps, sizeof *values);
	for (size_t step = 0; step < job->steps; step++)
		values[step] = unexplained_ns(job, step, member);
	return lower_median(values, job->steps);
}

/* Returns each step's largest excess over what is usual, and who had it. */
static struct outlier *find_excesses(const struct job_grid *job)
{
	struct outlier *excesses = xcalloc(job->steps, sizeof *excesses);
	double usual_exposed_ns = job_series(job, STEP_EXPOSED, LEAST).median;
	for (size_t step = 0; step < job->steps; step++) {
		excesses[step].step = step;
		excesses[step].member = IN_COLLECTIVES;
		excesses[step].excess_ns = step_figure(job, step, STEP_EXPOSED, LEAST) - usual_exposed_ns -
		                           step_figure(job, step, FIGURE_CORE_WAIT, MOST);
	}
	for (size_t member = 0; member < job->width; member++) {
		double usual_ns = usual_unexplained_ns(job, member);
		for (size_t step = 0; step < job->steps; step++) {
			double excess_ns = unexplained_ns(job, step, member) - usual_ns;
			if (excess_ns > excesses[step].excess_ns) {
				excesses[step].member = member;
				excesses[step].excess_ns = excess_ns;
			}
		}
	}
	return excesses;
}

/* If the trace has no collectives, waiting for a late rank looks like a rank's own time. So a reported cause
 * on any rank, in this step or the one before, explains as much on all the others. */
static double explained_by_others_ns(const struct job_grid *job, size_t step)
{
	if (job->width == 1 || step_figure(job, step, STEP_COLLECTIVES, MOST) > 0)
		return 0;
	double largest_ns = 0;
	for (size_t i = 0; i < job->width; i++) {
		largest_ns = fmax(largest_ns, explained_ns(job, job_cell(job, step, i)));
		if (step > 0)
			largest_ns = fmax(largest_ns, explained_ns(job, job_cell(job, step - 1, i)));
	}
	return largest_ns;
}

/* The counter of the wait for a core is read less often than short steps end, and any rank's wait delays all.
 */
static double possible_core_wait_ns(const struct job_grid *job, size_t step)
{
	double most_ns = 0;
	for (size_t i = 0; i < job->width; i++) {
		const struct cell *cell = job_cell(job, step, i);
		most_ns =
			fmax(most_ns, cell->ledger->most_core_wait_ns - cell_figure(cell, FIGURE_CORE_WAIT));
	}
	return most_ns;
}

static bool stands_out(const struct job_grid *job, struct outlier outlier, double floor_ns)
{
	if (outlier.excess_ns < floor_ns)
		return false;
	if (outlier.excess_ns - possible_core_wait_ns(job, outlier.step) < floor_ns)
		return false;
	/* The whole step must have grown too, or the time only moved within it. */
	if (step_figure(job, outlier.step, STEP_DURATION, MOST) < job->median_step_ns + floor_ns / 2)
		return false;
	return outlier.excess_ns - explained_by_others_ns(job, outlier.step) >= floor_ns;
}

static int compare_excess(const void *left, const void *right)
{
	const struct outlier *a = left, *b = right;
	if (a->excess_ns != b->excess_ns)
		return a->excess_ns < b->excess_ns ? 1 : -1;
	return COMPARE(a->step, b->step);
}

static void list_steps(struct finding *finding, const struct job_grid *job, const struct outlier *outliers,
                       size_t count)
{
	AUTO_BUFFER struct buffer text = {0};
	size_t numbers = pack_array(&finding->numbers, "steps");
	for (size_t i = 0; i < MIN(count, MAX_LISTED_STEPS); i++) {
		int64_t number = job_step_number(job, outliers[i].step);
		pack_int(&finding->numbers, NULL, number);
		buffer_printf(&text, "%sstep %" PRId64 " took %s", i ? ", " : "", number,
		              TIME(step_figure(job, outliers[i].step, STEP_DURATION, MOST)));
	}
	pack_close(&finding->numbers, numbers);
	finding_evidence(finding, "%s; the median step takes %s.", buffer_text(&text),
	                 TIME(job->median_step_ns));
}

static struct grown_phase find_grown_phase(const struct job_grid *job, struct outlier outlier,
                                           enum analysis_place place)
{
	const struct cell *cell = job_cell(job, outlier.step, outlier.member);
	struct grown_phase grown = {.phase = PHASE_OTHER};
	for (enum analysis_phase phase = 0; phase < PHASE_COUNT; phase++) {
		if (phase_is_explained(job, phase))
			continue;
		int figure = phase_figure(place, phase);
		double excess_ns =
			cell_figure(cell, figure) - member_series(job, figure, outlier.member).median;
		if (excess_ns > grown.ns)
			grown = (struct grown_phase){.phase = phase, .ns = excess_ns};
	}
	return grown;
}

/* Where the slow steps spent more time than as many of the others. */
static void add_excess(const struct member *member, struct stack_times *excess)
{
	const struct ledger *ledger = &member->ledger;
	struct ledger_filter own = {STEADY_TRAINING, .causes = ALL_BUT(CAUSE_CORE) & ALL_BUT(CAUSE_RANK)};
	double usual_weight = -ledger->slow_steps / fmax(ledger->steps - ledger->slow_steps, 1);
	ARRAY_EACH (stack, &ledger->stacks)
		if (ledger_takes(own, &stack->key) && stack->key.step_activity == ACTIVITY_TRAINING)
			stack_times_add(excess, stack->key.stack,
			                stack->ns * (stack->key.in_slow_step ? 1 : usual_weight));
}

/* A step has too few samples to say exactly how much of it a reported cause explains. */
static bool lie_in_reported_code(const struct job_grid *job, const struct member *member)
{
	AUTO_STACK_TIMES struct stack_times excess = {0};
	add_excess(member, &excess);
	const struct trace_frame *stack = heaviest_spot(&excess).stack;
	if (!stack)
		return false;
	if (job->outside_stack && same_spot(stack, job->outside_stack))
		return true;
	return (job->python_stack && same_spot(stack, job->python_stack)) ||
	       (job->blocked_stack && same_spot(stack, job->blocked_stack));
}

static void explain(struct finding *finding, const struct job_grid *job, struct outlier worst)
{
	const struct cell *cell = job_cell(job, worst.step, worst.member);
	struct grown_phase grown = find_grown_phase(job, worst, PLACE_DEVICE);
	bool on_device = grown.ns >= worst.excess_ns / 2;
	if (!on_device)
		grown = find_grown_phase(job, worst, PLACE_HOST);
	enum analysis_phase phase = grown.phase;
	if (grown.ns >= worst.excess_ns / 4) {
		finding->phase = analysis_phase_name(phase);
		finding_evidence(finding, "In step %" PRId64 ", %s spent %s more %s time than usual in %s.",
		                 cell->step->number, member_phrase(job->members.items[worst.member]).text,
		                 TIME(grown.ns), on_device ? "GPU" : "host", phase_phrase(phase));
	}
	const struct member *member = job->members.items[worst.member];
	AUTO_STACK_TIMES struct stack_times excess = {0};
	add_excess(member, &excess);
	if (!on_device)
		finding_locate_times(finding, &excess, NULL);
	struct span_time longest = cell->details->longest;
	if (!on_device && longest.ns >= worst.excess_ns / 2)
		finding_evidence(finding, "It spent %s in %s.", TIME(longest.ns),
		                 name_phrase(job, longest.name).text);
	if (phase == PHASE_LOADING)
		finding_advice(finding, "Look for a slow file or shard%s.",
		               member->ledger.has_samples ? ""
		                                          : ", or for workers that restart with each epoch");
	else if (phase == PHASE_OTHER)
		finding_advice(finding,
		               "Look for work that only some steps do, such as logging, evaluation or a "
		               "checkpoint, and do it less often or in the background.");
	else
		finding_advice(
			finding,
			"Look for an input that is larger, or has a new shape that makes kernels tune again%s.",
			member->ledger.measures_core_wait
				? ""
				: ", and for another program that takes the processor");
}

static bool is_on_one_host(const struct job_grid *job)
{
	const char *host = job->members.items[0]->source->host;
	ARRAY_EACH (member, &job->members)
		if (strcmp((*member)->source->host, host) != 0)
			return false;
	return *host && !lacks_ranks(job);
}

/* `outliers` has the worst first. */
static void report_outliers(struct findings *findings, const struct job_grid *job,
                            const struct outlier *outliers, size_t count, double cost_ns)
{
	struct outlier worst = outliers[0];
	struct finding *finding = finding_add(findings, job, "outlier_steps", cost_ns);
	for (size_t i = 0; i < count; i++)
		if (outliers[i].member != IN_COLLECTIVES && outliers[i].excess_ns >= worst.excess_ns / 2)
			finding_blame(finding, job->members.items[outliers[i].member]);
	bool on_some = finding->ranks.count > 0 && finding->ranks.count < job->width;
	double steps = 0;
	for (size_t i = 0; i < count; i++)
		steps += job_step_weight(job, outliers[i].step);
	finding_title(finding, "%.0f of %.0f steps %s far slower than the rest%s%s", steps, job->steady_steps,
	              count == 1 ? "is" : "are", on_some ? ", because of " : "",
	              on_some ? blamed_phrase(finding, job).text : "");
	finding_number(finding, "outliers", steps);
	finding_number(finding, "median_step_ns", job->median_step_ns);
	list_steps(finding, job, outliers, count);
	if (worst.member != IN_COLLECTIVES) {
		explain(finding, job, worst);
		return;
	}
	finding_evidence(finding,
	                 "In the worst, each rank of the trace spent at least %s more in collectives.",
	                 TIME(worst.excess_ns));
	if (is_on_one_host(job))
		finding_advice(finding, "All ranks are on one host, so look at what else ran there then.");
	else
		finding_advice(finding,
		               "Look at the network, and at that step on any ranks that the trace lacks.");
}

void rule_outliers(struct findings *findings, struct job_grid *job)
{
	if (job->steps < MIN_STEPS)
		return;
	/* If a slow step is why the trace was saved, the user wants to hear of it, so less is asked of it. */
	bool is_expected = saved_by_trigger(job->members.items[0]->source->file, "slow-step");
	double floor_ns = outlier_floor_ns(job) + job->growth_ns;
	if (is_expected)
		floor_ns = fmin(floor_ns, 2 * job->median_step_ns);

	AUTO_FREE struct outlier *outliers = find_excesses(job);
	size_t count = 0;
	double total_ns = 0;
	for (size_t step = 0; step < job->steps; step++) {
		if (!stands_out(job, outliers[step], floor_ns))
			continue;
		total_ns += outliers[step].excess_ns * job_step_weight(job, step);
		outliers[count++] = outliers[step];
	}
	if (count == 0)
		return;
	double cost_ns = total_ns / job->steady_steps;
	if (cost_ns < MIN_OUTLIER_SHARE * job->step_ns && !is_expected)
		return;
	qsort(outliers, count, sizeof *outliers, compare_excess);
	/* A CPU's speed varies with its caches, its clock and its neighbours, which no counter shows. */
	bool may_be_jitter =
		!job->has_device && outliers[0].excess_ns < fmax(MAX_JITTER_NS, job->median_step_ns);
	if (may_be_jitter && cost_ns < MIN_JITTER_SHARE * job->step_ns && !is_expected)
		return;
	if (outliers[0].member != IN_COLLECTIVES &&
	    lie_in_reported_code(job, job->members.items[outliers[0].member]))
		return;
	report_outliers(findings, job, outliers, count, cost_ns);
}
