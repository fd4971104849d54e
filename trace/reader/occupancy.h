/* How well a kernel's launch can fill an NVIDIA device, from its shape alone. */
#pragma once

#include "trace.h"

/* How many blocks of the kernel fit on one multiprocessor at a time; -1 if the device is not described. */
int64_t occupancy_resident_blocks(const struct trace_activity *kernel, const struct trace_device *device);

/* Sets the activity's blocks and warps per SM and its occupancy. Values in `args`, as an imported trace has
 * them, come first. `device` may be NULL. */
void occupancy_estimate(struct trace_activity *activity, const struct trace_device *device,
                        struct trace_bytes args);
