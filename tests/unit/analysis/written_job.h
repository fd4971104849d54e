/* Writes a job whose ranks load, run both passes, all-reduce and update, and lists its findings. */
#pragma once

#include "findings.h"
#include "trace_listing.h"
#include "units.h"

#define MS(ms) ((int64_t)((ms)*NS_PER_MS))

enum {
	MAX_RANKS = 8
};

/* One step of one rank, in milliseconds. */
struct plan {
	double loading, forward, gc, backward, transfer, optimizer, logging;
	bool excused;
};

struct written_job {
	int ranks, steps;
	void (*change)(struct plan *plan, int rank, int step);
	bool crowded;             /* its host has no idle CPU */
	bool without_collectives; /* ranks meet, but no span says so */
	bool waits_in_backward;   /* for a collective on another thread, as in DDP */
	int64_t skew_ns;          /* of each rank's clock from the one before */
	const char *host;         /* of all ranks, or NULL if the trace does not say */
};

static inline void describe_rank(struct script *s, int rank, int ranks, const char *state, int64_t end_ns)
{
	s->process = rank + 1;
	size_t metadata = pack_map(&s->packed, "metadata");
	pack_int(&s->packed, "rank", rank);
	pack_int(&s->packed, "world_size", ranks);
	pack_text(&s->packed, "stacks",
	          rank == 1 ? "Thread 1\n  in blocked\n" : "Thread 1\n  in all_reduce\n");
	pack_close(&s->packed, metadata);
	script_process(s, 100 + rank, state, 0, end_ns);
}

static inline void key_collective(struct script *s, const char *group, int sequence)
{
	pack_text(&s->packed, "Process Group Name", group);
	pack_int(&s->packed, "Seq", sequence);
}

/* Each returns the time that it reached. */
static inline int64_t write_passes(struct script *s, const struct plan *plan, int64_t now)
{
	SPAN(s, LOADING, "load", now, now + MS(plan->loading));
	now += MS(plan->loading);
	SPAN(s, FORWARD, "forward", now, now + MS(plan->forward + plan->gc));
	if (plan->gc > 0) {
		pack_int(&s->packed, "generation", 2);
		SPAN(s, GC, "Python GC", now, now + MS(plan->gc));
	}
	now += MS(plan->forward + plan->gc);
	SPAN(s, BACKWARD, "backward", now, now + MS(plan->backward));
	return now + MS(plan->backward);
}

static inline int64_t write_update(struct script *s, const struct plan *plan, int64_t now)
{
	SPAN(s, OPTIMIZER, "update", now, now + MS(plan->optimizer));
	now += MS(plan->optimizer);
	if (plan->logging > 0)
		SPAN(s, USER, "logging", now, now + MS(plan->logging));
	return now + MS(plan->logging);
}

static inline void write_step(struct script *s, const struct written_job *job, int step, int64_t *now)
{
	struct plan plans[MAX_RANKS];
	int64_t arrivals[MAX_RANKS], last = 0;
	for (int rank = 0; rank < job->ranks; rank++) {
		plans[rank] = (struct plan){
			.loading = 2, .forward = 30, .backward = 60, .transfer = 3, .optimizer = 5};
		if (job->change)
			job->change(&plans[rank], rank, step);
		s->process = rank + 1;
		arrivals[rank] = write_passes(s, &plans[rank], now[rank]);
		last = MAX(last, arrivals[rank] - rank * job->skew_ns);
	}
	for (int rank = 0; rank < job->ranks; rank++) {
		s->process = rank + 1;
		int64_t met = last + MS(plans[rank].transfer) + rank * job->skew_ns;
		if (job->waits_in_backward) {
			SPAN(s, BACKWARD, "backward", arrivals[rank], met);
			s->lane++;
		}
		if (!job->without_collectives) {
			key_collective(s, "0", step);
			SPAN(s, COMMUNICATION, "all_reduce", arrivals[rank], met);
		}
		s->lane -= job->waits_in_backward;
		int64_t end = write_update(s, &plans[rank], met);
		if (plans[rank].excused)
			pack_bool(&s->packed, "excused", true);
		STEP(s, step, now[rank], end);
		now[rank] = end;
	}
}

static inline struct script write_job(struct written_job job)
{
	struct script script = script_start(), *s = &script;
	pack_int(&s->packed, "cpus", 16);
	pack_int(&s->packed, "system_total_ns", 1600);
	pack_int(&s->packed, "system_busy_ns", job.crowded ? 1590 : 400);
	if (job.host)
		pack_text(&s->packed, "host", job.host);
	script_describe(s, TRACE_BLOCK_INFO);
	int64_t now[MAX_RANKS];
	for (int rank = 0; rank < job.ranks; rank++)
		now[rank] = MS(1) + rank * job.skew_ns;
	for (int step = 0; step < job.steps; step++)
		write_step(s, &job, step, now);
	for (int rank = 0; rank < job.ranks; rank++)
		describe_rank(s, rank, job.ranks, "running", now[rank] + 1);
	return script;
}

/* Checks the findings, listed as "kind rank... phase share%" with "; " between them, and that their JSON
 * holds `quoted` unless that is NULL. */
static inline void assert_findings(struct script script, const char *expected, const char *quoted)
{
	AUTO_TRACE struct trace *trace = script_open(&script);
	AUTO_ANALYSIS struct analysis *analysis = NULL;
	AUTO_FINDINGS struct findings findings = {0};
	struct error err;
	if (analysis_run(trace, &(struct analysis_options){0}, &analysis, &err) < 0 ||
	    findings_find(analysis, &findings, &err) < 0)
		fail_msg("%s", err.text);
	AUTO_BUFFER struct buffer listed = {0}, json = {0};
	ARRAY_EACH (finding, &findings.list) {
		assert_true(finding->title && finding->evidence.count && finding->advice.count);
		buffer_printf(&listed, "%s%s", listed.size ? "; " : "", finding->kind);
		ARRAY_EACH (rank, &finding->ranks)
			buffer_printf(&listed, " %" PRId64, *rank);
		if (finding->phase)
			buffer_printf(&listed, " %s", finding->phase);
		if (!isnan(finding->share))
			buffer_printf(&listed, " %.0f%%", 100 * finding->share);
	}
	assert_string_equal(buffer_text(&listed), expected);
	findings_json(&findings, &json);
	if (quoted && !strstr(buffer_text(&json), quoted))
		fail_msg("no '%s' in %s", quoted, buffer_text(&json));
}
