#include "sampling.h"

#include "rings.h"
#include "sampler.h"

enum {
	NS_PER_MS = 1000 * 1000,
	NS_PER_S = 1000 * NS_PER_MS,
};

void sampling_switch(const struct shm_control *control, uint32_t armed)
{
	uint64_t highest_hz = 0, newest_id = 0;
	for (const struct shm_slot *slot = control->slots; slot < control->slots + SHM_SLOTS; slot++) {
		if (!(slot->sources & armed & SOURCE_SAMPLES))
			continue;
		uint64_t rate_hz = slot->sample_hz ?: SHM_SAMPLE_HZ;
		if (rate_hz > highest_hz)
			highest_hz = rate_hz;
		if (slot->id > newest_id)
			newest_id = slot->id;
	}
	sampler_set_rate(highest_hz < SHM_MAX_SAMPLE_HZ ? (uint32_t)highest_hz : SHM_MAX_SAMPLE_HZ,
	                 newest_id);
}

static void tick(void)
{
	sampler_tick();
	if (profd_recording(PROFD_SOURCE_SAMPLES) && rings_touch_ahead(client_region()))
		sampler_note_other_work();
}

void sampling_sleep(struct pollfd *fds, size_t count, uint64_t until_ns)
{
	sampler_note_other_work();
	uint64_t begin_ns = shm_clock_ns(CLOCK_MONOTONIC);
	while (true) {
		uint64_t tick_ns = sampler_due_ns();
		uint64_t wake_ns = tick_ns < until_ns ? tick_ns : until_ns;
		/* A tick that fell due during a long flush is no sign of a suspension. */
		if (wake_ns < begin_ns)
			wake_ns = begin_ns;
		uint64_t now_ns = shm_clock_ns(CLOCK_MONOTONIC);
		uint64_t sleep_ns = wake_ns > now_ns ? wake_ns - now_ns : 0;
		struct timespec sleep = {(time_t)(sleep_ns / NS_PER_S), (long)(sleep_ns % NS_PER_S)};
		int ready = ppoll(fds, count, &sleep, NULL);

		now_ns = shm_clock_ns(CLOCK_MONOTONIC);
		/* A sleep that lasts far too long means that the process was suspended. */
		if (now_ns >= wake_ns + (uint64_t)SHM_LATE_PULSE_MS * NS_PER_MS)
			client_region()->status.resumed_ticks = client_ticks();
		if (now_ns >= tick_ns)
			tick();
		if (ready != 0 || now_ns >= until_ns)
			return;
	}
}
