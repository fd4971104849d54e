/* Emits profd's spans as NVTX ranges in the domain "profd", for Nsight and other tools. */
#pragma once

#include <nvtx3/nvToolsExt.h>
#include <stdbool.h>

#include "mirror_sink.h"
#include "profd.h"

/* For libprofd, which finds it with dlsym. */
PROFD_API mirror_sink_open_fn profd_module_mirror;

/* Whether the copy of NVTX that is looking for a tool on this thread is the mirror's. Hooking that one
 * would send each span back to where it came from. */
bool nvtx_is_mirror(void);
