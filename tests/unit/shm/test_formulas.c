/* Running totals and the schedule, against their plain definitions. */
#include "shm_layout.h"
#include "unit.h"

static void assert_near(double value, double expected, double share)
{
	if (!(value >= expected * (1 - share) && value <= expected * (1 + share)))
		fail_msg("%.17g is not within %g of %.17g", value, share, expected);
}

TEST(totals_give_mean_deviation_extremes_and_quantiles)
{
	static struct shm_totals totals;
	assert_int_equal(shm_totals_read(&totals).count, 0);
	for (int i = 0; i < 1000; i++)
		shm_totals_add(&totals, i * 7 % 1000 + 1);
	struct summary summary = shm_totals_read(&totals);
	assert_true(summary.count == 1000 && summary.min == 1 && summary.max == 1000);
	assert_near(summary.mean, 500.5, 1e-12);
	assert_near(summary.deviation * summary.deviation, (1000 * 1000 - 1) / 12.0, 1e-12);
	assert_near(summary.p50, 500, 0.032);
	assert_near(summary.p99, 990, 0.032);
}

TEST(large_nearly_equal_values_keep_their_deviation)
{
	static struct shm_totals totals;
	for (int i = 0; i < 1000; i++)
		shm_totals_add(&totals, 1e12 + i % 2 * 2);
	assert_near(shm_totals_read(&totals).deviation, 1, 1e-9);
}

TEST(values_beyond_the_buckets_are_counted)
{
	static struct shm_totals totals;
	for (int i = 0; i < 3; i++)
		shm_totals_add(&totals, i < 2 ? 0 : 1e30);
	struct summary summary = shm_totals_read(&totals);
	assert_true(summary.count == 3 && summary.min == 0 && summary.p50 == 0 && summary.max == 1e30);
}

/* One character a step: nothing, warm-up, or the window's number. */
static void assert_phases(struct schedule schedule, const char *expected)
{
	char phases[32] = {0};
	for (int64_t step = 0; expected[step]; step++) {
		struct schedule_window window;
		phases[step] = '.';
		if (schedule_find(&schedule, step, &window) && step >= window.warmup)
			phases[step] = (char)(step < window.begin ? 'w' : '0' + window.index);
	}
	assert_string_equal(phases, expected);
}

TEST(schedules_follow_torchs_formula)
{
	assert_phases((struct schedule){.wait = 1, .warmup = 1, .active = 2}, ".w11.w22.w33");
	assert_phases((struct schedule){.base = 3, .active = 2, .repeat = 2}, "...1122....");
	assert_phases((struct schedule){.wait = 2, .active = 1, .skip_first = 3}, ".....1..2");
	assert_phases((struct schedule){.wait = 2, .active = 1, .skip_first = 3, .skip_first_wait = 1},
	              "...1..2..3");
	assert_phases((struct schedule){.wait = 1}, "....");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(totals_give_mean_deviation_extremes_and_quantiles),
		cmocka_unit_test(large_nearly_equal_values_keep_their_deviation),
		cmocka_unit_test(values_beyond_the_buckets_are_counted),
		cmocka_unit_test(schedules_follow_torchs_formula),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
