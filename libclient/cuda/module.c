/* Decides when CUPTI runs. A thread of the module's own makes the CUPTI calls, so that libprofd and an
 * exiting job can stop waiting for one that hangs. */
#include "module.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "libraries.h"
#include "notes.h"
#include "records.h"
#include "session.h"
#include "timebase.h"

#define DRIVER_POLL_NS (100 * MS)
#define SESSION_POLL_NS (200 * MS)
#define START_WAIT_NS (8000 * MS)
#define FLUSH_WAIT_NS (2000 * MS) /* a flush bounds itself, unless CUPTI hangs */

/* What is asked of the thread. */
struct orders {
	uint64_t serial;
	uint64_t capture; /* counts the times that the GPU became wanted */
	bool wanted, flush, exiting;
	bool in_cuinit; /* a CUDA call from any other thread may be waiting for it to return */
	bool uses_cuda;
};

static struct control {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct orders orders;
	uint64_t served;
	bool has_thread;
	bool forked; /* from a process that used CUDA, which makes CUDA unusable */
	bool busy;   /* one thread has the session, and the fields below, to itself */
	bool tracing, exit_hooked;
	uint64_t tried_capture;
} control = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void lock(void)
{
	pthread_mutex_lock(&control.lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&control.lock);
}

static void unlock_changed(void)
{
	pthread_cond_broadcast(&control.changed);
	unlock();
}

static int64_t deadline_in(int64_t wait_ns)
{
	return read_clock(CLOCK_MONOTONIC) + wait_ns;
}

