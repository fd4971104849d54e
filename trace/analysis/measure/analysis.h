/* What a trace says, as data: steps, devices, collectives, and sums by name. docs/reference/summary.md has
 * the definitions. Sums are doubles, which are exact for 104 days of nanoseconds; NAN means unknown. */
#pragma once

#include <math.h>

#include "event_types.h"
#include "intern.h"
#include "number_set.h"
#include "trace.h"

/* Whether to build the graph of what waited for what. */
enum graph_option {
	GRAPH_NONE,
	GRAPH_WITHOUT_NAMES, /* smaller, and enough for a replay */
	GRAPH_WITH_NAMES,
};

/* Zeroed options take everything, and sum by name alone. */
struct analysis_options {
	struct number_set ranks, steps; /* empty for all */
	bool without_helpers;           /* leaves out loader workers and launchers */
	bool without_groups;            /* leaves out the sums by name, and the GPU time of `phases` */
	bool counted_steps_only;        /* also in the sums by name, for a process that has such steps */
	bool any_may_start_up; /* also an imported trace, or a window of a running job, whose profiler warms
	                          up */
	bool by_process, by_thread, by_shape;
	bool by_event_type;   /* also fills in `event_types` */
	bool efficiency;      /* also counts the work of operators */
	bool system_steps;    /* also shares the system's counters out among the steps */
	uint32_t stack_depth; /* also groups operators by this many of their innermost frames */
	bool samples;         /* also fills in `threads` and `samples` */
	/* A bit for each enum analysis_phase and enum thread_state that `samples` keeps; 0 for all. */
	unsigned sample_phases, sample_states;
	bool details;     /* also sums what each operator holds */
	bool torch_rules; /* sums by name count cut spans too, and look through profd's own spans */
	enum graph_option graph;
	size_t most_steps;    /* of one window of a process, beyond which they are thinned; 0 for no limit */
	bool times_all_steps; /* keeps 24 bytes of each step that is thinned out, so that figures are exact */
	/* May be NULL. Takes the place of trace_watch_progress(), which would start again with each walk. */
	int (*progress)(void *context, double fraction);
	void *context;
};

/* ---- Steps ---- */

/* What is measured of each step: nanoseconds, unless the name says otherwise. */
enum step_value {
	STEP_DURATION, /* with a GPU, a step lasts until the work that it launched has ended */
	STEP_HOST_DURATION,

	/* The breakdown. Each instant goes to the first that is active, so they add up to the step. */
	STEP_KERNEL,
	STEP_MEMCPY,
	STEP_MEMSET,
	STEP_COMMUNICATION,
	STEP_RUNTIME,
	STEP_DATA_LOADING,
	STEP_CPU_EXECUTION,
	STEP_OTHER,

	/* Host time in each enum analysis_phase, and the device time of what the phase launched. */
	STEP_HOST_PHASE,
	STEP_DEVICE_PHASE = STEP_HOST_PHASE + 5,
	STEP_GC = STEP_DEVICE_PHASE + 5, /* also counted in the phase that it interrupted */
	STEP_GC_COUNT,

	STEP_COMPUTATION,  /* kernels that do not communicate or, with no GPU, operators */
	STEP_COLLECTIVES,  /* while any collective ran */
	STEP_OVERLAP,      /* while both did */
	STEP_EXPOSED,      /* collectives less the overlap */
	STEP_PEER_WAIT,    /* the part of that in which only sends and receives ran */
	STEP_WAITING,      /* the part of the collectives that was spent waiting for other ranks */
	STEP_KEPT_WAITING, /* others' longest wait, summed over the collectives that this joined last */

	/* While no device of the process had work, by cause. All are 0 if it has no device. */
	STEP_IDLE_HOST,    /* the launch of the next work had not ended */
	STEP_IDLE_KERNEL,  /* a short gap before queued work */
	STEP_IDLE_OTHER,   /* a longer one, such as a wait for an event */
	STEP_IDLE_LOADING, /* whatever the cause, while the host loaded data */

