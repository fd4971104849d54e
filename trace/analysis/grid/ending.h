/* Works out how a process stood at the end of its last window, which tells a hang from a death. */
#pragma once

#include "marks.h"
#include "positions.h"
#include "traits.h"

struct unfinished_span {
	const struct trace_lane *lane;
	uint32_t name;
	enum trace_kind kind;
	enum mark mark;
	int64_t begin_ns;
};

struct entered_collective {
	int64_t sequence;
	uint32_t name; /* TRACE_NAME_NONE in an unused entry */
	double bytes;  /* 0 unless all ranks must agree on them */
};

#define RECENT_COLLECTIVES 64

/* The newest collective that a process entered in one group, and those before it. */
struct last_collective {
	char *group;
	int64_t sequence;
	uint32_t name;
	struct entered_collective recent[RECENT_COLLECTIVES]; /* by the remainder of their sequence numbers */
	int64_t newest_recent; /* its sequence number; it may have begun after `until_ns` */
};

struct ending {
	const struct trace_process *process; /* in its last window */
	/* The moment that all this is about. It is the window's end, unless an exception broke off a wait. */
	int64_t until_ns;
	int64_t lost_peer_ns;               /* when an exception said so, or INT64_MIN */
	const struct trace_lane *step_lane; /* NULL if that window has no step */
	int64_t last_event_ns;
	int64_t last_step;                  /* the last whole one, or TRACE_NO_STEP */
	double longest_step_ns;             /* of the whole ones, but for the program's first two */
	ARRAY(struct unfinished_span) open; /* the oldest first */
	ARRAY(struct last_collective) collectives;
	size_t unfinished_launches;
	struct positions positions;
};

/* `trainer` is the process itself, or the one that it works for. */
void ending_init(struct ending *ending, const struct trace_process *last_window,
                 const struct trace_process *trainer);
void ending_done(struct ending *ending);

/* Takes the events of all its windows, in the order of time. */
void ending_add(struct ending *ending, struct traits *traits, const struct trace_process *window,
                const struct trace_event *event);

/* Where the thread that steps, or else the main one, was last seen. NULL if that is unknown. */
const struct position *ending_last_position(const struct ending *ending);

/* The same, but where it spent most of its silence. A loop that polls is seldom anywhere else. */
const struct position *ending_position(const struct ending *ending);

/* Whether the thread is the one that steps, or else the main one, or runs the backward pass for it. */
bool ending_follows_thread(const struct ending *ending, const struct trace_lane *lane);

/* The innermost open span of a kind; NULL if there is none. */
const struct unfinished_span *ending_open_span(const struct ending *ending, enum trace_kind kind);

/* For how long it had made no progress by `until_ns`. That may reach back before the capture. */
double ending_silence_ns(const struct ending *ending, int64_t until_ns);
