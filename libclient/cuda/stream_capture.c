#include "stream_capture.h"

#include <pthread.h>
#include <stdatomic.h>

#include "timebase.h"

#define KEPT_PERIODS 1024

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct period {
	int64_t begin_ns, end_ns;
} periods[KEPT_PERIODS];
static uint64_t period_count;
static unsigned open_captures;
static _Atomic int64_t latest_end_ns; /* INT64_MAX while one is open */

static void end_period_at(int64_t end_ns)
{
	periods[(period_count - 1) % KEPT_PERIODS].end_ns = end_ns;
	/* Relaxed: a launch's record reaches its reader through CUPTI's locks, which order this store too. */
	atomic_store_explicit(&latest_end_ns, end_ns, memory_order_relaxed);
}

void stream_capture_reset(void)
{
	pthread_mutex_lock(&lock);
	period_count = open_captures = 0;
	atomic_store_explicit(&latest_end_ns, 0, memory_order_relaxed);
	pthread_mutex_unlock(&lock);
}

void stream_capture_begin(void)
{
	pthread_mutex_lock(&lock);
	if (open_captures++ == 0) {
		periods[period_count++ % KEPT_PERIODS].begin_ns = read_clock(CLOCK_MONOTONIC);
		end_period_at(INT64_MAX);
	}
	pthread_mutex_unlock(&lock);
}

void stream_capture_end(void)
{
	pthread_mutex_lock(&lock);
	if (period_count == 0) /* it began before tracing did */
		periods[period_count++].begin_ns = 0;
	if (open_captures > 0)
		open_captures--;
	if (open_captures == 0)
		end_period_at(read_clock(CLOCK_MONOTONIC));
	pthread_mutex_unlock(&lock);
}

bool stream_capture_covers(int64_t time_ns)
{
	if (time_ns > atomic_load_explicit(&latest_end_ns, memory_order_relaxed))
		return false;
	bool covered = false;
	pthread_mutex_lock(&lock);
	for (uint64_t age = 1; !covered && age <= period_count && age <= KEPT_PERIODS; age++) {
		const struct period *period = &periods[(period_count - age) % KEPT_PERIODS];
		if (period->end_ns < time_ns)
			break;
		covered = period->begin_ns <= time_ns;
	}
	pthread_mutex_unlock(&lock);
	return covered;
}
