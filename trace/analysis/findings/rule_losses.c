/* What the trace lacks, and so how far its numbers can be trusted. */
#include "rules.h"

#define MIN_LOST_SHARE 0.001

struct tally {
	double dropped, damaged, recorded;
	size_t unflushed, rejected, cut_files;
	const struct trace_loss *largest;
};

static void find_largest(struct tally *tally, const struct trace_losses *losses)
{
	for (size_t i = 0; i < losses->causes.count; i++) {
		const struct trace_loss *loss = &losses->causes.items[i], *largest = tally->largest;
		if (!largest || MAX(loss->dropped, loss->damaged) > MAX(largest->dropped, largest->damaged))
			tally->largest = loss;
	}
}

static struct tally tally_losses(const struct analysis *analysis)
{
	const struct trace *trace = analysis->trace;
	struct tally tally = {0};
	for (size_t i = 0; i < trace->processes.count; i++) {
		const struct trace_process *process = trace->processes.items[i];
		tally.dropped += (double)process->dropped;
		tally.damaged += (double)process->damaged;
		tally.unflushed += !process->flushed && process->state == TRACE_PROCESS_RUNNING;
		tally.rejected += process->state == TRACE_PROCESS_REJECTED;
		find_largest(&tally, &process->losses);
		for (size_t lane = 0; lane < process->lanes.count; lane++)
			find_largest(&tally, &process->lanes.items[lane]->losses);
	}
	for (size_t i = 0; i < trace->files.count; i++)
		tally.cut_files += trace->files.items[i]->cut;
	for (size_t i = 0; i < analysis->groups.count; i++)
		if (!analysis->groups.items[i].key.detail)
			tally.recorded += analysis->groups.items[i].calls;
	return tally;
}

static void describe_lost_events(struct finding *finding, const struct tally *tally)
{
	finding_evidence(finding,
	                 "%.0f events were dropped and %.0f damaged, beside %.0f that were counted; "
	                 "the main cause is '%.60s'.",
	                 tally->dropped, tally->damaged, tally->recorded, tally->largest->cause);
	if (tally->dropped > 0)
		finding_evidence(finding,
		                 "Totals and counts are too low, and missing work looks like idle time.");
	if (strcmp(tally->largest->cause, "ring_full") == 0)
		finding_advice(
			finding,
			"Give the job a larger PROFD_RING_BYTES, or leave a core free for the daemon.");
	else if (strcmp(tally->largest->cause, "no_ring") == 0)
		finding_advice(finding, "Give the job a larger PROFD_MAX_THREADS.");
	finding_advice(finding, "Record fewer sources, or fewer steps.");
}

void rule_losses(struct findings *findings, const struct analysis *analysis)
{
	struct tally tally = tally_losses(analysis);
	bool lost = tally.largest && tally.dropped + tally.damaged > MIN_LOST_SHARE * tally.recorded;
	if (!lost && !tally.unflushed && !tally.rejected && !tally.cut_files)
		return;
	struct finding *finding = finding_add(findings, NULL, "losses", NAN);
	finding_title(finding, "The trace is incomplete, which weakens its numbers");
	finding_number(finding, "dropped", tally.dropped);
	finding_number(finding, "damaged", tally.damaged);
	if (lost)
		describe_lost_events(finding, &tally);
	if (tally.cut_files) {
		finding_evidence(finding, "Files that lack their end: %zu of %zu.", tally.cut_files,
		                 analysis->trace->files.count);
		finding_advice(
			finding,
			"Copy the file again, or check that its writer had disk space and was not killed.");
	}
	if (tally.unflushed)
		finding_evidence(finding,
		                 "Processes that did not hand over their last GPU events in time: %zu.",
		                 tally.unflushed);
	if (tally.rejected)
		finding_evidence(finding, "Processes that the daemon cut off for malformed records: %zu.",
		                 tally.rejected);
	if (tally.unflushed || tally.rejected)
		finding_advice(finding, "See the daemon's log for the process, and record again.");
}
