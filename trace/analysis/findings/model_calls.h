/* The lines at which a rank's loop calls its model, as its samples show them. */
#pragma once

#include "grid.h"

/* Each is a frame of the user's, or NULL if no sample has one. */
struct model_calls {
	const struct trace_frame *trained; /* the last call before the backward pass */
	const struct trace_frame *extra;   /* the longest of the others */
};

struct model_calls model_calls_find(const struct member *member);