	STEP_DEVICE_WORK_COUNT, /* kernels, copies and memsets that it launched */
	STEP_KERNEL_COUNT,
	STEP_SHORT_KERNEL_COUNT,   /* kernels that took less time than their launch call */
	STEP_KERNEL_SUM,           /* of kernels that do not communicate */
	STEP_TENSOR_CORE,          /* the part of that in kernels that use Tensor Cores */
	STEP_TENSOR_CORE_ELIGIBLE, /* and the part launched by operators that could use them */
	STEP_LAUNCH,               /* host time in calls that launched device work */
	STEP_LAUNCH_DELAY,         /* summed, from the end of a call to the start of its work */
	STEP_SYNC,                 /* host time in calls that wait for a device */
	STEP_SYNC_COUNT,
	STEP_PAGEABLE,      /* device time of copies from or to pageable memory */
	STEP_PAGEABLE_HOST, /* host time in their calls */
	STEP_PAGEABLE_BYTES,
	STEP_SPAN_COUNT,
	STEP_SAMPLE_COUNT,
	STEP_TOKEN_COUNT,
	STEP_VALUES,
};

enum analysis_phase {
	PHASE_LOADING,
	PHASE_FORWARD,
	PHASE_BACKWARD,
	PHASE_OPTIMIZER,
	PHASE_OTHER,
	PHASE_COUNT,
};

enum analysis_place {
	PLACE_HOST,
	PLACE_DEVICE, /* all of them together */
	PLACE_COUNT,
};

/* When the GPU reached a step's marks, as the source `gpu-steps` tells. */
struct gpu_step {
	bool has_end, has_exchange;
	int64_t end_ns, exchange_ns;
	double busy_ns; /* in which it is known to have had work, from the step before to the exchange */
};

/* What a step of generation does. */
enum step_stage {
	STAGE_NONE,
	STAGE_PREFILL,
	STAGE_DECODE,
};

struct analysis_step {
	int64_t number;
	int64_t begin_ns, end_ns; /* the bounds of STEP_DURATION */
	int64_t host_begin_ns, host_end_ns;
	const struct trace_process *source; /* the process, in the window that has this step */
	enum trace_span_state state;
	bool lacks_work; /* it was whole on the host, but work that it launched was not seen to end */
	bool counted;    /* it is whole, and no stub that stopping a profiler left */
	bool starts_up;  /* it is counted, but holds the job's start or its warming up */
	bool is_slow;    /* with the option `samples`: it is steady, and slow among those of its window */
	/* See thinning.h. A measured step stands for `weight` steps, and a run of others has their count. */
	uint32_t weight, unmeasured;
	struct gpu_step gpu;
	bool has_result;
	int64_t result_ns; /* when the work that it had queued was done */
	enum step_stage stage;
	double values[STEP_VALUES];
	double end_bytes[PLACE_COUNT]; /* allocated at its end */
};

/* A steady step is slow if it takes more than this many times the median. */
#define SLOW_STEP_FACTOR 1.5

/* Only such steps, and runs of unmeasured ones, enter averages. A process with a counted step has a steady
 * one. */
static inline bool step_is_steady(const struct analysis_step *step)
{
	return step->counted && !step->starts_up;
}

/* How many steady steps it is. Its values are the sums over those. */
static inline size_t step_steady_count(const struct analysis_step *step)
{
	return step_is_steady(step) ? 1 : step->unmeasured;
}

/* ---- Processes ---- */

struct analysis_stat {
	double total, min, max;
};

enum idle_cause {
	IDLE_HOST,
	IDLE_KERNEL,
	IDLE_OTHER,
	IDLE_CAUSES,
};

struct analysis_stream {
	uint32_t device, stream;
	double work_count, busy_ns, idle_ns[IDLE_CAUSES];
};

struct analysis_device {
	uint32_t id;
	const struct trace_device *properties; /* may be NULL */
	/* Over all its work, in steps or not. The last five are lengths of unions. */
	double kernels, kernel_sum_ns, tensor_core_ns;
	double span_ns, busy_ns, compute_ns, communication_ns, overlap_ns;
	/* Over the steady steps, which last `measured_ns`. */
	double measured_ns, utilized_ns;
	double sm_ns;                       /* weighted by the share of multiprocessors in use */
	double sm_unknown_ns;               /* in which that share is unknown, as a kernel lacks its grid */
	double occupancy_sum, occupancy_ns; /* percent times duration, and that duration */
};

