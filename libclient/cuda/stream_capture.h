/* When the process was capturing streams into graphs. A launch made then only adds a node, so no kernel
 * follows it. Any thread may launch into a captured stream, hence one account for the whole process. Safe
 * from any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Forgets open captures, whose ends may have gone unseen. */
void stream_capture_reset(void);

void stream_capture_begin(void);
void stream_capture_end(void);
bool stream_capture_covers(int64_t time_ns);
