/* What the parts that make a ledger share. Each window is walked twice: a survey fills the calendar, and a
 * sweep books the time and the samples. Settling then turns those into the ledger's rows. */
#pragma once

#include "calendar.h"
#include "scenes.h"
#include "stack_traits.h"
#include "traits.h"

/* One window of the process. */
struct window {
	const struct trace_process *source;
	const struct trace_lane *driving_lane; /* NULL if it has steps, which tell, or no events */
	int64_t begin_ns, end_ns;              /* without what an earlier window has too */
};

struct books {
	struct ledger *ledger;
	struct trace *trace;
	struct calendar calendar;
	struct traits traits;
	struct stack_traits stack_traits;
	struct intern_table stack_keys, mark_keys, holder_keys, operator_keys;

	/* The exact time of each scene, before samples say what its causes were. */
	double scene_ns[LEDGER_PERIODS][LEDGER_ACTIVITIES][SCENES];
	double ticks, ticks_ns;
	/* The stepping thread's wait for a core, if the system's counters have it. */
	bool counts_core_wait;
	double core_wait_ns[LEDGER_PERIODS][LEDGER_ACTIVITIES];
};

/* survey.c */
int books_survey(struct books *books, struct window *window, struct error *err);

/* sweep.c */
int books_sweep(struct books *books, const struct window *window, struct error *err);

/* booking.c. `view` is what the spans said at the sample's time. */
void books_add_time(struct books *books, struct moment moment, enum scene scene, double ns);
void books_add_stepping_sample(struct books *books, const struct window *window,
                               const struct trace_event *sample, const struct scene_view *view);
void books_add_other_sample(struct books *books, const struct window *window,
                            const struct trace_event *sample, enum ledger_thread thread);
void books_add_collection(struct books *books, const struct trace_event *span);
void books_add_outside_operator(struct books *books, const struct trace_event *span);
void books_add_reading(struct books *books, const struct trace_event *reading);
int books_add_worker(struct books *books, const struct trace_process *worker, struct error *err);

/* settle.c */
void books_settle(struct books *books);
