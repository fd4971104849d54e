/* Python code that holds up the step. */
#include "python_time.h"
#include "rows.h"
#include "rules.h"
#include "trace_args.h"
#include "user_code.h"

#define MIN_PYTHON_SHARE 0.20
#define MIN_MIXED_SHARE 0.35
#define MIN_TINY_SHARE 0.05
#define MIN_PYTHON_NS (2.0 * NS_PER_MS)
#define MIN_FRESH_BYTES_PER_NS 0.15 /* what a slow virtual machine gives */

/* With a GPU, the time between small operators is that of launching them, which has its own rule. */
static bool counts_mixed(const struct python_time *time)
{
	return !time->ledger->process->has_kernels;
}

/* Adds nothing if it is too little to report. */
static void add_avoidable(const struct python_time *time, struct stack_times *avoidable)
{
	double all_ns = time->pure.total_ns + (counts_mixed(time) ? time->mixed.total_ns : 0);
	if (time->pure.total_ns < MIN_PYTHON_SHARE * time->step_ns &&
	    all_ns < MIN_MIXED_SHARE * time->step_ns)
		return;
	ARRAY_EACH (sum, &time->pure.list)
		stack_times_add(avoidable, sum->stack, sum->ns);
	if (counts_mixed(time))
		ARRAY_EACH (sum, &time->mixed.list)
			stack_times_add(avoidable, sum->stack, sum->ns);
}

static double python_cost(const struct job_grid *job, const struct member *member)
{
	AUTO_PYTHON_TIME struct python_time time;
	python_time_measure(&time, job, member);
	AUTO_STACK_TIMES struct stack_times avoidable = {0};
	add_avoidable(&time, &avoidable);
	return avoidable.total_ns;
}

static void advise(struct finding *finding, const struct python_time *time, const struct trace_frame *stack)
{
	if (counts_mixed(time) && time->mixed.total_ns > time->pure.total_ns) {
		finding_evidence(finding,
		                 "It calls many operators that are so small that the calls take the time.");
		finding_advice(finding, "Replace the loop by operators on whole tensors.");
		return;
	}
	if (user_place_of(stack).library)
		finding_advice(
			finding,
			"Make that call less often or on less data, or keep its result if that is the same each time.");
	else
		finding_advice(
			finding,
			"Compute it once if it is the same each time, or write it with operations on whole arrays.");
	finding_advice(
		finding,
		"If the step does not need its result, do it every few steps or in another process. If it "
		"prepares data, do it ahead of time or in a loader's workers.");
}

/* Memory that is never freed must come fresh from the kernel, page by page. Where a reported leak is fast
 * enough to take this time, the time is its cost and shows its line. */
static bool blame_leak(struct findings *findings, const struct job_grid *job,
                       const struct stack_times *python)
{
	struct finding *leak = NULL;
	for (size_t i = job->first_finding; i < findings->list.count && !leak; i++)
		if (strcmp(findings->list.items[i].kind, "memory_growth") == 0)
			leak = &findings->list.items[i];
	if (!leak)
		return false;
	struct trace_bytes numbers = {leak->numbers.data, leak->numbers.size};
	if (trace_arg_double(numbers, "bytes_per_step", 0) < MIN_FRESH_BYTES_PER_NS * python->total_ns)
		return false;
	leak->cost_ns = python->total_ns;
	leak->share = fmin(leak->cost_ns / job->steady_step_ns, 1);
	leak->order = MIN(leak->order, ORDER_SLOWS_THE_JOB);
	finding_evidence(leak, "Python code takes %s %s, about as long as filling that much new memory can.",
	                 TIME(leak->cost_ns), per_step(job));
	finding_locate_times(leak, python, NULL);
	return true;
}

static void report(struct findings *findings, const struct job_grid *job, const struct member *member,
                   const struct python_time *time, const struct stack_times *avoidable)
{
	struct finding *finding = finding_add(findings, job, "python_bound", avoidable->total_ns);
	finding_blame_by_cost(finding, job, python_cost);
	struct code_spot spot = heaviest_spot(avoidable);
	finding_title(finding, "Python code in %s holds up %s", spot_phrase(spot.stack).text,
	              blamed_phrase(finding, job).text);
	struct ledger_filter computing = {STEADY_TRAINING, .causes = ONLY(CAUSE_OPERATORS) | ONLY(CAUSE_GPU)};
	double tiny_ns = counts_mixed(time) ? time->tiny_operators_ns : 0;
	const char *operators =
		tiny_ns >= MIN_TINY_SHARE * avoidable->total_ns ? "larger operators" : "operators";
	finding_evidence(finding, "It takes %s %s%s; %s take %s.", TIME(spot.ns), per_step(job),
	                 job->has_device ? " while the GPU has nothing to do" : "", operators,
	                 TIME(fmax(row_step_ns(member, computing) - tiny_ns, 0)));
	if (member->ledger.has_unseen_gpu)
		finding_evidence(finding,
		                 "The GPU's work was not recorded, and may hide a part of that time.");
	finding_number(finding, "python_ns", avoidable->total_ns);
	finding_locate_times(finding, avoidable, NULL);
	finding_name_phase(finding, member,
	                   (struct ledger_filter){STEADY_TRAINING, .causes = ONLY(CAUSE_PYTHON)});
	advise(finding, time, spot.stack);
}

/* A busy machine leaves fewer samples of running code, and stretches small operators. */
static void note_near_miss(struct findings *findings, const struct job_grid *job,
                           const struct python_time *time)
{
	double ns = time->pure.total_ns + time->mixed.total_ns;
	if (!job->reported_cpu || time->ledger->process->has_kernels)
		return;
	if (ns < fmax(MIN_PYTHON_SHARE * time->step_ns, MIN_PYTHON_NS))
		return;
	const struct stack_times *larger =
		time->mixed.total_ns > time->pure.total_ns ? &time->mixed : &time->pure;
	findings_note(
		findings,
		xasprintf("Python code, above all in %s, takes %.0f%% of the time in which the job has a "
	                  "core. The wait for cores may hide more; record again once that is mended.",
	                  spot_phrase(heaviest_spot(larger).stack).text, 100 * ns / time->step_ns));
}

void rule_python_bound(struct findings *findings, struct job_grid *job)
{
	const struct member *member = member_to_judge(job, python_cost);
	AUTO_PYTHON_TIME struct python_time time;
	python_time_measure(&time, job, member);
	AUTO_STACK_TIMES struct stack_times avoidable = {0};
	add_avoidable(&time, &avoidable);
	if (avoidable.total_ns < MIN_PYTHON_NS) {
		note_near_miss(findings, job, &time);
		return;
	}
	if (!blame_leak(findings, job, &avoidable)) {
		if (!host_time_is_a_cost(findings, member, CAUSE_PYTHON, avoidable.total_ns,
		                         MIN_PYTHON_SHARE))
			return;
		report(findings, job, member, &time, &avoidable);
	}
	job->python_stack = heaviest_spot(&avoidable).stack;
	job->reported_host_ns += avoidable.total_ns;
}
