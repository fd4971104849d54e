/* What the process has loaded: the CUDA driver, and other libraries by name. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Finds a loaded library whose file name starts with `prefix`. Loads nothing. */
bool library_find(const char *prefix, char ret_path[PATH_MAX]);

enum driver_state {
	DRIVER_ABSENT, /* not loaded by this process */
	DRIVER_IDLE,   /* loaded, but cuInit has not succeeded */
	DRIVER_READY,
};

/* Initialises nothing. With the driver loaded it calls cuDeviceGetCount, which may wait for cuInit: so
 * never call it from inside cuInit, or with a lock held. One thread at a time. */
enum driver_state driver_probe(void);

/* Keeps fork() from copying the loader's lock while a search holds it. */
void libraries_guard_fork(void);
