/* After main calls pthread_exit(), a process ends with its last thread, which profd's must not put off. */
#pragma once

#include <stdbool.h>

/* Whether main has ended, and only the calling thread and the CUDA module's are left. Reads /proc. */
bool only_our_threads_are_left(void);
