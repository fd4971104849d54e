/* The sheets of samples, and start-up, on traces small enough to work out by hand. */
#include "sampled_job.h"
#include "thread_states.h"

#define MS NS_PER_MS

enum {
	TRAINER = 1,
	WORKER = 2,
	WATCHER = 50,
	LOGGER = 51,
};

static const struct view_options plain;

/* A second of imports, and then two steps of 100 ms, with a thread that only waits and one that logs. */
static void write_trainer(struct script *s)
{
	script_rank(s, TRAINER, 0, "trainer", 1200 * MS);
	script_sample(s, TRAINER, "running", 0, 999, "main train.py 1;load " LIBRARY " 2");
	STEP(s, 0, 0, 1000 * MS);
	for (int64_t ms = 1000; ms < 1200; ms += 100) {
		SPAN(s, FORWARD, "forward", ms * MS, (ms + 60) * MS);
		SPAN(s, OPERATOR, "mm", (ms + 5) * MS, (ms + 45) * MS);
		for (int64_t at = ms - 1; at < ms + 39; at += 10)
			script_sample(s, TRAINER, "running", at, at + 10,
			              "main train.py 9;net net.py 4;linear " LIBRARY " 7");
		script_sample(s, TRAINER, "gil", ms + 39, ms + 49, "main train.py 9;net net.py 5");
		script_sample(s, LOGGER, "running", ms + 39, ms + 49, "log train.py 30");
		script_sample(s, TRAINER, "sleep", ms + 69, ms + 99, "main train.py 11;main train.py 11");
		script_sample(s, LOGGER, "lock", ms + 49, ms + 99, "log train.py 29");
		STEP(s, ms / 100 - 9, ms * MS, (ms + 100) * MS);
	}
	script_sample(s, WATCHER, "sleep", 0, 1200, "watch train.py 20");
}

static struct analysis *analyse_trainer(struct analysis_options options)
{
	struct script s = script_start();
	write_trainer(&s);
	options.samples = true;
	return analyse(&s, options);
}

TEST(a_function_has_its_own_time_and_that_of_its_calls)
{
	ANALYSED *analysis = analyse_trainer((struct analysis_options){0});
	assert_sheet(analysis, "samples", plain, "function line self total state",
	             "load 2 999 999 running, log 29 120 120 lock, linear 7 80 80 running, "
	             "main 1 60 1159 running, net 4 20 100 running");
	assert_sheet(analysis, "samples", (struct view_options){.sort = SORT_CPU_TOTAL, .limit = 1},
	             "function file place user", "main train.py train.py:1 1");
}

TEST(rows_split_by_line_stack_phase_state_and_span)
{
	ANALYSED *analysis = analyse_trainer((struct analysis_options){.sample_phases = 1 << PHASE_FORWARD});
	assert_sheet(
		analysis, "samples", (struct view_options){.samples_by.line = true}, "place self total",
		"lib/core.py:7 80 80, train.py:30 20 20, net.py:5 20 20, train.py:9 0 100, net.py:4 0 80");
	assert_sheet(analysis, "samples",
	             (struct view_options){.samples_by = {.stack = true, .stack_depth = 2}, .limit = 1},
	             "stack self", "linear (lib/core.py:7);net (net.py:4) 80");
	struct view_options by_place = {
		.samples_by = {.stack = true, .phase = true, .state = true, .span = true}};
	assert_sheet(analysis, "samples", by_place, "function phase state span",
	             "linear forward running mm, log forward running , net forward gil forward");
}

TEST(a_state_can_be_chosen)
{
	ANALYSED *analysis = analyse_trainer((struct analysis_options){.sample_states = 1 << THREAD_GIL});
	assert_sheet(analysis, "samples", plain, "function self_percent total", "net 100 20, main 0 20");
}

TEST(idle_threads_show_only_on_request)
{
	ANALYSED *analysis = analyse_trainer((struct analysis_options){0});
	assert_sheet(analysis, "threads", plain, "tid sampled", "1 1159, 51 120");
	assert_sheet(analysis, "threads", (struct view_options){.with_idle = true}, "tid idle",
	             "1 0, 51 0, 50 1");
	assert_sheet(analysis, "samples", (struct view_options){.with_idle = true, .limit = 1},
	             "function self", "watch 1200");
}

TEST(imports_and_the_interpreters_exit_show_only_on_request)
{
	struct script s = script_start();
	script_rank(&s, TRAINER, 0, "trainer", 2000 * MS);
	script_sample(&s, TRAINER, "running", 0, 900, "<module> train.py 1;<module> " LIBRARY " 2");
	script_sample(&s, TRAINER, "running", 900, 999, "<module> train.py 2;prepare train.py 5");
	STEP(&s, 0, 0, 1000 * MS);
	for (int64_t ms = 1000; ms < 1200; ms += 100) {
		script_sample(&s, TRAINER, "running", ms, ms + 60, "<module> train.py 3;net net.py 4");
		STEP(&s, ms / 100 - 9, ms * MS, (ms + 100) * MS);
	}
	script_sample(&s, TRAINER, "running", 1200, 1500, "finalize " LIBRARY " 9");
	script_sample(&s, TRAINER, "running", 1500, 2000, "[python]  0");
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.samples = true});
	assert_sheet(analysis, "samples", plain, "function self", "net 120, prepare 99, <module> 0");
	assert_sheet(analysis, "samples", (struct view_options){.with_idle = true, .limit = 3},
	             "function self", "<module> 900, [python] 500, finalize 300");
}

