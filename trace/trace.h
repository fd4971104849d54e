/* The model of a trace, and the one reader that every format and analysis uses. Opening reads the
 * descriptions; events stay in the files until a walk. A trace serves one thread at a time. */
#pragma once

#include "pack.h"
#include "trace_format.h"

/* Users' bytes, which may hold NULs and need not be UTF-8. */
struct trace_bytes {
	const char *data;
	size_t size;
};

/* ---- Descriptions. Times are Unix nanoseconds. Text that a file lacks is "", never NULL. ---- */

struct trace_loss {
	char *cause;
	int64_t dropped; /* events that the trace lacks */
	int64_t damaged; /* events that it has only in part */
};

struct trace_losses {
	ARRAY(struct trace_loss) causes;
	int64_t dropped, damaged; /* over all causes */
};

#define TRACE_NO_STREAM UINT32_MAX

/* A thread, or a stream of a device. */
struct trace_lane {
	uint32_t index; /* in its process's `lanes` */
	bool is_stream;
	int64_t tid;
	uint32_t device, stream;
	char *name;
	struct trace_losses losses;
};

/* Numbers that the file lacks are 0. */
struct trace_device {
	uint32_t id;
	char *name;
	int64_t memory_bytes;
	uint32_t compute_major, compute_minor, multiprocessors, warp_size;
	uint32_t threads_per_multiprocessor, blocks_per_multiprocessor;
	uint32_t registers_per_multiprocessor, shared_bytes_per_multiprocessor;
	const msgpack_object *properties; /* all of them, under the keys of PyTorch's deviceProperties */
};

/* A part of the trace, with one clock: one daemon's window of a capture, or an imported file. A file that was
 * written from several parts gives them back, so they may share a path. */
struct trace_file {
	uint32_t index; /* in the trace's `files` */
	char *path;
	char *host, *name;
	int64_t begin_ns, end_ns;
	int64_t shift_ns;           /* what has been added to its times since they were recorded */
	bool cut;                   /* it lacks its end */
	uint32_t run;               /* from 1, once runs_find() has told the runs apart */
	const msgpack_object *info; /* the keys of its INFO blocks, with times as stored */
};

enum trace_process_state {
	TRACE_PROCESS_RUNNING,
	TRACE_PROCESS_STALLED,
	TRACE_PROCESS_EXITED,
	TRACE_PROCESS_DIED,
	TRACE_PROCESS_REJECTED,
	TRACE_PROCESS_UNKNOWN, /* the file was cut, or does not say */
};

struct trace_process {
	uint32_t index; /* in the trace's `processes` */
	const struct trace_file *file;
	int64_t pid, inner_pid, parent_pid;
	int64_t rank, world_size; /* -1 and 0 if unknown */
	char *host, *job, *role, *command;
	enum trace_process_state state;
	bool flushed;
	int64_t begin_ns, end_ns;
	int64_t cpu_ns, cpu_wall_ns;       /* CPU time used, and in how long; 0 if unknown */
	const msgpack_object *metadata;    /* a map, or NULL */
	const msgpack_object *description; /* the keys of its PROCESS blocks, with times as stored */
	ARRAY(struct trace_device) devices;
	/* Streams, and threads known only from their events, join when the process is first walked, before
	 * `process_begin` is called. */
	ARRAY(struct trace_lane *) lanes;
	struct trace_losses losses; /* those that belong to no lane */
	int64_t dropped, damaged;   /* in all, with its lanes' */
};

struct trace {
	ARRAY(struct trace_file *) files;
	ARRAY(struct trace_process *) processes; /* by rank, those with none last; then by file and arrival */
	ARRAY(char *) warnings;                  /* sentences for the user, such as that a file was cut */
	int64_t begin_ns, end_ns;                /* of all the windows */
	struct trace_reader *reader;             /* private */
};

/* Opens .profd files and Chrome JSON as one trace. A folder stands for the .profd files in it or, if it has
 * none, for its JSON files, or else for its folders. "-" is standard input. What several inputs hold is read
 * once. */
int trace_open(const char *const *paths, size_t count, struct trace **ret_trace, struct error *err);

/* The same for one descriptor, which stays the caller's. `label` names it in messages. */
int trace_open_fd(int fd, const char *label, struct trace **ret_trace, struct error *err);

