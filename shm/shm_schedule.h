/* The schedule formula, which the client follows and the daemon plans by. It is torch.profiler's, counted
 * from a base step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Steps and counts stay below this, so that no sum of them overflows. */
#define SCHEDULE_MAX_STEP (INT64_C(1) << 56)

struct schedule {
	int64_t base;
	int64_t wait, warmup, active;
	int64_t repeat; /* 0 for ever */
	int64_t skip_first, skip_first_wait;
};

/* Steps from `warmup` prepare, and those from `begin` up to but not including `end` are recorded. */
struct schedule_window {
	int64_t index; /* from 1 */
	int64_t warmup, begin, end;
};

/* Finds the first window that ends after `step`. False if the schedule is over by then. */
bool schedule_find(const struct schedule *schedule, int64_t step, struct schedule_window *ret_window);
