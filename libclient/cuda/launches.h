/* What is known of each recent correlation id, whose records come in any order. The caller locks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KEPT_LAUNCHES (1 << 15)

struct launch {
	uint64_t correlation; /* CUPTI's 32 bits, widened so that they never repeat; 0 if unknown */
	int64_t called_ns;    /* 0 until its call is seen */
	bool by_runtime;      /* a runtime call has the id */
	bool submitted;       /* a call went out with the id */
	bool awaited;         /* device work must follow */
	bool answered;        /* it did */
};

struct launches {
	uint64_t newest;
	bool restarted;
	struct launch forgotten; /* stands in for an id that is unknown or too old */
	struct launch slots[KEPT_LAUNCHES];
};

/* Call it when CUPTI may have begun to count again. */
void launches_restart(struct launches *launches);

/* Valid until the next call. */
struct launch *launches_get(struct launches *launches, uint32_t id);

/* Whether work launched up to `until_ns` has yet to be reported. With `give_up` it is awaited no more. */
bool launches_pending(struct launches *launches, int64_t until_ns, bool give_up);
