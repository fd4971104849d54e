/* Finds the Python time of a step that its user could avoid. Every framework spends some time in Python
 * between its operators, and little can be done about that. So what counts is the user's own code, and any
 * function of a library that takes long and calls next to no operators. */
#pragma once

#include "grid.h"
#include "stack_traits.h"

struct function_time {
	double python_ns, operators_ns;
	size_t last_stack; /* from 1; so that a recursion counts once */
};

struct python_time {
	const struct ledger *ledger;
	struct stack_traits traits;
	struct intern_table functions;
	ARRAY(struct function_time)
	by_function; /* each with all that it calls, up to the user's next function */
	double step_ns;
	/* These are of one step. */
	struct stack_times pure;  /* in code that calls next to no operators */
	struct stack_times mixed; /* in the user's lines that do, with the operators that are tiny */
	double tiny_operators_ns; /* their part of `mixed` */
};

/* Leaves out what the job's earlier findings explain. */
void python_time_measure(struct python_time *time, const struct job_grid *job, const struct member *member);
void python_time_done(struct python_time *time);
#define AUTO_PYTHON_TIME __attribute__((cleanup(python_time_done)))
