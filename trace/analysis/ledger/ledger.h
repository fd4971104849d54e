/* The ledger of a process that trains. Each instant of the thread that steps has one activity and one cause,
 * so the rows add up to the wall time. Spans give the activities and some causes exactly. Stack samples
 * split the rest, and say which code is behind each row. docs/reference/diagnose.md has the rules in words.
 */
#pragma once

#include "analysis.h"
#include "shm_counters.h"
#include "stack_times.h"
#include "thread_states.h"

enum ledger_activity {
	ACTIVITY_STARTUP,
	ACTIVITY_COMPILATION,
	ACTIVITY_CHECKPOINT,
	ACTIVITY_EVALUATION,
	ACTIVITY_EPOCH_START,
	ACTIVITY_TRAINING,
	ACTIVITY_PROMPT, /* a notebook or a shell waits for its user */
	ACTIVITY_REST,   /* outside the whole steps, such as the end of the program */
	LEDGER_ACTIVITIES,
};

enum ledger_cause {
	CAUSE_OPERATORS, /* or other native code that computes */
	CAUSE_PYTHON,    /* and what it calls outside operators */
	CAUSE_GC,
	CAUSE_INPUT,
	CAUSE_RANK,
	CAUSE_GPU, /* it works, whatever the host does meanwhile, or the host waits for it */
	CAUSE_GIL,
	CAUSE_CORE,
	CAUSE_BLOCKED,
	CAUSE_UNSEEN, /* neither a span nor a sample tells */
	LEDGER_CAUSES,
};

enum ledger_period {
	PERIOD_STARTUP,
	PERIOD_STEADY, /* the steady steps or, if there are no steps, all that follows start-up */
	PERIOD_REST,
	LEDGER_PERIODS,
};

enum ledger_thread {
	LEDGER_STEPPING, /* or the main thread, if none steps */
	LEDGER_OTHER_THREAD,
	LEDGER_WORKER, /* a thread of one of its loader's workers */
};

/* Spans and calls that some rules want the stacks of. */
enum ledger_inside {
	INSIDE_TINY_OPERATOR = 1 << 0, /* one whose time is nearly all the cost of calling it */
	INSIDE_MATRIX_OPERATOR = 1 << 1,
	INSIDE_SYNC = 1 << 2,
	INSIDE_PAGEABLE_COPY = 1 << 3,
	INSIDE_RANDOM_OPERATOR = 1 << 4,
	INSIDE_FILLING_OPERATOR = 1 << 5,
	INSIDE_LOSS =
		1 << 6, /* after a forward pass and before any backward pass, where a loss is computed */
};

/* The steady steps are cut into this many stretches of equally many steps, to show what grows. */
#define LEDGER_STRETCHES 4

#define LEDGER_MOST_SCENES 12

/* The samples that agree in all of this. It is hashed as bytes, so it has no padding. */
struct ledger_key {
	const struct trace_frame *stack;
	uint32_t tid;
	uint8_t thread; /* enum ledger_thread */
	uint8_t state;  /* enum thread_state */

	/* These are of the stepping thread at that time, whichever thread the stack is of. */
	uint8_t period;   /* enum ledger_period */
	uint8_t activity; /* enum ledger_activity */
	uint8_t stretch;
	bool in_slow_step;     /* a steady one that took over 1.5 times the median */
	uint8_t step_activity; /* the first in its step that is not training, or else ACTIVITY_TRAINING */

	/* These are set for the stepping thread alone. */
	uint8_t cause;   /* enum ledger_cause */
	uint8_t phase;   /* enum analysis_phase */
	uint8_t scene;   /* enum scene, of scenes.h */
	uint16_t inside; /* enum ledger_inside */
};

struct ledger_stack {
	struct ledger_key key;
	double ns; /* those of the stepping thread are scaled so that they add up to the rows */
};

/* One step. Its activities are exact. Some causes are estimates from the few samples that fell in it. */
struct ledger_step {
	double activity_ns[LEDGER_ACTIVITIES];
	double cause_ns[LEDGER_CAUSES]; /* within training */
	double most_core_wait_ns;       /* if all that was counted around the step fell in it */
};

/* The marks of one sort that agree in their subject, place and reason. */
struct ledger_mark {
	uint8_t mark;                             /* enum mark */
	char *subject, *reason, *file, *function; /* "" for none */
	uint32_t line;
	double count, ns;
	double steady_count, steady_ns;
	size_t steps, last_step; /* in how many it came; JAX marks each stage of a compilation */
	/* When the first and the last came, by a clock that stands still during the activities of marks. */
	int64_t first_ns, last_ns;
	bool is_gpu_only;
};

struct ledger_holder {
	uint32_t tid;
	double ns; /* for which the stepping thread waited for it in steady training */
};

