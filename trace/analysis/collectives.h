/* What identifies the collective of a communication span or kernel, in a walk in launch order. */
#pragma once

#include "trace.h"

/* In PyTorch's own traces, the arguments are on an operator around the span. */
struct trace_bytes collective_args(const struct trace_event *event);

/* A kernel takes its name from the span that launched it, which is the same whatever the algorithm. */
const struct trace_event *collective_named_by(const struct trace_event *event);
