/* Resident memory, read once in each of 200 steps of 100 ms. */
#include "located_job.h"

enum {
	STEPS = 200
};

typedef double mebibytes_at(int step);

static void write_readings(struct script *s, mebibytes_at *mebibytes)
{
	for (int step = 0; step < STEPS; step++)
		script_level(s, "process.anonymous", 100 * step + 50, MIB * mebibytes(step));
}

static struct script job_holding(mebibytes_at *mebibytes, double limit_mebibytes, int loading_ms)
{
	struct script s = script_start();
	script_rank_of(&s, 0, 1, "exited", 100 * STEPS + 1);
	for (int step = 0; step < STEPS; step++) {
		SPAN(&s, LOADING, "load", AT(100 * step), AT(100 * step + loading_ms));
		STEP(&s, step, AT(100 * step), AT(100 * step + 100));
	}
	write_readings(&s, mebibytes);
	script_level(&s, "cgroup.memory", 100 * STEPS - 50, MIB * mebibytes(STEPS - 1));
	script_level(&s, "cgroup.memory_limit", 50, MIB * limit_mebibytes);
	return s;
}

static void assert_growth(mebibytes_at *mebibytes, const char *expected, const char *quoted)
{
	struct script s = job_holding(mebibytes, 100000, 1);
	assert_causes(&s, expected, quoted);
}

static double leak(int step)
{
	return 602 + 2 * step;
}

static double fast_leak(int step)
{
	return 602 + 20 * step;
}

static double leak_under_activations(int step)
{
	return leak(step) + 150 * (step * 7 % 3);
}

static double leak_after_warm_up(int step)
{
	return step < 40 ? 100 * step : 4000 + leak(step);
}

static double warm_up(int step)
{
	return 500 + 400 * log(1 + step);
}

static double cache(int step)
{
	return 500 + 5 * MIN(step, 170);
}

static double sawtooth(int step)
{
	return 500 + 10 * (step % 30);
}

static double flat(__attribute__((unused)) int step)
{
	return 500;
}

TEST(a_leak_needs_no_option)
{
	assert_growth(leak, "memory_growth 0", "Host memory grows by 2.00 MiB per step");
	assert_growth(leak_under_activations, "memory_growth 0", NULL);
	assert_growth(leak_after_warm_up, "memory_growth 0", "grows by 2.00 MiB");
}

TEST(a_leak_is_seen_though_the_steps_get_slower)
{
	struct script s = script_start();
	s.process = RANK_PID;
	int ms = 0;
	for (int step = 0; step < STEPS; step++) {
		int end_ms = ms + (step < STEPS * 3 / 4 ? 100 : 400);
		STEP(&s, step, AT(ms), AT(end_ms));
		for (; ms < end_ms; ms += 100)
			script_level(&s, "process.anonymous", ms + 50, MIB * leak(step));
	}
	script_rank_of(&s, 0, 1, "exited", ms + 1);
	assert_causes(&s, "outlier_steps 0; memory_growth 0", "grows by 2.00 MiB");
}

TEST(memory_that_levels_off_is_no_leak)
{
	assert_growth(warm_up, "", NULL);
	assert_growth(cache, "", NULL);
	assert_growth(sawtooth, "", NULL);
}

TEST(a_leak_comes_first_only_if_the_limit_is_near)
{
	struct script s = job_holding(leak, 100000, 60);
	assert_causes(&s, "input_bound 0; memory_growth 0", NULL);
	s = job_holding(leak, 1201, 60);
	assert_causes(&s, "memory_growth 0; input_bound 0", "full within 100 steps, or 10.0 s");
}

TEST(a_worker_may_be_the_one_that_leaks)
{
	struct script s = job_holding(flat, 100000, 1);
	stay(&s, "running", 0, 100 * STEPS, "train t.py 9");
	script_worker(&s, 0, 0, "exited", 100 * STEPS);
	write_readings(&s, leak);
	stay(&s, "running", 0, 100 * STEPS, "__getitem__ data.py 4");
	assert_causes(&s, "memory_growth 0 __getitem__:4", "Loader worker 0 held");
}

/* Steps that train at line 5, and call the model once more at `extra_line` unless that is 0. */
static struct script job_calling_its_model(int extra_line)
{
	struct script s = script_start();
	script_rank_of(&s, 0, 1, "exited", 100 * STEPS + 1);
	AUTO_FREE char *extra = xasprintf("train t.py %d;forward m.py 2", extra_line ?: 5);
	for (int step = 0; step < STEPS; step++) {
		int ms = 100 * step;
		SPAN(&s, FORWARD, "forward", AT(ms), AT(ms + 20));
		SPAN(&s, OPERATOR, "aten::mm", AT(ms), AT(ms + 20));
		stay(&s, "running", ms, ms + 19, extra);
		SPAN(&s, FORWARD, "forward", AT(ms + 20), AT(ms + 50));
		SPAN(&s, OPERATOR, "aten::mm", AT(ms + 20), AT(ms + 50));
		stay(&s, "running", ms + 19, ms + 49, "train t.py 5;forward m.py 2");
		SPAN(&s, BACKWARD, "backward", AT(ms + 50), AT(ms + 100));
		SPAN(&s, OPERATOR, "aten::mm", AT(ms + 50), AT(ms + 100));
		stay(&s, "running", ms + 49, ms + 99, "train t.py 7");
		STEP(&s, step, AT(ms), AT(ms + 100));
	}
	write_readings(&s, fast_leak);
	return s;
}

TEST(kept_graphs_are_put_first_at_the_call_that_no_backward_pass_follows)
{
	struct script s = job_calling_its_model(9);
	assert_causes(&s, "memory_growth 0 train:9 train:5", "whose result may be kept");
	s = job_calling_its_model(3);
	assert_causes(&s, "memory_growth 0 train:3 train:5", NULL);
	s = job_calling_its_model(0);
	assert_causes(&s, "memory_growth 0 train:5", NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leak_needs_no_option),
		cmocka_unit_test(a_leak_is_seen_though_the_steps_get_slower),
		cmocka_unit_test(memory_that_levels_off_is_no_leak),
		cmocka_unit_test(a_leak_comes_first_only_if_the_limit_is_near),
		cmocka_unit_test(a_worker_may_be_the_one_that_leaks),
		cmocka_unit_test(kept_graphs_are_put_first_at_the_call_that_no_backward_pass_follows),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
