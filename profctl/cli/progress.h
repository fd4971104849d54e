/* A line of progress on stderr, if that is a terminal and the work lasts long enough to need one. */
#pragma once

#include <stdint.h>

struct progress {
	const char *label;
	int64_t next_ns;
	int shown;
};

/* `context` is a struct progress, zeroed but for its label. Returns 0. All long work calls this often, so it
 * is also where that work gives way to a job. */
int progress_show(void *context, double fraction);

/* Erases the line. */
void progress_done(struct progress *progress);
#define AUTO_PROGRESS __attribute__((cleanup(progress_done)))