/* The same in steps, for inputs of several kinds. `progress` tells how far the import of each JSON file is,
 * and may be NULL; `total_bytes` is 0 for a pipe. The last step takes the trace out of `*opening`. */
typedef void trace_import_progress(void *context, uint64_t done_bytes, uint64_t total_bytes);
struct trace *trace_begin_opening(trace_import_progress *progress, void *context);
int trace_add_path(struct trace *trace, const char *path, struct error *err);
int trace_add_fd(struct trace *trace, int fd, const char *label, struct error *err);
struct trace *trace_finish_opening(struct trace **opening);

/* A folder stands for its files of the highest kind. */
enum trace_name_kind {
	TRACE_NAMED_OTHERWISE,
	TRACE_NAMED_UNREADABLE, /* another profiler's own format, which is opened only to say how to convert
	                           it */
	TRACE_NAMED_DATABASE,
	TRACE_NAMED_JSON,
	TRACE_NAMED_NATIVE,
};
enum trace_name_kind trace_name_kind(const char *name);

#define TRACE_STANDARD_INPUT "standard input" /* the path of what "-" gave */

/* A disk or a bucket. */
struct trace_storage {
	/* Appends the name of all that is directly in a folder, with a NUL after it. A folder's ends in "/".
	 */
	int (*list)(const char *folder, struct buffer *names, struct error *err);
	char *(*join)(const char *folder, const char *name);
};

typedef ARRAY(char *) trace_paths;
void trace_paths_done(trace_paths *paths);
#define AUTO_TRACE_PATHS __attribute__((cleanup(trace_paths_done)))

/* Appends the files that a folder stands for. Other traces in it are named in the trace's warnings. */
int trace_find_files(struct trace *trace, const struct trace_storage *storage, const char *folder,
                     trace_paths *found, struct error *err);

/* Leaves out the other parts, with their processes and warnings. `kept` goes by the parts' indexes, which
 * change, as do those of the processes. */
void trace_keep_parts(struct trace *trace, const bool *kept);

/* The same by the processes' indexes. A part is left out with the last of its processes. */
void trace_keep_processes(struct trace *trace, const bool *kept);

void trace_close(struct trace *trace);

static inline void trace_close_pointer(struct trace **trace)
{
	trace_close(*trace);
}
#define AUTO_TRACE __attribute__((cleanup(trace_close_pointer)))

/* If the trace is one .profd file with its end, or one imported file, writes that file as it is and
 * returns 1. Otherwise returns 0, or -errno. */
int trace_copy_whole_file(const struct trace *trace, int fd);

/* Adds to all the times of each part. `shifts_ns` goes by the parts' indexes. */
void trace_shift(struct trace *trace, const int64_t *shifts_ns);

/* The time after which about that share of the events lie. It is estimated from the sizes of their blocks, so
 * it needs no walk. */
int64_t trace_tail_begin_ns(struct trace *trace, double share);

/* Whether their pids count on one node. Nodes may share a host name. */
bool trace_same_node(const struct trace_process *a, const struct trace_process *b);

/* Whether they are one process, in one window or in two. */
bool trace_same_process(const struct trace_process *a, const struct trace_process *b);

/* What the ranks of one job share on all nodes: its id, or "" if each node made one up. */
const char *trace_shared_job(const struct trace_process *process);

/* Appends a key that the ranks of one launch share: the job, its size, and what tells its launches apart. */
void trace_pack_launch(struct buffer *key, const struct trace_process *process);
bool trace_same_launch(const struct trace_process *a, const struct trace_process *b);

/* NULL if the process did not describe that device. */
const struct trace_device *trace_find_device(const struct trace_process *process, uint32_t id);

/* The words that files and formats use: "running", "operator". */
const char *trace_process_state_name(enum trace_process_state state);
const char *trace_kind_name(enum trace_kind kind);

/* ---- Names: equal text has one small number in the whole trace. Walks add to them. ---- */

enum {
	TRACE_NAME_NONE,   /* "" */
	TRACE_NAME_STEP,   /* "ProfilerStep", the name of every step */
	TRACE_NAME_MEMORY, /* "[memory]" */
	TRACE_NAME_EXCESS, /* "(too many names)": stands for one-off names past the reader's budget */
};

/* Followed by a NUL, and valid until the trace is closed. */
struct trace_bytes trace_name(const struct trace *trace, uint32_t name);

