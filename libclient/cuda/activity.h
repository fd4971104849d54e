/* Translates CUPTI's records of device work into libprofd's. The caller locks.
 *
 * CUPTI fills its own newest struct of each kind, which only ever grows at its end within CUDA 12 and 13.
 * So this reads the struct of CUDA 12.0, and never copies a record or steps by its size. */
#pragma once

#include "cupti_api.h"
#include "profd.h"

/* Times and correlation are still CUPTI's own. */
struct translation {
	struct profd_device_activity activity;
	struct profd_arg args[2];
};

/* False if `record` is not device work. The result points into itself and into `record`. */
bool activity_translate(const CUpti_Activity *record, struct translation *out);

/* Takes in a record that describes a device or a context, and gets ready to translate others. */
void activity_learn(const CUpti_Activity *record);
