/* Drives CUPTI from the start of tracing to its end. One thread at a time. Any of these may block for as
 * long as CUPTI does. Problems become notes. */
#pragma once

#include <stdbool.h>

#include "cupti_api.h"

/* Only in a process that has initialised CUDA, or is doing so: CUPTI would initialise it otherwise. */
bool session_start(void);

/* Forwards what is complete. */
void session_poll(void);

/* Waits, with a bound, for the work launched so far. Tracing goes on. */
void session_flush(void);

/* `keep_waiting` is asked while finalising waits for the job's next CUDA call. */
void session_stop(bool (*keep_waiting)(void));

/* A last flush, for when the process exits and CUDA may be half torn down. */
void session_abandon(void);

/* Whether CUPTI would let this process trace. Describes the library, or else the problem. */
bool session_check(struct problem *verdict);