struct memory_point {
	int64_t time_ns;
	double allocated_bytes, reserved_bytes;
};

struct analysis_memory {
	int64_t device; /* -1 for the host */
	double peak_allocated_bytes, peak_reserved_bytes, end_bytes, allocations, frees;
	int64_t peak_ns;
	uint32_t peak_name;               /* of the span that reached the peak */
	ARRAY(struct memory_point) curve; /* the highest and last point of each thousandth of a window */
};

/* The whole collectives of one name and process group. */
struct analysis_collective {
	uint32_t name, group; /* for analysis_text() */
	double calls, bytes;
	struct analysis_stat duration_ns;
	double matched;      /* calls that were also found on another rank; the rest are sums over those */
	double transfer_ns;  /* the shortest duration on any rank */
	double waiting_ns;   /* the remainder */
	double arrived_last; /* calls in which this rank had the shortest */
};

/* The outermost whole spans of one phase, in the steps that `totals` covers. */
struct analysis_phase_spans {
	double calls;
	struct analysis_stat host_ns, device_ns;
};

/* One process, over all the windows that have it. */
struct analysis_process {
	const struct trace_process *source; /* in the last of them */
	/* A loader worker, a launcher, or a process with no steps beside one that has some. It is left out of
	 * averages over processes. */
	bool helper;
	bool has_operators, has_device_work, has_kernels, has_communication_kernels;
	bool has_results;      /* it queues work on some device, and the trace has only when that was done */
	bool has_gpu_steps;    /* the trace lacks its GPU's work, but has when that ended each step */
	bool declares_forward; /* `source` marks its forward passes, so none is guessed */
	int64_t dropped, damaged;
	double cpu_ns, cpu_wall_ns;
	double earlier_work_count, earlier_work_ns; /* selected work that was launched before the trace */
	double recorded_ns;                         /* all that was selected, in steps or not */
	ARRAY(struct analysis_step) steps;          /* those selected, by time */
	size_t counted_steps, steady_steps;         /* with those that were thinned out */
	size_t unmeasured_steps;
	ARRAY(double) unmeasured_ns; /* their durations, with the option `times_all_steps` */
	struct analysis_stat unmeasured_host_ns;
	double startup_ns; /* of the counted steps that are not steady */
	/* Sums over the steady steps or, if there are none, over all that was recorded. */
	double totals[STEP_VALUES];
	struct analysis_phase_spans phases[PHASE_OTHER], startup_phases[PHASE_OTHER];
	ARRAY(struct analysis_device) devices;
	ARRAY(struct analysis_stream) streams;
	ARRAY(struct analysis_memory) memory;
	ARRAY(struct analysis_collective) collectives;
	struct placement *placement; /* defined in job_layout.h */
	struct system_sums *system;  /* defined in system_sums.h; may be NULL */
};

/* The mean of the steady steps. With none, the whole recording stands for one step. */
static inline double analysis_mean(const struct analysis_process *process, enum step_value value)
{
	return process->totals[value] / (double)MAX(process->steady_steps, 1);
}

/* The durations of its steady steps, in no order. The caller frees them. */
double *analysis_durations_ns(const struct analysis_process *process, size_t *ret_count);

/* How many of its steps are not counted because the trace lacks work that they launched. */
size_t analysis_steps_lacking_work(const struct analysis_process *process);

/* ---- Sums by name ---- */

#define NO_GROUP UINT32_MAX

/* It is hashed as bytes, so it has no padding. */
struct group_key {
	const struct analysis_process *process; /* NULL unless by process or thread */
	int64_t tid;                            /* 0 unless by thread; for device work, its launcher's */
	uint32_t name;                          /* for trace_name() */
	uint32_t shapes, stack;                 /* for analysis_text() */
	uint32_t
		parent; /* of a detail, its operator's group; of a module, the enclosing one's; or NO_GROUP */
	uint8_t type;   /* enum trace_event_type: a span, step, call or activity, or memory outside them */
	uint8_t kind;   /* enum trace_kind; for activity, enum trace_activity_type */
	bool detail;    /* its events are also in a group that is no detail */
	bool communicates;
	uint32_t event_type; /* 0 unless by event type */
};

struct memory_use {
	double allocated_bytes, freed_bytes, allocations, frees;
};

