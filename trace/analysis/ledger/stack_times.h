/* Time by stack, and by the function of the user's that each stack stands in. */
#pragma once

#include "intern.h"
#include "trace.h"

struct stack_time {
	const struct trace_frame *stack;
	double ns;
};

/* A zeroed table is empty. */
struct stack_times {
	struct intern_table keys;
	ARRAY(struct stack_time) list;
	double total_ns;
};

/* `ns` may be negative, to take one table from another. */
void stack_times_add(struct stack_times *times, const struct trace_frame *stack, double ns);
void stack_times_done(struct stack_times *times);
#define AUTO_STACK_TIMES __attribute__((cleanup(stack_times_done)))

/* The stacks that have one function as their innermost of the user's or, with none, as their innermost. In a
 * script's top level, each line is a spot. */
struct code_spot {
	const struct trace_frame *stack; /* the heaviest at its heaviest line */
	double ns, line_ns;
};

typedef ARRAY(struct code_spot) code_spots;

/* The heaviest first, and only those with time above 0. The caller frees `items`. */
code_spots code_spots_of(const struct stack_times *times);

/* The heaviest alone. Its stack is NULL if there is none. */
struct code_spot heaviest_spot(const struct stack_times *times);

/* The frame whose function a frame belongs to: itself, or for a comprehension the function that holds it. */
const struct trace_frame *function_frame(const struct trace_frame *frame);

/* The function that a stack's spot is named after. */
const struct trace_frame *spot_frame(const struct trace_frame *stack);

bool same_function(const struct trace_frame *a, const struct trace_frame *b);
bool same_spot(const struct trace_frame *stack, const struct trace_frame *other);

/* These number the function of a frame, or its line, as intern() does, and look for it. */
uint32_t intern_function(struct intern_table *functions, const struct trace_frame *frame);
uint32_t intern_line(struct intern_table *lines, const struct trace_frame *frame);
bool knows_function(const struct intern_table *functions, const struct trace_frame *frame);
bool knows_line(const struct intern_table *lines, const struct trace_frame *frame);
