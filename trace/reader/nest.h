/* Given the events of a lane by time, finds each one's parent and the track on which it can be drawn. */
#pragma once

#include "heap.h"
#include "trace.h"

/* An event between its visit and its leaving. */
struct open_event {
	struct trace_event event;
	uint64_t serial; /* one that was visited later has a higher one */
	char *room;      /* for its text and arguments; may be NULL */
	char *copy;      /* holds them if `room` cannot */
};

/* A zeroed one is empty. Thousands of events may be open at once, so no event goes through them all. */
struct lane_nest {
	/* The open events that can still become a parent, outermost first. Each holds the next. */
	ARRAY(struct open_event *) holders;
	min_heap crossed; /* the slots of the other open events, by their ends */

	ARRAY(int64_t) nested_ends; /* of the events on the lane itself, outermost first */
	min_heap busy_tracks;       /* the side tracks, by the end of their last event */
	min_heap free_tracks;       /* those whose last event is known to have ended, by their number */
};

struct nest {
	const struct trace_visitor *visitor;
	ARRAY(struct lane_nest) lanes;
	ARRAY(struct open_event *) all, spare;
	ARRAY(struct open_event *) ended; /* that are about to be left */
	uint64_t last_serial;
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

/* The open event of the lane that was visited last, of those that pass the test; or NULL. */
const struct open_event *nest_find_newest(const struct nest *nest, uint32_t lane_index,
                                          bool (*passes)(const struct trace_event *event));

/* Leaves all that is open. */
int nest_finish(struct nest *nest);
