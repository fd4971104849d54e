/* A start-up that one function, or importing, makes long. Every job imports its framework and compiles once,
 * so those take more to be a finding. */
#include "rows.h"
#include "rules.h"
#include "stack_traits.h"
#include "startup.h"

#define MIN_STARTUP_SHARE 0.10
#define MIN_STAGE_NS (3.0 * NS_PER_S)
#define MIN_IMPORTS_NS (60.0 * NS_PER_S)

static struct finding *add_finding(struct findings *findings, const struct job_grid *job,
                                   const struct member *member, double ns)
{
	const struct ledger *ledger = &member->ledger;
	struct finding *finding = finding_add(findings, job, "startup", ns * ledger_per_step(ledger));
	finding->is_once = true;
	finding->share =
		ns / ledger_ns(ledger, (struct ledger_filter){.activities = ALL_BUT(ACTIVITY_PROMPT)});
	finding_blame_row(finding, job, startup_work);
	double startup_ns = ledger_ns(ledger, (struct ledger_filter){.activities = ONLY(ACTIVITY_STARTUP)});
	finding_evidence(finding, "It takes %s of the %s that pass before the job gets going.", TIME(ns),
	                 TIME(startup_ns));
	finding_number(finding, "startup_ns", startup_ns);
	return finding;
}

static void report_stage(struct findings *findings, const struct job_grid *job, const struct member *member,
                         const struct startup_stage *stage)
{
	struct finding *finding = add_finding(findings, job, member, stage->stacks.total_ns);
	finding_title(finding, "Start-up is slow in %s", spot_phrase(stage->stack).text);
	finding_locate_stack(finding, stage->stack, 1, NULL);
	finding_locate_times(finding, &stage->stacks, NULL);
	if (stage->blocked_ns >= stage->stacks.total_ns / 2) {
		finding_evidence(finding, "It is blocked for %s of that.", TIME(stage->blocked_ns));
		finding_advice(finding,
		               "Keep a local copy of what it fetches, or fetch it while the model is built.");
	} else if (stack_reads_stored_data(heaviest_spot(&stage->stacks).stack)) {
		finding_advice(finding,
		               "Keep the files that it reads on a local disk, and read less: only the part "
		               "that this process needs, in the type in which it is used.");
	} else {
		finding_advice(finding, "Compute its result once, and load that from a file in later runs.");
	}
}

static void report_imports(struct findings *findings, const struct job_grid *job, const struct member *member,
                           const struct startup_stage *longest, double imports_ns)
{
	struct finding *finding = add_finding(findings, job, member, imports_ns);
	finding_title(finding, "Importing libraries makes start-up slow");
	finding_evidence(finding, "The longest import is that of %.*s: %s.",
	                 (int)MIN(longest->package.size, 100), longest->package.data,
	                 TIME(longest->stacks.total_ns));
	finding_locate_times(finding, &longest->stacks, NULL);
	finding_advice(finding,
	               "Keep the environment on a local disk, with its modules compiled to .pyc files.");
}

void rule_startup(struct findings *findings, struct job_grid *job)
{
	const struct member *member = member_with_most(job, startup_work);
	double least_ns = MIN_STARTUP_SHARE * ledger_ns(&member->ledger, (struct ledger_filter){0});
	AUTO_STARTUP struct startup startup = {0};
	startup_add(&startup, &member->ledger, startup_work);
	startup_sort(&startup);
	const struct startup_stage *function = NULL, *import = NULL;
	double imports_ns = 0;
	ARRAY_EACH (stage, &startup.stages) {
		if (stage->kind == STAGE_IMPORT) {
			import = import ?: stage;
			imports_ns += stage->stacks.total_ns;
		} else if (stage->kind == STAGE_FUNCTION) {
			function = function ?: stage;
		}
	}
	if (function && function->stacks.total_ns >= fmax(MIN_STAGE_NS, least_ns))
		report_stage(findings, job, member, function);
	else if (import && imports_ns >= fmax(MIN_IMPORTS_NS, least_ns))
		report_imports(findings, job, member, import, imports_ns);
}
