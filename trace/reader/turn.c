#include "turn.h"

static _Thread_local struct turn *own;

void turn_join(struct turn *turn)
{
	own = turn;
}

void turn_wait(void)
{
	if (!own)
		return;
	pthread_mutex_lock(&own->mutex);
	while (!own->is_granted)
		pthread_cond_wait(&own->changed, &own->mutex);
	pthread_mutex_unlock(&own->mutex);
}

enum turn_state turn_state(void)
{
	if (!own)
		return TURN_AWAITED;
	pthread_mutex_lock(&own->mutex);
	enum turn_state state = own->is_granted && !own->is_paused ? TURN_AWAITED : TURN_AHEAD;
	if (own->is_abandoned)
		state = TURN_ABANDONED;
	pthread_mutex_unlock(&own->mutex);
	return state;
}
