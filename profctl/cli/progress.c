#include "progress.h"

#include <stdio.h>
#include <unistd.h>

#include "give_way.h"
#include "units.h"

enum {
	FIRST_MS = 300,
	EVERY_MS = 100
};

int progress_show(void *context, double fraction)
{
	struct progress *progress = context;
	give_way_now();
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	if (!progress->next_ns)
		progress->next_ns = isatty(STDERR_FILENO) ? now + FIRST_MS * NS_PER_MS : INT64_MAX;
	if (now >= progress->next_ns) {
		fprintf(stderr, "\r%s %3.0f%%\033[K", progress->label, fraction * 100);
		progress->next_ns = now + EVERY_MS * NS_PER_MS;
		progress->shown = 1;
	}
	return 0;
}

void progress_done(struct progress *progress)
{
	if (progress->shown)
		fputs("\r\033[K", stderr);
	progress->shown = 0;
}