/* False once the deadline has passed. */
static bool await_change(int64_t deadline_ns)
{
	struct timespec deadline = {deadline_ns / (1000 * MS), deadline_ns % (1000 * MS)};
	return pthread_cond_clockwait(&control.changed, &control.lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* Sends the changed orders, with the lock held. Returns false if they were not carried out in time. */
static bool send_orders(int64_t wait_ns)
{
	uint64_t serial = ++control.orders.serial;
	int64_t deadline = deadline_in(wait_ns);
	pthread_cond_broadcast(&control.changed);
	while (control.has_thread && control.served < serial && !control.orders.in_cuinit)
		if (!await_change(deadline))
			return control.served >= serial;
	return true;
}

static bool claim_session(int64_t deadline_ns)
{
	lock();
	while (control.busy && await_change(deadline_ns))
		;
	bool claimed = !control.busy;
	control.busy = true;
	unlock();
	return claimed;
}

static void release_session(void)
{
	lock();
	control.busy = false;
	unlock_changed();
}

static void note_stuck(void)
{
	note_problem("CUPTI did not answer in time, so GPU activity may be missing");
}

static void on_process_exit(void)
{
	lock();
	control.orders.exiting = true;
	bool served = send_orders(FLUSH_WAIT_NS);
	unlock();
	if (!served)
		note_stuck();
}

static void start_once(uint64_t capture, bool in_cuinit)
{
	if (control.tracing || control.tried_capture == capture)
		return;
	control.tried_capture = capture;
	notes_clear();
	control.tracing = session_start();
	if (control.tracing && !in_cuinit && records_wanted_now())
		note_caveat(
			"CUPTI became ready after the window opened, so its first GPU work may be missing; "
			"start the job with profctl run, and give a schedule more warm-up steps");
	/* Only now, so that it runs before the handlers that tear down CUPTI and the driver. */
	if (control.tracing && !control.exit_hooked)
		control.exit_hooked = atexit(on_process_exit) == 0;
}

static bool undisturbed(void)
{
	lock();
	bool quiet = !control.orders.wanted && !control.orders.exiting;
	unlock();
	return quiet;
}

/* Returns whether CUPTI is left running. */
static bool carry_out(const struct orders *orders)
{
	claim_session(INT64_MAX);
	if (control.tracing && orders->exiting) {
		session_abandon();
		control.tracing = false;
	}
	if (control.tracing && orders->flush)
		session_flush();
	/* Orders may be older than a session that cuInit has just started. */
	if (control.tracing && orders->capture + !orders->wanted > control.tried_capture) {
		session_stop(undisturbed);
		control.tracing = false;
	}
	if (control.tracing)
		session_poll();
	else if (orders->wanted && orders->uses_cuda && !orders->in_cuinit && !orders->exiting)
		start_once(orders->capture, false);
	bool tracing = control.tracing;
	release_session();
	return tracing;
}

static void look_for_cuda(void)
{
	static const char *noted;
	static uint64_t noted_capture;
	enum driver_state state = driver_probe();
	const char *reason = state == DRIVER_IDLE ? "the process has not initialised CUDA, or has no GPU"
	                                          : "the process has not loaded the CUDA driver";
	lock();
	control.orders.uses_cuda |= state == DRIVER_READY;
	if (!control.orders.uses_cuda && (reason != noted || control.orders.capture != noted_capture))
		note_unused(reason);
	noted = reason;
	noted_capture = control.orders.capture;
	unlock();
}

/* With the lock held. Returns false if the thread has nothing more to do. */
static bool await_work(const struct orders *served, bool tracing)
{
	bool idle = !tracing && !served->wanted && !served->in_cuinit;
	if (served->exiting || (idle && control.orders.serial == served->serial))
		return false;
	int64_t deadline = INT64_MAX;
	if (tracing || (served->wanted && !served->uses_cuda))
		deadline = deadline_in(tracing ? SESSION_POLL_NS : DRIVER_POLL_NS);
	while (control.orders.serial == served->serial && await_change(deadline))
		;
	return true;
}

static void *serve(void *unused)
{
	pthread_setname_np(pthread_self(), "profd-cuda");
	lock();
	for (bool needed = true; needed;) {
		if (control.orders.wanted && !control.orders.uses_cuda) {
			unlock();
			look_for_cuda();
			lock();
		}
		struct orders orders = control.orders;
		control.orders.flush = false;
		unlock();
		bool tracing = carry_out(&orders);
		lock();
		control.served = orders.serial;
		pthread_cond_broadcast(&control.changed);
		needed = await_work(&orders, tracing);
	}
	control.has_thread = false;
	unlock_changed();
	return unused;
}

/* The job's signals are not for it, nor for the threads that CUPTI starts from it. */
static bool start_thread(void)
{
	sigset_t all, former;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &former);
	bool started = pthread_create(&thread, NULL, serve, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	if (started)
		pthread_detach(thread);
	else
		note_problem("cannot start the thread that drives CUPTI; raise the job's limit on threads");
	return started;
}

static void on_prepare(void *context, uint32_t sources)
{
	(void)context;
	bool wanted = sources & PROFD_SOURCE_GPU, served = true;
	lock();
	if (wanted && control.forked) {
		notes_clear();
		note_unused("the process was forked from one that uses CUDA");
	} else if (wanted != control.orders.wanted && !control.orders.exiting) {
		control.orders.wanted = wanted;
		control.orders.capture += wanted;
		if (!control.has_thread)
			control.has_thread = start_thread();
		served = send_orders(wanted ? START_WAIT_NS : 0) || !wanted;
	}
	unlock();
	if (!served)
		note_stuck();
}

static void on_toggle(void *context, uint32_t sources)
{
	(void)context;
	if (sources & PROFD_SOURCE_GPU)
		records_want_until(INT64_MAX);
	else if (records_wanted_now())
		records_want_until(read_clock(CLOCK_MONOTONIC));
}

static void on_flush(void *context)
{
	(void)context;
	lock();
	control.orders.flush = control.orders.wanted && control.orders.uses_cuda;
	bool served = !control.orders.flush || send_orders(FLUSH_WAIT_NS);
	unlock();
	if (!served)
		note_stuck();
}

/* The thread is gone and the lock may be held. CUPTI is never called again if it ever could have been. */
static void on_fork_child(void)
{
	control = (struct control){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.forked = control.forked || control.orders.uses_cuda,
	};
}

static void register_collector(void)
{
	libraries_guard_fork();
	pthread_atfork(NULL, NULL, on_fork_child);
	struct profd_collector collector = {.struct_size = sizeof collector,
	                                    .prepare = on_prepare,
	                                    .toggle = on_toggle,
	                                    .flush = on_flush};
	if (profd_add_collector(&collector) < 0)
		note_problem("the process has too many collectors to add the one for CUDA");
}

void profd_module_init(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, register_collector);
}

int profd_module_threads(void)
{
	lock();
	int count = control.has_thread;
	unlock();
	return count;
}

/* Returns the capture that wants the GPU now, or 0. */
static uint64_t set_in_cuinit(bool inside)
{
	lock();
	control.orders.in_cuinit = inside;
	control.orders.uses_cuda = true;
	control.orders.serial++;
	uint64_t capture = control.orders.wanted ? control.orders.capture : 0;
	unlock_changed();
	return capture;
}

/* Tracing starts on this thread, so that the first launch is seen: CUPTI may be called from inside cuInit,
 * while on another thread it would wait for cuInit to return. */
int InitializeInjection(void)
{
	set_in_cuinit(true);
	profd_init(NULL);
	profd_module_init();
	uint64_t capture = set_in_cuinit(true);
	if (capture && claim_session(deadline_in(FLUSH_WAIT_NS))) {
		start_once(capture, true);
		release_session();
	}
	set_in_cuinit(false);
	return 1;
}

int profd_cuda_check(char *text, size_t bytes)
{
	struct problem verdict;
	bool usable = session_check(&verdict);
	snprintf(text, bytes, "%s", verdict.text);
	return usable;
}
