/* Hands the FLOPs of a step, as counted in a capture, back to the daemon. From then on `profctl top` and the
 * metrics have the job's MFU, with no capture running. */
#pragma once

#include "analysis.h"

/* Does nothing unless the trace has the source `flops` and a process that still runs. A failure is a warning.
 */
void measured_flops_hand_back(const struct analysis *analysis);
