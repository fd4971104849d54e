/* What an operator's name says that it is used for. */
#pragma once

#include "trace.h"
#include "units.h"

/* Calling an operator from Python takes about this long, whatever it computes. */
#define TINY_OPERATOR_NS (20 * NS_PER_US)

bool operator_draws_random_numbers(struct trace_bytes name);

/* Whether it only allocates, makes a view or returns its input, unless it calls another operator. */
bool operator_leaves_elements_alone(struct trace_bytes name);

/* Whether it only makes a new tensor, by copying others or filling it with one value. */
bool operator_fills_new_tensor(struct trace_bytes name);