/* What a span caused, either by itself or with its descendants. */
struct analysis_cost {
	double device_ns, kernel_ns, tensor_core_ns, flops, operators;
	struct memory_use memory[PLACE_COUNT];
};

struct analysis_group {
	struct group_key key;
	double calls;   /* whole ones, which alone enter what follows */
	double partial; /* cut or unfinished */
	struct analysis_stat host_ns, device_ns;
	double self_host_ns;
	struct analysis_cost self, total;
	bool tensor_core_eligible, entered;
	uint32_t first_holder; /* the name of the span around the first one, or TRACE_NAME_NONE */
	/* Of activity. Weighted sums are over durations, and `..._ns` is the duration that had the value. */
	double bytes, blocks_per_sm_sum, blocks_per_sm_ns, occupancy_sum, occupancy_ns;
	double launches, launch_ns; /* those whose call is known, and the time in the calls */
	struct analysis_stat delay_ns;
};

/* ---- Sums by event type, over all processes ---- */

enum event_union {
	UNION_HOST,
	UNION_DEVICE,
	UNION_ANYWHERE,
	UNION_WITH_COMPUTATION, /* anywhere, together with the kernels that do not communicate */
	EVENT_UNIONS,
};

struct analysis_event_type {
	double calls[PLACE_COUNT], union_ns[EVENT_UNIONS];
	/* Of the steps and phases that no phase holds. */
	double outermost, device_ns;
	struct analysis_stat host_ns, kernel_ns;
};

/* The readings of one name, unit and target in one process. */
struct analysis_counter {
	const struct analysis_process *process;
	uint32_t name; /* for trace_name() */
	struct trace_sample last;
	double readings, not_finite;
	struct analysis_stat values; /* of the finite ones */
};

struct analysis {
	struct trace *trace;
	struct analysis_options options;
	ARRAY(struct analysis_process *) processes; /* by rank, with the helpers last */
	ARRAY(struct analysis_group) groups;        /* in order of first sight; some have no calls */
	struct analysis_event_type event_types[EVENT_TYPES];
	ARRAY(struct analysis_counter) counters; /* in order of first sight */
	size_t omitted_readings;                 /* of counters for which there was no room */
	ARRAY(struct sampled_thread *) threads;  /* these two are defined in sample_sums.h */
	ARRAY(struct sample_sum) samples;
	struct bandwidths *bandwidths; /* defined in bandwidths.h; may be NULL */
	struct layout *layout;         /* defined in job_layout.h; NULL with no process */
	struct graph *graph;           /* defined in graph.h; NULL unless the options ask for it */
	struct efficiency *efficiency; /* see analysis_efficiency() in efficiency.h */
	uint64_t event_count;          /* of those that were selected, but for counters and samples */
	bool has_shapes, has_stacks;
	bool mixes_launches; /* its steps are those of several jobs, or launches of one, and have no common
	                        mean */
	struct intern_table texts;
};

/* The option `most_steps` that bounds the memory for the whole trace. */
size_t analysis_most_steps(const struct trace *trace);

/* Walks the trace, which must outlive the result, as must the options' sets. Fails if they select nothing. */
int analysis_run(struct trace *trace, const struct analysis_options *options, struct analysis **ret_analysis,
                 struct error *err);
void analysis_free(struct analysis *analysis);

static inline void analysis_free_pointer(struct analysis **analysis)
{
	analysis_free(*analysis);
}
#define AUTO_ANALYSIS __attribute__((cleanup(analysis_free_pointer)))

/* Text number 0 is "". It is followed by a NUL. */
struct trace_bytes analysis_text(const struct analysis *analysis, uint32_t text);

/* "loading", "forward", "backward", "optimizer" or "other". */
const char *analysis_phase_name(enum analysis_phase phase);

/* "operator", "user", "step", "call", "kernel", "memcpy" and so on. */
const char *analysis_group_kind(const struct analysis_group *group);

/* "rank 3", "rank 3 loader worker 0" or "pid 4711". The caller frees it. */
char *analysis_process_label(const struct analysis_process *process);

/* What people call the job's work: "training", "inference" if it only runs a model, as a server does, or
 * "work" if it has neither steps nor a model. */
const char *analysis_work_name(const struct analysis *analysis);