/* ---- Events ---- */

enum trace_event_type {
	TRACE_EVENT_SPAN,
	TRACE_EVENT_STEP,
	TRACE_EVENT_CALL, /* to a device's runtime or driver */
	TRACE_EVENT_INSTANT,
	TRACE_EVENT_COUNTER,
	TRACE_EVENT_SAMPLE, /* of a stack */
	TRACE_EVENT_MEMORY,
	TRACE_EVENT_ACTIVITY,   /* on a stream */
	TRACE_EVENT_ANNOTATION, /* a span or step, drawn on a stream over the work that it launched there */
};

#define TRACE_NO_STEP INT64_C(-1)

/* Ids are below 2^53. These low bits of one count from 1, and are unique in its process. */
#define TRACE_LOCAL_ID_BITS 36
#define TRACE_LOCAL_ID(id) ((id) & ((UINT64_C(1) << TRACE_LOCAL_ID_BITS) - 1))

struct trace_memory {
	uint64_t address;
	int64_t bytes;  /* negative for a free */
	int64_t device; /* -1 for the host */
	uint64_t total_allocated, total_reserved;
};

#define TRACE_MAX_STACK_DEPTH 1024 /* a deeper stack keeps its outermost frames and its innermost one */

/* A stack is its innermost frame. Equal stacks are one frame, which is valid until the trace is closed. */
struct trace_frame {
	const struct trace_frame *caller; /* NULL for the outermost */
	uint32_t number;                  /* small, and from 1: an index for the visitor's own array */
	uint32_t depth;                   /* 1 for the outermost */
	struct trace_bytes function, file;
	uint32_t line;
};

/* Fills in the stack's `depth` frames, outermost first. */
void trace_list_frames(const struct trace_frame *stack, const struct trace_frame **frames);

/* What a counter or a sample observed. It is a point in time, on its target's thread or else the main one. */
struct trace_sample {
	double value;
	const char *unit;                /* "" for none */
	const struct trace_frame *stack; /* NULL for a counter */
	int64_t duration_ns;             /* that it stands for; may be 0 */
	enum trace_target target;
	uint32_t target_id; /* of a thread or a device */
	bool is_own;        /* a counter that the thread wrote itself, so it was running then */
};

/* Appends "process", "thread 4711", "GPU 1" or "node". */
void trace_label_target(struct buffer *label, const struct trace_sample *sample);

struct trace_call {
	uint64_t correlation;
	uint32_t function;   /* the vendor's number for it */
	uint32_t flags;      /* enum trace_call_flag */
	uint32_t activities; /* how many it caused */
	bool unfinished;     /* it launched work that was never reported */
};

/* What an activity keeps of the call that caused it. Ids are 0 for none; all is 0 if the call was lost. */
struct trace_launch {
	uint64_t call_id;
	uint32_t lane;
	int64_t begin_ns, end_ns;
	uint32_t track;
	uint32_t operator_name;
	uint64_t operator_id;   /* the innermost operator around the call */
	uint64_t span_id;       /* the innermost step, or span that is no operator, function or module */
	uint64_t collective_id; /* for a communication kernel, the innermost communication span */
};

struct trace_activity {
	enum trace_activity_type type;
	uint32_t context, graph; /* its lane has its device and stream */
	uint32_t grid[3], block[3], registers, shared_bytes;
	uint64_t correlation, bytes;
	double blocks_per_sm, warps_per_sm, occupancy_percent; /* of a kernel; negative if unknown */
	struct trace_launch launch;
	bool precedes_trace; /* it was launched before the trace began; known only in launch order */
};

