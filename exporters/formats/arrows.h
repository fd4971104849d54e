/* Finds the arrows that viewers draw: from a call to its device work, and from a forward operator to its
 * backward one. */
#pragma once

#include "trace.h"

struct arrow_start {
	uint64_t id; /* of the event */
	int64_t begin_ns;
	uint32_t lane, track;
};

/* The forward operators of one process. A zeroed one is empty. */
struct arrows {
	struct arrow_forward *forwards;
};

void arrows_done(struct arrows *arrows);

static inline bool arrow_from_launch(const struct trace_event *event, struct arrow_start *ret_start)
{
	if (event->type != TRACE_EVENT_ACTIVITY || !event->parent_id ||
	    event->activity->type > TRACE_ACTIVITY_SYNC)
		return false;
	const struct trace_launch *launch = &event->activity->launch;
	*ret_start = (struct arrow_start){launch->call_id, launch->begin_ns, launch->lane, launch->track};
	/* An arrow cannot point back in time, as it would where the device's clock runs ahead. */
	return launch->begin_ns <= event->begin_ns;
}

enum arrow_role {
	ARROW_NONE,
	ARROW_MAY_START,
	ARROW_ENDS, /* and `ret_start` is its forward operator */
};

/* Takes each event of a process, by time. */
enum arrow_role arrows_follow(struct arrows *arrows, const struct trace_event *event,
                              struct arrow_start *ret_start);
