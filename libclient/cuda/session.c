#include "session.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "buffers.h"
#include "functions.h"
#include "libraries.h"
#include "notes.h"
#include "records.h"
#include "stream_capture.h"
#include "timebase.h"

#define FLUSH_WAIT_NS (750 * MS)
#define STOP_WAIT_NS (100 * MS)
#define FINALIZE_WAIT_NS (5000 * MS)
#define RETRY_US 5000

/* CUPTI_CB_DOMAIN_STATE and what goes with it, which the headers of early CUDA 12 lack. */
#define STATE_DOMAIN ((CUpti_CallbackDomain)6)
#define STATE_FATAL_ERROR 1
struct state_data {
	CUptiResult result;
	const char *message;
};

/* Calls go first, so that all work has a correlation. The plain KERNEL kind would serialise kernels. */
static const struct {
	CUpti_ActivityKind kind;
	bool required;
	bool dump; /* also report those that exist already */
} kinds[] = {
	{CUPTI_ACTIVITY_KIND_DEVICE, .dump = true},
	{CUPTI_ACTIVITY_KIND_CONTEXT, .dump = true},
	{CUPTI_ACTIVITY_KIND_RUNTIME, .required = true},
	{CUPTI_ACTIVITY_KIND_DRIVER, .required = true},
	{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .required = true},
	{.kind = CUPTI_ACTIVITY_KIND_MEMCPY},
	{.kind = CUPTI_ACTIVITY_KIND_MEMCPY2},
	{.kind = CUPTI_ACTIVITY_KIND_MEMSET},
	{.kind = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION},
	{.kind = CUPTI_ACTIVITY_KIND_MEMORY2},
};

static CUpti_SubscriberHandle subscriber;
static CUpti_ActivityThreadIdType former_id_type;
static size_t kinds_tried;
static bool disturbed;         /* by another profiler */
static uint64_t given_up_mark; /* buffers up to it that are still lent may never come back */

/* Shared with callbacks, and changed too rarely for any order weaker than the default. */
static _Atomic enum {
	ATTACHED,
	FINALIZE_ASKED,
	FINALIZING,
	DETACHED, /* any further call would attach CUPTI again */
} attachment;

/* The end of a CUDA call is the one place where finalising does not race with the job's threads. */
static void finalize_if_asked(void)
{
	__auto_type asked = FINALIZE_ASKED;
	if (stream_capture_covers(read_clock(CLOCK_MONOTONIC)) ||
	    !atomic_compare_exchange_strong(&attachment, &asked, FINALIZING))
		return;
	cupti.Unsubscribe(subscriber);
	cupti.Finalize();
	atomic_store(&attachment, DETACHED);
}

static void on_call_end(bool driver, CUpti_CallbackId id, const CUpti_CallbackData *call)
{
	enum function_role role = function_role(driver, id);
	if (role == FUNCTION_BEGINS_CAPTURE && *(const int *)call->functionReturnValue == 0)
		stream_capture_begin();
	else if (role == FUNCTION_ENDS_CAPTURE)
		stream_capture_end();
	else
		finalize_if_asked();
}

static void CUPTIAPI on_callback(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                 const void *data)
{
	(void)context;
	if (domain == STATE_DOMAIN && id == STATE_FATAL_ERROR) {
		const struct state_data *state = data;
		atomic_store(&attachment, DETACHED);
		note_problem("CUPTI shut itself down with error %d (%s); the next capture tries again",
		             state->result, state->message ? state->message : "no details");
	} else if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API) {
		const CUpti_CallbackData *call = data;
		if (call->callbackSite == CUPTI_API_EXIT)
			on_call_end(domain == CUPTI_CB_DOMAIN_DRIVER_API, id, call);
	}
}

static bool attached(void)
{
	return atomic_load(&attachment) == ATTACHED;
}

/* Enabling a kind undoes these choices, so they come after it. Where one fails, the cost is some noise. */
static void tune_functions(bool driver)
{
	CUpti_CallbackDomain domain = driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API;
	__auto_type trace = driver ? cupti.ActivityEnableDriverApi : cupti.ActivityEnableRuntimeApi;
	for (uint32_t id = 1; id < MAX_FUNCTIONS; id++) {
		enum function_role role = function_role(driver, id);
		if (role == FUNCTION_NOISE && trace)
			trace(id, 0);
		else if (role == FUNCTION_BEGINS_CAPTURE || role == FUNCTION_ENDS_CAPTURE)
			cupti.EnableCallback(1, subscriber, domain, id);
	}
}

static bool enable_kinds(struct problem *problem)
{
	while (kinds_tried < sizeof kinds / sizeof *kinds) {
		__auto_type entry = &kinds[kinds_tried++];
		if (entry->dump ? CUPTI_TRY(problem, ActivityEnableAndDump, entry->kind)
		                : CUPTI_TRY(problem, ActivityEnable, entry->kind))
			continue;
		if (entry->required)
			return false;
		note_problem("CUPTI's records of kind %d are missing: %s", entry->kind, problem->text);
	}
	tune_functions(false);
	tune_functions(true);
	return true;
}

static void count_drops(void)
{
	size_t dropped = 0;
	if (attached() && cupti.ActivityGetNumDroppedRecords(NULL, 0, &dropped) == CUPTI_SUCCESS && dropped)
		profd_submit_losses(dropped, 0);
}

