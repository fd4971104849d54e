/* What a thread that sorts ahead may do just now. Walks read the trace's names, stacks and warnings, so the
 * thread adds to those only in its turn, which is while the walks' thread waits for it. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct turn {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	bool is_granted;   /* until the end of the current sort */
	bool is_paused;    /* the other thread wants to sort a process itself */
	bool is_abandoned; /* it wants no more */
};

/* Has the calling thread take turns from now on. Any other thread always has its turn. */
void turn_join(struct turn *turn);

void turn_wait(void);

enum turn_state {
	TURN_AWAITED, /* someone waits for this sort, so its progress is worth showing */
	TURN_AHEAD,
	TURN_ABANDONED,
};

enum turn_state turn_state(void);
