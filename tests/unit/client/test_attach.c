/* Options, the connection's life, metadata, totals, schedules and collectors. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "observer.h"

static void wait_until_off(void)
{
	while (profd_recording(~0u))
		poll(NULL, 0, 1);
}

TEST(bad_options_are_refused_and_a_newer_struct_is_not)
{
	struct {
		struct profd_options known;
		uint64_t newer;
	} options = {{.struct_size = 8}, 1};
	assert_int_equal(profd_init(&options.known), -EINVAL);
	options.known.struct_size = sizeof options;
	assert_int_equal(profd_init(&options.known), -E2BIG);
	options.newer = 0;
	options.known.ring_bytes = 3000;
	assert_int_equal(profd_init(&options.known), -EINVAL);
	options.known.ring_bytes = 4096;
	options.known.max_threads = 1025;
	assert_int_equal(profd_init(&options.known), -EINVAL);
	options.known.max_threads = 0;
	assert_int_equal(profd_init(&options.known), 0);
}

TEST(the_environment_fills_in_what_options_leave_out)
{
	setenv("PROFD_RING_BYTES", "lots", 1);
	assert_int_equal(profd_init(NULL), -EINVAL);
	setenv("PROFD_RING_BYTES", "8Mjunk", 1);
	assert_int_equal(profd_init(NULL), -EINVAL);
	setenv("PROFD_RING_BYTES", "64 kib", 1);
	setenv("PROFD_MAX_THREADS", "9", 1);
	setenv("PROFD_CLOCK", "monotonic", 1);
	observer_start(0, 3, 0);
	assert_int_equal(observer.hello.ring_bytes, 65536);
	assert_int_equal(observer.hello.ring_count, 3);
	assert_int_equal(observer.hello.flags, SHM_HELLO_EAGER);
}

TEST(calls_before_attaching_do_nothing)
{
	profd_begin_kind(profd_name("a"), PROFD_KIND_USER);
	profd_step(1);
	profd_trigger("early");
	profd_shutdown();
	assert_int_equal(profd_span_begin(EVENT(.text = "b")), 0);
	assert_int_equal(profd_timer_add(profd_name("a"), 1), -ENOTCONN);
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	profd_end();
	assert_int_equal(profd_current_step(), 0);
	assert_string_equal(observer_listing(), "");
}

TEST(events_before_the_daemons_first_answer_are_kept)
{
	observer_listen();
	assert_int_equal(profd_init(NULL), 0);
	profd_begin(profd_name("first"));
	observer_accept();
	observer_want(PROFD_SOURCE_SPANS);
	profd_end();
	assert_string_equal(observer_listing(), "<first first>");
	assert_int_equal(observer.region->edges[0].ticks, observer.hello.attach_ticks);
}

TEST(a_daemon_may_come_late_go_and_come_back)
{
	assert_int_equal(profd_init(NULL), 0);
	assert_false(profd_recording(~0u));
	observer_listen();
	for (uint32_t connection = 1; connection <= 2; connection++) {
		observer_accept();
		assert_int_equal(observer.hello.connection, connection);
		assert_false(profd_recording(~0u));
		observer_want(PROFD_SOURCE_SPANS);
		profd_instant(profd_name("mark"));
		assert_string_equal(observer_listing(), "!mark");
		close(observer.socket);
		wait_until_off();
	}
}

TEST(shutting_down_detaches_and_keeps_what_was_recorded)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	profd_instant(profd_name("before"));
	profd_shutdown();
	profd_instant(profd_name("after"));
	for (char bell; recv(observer.socket, &bell, 1, 0) > 0;)
		continue;
	assert_true(observer.region->status.exited);
	assert_string_equal(observer_listing(), "!before");
}

TEST(metadata_starts_from_the_launcher_and_can_be_changed)
{
	clearenv();
	setenv("PROFD_RUNTIME_DIR", observer.dir, 1);
	setenv("TORCHELASTIC_RUN_ID", "none", 1);
	setenv("SLURM_JOB_ID", "77", 1);
	setenv("SLURM_PROCID", "0", 1);
	setenv("RANK", "3", 1);
	setenv("WORLD_SIZE", "many", 1);
	profd_set_metadata_text("command", "train");
	observer_start(0, 0, 0);
	assert_string_equal(observer_metadata(), "{\"command\": \"train\"}{\"job\": \"77\"}{\"rank\": 3}");

	static char large[SHM_METADATA_BYTES];
	memset(large, 'x', sizeof large - 1);
	assert_int_equal(profd_set_metadata_text("job", large), -ENOSPC);
	assert_int_equal(profd_set_metadata_text(large, "text"), -EINVAL);
	assert_int_equal(profd_set_metadata_text("command", NULL), 0);
	assert_int_equal(profd_set_rank(1, 2), 0);
	assert_string_equal(observer_metadata(), "{\"job\": \"77\"}{\"world_size\": 2}{\"rank\": 1}");
}

TEST(steps_and_timers_are_totalled_with_no_capture)
{
	observer_start(0, 0, 0);
	profd_set_step(100);
	for (int i = 0; i < 5; i++) {
		profd_loading_add(1);
		profd_step(8);
	}
	struct shm_statistics *statistics = &observer.region->statistics;
	assert_int_equal(profd_current_step(), 105);
	assert_int_equal(statistics->samples, 40);
	struct summary loading = shm_totals_read(&statistics->steps[SHM_LOADING_NS]);
	assert_true(loading.count == 4 && loading.mean == 1); /* the first step is start-up */

	struct profd_statistics timer = {.struct_size = offsetof(struct profd_statistics, mean_ns)};
	assert_int_equal(profd_timer_read(1, &timer), -ENOENT);
	for (profd_name_t name = 1; name <= SHM_TIMERS + 1; name++)
		assert_int_equal(profd_timer_add(name, 5), name <= SHM_TIMERS ? 0 : -ENOSPC);
	assert_int_equal(profd_timer_read(1, &timer), 0);
	assert_true(timer.count == 1 && timer.mean_ns == 0);
	assert_string_equal(observer_listing(), "");
}

