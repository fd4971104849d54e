/* Turns a file's cycles and monotonic times into Unix nanoseconds. A zeroed clock has no points. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alloc.h"

/* Every time is held within this of 0, so that the difference of any two fits. */
#define CLOCK_LIMIT_NS ((INT64_C(1) << 62) - 1)

struct clock_point {
	int64_t cycles, monotonic_ns, unix_ns;
};

struct trace_clock {
	ARRAY(struct clock_point) points;
	int64_t offset_ns; /* from monotonic to Unix time */
	/* The line that holds for cycles in [from, to). */
	int64_t from, to;
	struct clock_point origin;
	double ns_per_cycle;
};

/* A point that is not later than the last one is ignored. */
void trace_clock_add(struct trace_clock *clock, struct clock_point point);

/* Chooses the offset to Unix time, given the window's monotonic begin. */
void trace_clock_anchor(struct trace_clock *clock, int64_t begin_ns);

/* Whether there are points enough to tell the rate of the cycles. If not, a cycle counts as 1 ns. */
bool trace_clock_has_rate(const struct trace_clock *clock);

void trace_clock_seek(struct trace_clock *clock, int64_t cycles);

static inline int64_t clock_clamp(int64_t time)
{
	return MIN(MAX(time, -CLOCK_LIMIT_NS), CLOCK_LIMIT_NS);
}

static inline int64_t trace_clock_from_monotonic(const struct trace_clock *clock, int64_t monotonic_ns)
{
	return clock_clamp(clock_clamp(monotonic_ns) + clock->offset_ns);
}

static inline int64_t trace_clock_from_cycles(struct trace_clock *clock, int64_t cycles)
{
	cycles = clock_clamp(cycles);
	if (cycles < clock->from || cycles >= clock->to)
		trace_clock_seek(clock, cycles);
	double elapsed = (double)(cycles - clock->origin.cycles) * clock->ns_per_cycle;
	elapsed = MIN(MAX(elapsed, (double)-CLOCK_LIMIT_NS), (double)CLOCK_LIMIT_NS);
	return trace_clock_from_monotonic(clock, clock->origin.monotonic_ns + (int64_t)elapsed);
}
