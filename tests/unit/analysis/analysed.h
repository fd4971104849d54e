/* Analyses a scripted trace, and looks into the result. */
#pragma once

#include "analysis.h"
#include "trace_script.h"
#include "unit.h"

#define assert_sum(actual, expected) assert_int_equal((int64_t)(actual), (expected))

/* Starts the next process. */
static inline void script_rank(struct script *s, int64_t pid, int64_t rank, const char *role, int64_t end)
{
	size_t map = pack_map(&s->packed, "metadata");
	pack_int(&s->packed, "rank", rank);
	pack_text(&s->packed, "role", role);
	pack_close(&s->packed, map);
	s->process = pid;
	s->lane = 1;
	script_process(s, pid, "running", 0, end);
}

static inline struct analysis *analyse(struct script *s, struct analysis_options options)
{
	struct error err;
	struct trace *trace = NULL;
	struct analysis *analysis = NULL;
	int fd = script_finish(s);
	assert_int_equal(trace_open_fd(fd, "script", &trace, &err), 0);
	close(fd);
	assert_int_equal(analysis_run(trace, &options, &analysis, &err), 0);
	return analysis;
}

static inline void analysed_free(struct analysis **analysis)
{
	struct trace *trace = (*analysis)->trace;
	analysis_free(*analysis);
	trace_close(trace);
}
#define ANALYSED __attribute__((cleanup(analysed_free))) struct analysis

static inline const struct analysis_group *group_named(const struct analysis *analysis, const char *name)
{
	for (size_t i = 0; i < analysis->groups.count; i++)
		if (strcmp(trace_name(analysis->trace, analysis->groups.items[i].key.name).data, name) == 0)
			return &analysis->groups.items[i];
	abort();
}

static inline const double *step_values(const struct analysis *analysis, size_t process, size_t step)
{
	return analysis->processes.items[process]->steps.items[step].values;
}