TEST(a_long_sample_is_shared_among_its_steps)
{
	struct number_range first = {1, 1};
	ANALYSED *analysis = analyse_trainer((struct analysis_options){.steps.ranges = {&first, 1, 1}});
	assert_sheet(analysis, "threads", (struct view_options){.with_idle = true}, "tid sampled",
	             "1 80, 51 60, 50 100");
}

TEST(the_hottest_functions_are_the_users_in_steady_steps)
{
	struct script s = script_start();
	write_trainer(&s);
	script_rank(&s, WORKER, 0, "loader worker 0", 1200 * MS);
	script_sample(&s, WORKER, "pipe", 1000, 1099, "loop train.py 3");
	SPAN(&s, LOADING, "fetch", 1100 * MS, 1175 * MS);
	script_sample(&s, WORKER, "sleep", 1100, 1170, "loop train.py 3;item data.py 8");
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.samples = true});
	assert_sheet(analysis, "hottest", plain, "place in per_step percent state library_call",
	             "net.py:4 main 50 50 running linear, data.py:8 worker 35 35 sleep , "
	             "train.py:11 main 30 30 sleep , train.py:30 thread 10 10 running ");
	assert_sheet(analysis, "hottest", (struct view_options){.limit = 1}, "percent line_percent", "50 40");
}

TEST(a_side_thread_is_not_hot_for_waiting_for_the_gil)
{
	struct script s = script_start();
	script_rank(&s, TRAINER, 0, "", 1000 * MS);
	script_sample(&s, TRAINER, "running", 0, 800, "main train.py 3");
	script_sample(&s, LOGGER, "gil", 0, 800, "log train.py 30");
	script_sample(&s, TRAINER, "gil", 800, 1000, "main train.py 3");
	script_sample(&s, LOGGER, "running", 800, 1000, "log train.py 30");
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.samples = true});
	assert_sheet(analysis, "hottest", plain, "function time", "main 1000, log 200");
}

TEST(a_native_thread_has_the_name_that_it_was_last_sampled_under)
{
	struct script s = script_start();
	script_rank(&s, TRAINER, 0, "", 1000 * MS);
	script_sample(&s, WATCHER, "running", 0, 10, "[python]  0");
	script_sample(&s, WATCHER, "running", 10, 1000, "[gloo_tcp_loop]  0");
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.samples = true});
	assert_sheet(analysis, "threads", plain, "tid thread", "50 gloo_tcp_loop");
}

TEST(a_main_thread_that_only_waits_is_not_idle)
{
	struct script s = script_start();
	script_rank(&s, TRAINER, 0, "", 1000 * MS);
	script_sample(&s, TRAINER, "lock", 0, 1000, "wait " LIBRARY " 3");
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.samples = true});
	assert_sheet(analysis, "hottest", plain, "function time percent state", "wait 1000 100 lock");
}

/* The steps take these many milliseconds, half of them in the forward pass. The list ends with 0. */
static struct analysis *analyse_steps(int64_t first_number, const int64_t *steps_ms)
{
	struct script s = script_start();
	script_rank(&s, TRAINER, 0, "trainer", 100000 * MS);
	int64_t now = 0;
	for (int64_t i = 0; steps_ms[i]; i++) {
		SPAN(&s, FORWARD, "forward", now, now + steps_ms[i] * MS / 2);
		RECORD(&s, STEP, 0, NULL, now + steps_ms[i] * MS, steps_ms[i] * MS, first_number + i, 10);
		now += steps_ms[i] * MS;
	}
	return analyse(&s, (struct analysis_options){0});
}

TEST(averages_leave_out_the_start_but_no_later_slow_step)
{
	ANALYSED *analysis = analyse_steps(0, (int64_t[]){4000, 900, 40, 40, 80, 40, 0});
	assert_sheet(analysis, "processes", plain, "steps steady_steps step_avg startup", "6 4 50 4900");
	assert_sheet(analysis, "step-times", plain, "avg max samples_per_second", "50 80 200");
	assert_sheet(analysis, "steps", plain, "startup", "1, 1, 0, 0, 0, 0");
	assert_sheet(analysis, "model", plain, "phase host_per_step host_max calls host_total",
	             "total 50 80 6 5100, loading 0 nan nan 0, forward 25 40 6 2550, backward 0 nan nan 0, "
	             "optimizer 0 nan nan 0, other 25 nan nan 2550");
}

TEST(a_lone_step_and_a_capture_of_a_running_job_have_no_start)
{
	ANALYSED *lone = analyse_steps(0, (int64_t[]){4000, 0});
	assert_sheet(lone, "processes", plain, "steady_steps step_avg", "1 4000");
	ANALYSED *running = analyse_steps(500, (int64_t[]){400, 40, 40, 0});
	assert_sheet(running, "processes", plain, "steady_steps step_avg", "3 160");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_function_has_its_own_time_and_that_of_its_calls),
		cmocka_unit_test(rows_split_by_line_stack_phase_state_and_span),
		cmocka_unit_test(a_state_can_be_chosen),
		cmocka_unit_test(idle_threads_show_only_on_request),
		cmocka_unit_test(imports_and_the_interpreters_exit_show_only_on_request),
		cmocka_unit_test(a_long_sample_is_shared_among_its_steps),
		cmocka_unit_test(the_hottest_functions_are_the_users_in_steady_steps),
		cmocka_unit_test(a_side_thread_is_not_hot_for_waiting_for_the_gil),
		cmocka_unit_test(a_native_thread_has_the_name_that_it_was_last_sampled_under),
		cmocka_unit_test(a_main_thread_that_only_waits_is_not_idle),
		cmocka_unit_test(averages_leave_out_the_start_but_no_later_slow_step),
		cmocka_unit_test(a_lone_step_and_a_capture_of_a_running_job_have_no_start),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
