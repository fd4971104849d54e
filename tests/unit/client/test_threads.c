/* Threads record into small rings while this one reads them, as the daemon would. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#include "observer.h"

enum {
	THREADS = 4,
	RINGS = 8,
	WAVES = 20,
	ROUNDS = 1000,
	SWITCHES = 10, /* in each wave */
	EVENTS_PER_ROUND = 4,
};

/* The library does not look into a handle, so these tests put a round's number and a level in each. */
enum level {
	OUTER = 1,
	INNER,
	LEAF,
	MARK,
	LEVELS,
};

static _Atomic uint32_t rounds;
static _Atomic int running;
static uint64_t recorded;
static ARRAY(uint64_t) resumes;

static struct lane {
	struct {
		uint32_t position;
		profd_name_t name;
		uint64_t ticks;
	} open[3];
	size_t depth;
	profd_name_t last_ended;
} lanes[RINGS];

/* Begins go through the inline check and past it by turns, as the two see a switch at different moments. */
static void *record(void *go_on)
{
	for (int round = 0; round < ROUNDS || *(_Atomic bool *)go_on; round++) {
		profd_name_t base = LEVELS * atomic_fetch_add_explicit(&rounds, 1, memory_order_relaxed);
		profd_begin_kind(base + OUTER, PROFD_KIND_FORWARD);
		profd_begin(base + INNER);
		profd_begin_event(EVENT(.name = base + LEAF, .arg_count = 1,
		                        .args = &(struct profd_arg){"round", .value.integer = round}));
		profd_end();
		profd_end();
		profd_instant(base + MARK);
		profd_end();
	}
	running--;
	return NULL;
}

/* Whether recording came on between two times, which is the only excuse for a span with no end. */
static bool resumed_between(uint64_t from, uint64_t to)
{
	for (size_t i = resumes.count; i-- > 0 && resumes.items[i] > from;)
		if (resumes.items[i] <= to)
			return true;
	return false;
}

static void pause_or_resume(void)
{
	bool resume = !profd_recording(PROFD_SOURCE_SPANS);
	observer_want(resume ? PROFD_SOURCE_SPANS : 0);
	uint64_t edges = observer.region->status.edges_written;
	if (resume)
		*ARRAY_PUSH(&resumes) = observer.region->edges[(edges - 1) % SHM_EDGES].generation_ticks;
	observer.region->edges_read = edges;
}

static void check_nesting(uint32_t ring, uint64_t position, const struct shm_record *record)
{
	struct lane *lane = &lanes[ring];
	recorded += record->type != SHM_END;
	if (record->type == SHM_BEGIN) {
		/* A span that a pause left open is given up at the next of its depth. */
		while (lane->depth > 0 && lane->open[lane->depth - 1].name % LEVELS >= record->name % LEVELS)
			assert_true(resumed_between(lane->open[--lane->depth].ticks, record->ticks));
		lane->open[lane->depth].ticks = record->ticks;
		lane->open[lane->depth].position = position;
		lane->open[lane->depth++].name = record->name;
	} else if (record->type == SHM_END) {
		assert_int_equal(record->begin_ring, ring);
		assert_true(lane->depth > 0);
		assert_int_equal(record->begin_position, lane->open[--lane->depth].position);
		lane->last_ended = lane->open[lane->depth].name;
	} else {
		assert_int_not_equal(lane->last_ended, record->name - MARK + OUTER); /* it ended too soon */
	}
}

static void run_waves(bool pausing)
{
	observer_start(pausing ? 1 << 20 : 1024, RINGS, PROFD_SOURCE_SPANS);
	for (int wave = 0; wave < WAVES; wave++) {
		pthread_t threads[THREADS];
		_Atomic bool go_on = pausing;
		running = THREADS;
		for (int i = 0; i < THREADS; i++)
			assert_int_equal(pthread_create(&threads[i], NULL, record, &go_on), 0);
		for (int i = 0; pausing && i < SWITCHES; i++) {
			pause_or_resume();
			observer_drain(check_nesting);
		}
		go_on = false;
		while (running)
			if (!observer_drain(check_nesting))
				sched_yield();
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
		observer_drain(check_nesting);
	}
	assert_int_equal(observer_losses(SHM_LOSS_END), 0);
}

TEST(recorded_plus_dropped_is_emitted_and_every_span_ends)
{
	run_waves(false);
	uint64_t dropped = observer_losses(SHM_LOSS_RING_FULL);
	assert_true(dropped > 0);
	assert_int_equal(recorded + dropped, WAVES * THREADS * ROUNDS * EVENTS_PER_ROUND);
	for (int i = 0; i < RINGS; i++)
		assert_int_equal(lanes[i].depth, 0);
}

TEST(no_end_closes_another_span_while_recording_goes_on_and_off)
{
	run_waves(true);
	assert_true(recorded > 0);
}

static void *name_and_time(void *handles)
{
	for (int i = 0; i < ROUNDS; i++) {
		char name[32];
		snprintf(name, sizeof name, "name-%d", i);
		((profd_name_t *)handles)[i] = profd_name(name);
		profd_timer_add(profd_name("timer"), 1 + i);
	}
	return NULL;
}

TEST(threads_agree_on_names_and_share_timers)
{
	static profd_name_t handles[THREADS][ROUNDS];
	pthread_t threads[THREADS];
	observer_start(0, 0, 0);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, name_and_time, handles[i]), 0);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		assert_memory_equal(handles[i], handles[0], sizeof handles[0]);
	}
	struct profd_statistics timer = {.struct_size = sizeof timer};
	assert_int_equal(profd_timer_read(profd_name("timer"), &timer), 0);
	assert_int_equal(timer.count, THREADS * ROUNDS);
	assert_true(timer.mean_ns == 500.5 && timer.min_ns == 1 && timer.max_ns == ROUNDS);
}

static volatile sig_atomic_t signals;

static void record_in_handler(__attribute__((unused)) int number)
{
	profd_begin(INNER); // NOLINT(bugprone-signal-handler): that it is safe is what is tested
	profd_end();        // NOLINT(bugprone-signal-handler)
	signals++;
}

TEST(a_signal_handler_may_record)
{
	observer_start(0, 1, PROFD_SOURCE_SPANS);
	sigaction(SIGPROF, &(struct sigaction){.sa_handler = record_in_handler}, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
	uint64_t spans = 0;
	for (; signals < 50; spans++) {
		profd_begin(OUTER);
		profd_end();
		if (spans % 1000 == 0)
			observer_drain(check_nesting);
	}
	signal(SIGPROF, SIG_IGN);
	observer_drain(check_nesting);
	assert_int_equal(recorded + observer_losses(SHM_LOSS_REENTERED), spans + signals);
	assert_int_equal(lanes[0].depth, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recorded_plus_dropped_is_emitted_and_every_span_ends),
		cmocka_unit_test(no_end_closes_another_span_while_recording_goes_on_and_off),
		cmocka_unit_test(threads_agree_on_names_and_share_timers),
		cmocka_unit_test(a_signal_handler_may_record),
	};
	return run_each_in_a_process(tests, COUNT_OF(tests));
}
