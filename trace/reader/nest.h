/* Given the events of a lane by time, finds each one's parent and the track on which it can be drawn. */
#pragma once

#include "trace.h"

/* An event between its visit and its leaving. */
struct open_event {
	struct trace_event event;
	char *copy; /* its text and arguments, if it has any */
};

/* A zeroed one is empty. */
struct lane_nest {
	ARRAY(struct open_event *) open; /* by begin */
	size_t open_aside;               /* how many of them are on side tracks */
	ARRAY(int64_t) nested_ends;      /* of the events on the lane itself, outermost first */
	ARRAY(int64_t) track_ends;       /* of the last event on each side track */
};

struct nest {
	const struct trace_visitor *visitor;
	ARRAY(struct lane_nest) lanes;
	ARRAY(struct open_event *) all, spare;
	size_t held_bytes, ends;
};

void nest_done(struct nest *nest);

/* Sets the track of an event. `aside` sends it to a side track even if it fits so far. */
void nest_place(struct nest *nest, struct trace_event *event, bool aside);

/* An event to fill in and pass to nest_visit(). Only its slot is set. */
struct open_event *nest_take(struct nest *nest);

/* Leaves what has ended on the event's thread, places the event and visits it. One that lasts stays open. */
int nest_visit(struct nest *nest, struct open_event *taken, bool aside);

/* A call is the parent of its activity alone: leave it before any other event is visited. */
int nest_leave_call(struct nest *nest, const struct trace_event *call);

/* Leaves all that is open. */
int nest_finish(struct nest *nest);
