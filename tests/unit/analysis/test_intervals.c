/* The unions and overlaps of random intervals, against a count of single nanoseconds. */
#include "analysed.h"
#include "chance.h"

enum {
	ROUNDS = 200,
	STEPS = 3,
	STEP_NS = 200,
	END_NS = STEPS * STEP_NS
};

/* In the order in which they claim an instant. */
enum {
	COMPUTING,
	COPYING,
	SETTING,
	COMMUNICATING,
	CALLING,
	LOADING,
	OPERATING,
	IDLE
};

static unsigned active[END_NS];

static void add_interval(struct script *s, int what, uint64_t begin, uint64_t end)
{
	for (uint64_t ns = begin; ns < end; ns++)
		active[ns] |= 1 << what;
	s->lane = what == OPERATING ? 2 : 1;
	if (what == LOADING)
		SPAN(s, LOADING, "load", begin, end);
	else if (what == OPERATING)
		SPAN(s, OPERATOR, "op", begin, end);
	else if (what == CALLING)
		CALL(s, "cudaGetDevice", begin, end, 1 + begin * END_NS + end, 1, 0);
	else
		RECORD(s, ACTIVITY, what == COMMUNICATING ? TRACE_ACTIVITY_KERNEL : what,
		       what == COMMUNICATING ? "ncclKernel" : "work", begin, end - begin, 0, 0,
		       chance_below(3));
}

static struct analysis *random_analysis(void)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", END_NS);
	for (uint64_t step = 0; step < STEPS; step++)
		STEP(&s, step, step * STEP_NS, (step + 1) * STEP_NS);
	s.lane = 2;
	script_thread(&s, 2);
	memset(active, 0, sizeof active);
	add_interval(&s, COMPUTING, 300, 301);
	/* Often on a coarse grid, so that edges meet. */
	uint64_t grid = chance_below(2) ? 1 : 20;
	for (uint64_t left = chance_below(40); left > 0; left--) {
		uint64_t begin = chance_below(END_NS / grid) * grid,
			 end = begin + chance_below(100 / grid) * grid;
		add_interval(&s, (int)chance_below(IDLE), begin, MIN(end, END_NS));
	}
	return analyse(&s, (struct analysis_options){0});
}

static int64_t count(int64_t begin, int64_t end, unsigned all, unsigned none)
{
	int64_t sum = 0;
	for (int64_t ns = begin; ns < end; ns++)
		sum += (active[ns] & all) == all && !(active[ns] & none);
	return sum;
}

static void check_step(const struct analysis_step *step)
{
	const double *values = step->values;
	int64_t begin = step->begin_ns, end = step->end_ns;
	for (int what = COMPUTING; what <= IDLE; what++)
		assert_sum(values[STEP_KERNEL + what],
		           count(begin, end, what == IDLE ? 0 : 1 << what, (1 << what) - 1));
	assert_sum(values[STEP_DURATION], end - begin);
	assert_sum(values[STEP_COLLECTIVES], count(begin, end, 1 << COMMUNICATING, 0));
	assert_sum(values[STEP_OVERLAP], count(begin, end, 1 << COMMUNICATING | 1 << COMPUTING, 0));
	assert_sum(values[STEP_EXPOSED], count(begin, end, 1 << COMMUNICATING, 1 << COMPUTING));
	assert_sum(values[STEP_IDLE_HOST] + values[STEP_IDLE_KERNEL] + values[STEP_IDLE_OTHER],
	           count(begin, end, 0, (1 << CALLING) - 1));
}

TEST(breakdowns_overlaps_and_idle_time_equal_a_naive_count)
{
	for (int round = 0; round < ROUNDS; round++) {
		ANALYSED *analysis = random_analysis();
		const struct analysis_process *process = analysis->processes.items[0];
		const struct analysis_device *device = process->devices.items;
		assert_int_equal(process->steps.count, STEPS);
		ARRAY_EACH (step, &process->steps)
			check_step(step);
		assert_sum(device->busy_ns, END_NS - count(0, END_NS, 0, (1 << CALLING) - 1));
		assert_sum(device->compute_ns, count(0, END_NS, 1 << COMPUTING, 0));
		assert_sum(device->communication_ns, count(0, END_NS, 1 << COMMUNICATING, 0));
		assert_sum(device->overlap_ns, count(0, END_NS, 1 << COMMUNICATING | 1 << COMPUTING, 0));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(breakdowns_overlaps_and_idle_time_equal_a_naive_count),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