TEST(a_schedule_opens_and_closes_on_the_exact_step)
{
	observer_start(0, 0, 0);
	profd_step(0);
	observer.control.slots[0] = (struct shm_slot){
		.id = 9,
		.mode = SHM_SLOT_STEPPED,
		.sources = PROFD_SOURCE_SPANS,
		.schedule = {.base = 2, .wait = 1, .warmup = 1, .active = 2, .repeat = 2},
	};
	observer_publish();
	for (int i = 0; i < 20; i++)
		profd_step(0);
	assert_string_equal(observer_listing(), "step[4,0] step[5,0] step[8,0] step[9,0]");
	assert_int_equal(observer.region->status.edges_written, 4);
	for (int i = 0; i < 4; i++) {
		assert_int_equal(observer.region->edges[i].type, i % 2 ? SHM_EDGE_CLOSE : SHM_EDGE_OPEN);
		assert_int_equal(observer.region->edges[i].step, 4 + 2 * i);
	}
}

static void prepare(void *calls, uint32_t sources)
{
	buffer_printf(calls, "prepare(%u) ", sources);
}

static void toggle(void *calls, uint32_t sources)
{
	buffer_printf(calls, "toggle(%u) ", sources);
}

static void flush(void *calls)
{
	buffer_add_text(calls, "flush ");
}

TEST(a_collector_warms_up_before_recording_and_flushes_before_it_is_released)
{
	static struct buffer calls;
	struct profd_collector collector = {sizeof collector, 0, &calls, prepare, toggle, flush, NULL};
	assert_int_equal(profd_add_collector(&collector), 0);
	observer_start(0, 0, PROFD_SOURCE_OPERATORS);
	observer_want(0);
	profd_shutdown();
	assert_string_equal(buffer_text(&calls), "prepare(2) toggle(2) toggle(0) flush prepare(0) ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_options_are_refused_and_a_newer_struct_is_not),
		cmocka_unit_test(the_environment_fills_in_what_options_leave_out),
		cmocka_unit_test(calls_before_attaching_do_nothing),
		cmocka_unit_test(events_before_the_daemons_first_answer_are_kept),
		cmocka_unit_test(a_daemon_may_come_late_go_and_come_back),
		cmocka_unit_test(shutting_down_detaches_and_keeps_what_was_recorded),
		cmocka_unit_test(metadata_starts_from_the_launcher_and_can_be_changed),
		cmocka_unit_test(steps_and_timers_are_totalled_with_no_capture),
		cmocka_unit_test(a_schedule_opens_and_closes_on_the_exact_step),
		cmocka_unit_test(a_collector_warms_up_before_recording_and_flushes_before_it_is_released),
	};
	return run_each_in_a_process(tests, COUNT_OF(tests));
}