static bool flush_buffers(uint32_t flags)
{
	struct problem problem;
	if (!attached())
		return false;
	if (CUPTI_TRY(&problem, ActivityFlushAll, flags))
		return true;
	note_problem("%s", problem.text);
	return false;
}

/* A record of earlier work is either in a buffer that is lent already, or owed to a launch that is. Forcing
 * comes last, as it costs the times of all kernels still running. */
static void drain(int64_t wait_ns)
{
	int64_t now = read_clock(CLOCK_MONOTONIC);
	uint64_t mark = buffers_mark();
	bool pending = true;
	while (flush_buffers(0) &&
	       (pending = buffers_lent(given_up_mark, mark) || records_pending(now, false)) &&
	       read_clock(CLOCK_MONOTONIC) < now + wait_ns)
		usleep(RETRY_US);
	if (pending) {
		flush_buffers(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
		records_pending(now, true);
		given_up_mark = mark;
	}
	count_drops();
}

static void stop_tracing(void)
{
	records_stop();
	while (attached() && kinds_tried > 0)
		cupti.ActivityDisable(kinds[--kinds_tried].kind);
	drain(STOP_WAIT_NS);
	if (attached()) {
		cupti.ActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
		cupti.SetThreadIdType(former_id_type);
	}
	buffers_trim();
}

/* Nothing is assumed to be left from last time: finalising, or another profiler, may have undone it. */
bool session_start(void)
{
	struct problem problem;
	atomic_store(&attachment, ATTACHED);
	/* Subscribing claims CUPTI. If someone else has it, nothing else may be touched. */
	if (!cupti_load(&problem) || !CUPTI_TRY(&problem, Subscribe, &subscriber, on_callback, NULL)) {
		note_problem("%s", problem.text);
		return false;
	}
	cupti.EnableDomain(1, subscriber, STATE_DOMAIN);
	cupti.GetThreadIdType(&former_id_type);
	functions_load();
	stream_capture_reset();
	records_start();
	kinds_tried = 0;
	disturbed = false;
	given_up_mark = buffers_mark();
	if (CUPTI_TRY(&problem, SetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM) &&
	    CUPTI_TRY(&problem, ActivityRegisterCallbacks, buffer_requested, buffer_completed) &&
	    enable_kinds(&problem))
		return true;
	notes_clear();
	note_problem("%s", problem.text);
	stop_tracing();
	cupti.Unsubscribe(subscriber);
	return false;
}

void session_poll(void)
{
	records_watch_clock();
	/* A synchronising call would ruin a graph capture, and CUPTI does not promise to make none. */
	if (!stream_capture_covers(read_clock(CLOCK_MONOTONIC)))
		flush_buffers(0);
	count_drops();
}

/* CUPTI does not say when another profiler takes its records or switches them off. A call of our own that
 * leaves no record does. */
void session_flush(void)
{
	uint64_t probes = records_probes();
	bool probed = attached() && driver_probe() == DRIVER_READY;
	drain(FLUSH_WAIT_NS);
	disturbed |= probed && records_probes() == probes;
	if (disturbed)
		note_problem("CUPTI stopped delivering records, as it does when another profiler such as "
		             "torch.profiler takes it over; do not overlap one with a GPU capture");
}

static bool finalize_wanted(void)
{
	const char *option = getenv("PROFD_GPU_FINALIZE");
	return option && strcmp(option, "1") == 0 && cupti.version >= VERSION_SAFE_FINALIZE;
}

/* An idle job makes no call, so the request expires. */
static void finalize(bool (*keep_waiting)(void))
{
	int64_t deadline = read_clock(CLOCK_MONOTONIC) + FINALIZE_WAIT_NS;
	cupti.EnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
	cupti.EnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
	__auto_type state = ATTACHED;
	atomic_compare_exchange_strong(&attachment, &state, FINALIZE_ASKED);
	while (atomic_load(&attachment) != DETACHED) {
		state = FINALIZE_ASKED;
		if ((!keep_waiting() || read_clock(CLOCK_MONOTONIC) >= deadline) &&
		    atomic_compare_exchange_strong(&attachment, &state, ATTACHED))
			return;
		usleep(RETRY_US);
	}
}

void session_stop(bool (*keep_waiting)(void))
{
	stop_tracing();
	/* If the other profiler finalised CUPTI, our handle is stale; only then can we get a new one. */
	CUpti_SubscriberHandle renewed;
	if (attached() && disturbed && cupti.Subscribe(&renewed, on_callback, NULL) == CUPTI_SUCCESS)
		subscriber = renewed;
	if (attached() && finalize_wanted())
		finalize(keep_waiting);
	if (attached())
		cupti.Unsubscribe(subscriber);
}

void session_abandon(void)
{
	drain(FLUSH_WAIT_NS);
	records_stop();
}

bool session_check(struct problem *verdict)
{
	if (!cupti_load(verdict) || !CUPTI_TRY(verdict, Subscribe, &subscriber, on_callback, NULL))
		return false;
	cupti.Unsubscribe(subscriber);
	snprintf(verdict->text, sizeof verdict->text, "%.900s, version %u", cupti.path, cupti.version);
	return true;
}
