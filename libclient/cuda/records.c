#include "records.h"

#include <pthread.h>
#include <stdatomic.h>

#include "activity.h"
#include "functions.h"
#include "launches.h"
#include "notes.h"
#include "stream_capture.h"
#include "timebase.h"

#define BATCH_RECORDS 512

/* Never held across a CUPTI call: CUPTI runs callbacks under locks of its own. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool started;
static struct timebase timebase;
static struct launches launches;
static uint64_t probes, untimed;

/* Relaxed throughout: it guards no other data. */
static _Atomic int64_t wanted_until_ns;

void records_want_until(int64_t time_ns)
{
	atomic_store_explicit(&wanted_until_ns, time_ns, memory_order_relaxed);
}

static int64_t wanted_until(void)
{
	return atomic_load_explicit(&wanted_until_ns, memory_order_relaxed);
}

bool records_wanted_now(void)
{
	return wanted_until() == INT64_MAX;
}

void records_start(void)
{
	uint64_t now = 0;
	cupti.GetTimestamp(&now);
	pthread_mutex_lock(&lock);
	timebase_init(&timebase, now);
	launches_restart(&launches);
	started = true;
	pthread_mutex_unlock(&lock);
}

void records_stop(void)
{
	pthread_mutex_lock(&lock);
	started = false;
	pthread_mutex_unlock(&lock);
}

static void update_clock(void)
{
	if (timebase_update(&timebase))
		note_caveat("the wall clock was stepped, so GPU times near that moment may be wrong");
}

void records_watch_clock(void)
{
	pthread_mutex_lock(&lock);
	update_clock();
	pthread_mutex_unlock(&lock);
}

bool records_pending(int64_t until_ns, bool give_up)
{
	int64_t wanted_ns = wanted_until();
	pthread_mutex_lock(&lock);
	bool pending =
		started && launches_pending(&launches, until_ns < wanted_ns ? until_ns : wanted_ns, give_up);
	pthread_mutex_unlock(&lock);
	return pending;
}

uint64_t records_probes(void)
{
	pthread_mutex_lock(&lock);
	uint64_t count = probes;
	pthread_mutex_unlock(&lock);
	return count;
}

static bool convert_times(uint64_t *begin, uint64_t *end)
{
	*begin = timebase_convert(&timebase, *begin);
	*end = timebase_convert(&timebase, *end);
	return *begin && *end >= *begin;
}

static void forward_call(const CUpti_ActivityAPI *record, bool driver)
{
	enum function_role role = function_role(driver, record->cbid);
	probes += role == FUNCTION_PROBE;
	struct launch *launch = launches_get(&launches, record->correlationId);
	launch->by_runtime |= !driver;
	if (role == FUNCTION_NOISE || role == FUNCTION_PROBE || (driver && launch->by_runtime))
		return;
	struct profd_device_call call = {
		.struct_size = sizeof call,
		.name = function_name(driver, record->cbid),
		.begin_ns = record->start,
		.end_ns = record->end,
		.thread_id = record->threadId,
		.call_id = record->cbid,
		.flags = driver ? PROFD_CALL_DRIVER : 0,
	};
	if (!convert_times(&call.begin_ns, &call.end_ns)) {
		if (record->start && !call.begin_ns)
			note_problem(
				"CUPTI's records are on an unknown clock, which another profiler must have "
				"installed; run the job without it");
		untimed++;
		return;
	}
	/* If the driver call nested in this one came in an earlier batch, the id stays with that one. */
	if (!launch->submitted) {
		launch->submitted = true;
		launch->called_ns = (int64_t)call.begin_ns;
		launch->awaited = role == FUNCTION_LAUNCHES && record->returnValue == 0 &&
		                  launch->correlation &&
		                  !stream_capture_covers((int64_t)(call.begin_ns + call.end_ns) / 2);
		call.correlation = launch->correlation;
		call.flags |= launch->awaited ? PROFD_CALL_LAUNCHES : 0;
	}
	profd_submit_call(&call);
}

static void forward_activity(struct profd_device_activity *activity)
{
	struct launch *launch = launches_get(&launches, activity->correlation);
	launch->answered |= activity->type <= PROFD_ACTIVITY_MEMSET;
	activity->correlation = launch->correlation;
	if (convert_times(&activity->begin_ns, &activity->end_ns))
		profd_submit_activity(activity);
	else if (launch->called_ns <=
	         wanted_until()) /* a forced flush also cuts off work that no window wants */
		untimed++;
}

/* Outer calls go before the calls nested in them, and both before the work that they caused. */
static void forward_batch(CUpti_Activity *const *records, size_t count)
{
	update_clock();
	for (size_t i = 0; i < count; i++)
		if (records[i]->kind == CUPTI_ACTIVITY_KIND_RUNTIME)
			forward_call((const void *)records[i], false);
		else
			activity_learn(records[i]);
	for (size_t i = 0; i < count; i++)
		if (records[i]->kind == CUPTI_ACTIVITY_KIND_DRIVER)
			forward_call((const void *)records[i], true);
	struct translation translation;
	for (size_t i = 0; i < count; i++)
		if (activity_translate(records[i], &translation))
			forward_activity(&translation.activity);
	if (untimed)
		profd_submit_losses(0, untimed);
	untimed = 0;
}

void records_forward(uint8_t *buffer, size_t valid_bytes)
{
	CUpti_Activity *cursor = NULL, *batch[BATCH_RECORDS];
	size_t count = BATCH_RECORDS;
	while (count == BATCH_RECORDS) {
		count = 0;
		/* Anything but success ends the buffer: what follows an incomplete record cannot be found. */
		while (count < BATCH_RECORDS &&
		       cupti.ActivityGetNextRecord(buffer, valid_bytes, &cursor) == CUPTI_SUCCESS)
			batch[count++] = cursor;
		pthread_mutex_lock(&lock);
		if (started)
			forward_batch(batch, count);
		pthread_mutex_unlock(&lock);
	}
}
