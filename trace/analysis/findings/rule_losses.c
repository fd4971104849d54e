/* What the trace lacks, and so how far its numbers can be trusted. */
#include "rules.h"

#define MIN_LOST_SHARE 0.001

struct loss_totals {
	double dropped, damaged, recorded;
	size_t unflushed, rejected, cut_files;
	const struct trace_loss *largest;
};

static void find_largest(struct loss_totals *totals, const struct trace_losses *losses)
{
	for (size_t i = 0; i < losses->causes.count; i++) {
		const struct trace_loss *loss = &losses->causes.items[i];
		const struct trace_loss *largest = totals->largest;
		if (!largest || MAX(loss->dropped, loss->damaged) > MAX(largest->dropped, largest->damaged))
			totals->largest = loss;
	}
}

static struct loss_totals sum_losses(const struct analysis *analysis)
{
	const struct trace *trace = analysis->trace;
	struct loss_totals totals = {.recorded = (double)analysis->event_count};
	for (size_t i = 0; i < trace->processes.count; i++) {
		const struct trace_process *process = trace->processes.items[i];
		totals.dropped += (double)process->dropped;
		totals.damaged += (double)process->damaged;
		if (process->state == TRACE_PROCESS_RUNNING && !process->flushed)
			totals.unflushed++;
		if (process->state == TRACE_PROCESS_REJECTED)
			totals.rejected++;
		find_largest(&totals, &process->losses);
		for (size_t lane = 0; lane < process->lanes.count; lane++)
			find_largest(&totals, &process->lanes.items[lane]->losses);
	}
	for (size_t i = 0; i < trace->files.count; i++)
		if (trace->files.items[i]->cut)
			totals.cut_files++;
	return totals;
}

static void describe_lost_events(struct finding *finding, const struct loss_totals *totals)
{
	finding_evidence(finding,
	                 "%.0f events were dropped and %.0f damaged, beside %.0f that were counted; "
	                 "the main cause is '%.60s'.",
	                 totals->dropped, totals->damaged, totals->recorded, totals->largest->cause);
	if (totals->dropped > 0)
		finding_evidence(finding,
		                 "Totals and counts are too low, and missing work looks like idle time.");
	if (strcmp(totals->largest->cause, "ring_full") == 0)
		finding_advice(
			finding,
			"Give the job a larger PROFD_RING_BYTES, or leave a core free for the daemon.");
	else if (strcmp(totals->largest->cause, "no_ring") == 0)
		finding_advice(finding, "Give the job a larger PROFD_MAX_THREADS.");
	finding_advice(finding, "Record fewer sources, or fewer steps.");
}

void rule_losses(struct findings *findings, const struct analysis *analysis)
{
	struct loss_totals totals = sum_losses(analysis);
	bool lost = totals.largest && totals.dropped + totals.damaged > MIN_LOST_SHARE * totals.recorded;
	if (!lost && !totals.unflushed && !totals.rejected && !totals.cut_files)
		return;
	struct finding *finding = finding_add(findings, NULL, "losses", NAN);
	finding_title(finding, "The trace is incomplete, which weakens its numbers");
	finding_number(finding, "dropped", totals.dropped);
	finding_number(finding, "damaged", totals.damaged);
	if (lost)
		describe_lost_events(finding, &totals);
	if (totals.cut_files) {
		finding_evidence(finding, "Files that lack their end: %zu of %zu.", totals.cut_files,
		                 analysis->trace->files.count);
		finding_advice(
			finding,
			"Copy the file again, or check that its writer had disk space and was not killed.");
	}
	if (totals.unflushed)
		finding_evidence(finding,
		                 "Processes that did not hand over their last GPU events in time: %zu.",
		                 totals.unflushed);
	if (totals.rejected)
		finding_evidence(finding, "Processes that the daemon cut off for malformed records: %zu.",
		                 totals.rejected);
	if (totals.unflushed || totals.rejected)
		finding_advice(finding, "See the daemon's log for the process, and record again.");
}