struct trace_event {
	enum trace_event_type type;
	/* Of a span or annotation. Kernels of a collective library have TRACE_KIND_COMMUNICATION, and the
	 * arguments that give their collective's size and key. */
	enum trace_kind kind;
	enum trace_span_state state;
	uint32_t name;           /* kernels' names are demangled */
	struct trace_bytes text; /* of the name: the real one even if `name` is TRACE_NAME_EXCESS */
	const struct trace_lane *lane;
	int64_t begin_ns, end_ns; /* equal for a point in time */
	uint64_t id;              /* unique in the trace, and the same in every walk */
	/* On a thread: the innermost span or step that holds the whole event. A step or communication
	 * span that does not nest is nobody's parent. For an activity, its call; for an annotation, its
	 * span. `parent` leads up through whole events, arguments included. On a stream it is NULL, and
	 * `depth` 0, unless the walk is in launch order. */
	uint64_t parent_id;
	const struct trace_event *parent;
	uint32_t depth;
	/* 0 if it nests on its lane. Otherwise it crosses the edge of another event, and this numbers a side
	 * track of the lane that has room for it. */
	uint32_t track;
	/* A small number that no other event has between this one's `event` and `leave` calls: an index for
	 * the visitor's own array of sums. */
	uint32_t slot;
	/* The number of the process's step in which it began, or an activity's call did; or TRACE_NO_STEP,
	 * which work that was launched before the trace has too. */
	int64_t step;
	struct trace_bytes args; /* undecoded, and unchecked: see trace_args.h */
	/* Operators of one process that have the same pattern, if it is not 0, have the same name and
	 * arguments. It is small: an index for the visitor's own array of what those mean. */
	uint32_t pattern;
	union {
		uint64_t samples;           /* of a step */
		struct trace_sample sample; /* also of a counter */
		struct trace_memory memory;
		struct trace_call call;
		const struct trace_activity *activity;
		bool of_step; /* an annotation that stands for the step `step` */
	};
};

static inline double event_ns(const struct trace_event *event)
{
	return (double)(event->end_ns - event->begin_ns);
}

static inline bool is_observation(const struct trace_event *event)
{
	return event->type == TRACE_EVENT_COUNTER || event->type == TRACE_EVENT_SAMPLE;
}

/* A kernel, copy or memset. */
static inline bool is_device_work(const struct trace_event *event)
{
	return event->type == TRACE_EVENT_ACTIVITY && event->activity->type <= TRACE_ACTIVITY_MEMSET;
}

/* For a struct trace_bytes and a literal. */
#define TEXT_IS(bytes, text)                                                                                 \
	((bytes).size == sizeof(text) - 1 && memcmp((bytes).data, text, sizeof(text) - 1) == 0)
#define TEXT_BEGINS(bytes, text)                                                                             \
	((bytes).size >= sizeof(text) - 1 && memcmp((bytes).data, text, sizeof(text) - 1) == 0)

enum trace_order {
	/* By begin time, and the longer first: so on a thread, parents come before their children. */
	TRACE_BY_TIME,
	/* The same, but each activity comes straight after its call, while all its ancestors are at hand.
	 * There are no annotations, and no side tracks on streams. */
	TRACE_BY_LAUNCH,
	/* Only the events on streams, by time. */
	TRACE_STREAMS_BY_TIME,
};

/* Each callback may be NULL. One that returns other than 0 ends the walk with that result. */
struct trace_visitor {
	enum trace_order order;
	void *context;
	int (*process_begin)(void *context, const struct trace_process *process);
	int (*event)(void *context, const struct trace_event *event);
	/* Called for each span, step and call once all its descendants have been seen and left, which may be
	 * well after its end. The event is valid until then; other events only during `event`. */
	int (*leave)(void *context, const struct trace_event *event);
	int (*process_end)(void *context, const struct trace_process *process);
	/* Unless NULL, spans and memory events that ended before this time are skipped, which costs far less.
	 */
	const int64_t *from_ns;
};

/* Walks one process after another. Memory does not grow with events: they are sorted in scratch files. */
int trace_walk(struct trace *trace, const struct trace_visitor *visitor, struct error *err);

/* Walks one. The last process walked stays sorted, as does one that has most of the events, so walking those
 * again, in any order, costs far less. A visitor cannot start another walk of the same trace. */
int trace_walk_process(struct trace *trace, const struct trace_process *process,
                       const struct trace_visitor *visitor, struct error *err);

/* Name each process that you will walk, in order and before the first walk, and stop after the last. A thread
 * then sorts them ahead. It may add to their lanes and move their bounds, so read those only of a process
 * that you have begun to walk. Others may be walked in between. */
void trace_read_ahead(struct trace *trace, const struct trace_process *process);
void trace_stop_reading_ahead(struct trace *trace);

/* Has every later walk report, now and then, how far through the trace's processes it is, from 0 to 1. A
 * result other than 0 ends the walk. `report` may be NULL. */
void trace_watch_progress(struct trace *trace, int (*report)(void *context, double fraction), void *context);
