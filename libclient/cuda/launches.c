#include "launches.h"

#include <string.h>

#define LAP (UINT64_C(1) << 32)

void launches_restart(struct launches *launches)
{
	memset(launches->slots, 0, sizeof launches->slots);
	launches->restarted = true;
}

static uint64_t widen(struct launches *launches, uint32_t id)
{
	if (launches->restarted) {
		/* The low half stays CUPTI's own number, which other tools show too. */
		launches->newest += (uint32_t)(id - (uint32_t)launches->newest);
		launches->restarted = false;
	}
	int64_t wide = (int64_t)launches->newest + (int32_t)(id - (uint32_t)launches->newest);
	if (wide > (int64_t)launches->newest)
		launches->newest = wide;
	/* An id from before a wrap that preceded the first id seen. */
	return wide > 0 ? (uint64_t)wide : wide + LAP;
}

struct launch *launches_get(struct launches *launches, uint32_t id)
{
	uint64_t correlation = id ? widen(launches, id) : 0;
	struct launch *launch = &launches->slots[id % KEPT_LAUNCHES];
	if (launch->correlation == correlation && id)
		return launch;
	if (!id || (launch->correlation > correlation && launch->correlation <= launches->newest))
		launch = &launches->forgotten;
	*launch = (struct launch){.correlation = correlation};
	return launch;
}

bool launches_pending(struct launches *launches, int64_t until_ns, bool give_up)
{
	bool pending = false;
	for (struct launch *launch = launches->slots; launch < launches->slots + KEPT_LAUNCHES; launch++) {
		if (launch->awaited && !launch->answered && launch->called_ns <= until_ns) {
			pending = true;
			launch->awaited = !give_up;
		}
	}
	return pending;
}
