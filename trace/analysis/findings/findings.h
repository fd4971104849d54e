/* Why a job is slow or stopped: a ranked list of causes, each with its evidence and what to try.
 * docs/reference/diagnose.md has the rules. Text may quote users' names, so whoever shows it must escape it.
 */
#pragma once

#include "ledger.h"

/* Findings of one order are ranked by their share. */
enum finding_order {
	ORDER_STOPS_THE_JOB,
	ORDER_WILL_STOP_THE_JOB, /* soon, as memory that is about to run out does */
	ORDER_SKEWS_THE_REST,    /* it slows the job in ways that other findings may only be symptoms of */
	ORDER_SLOWS_THE_JOB,
	ORDER_WARNS,
	ORDER_ABOUT_THE_TRACE,
};

/* A place in the job's code. locations.h adds them. */
struct finding_location {
	char *file, *function;
	int64_t line;
	double share;      /* of the time that the finding is about, from 0 to 1, or NAN */
	double line_share; /* the same for its line alone, in the hottest functions; else 0 */
	char *call;        /* the library's function that it was in, with its file; may be NULL */
	char *label;       /* whose code it is, such as "rank 1" or "the worker"; may be NULL */
	bool is_caller;    /* of the one before it */
};

typedef ARRAY(struct finding_location) finding_locations;

struct finding {
	const char *kind; /* "input_bound", "straggler" and so on */
	char *title, *job;
	ARRAY(int64_t) ranks; /* those at fault; empty if they are unknown */
	const char *phase;    /* NULL if it has none */
	double cost_ns;       /* at stake in the mean step; NAN if time does not measure it */
	double share;         /* of the mean step, from 0 to 1, or NAN */
	bool is_once;         /* it is paid once in a run, so its share is of the run */
	double gain_ns;       /* of a step, in a replay without its cause; NAN if there was none */
	double replayed_ns;   /* the mean of the steps that were replayed */
	enum finding_order order;
	finding_locations locations; /* the most telling first */
	ARRAY(char *) evidence;
	ARRAY(char *) advice;
	char *stacks;          /* lines that show where a hung process is; may be NULL */
	struct buffer numbers; /* the evidence for scripts: MessagePack keys and values in turn */
};

/* One row of the ledger, for the average process. */
struct time_row {
	enum ledger_activity activity;
	enum ledger_cause cause; /* within training; LEDGER_CAUSES for the whole of an activity */
	double ns;
};

struct findings {
	ARRAY(struct finding) list; /* the most important first */
	ARRAY(char *) notes;        /* sentences on what the trace cannot show */
	size_t processes, steps;    /* that were judged */
	double step_ns;             /* their mean; NAN with no steps */

	/* Where the time went, so that health is shown and not assumed. Training is followed by its causes.
	 */
	ARRAY(struct time_row) ledger;
	double wall_ns, training_ns;
	const char *work_name;     /* the title of ACTIVITY_TRAINING */
	char *rest;                /* what most of the row ACTIVITY_REST is; may be NULL */
	finding_locations hottest; /* with their shares of the steady steps */
};

/* Walks the analysed trace once more. Free the result after a failure too. */
int findings_find(const struct analysis *analysis, struct findings *ret_findings, struct error *err);
void findings_done(struct findings *findings);
#define AUTO_FINDINGS __attribute__((cleanup(findings_done)))

/* Writes the list, as pack.h's writers do. */
void findings_pack_list(const struct findings *findings, struct buffer *out, const char *key);

/* One object: `findings`, `processes`, `steps`, `step_ns`, `ledger`, `hottest` and `notes`. */
void findings_json(const struct findings *findings, struct buffer *out);
