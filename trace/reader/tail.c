/* Estimates where in time a trace's events lie, without reading them. */
#include "reader.h"

/* The part after `time_ns` of some bytes that are spread evenly over a stretch. */
static double spread_after(double bytes, int64_t begin_ns, int64_t end_ns, int64_t time_ns)
{
	if (time_ns >= end_ns)
		return 0;
	if (time_ns <= begin_ns)
		return bytes;
	return bytes * ((double)end_ns - (double)time_ns) / ((double)end_ns - (double)begin_ns);
}

/* Blocks are written as time passes, so one that has no time of its own lies between its neighbours. */
static double process_bytes_after(struct reader_process *process, int64_t time_ns)
{
	double bytes = 0, unplaced_bytes = 0;
	int64_t begin_ns = process->model.begin_ns;
	ARRAY_EACH (block, &process->blocks) {
		unplaced_bytes += block->raw_bytes;
		if (!block->last_time)
			continue;
		int64_t end_ns = MAX(begin_ns, reader_unix_ns(process, block->last_time));
		bytes += spread_after(unplaced_bytes, begin_ns, end_ns, time_ns);
		unplaced_bytes = 0;
		begin_ns = end_ns;
	}
	return bytes + spread_after(unplaced_bytes, begin_ns, process->model.end_ns, time_ns);
}

static double bytes_after(struct trace *trace, int64_t time_ns)
{
	double bytes = 0;
	ARRAY_EACH (process, &trace->processes)
		bytes += process_bytes_after((struct reader_process *)*process, time_ns);
	return bytes;
}

int64_t trace_tail_begin_ns(struct trace *trace, double share)
{
	double wanted_bytes = share * bytes_after(trace, trace->begin_ns);
	int64_t early_ns = trace->begin_ns, late_ns = trace->end_ns;
	while (early_ns + 1 < late_ns) {
		int64_t middle_ns = early_ns + (int64_t)(((uint64_t)late_ns - (uint64_t)early_ns) / 2);
		if (bytes_after(trace, middle_ns) >= wanted_bytes)
			early_ns = middle_ns;
		else
			late_ns = middle_ns;
	}
	return early_ns;
}
