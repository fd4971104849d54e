/* What the passes share while they measure one process in one window. It is walked three
 * times: for the bounds of its steps, in launch order for what caused what, and by time for what overlaps. */
#pragma once

#include "analysis.h"
#include "launchers.h"
#include "shm_counters.h"
#include "traits.h"

#define NO_SLOT UINT32_MAX

/* A span's self time is what it spends outside spans of its own family. So recording Python functions and
 * modules changes no operator's figures. */
enum family {
	FAMILY_PLAIN,
	FAMILY_FUNCTION,
	FAMILY_MODULE,
	FAMILY_OWN, /* profd's own spans, where the options say to look through them */
	FAMILY_COUNT,
};

/* One call of a group. */
struct call_sums {
	uint32_t group;
	bool tensor_core_eligible;
	double host_ns, nested_host_ns;
	struct analysis_cost total, nested;
};

/* A span, step or call that has been entered and not yet left. */
struct frame {
	struct call_sums call_sums;
	uint32_t outer[FAMILY_COUNT]; /* slots of the nearest ancestors */
	uint32_t children;            /* of its own family */
	uint32_t loose_step;          /* the group of the loose step that it is the child of, or NO_GROUP */
	bool selected, under_eligible;
	bool holds_details;         /* it is a whole, selected operator */
	struct call_sums *namesake; /* an operator's first child of its own name, until it is left */

	enum analysis_phase phase;
	bool opens_phase, averaged, starts_up;
	uint32_t phase_slot;                   /* of the span that opened the phase */
	double ceded_host_ns, ceded_device_ns; /* to phases that it holds */
};

struct known_flops {
	bool is_known;
	double flops;
};

struct host_step {
	int64_t begin_ns, end_ns;
};

struct measure {
	struct analysis *analysis;
	struct trace *trace;
	struct traits traits;
	struct intern_table group_keys, counter_keys;
	ARRAY(uint32_t) last_group_of_name;
	struct buffer text;
	struct unpacked unpacked;
	ARRAY(const struct pass *) passes; /* those that run */
	ARRAY(const struct pass *)
	entering, leaving, timed; /* those with the callbacks for nearly every event */
	struct matcher *matcher;
	ARRAY(struct analysis_collective) collective_sums; /* by the matcher's callers */
	struct bandwidth_state *bandwidth;
	struct layout_state *layout;
	struct graph_state *graph;
	int walks;       /* of the current process, that have ended */
	double progress; /* the most that was reported */

	/* Of the current process and window. */
	struct analysis_process *process;
	const struct trace_process *source;
	const struct analysis_process *trainer; /* whose steps stand for those that the process lacks */
	ARRAY(struct analysis_step) steps;      /* selected or not */
	ARRAY(struct host_step) host_steps; /* all of them, if `steps` is thinned and the options time all */
	struct analysis_step outside;       /* the time between steps; its bounds hold all events */
	/* Where the recording stands for a step, takes the time until the device was done with work that the
	 * trace lacks. Its end is INT64_MIN if there was none. */
	struct analysis_step backlog;
	double earlier_work_count, earlier_work_ns; /* of work that was launched before the trace */
	const struct trace_lane *stepping_lane;     /* NULL if there are no steps */
	bool has_counted;
	bool ignores_steps;          /* its one step is only the window's length */
	int64_t outstanding_from_ns; /* since when launched work was queued for good; INT64_MAX if never */
	struct launchers launchers;
	ARRAY(struct frame) frames; /* by slot */
	ARRAY(struct known_flops) flops_by_pattern;

	/* Where the walk in launch order is. */
	struct analysis_step *step; /* of the current event; may be `outside` */
	size_t steps_seen;
	struct loose_step { /* the newest step, if Python frames cross its edges so that it is no parent */
		const struct trace_lane *lane;
		int64_t end_ns;
		uint32_t group;
	} loose_step;
	const struct trace_event *backward; /* the newest such span that has not been left */
	int64_t covered_until_ns[STEP_VALUES];
	uint64_t pageable_call_id, launch_call_id;
	double allocated_bytes[PLACE_COUNT];
	int64_t system_read_until_ns[SYSTEM_COUNTERS];
	struct sampling *sampling;
	struct efficiency_walk *efficiency;

	/* Where the walk in the order of time is. */
	struct sweep *sweep;
	int64_t type_until_ns[EVENT_TYPES][EVENT_UNIONS];
};

static inline bool lies_in_step(const struct measure *measure, const struct trace_event *event)
{
	return event->step != TRACE_NO_STEP && !measure->ignores_steps;
}

static inline double launch_delay_ns(const struct trace_event *work)
{
	return (double)MAX(work->begin_ns - work->activity->launch.end_ns, 0);
}

/* Loading that the stepping thread does not wait in. */
static inline bool is_prefetch(const struct measure *measure, const struct trace_event *span)
{
	return span->kind == TRACE_KIND_LOADING && measure->stepping_lane &&
	       span->lane != measure->stepping_lane;
}

static inline struct frame *frame_of(const struct measure *measure, const struct trace_event *event)
{
	return event ? &measure->frames.items[event->slot] : NULL;
}

static inline unsigned event_traits(struct measure *measure, const struct trace_event *event)
{
	return traits_of(&measure->traits, event);
}

/* A communication span whose kernel does the work, and stands for it. */
static inline bool only_enqueues(struct measure *measure, const struct trace_event *span)
{
	return measure->process->has_communication_kernels &&
	       !(event_traits(measure, span) & TRAIT_HOST_BACKEND);
}

/* `count` includes this value. */
static inline void stat_add(struct analysis_stat *stat, double value, double count)
{
	stat->total += value;
	stat->min = count == 1 ? value : MIN(stat->min, value);
	stat->max = MAX(stat->max, value);
}

/* startup.c: marks the steps, whose bounds must be known. A foreign trace is another profiler's. */
void startup_find(struct measure *measure, bool is_foreign);

/* steps.c */
int steps_find(struct measure *measure, struct error *err);
bool step_selected(const struct measure *measure, const struct analysis_step *step);
/* For an event of `step`, which may be `outside`. */
bool event_selected(const struct measure *measure, const struct analysis_step *step, int64_t begin_ns);
/* Of steps in the order of time: how many had begun on the host, and the one that had not ended, or NULL. */
size_t steps_begun(const struct analysis_step *steps, size_t count, int64_t time_ns);
struct analysis_step *step_at(struct analysis_step *steps, size_t count, int64_t time_ns);
/* Whether the span lasts through the whole of a step, and longer. */
bool span_holds_a_step(const struct measure *measure, const struct trace_event *span);
