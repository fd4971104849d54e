/* One pass of retention, on the store's thread: it measures the traces, and removes those that the limits
 * leave no room for. It never removes one that is being written, or that has a ticket. */
#pragma once

#include <sys/types.h>

#include "alloc.h"
#include "storage_config.h"

struct usage {
	uid_t uid;
	int64_t bytes;
	size_t queued; /* traces */
};

struct sweep {
	const char *traces_dir;
	struct storage_limits limits;
	ARRAY(char *) spared; /* the names of other traces that must stay */

	/* What was left. */
	ARRAY(struct usage) users;
	struct usage all;
	int64_t free_bytes;
	int64_t oldest_unix_ns; /* of those that may be removed; INT64_MAX if there is none */
};

void sweep_run(struct sweep *sweep);
void sweep_done(struct sweep *sweep);
