#include "shm_schedule.h"

bool schedule_find(const struct schedule *schedule, int64_t step, struct schedule_window *ret_window)
{
	if (schedule->active <= 0 || schedule->wait < 0 || schedule->warmup < 0 || step < 0 ||
	    step > SCHEDULE_MAX_STEP)
		return false;
	int64_t period = schedule->wait + schedule->warmup + schedule->active;
	int64_t origin =
		schedule->base + schedule->skip_first - (schedule->skip_first_wait ? schedule->wait : 0);
	int64_t cycle = step < origin ? 0 : (step - origin) / period;
	if (schedule->repeat > 0 && cycle >= schedule->repeat)
		return false;
	int64_t warmup = origin + cycle * period + schedule->wait, begin = warmup + schedule->warmup;
	*ret_window = (struct schedule_window){cycle + 1, warmup, begin, begin + schedule->active};
	return true;
}