/* The stepping thread's garbage collections in steady training. */
struct ledger_collections {
	double count, full_count;
	double longest_ns;
	int64_t longest_step;
};

/* The calls of one operator that steady training makes outside the phases of a step. */
struct ledger_operator {
	uint32_t name;
	double ns, calls;
};

struct ledger {
	const struct analysis_process *process;
	double ns[LEDGER_PERIODS][LEDGER_ACTIVITIES][LEDGER_CAUSES];
	double steps;      /* the steady ones; 0 if the recording stands for one */
	double slow_steps; /* see `in_slow_step` */
	double stretch_steps[LEDGER_STRETCHES];
	double stretch_ns[LEDGER_STRETCHES][LEDGER_MOST_SCENES]; /* of training */
	double steps_with[LEDGER_ACTIVITIES]; /* steady steps that hold some of each activity */
	double checkpoints;                   /* in the steady period */
	struct ledger_step *by_step;          /* beside the steps of `process` */

	ARRAY(struct ledger_stack) stacks;
	ARRAY(struct ledger_mark) marks;
	ARRAY(struct ledger_holder) gil_holders;
	ARRAY(struct ledger_operator) outside_operators;
	struct ledger_collections collections;
	unsigned phases; /* the set of those that the stepping thread has spans of */

	/* Over the steady period: the sum of an amount, and the last reading of a level. NAN if unread. */
	double system[SYSTEM_COUNTERS];
	double workers_cpu_ns;
	double workers_started; /* within the steady period */

	double tick_ns;   /* the mean time between two looks at the stepping thread, in the steady period */
	bool has_samples; /* of the stepping thread, in the steady period */
	bool measures_core_wait; /* from those or from the system's counters */
	bool has_framework;      /* its spans come from a framework, and not only from its own calls */
	bool has_unseen_gpu;     /* it uses a GPU whose work was not recorded */
	bool pins_memory;        /* its loader does */
};

/* Walks the windows of the process, and its loader's workers. Free the result after a failure too. */
int ledger_make(const struct analysis *analysis, const struct analysis_process *process,
                struct ledger *ret_ledger, struct error *err);
void ledger_done(struct ledger *ledger);
#define AUTO_LEDGER __attribute__((cleanup(ledger_done)))

/* ---- Reading it ---- */

#define ONLY(value) (1u << (value))
#define ALL_BUT(value) (~ONLY(value))

/* Each field is a set made of ONLY() or ALL_BUT(), and 0 takes all. */
struct ledger_filter {
	unsigned periods, activities, causes;
	/* These choose among stacks, and not among rows. */
	unsigned threads, states, phases, stretches;
	unsigned inside; /* any of these enum ledger_inside */
};

/* What most rules judge. Add to it, as in (struct ledger_filter){STEADY_TRAINING, .causes = ...}. */
#define STEADY_TRAINING                                                                                      \
	.periods = ONLY(PERIOD_STEADY), .activities = ONLY(ACTIVITY_TRAINING),                               \
	.threads = ONLY(LEDGER_STEPPING)

/* All of the steady steps that is the job's doing. */
#define STEADY_WORK                                                                                          \
	.periods = ONLY(PERIOD_STEADY), .activities = ALL_BUT(ACTIVITY_PROMPT),                              \
	.threads = ONLY(LEDGER_STEPPING)

/* The sum of the rows that the filter takes. */
double ledger_ns(const struct ledger *ledger, struct ledger_filter filter);

bool ledger_takes(struct ledger_filter filter, const struct ledger_key *key);

/* Adds the stacks that the filter takes to `times`, each multiplied by `scale`. */
void ledger_add_stacks(const struct ledger *ledger, struct ledger_filter filter, double scale,
                       struct stack_times *times);

/* The sum of those stacks. */
double ledger_stacks_ns(const struct ledger *ledger, struct ledger_filter filter);

/* Fills `first` and `last` with the stacks of one step in the first stretch and in the last, in those parts
 * of training that grew by at least `least_ns`. Spans say exactly which did, where samples may be few. */
void ledger_add_growth(const struct ledger *ledger, double least_ns, struct stack_times *first,
                       struct stack_times *last);

/* The least that a sampled time is likely to be, since samples fall by chance. */
double ledger_at_least_ns(const struct ledger *ledger, double ns);

/* The scale that turns a sum over the steady period into the time for one step. */
static inline double ledger_per_step(const struct ledger *ledger)
{
	return 1 / fmax(ledger->steps, 1);
}

/* "startup", "epoch_start" and so on, for scripts; "start-up", "the starts of epochs" for people. */
const char *ledger_activity_key(enum ledger_activity activity);
const char *ledger_activity_title(enum ledger_activity activity, const char *work_name);
const char *ledger_cause_key(enum ledger_cause cause);
const char *ledger_cause_title(enum ledger_cause cause);
