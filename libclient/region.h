/* The memory file that the client shares with the daemon. */
#pragma once

#include "client.h"

/* Makes and maps it, with fewer rings than `client` asks for if the job's limits are tight. */
int region_create(struct shm_region **ret_region);

/* The descriptor to pass to a daemon, or -1. Call it only while nothing is being recorded. */
int region_descriptor(void);

/* In a forked child: lets go of the parent's. */
void region_forget(struct shm_region *region);
