/* Steps, phases and collectives, on traces small enough to work out by hand. */
#include <stdio.h>

#include "analysed.h"
#include "files.h"

TEST(a_step_lasts_until_its_kernels_end)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", 1000000);
	SPAN(&s, LOADING, "load", 0, 20000);
	CALL(&s, "cudaLaunchKernel", 30000, 31000, 1, 1, TRACE_CALL_LAUNCHES);
	CALL(&s, "cudaLaunchKernel", 32000, 33000, 2, 1, TRACE_CALL_LAUNCHES);
	CALL(&s, "cudaLaunchKernel", 34000, 35000, 3, 1, TRACE_CALL_LAUNCHES);
	KERNEL(&s, "ampere_s16816gemm", 40000, 60000, 1, 7);
	KERNEL(&s, "ncclKernel_AllReduce", 50000, 70000, 2, 8);
	KERNEL(&s, "add", 120000, 130000, 3, 7);
	STEP(&s, 0, 0, 100000);
	SPAN(&s, LOADING, "load", 100000, 140000);
	CALL(&s, "cudaDeviceSynchronize", 150000, 151000, 4, 1, 0);
	STEP(&s, 1, 100000, 200000);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});

	const double *first = step_values(analysis, 0, 0), *second = step_values(analysis, 0, 1);
	assert_sum(first[STEP_DURATION], 130000);
	assert_sum(first[STEP_KERNEL], 30000);
	assert_sum(first[STEP_COMMUNICATION], 10000);
	assert_sum(first[STEP_RUNTIME], 3000);
	assert_sum(first[STEP_DATA_LOADING], 40000);
	assert_sum(first[STEP_OTHER], 47000);
	assert_sum(first[STEP_HOST_PHASE + PHASE_LOADING], 20000);
	assert_sum(first[STEP_OVERLAP], 10000);
	assert_sum(first[STEP_EXPOSED], 10000);
	assert_sum(first[STEP_IDLE_HOST], 31000);
	assert_sum(first[STEP_IDLE_KERNEL], 9000);
	assert_sum(first[STEP_IDLE_OTHER], 50000);
	assert_sum(first[STEP_TENSOR_CORE], 20000);
	assert_sum(first[STEP_LAUNCH_DELAY], 9000 + 17000 + 85000);
	assert_sum(second[STEP_DURATION], 70000);
	assert_sum(second[STEP_DATA_LOADING], 10000);
	assert_sum(second[STEP_HOST_PHASE + PHASE_LOADING], 40000);
	assert_sum(second[STEP_SYNC], 1000);
	assert_int_equal(analysis->processes.items[0]->counted_steps, 2);
}

TEST(hundreds_of_kernels_may_run_at_once)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "", 10000);
	for (int64_t i = 0; i < 300; i++)
		KERNEL(&s, "spin", i, i == 255 ? 5000 : 1000 - i, 0, i);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	assert_sum(analysis->processes.items[0]->devices.items[0].busy_ns, 5000);
}

TEST(only_whole_steps_and_spans_are_averaged)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", 1000);
	SPAN(&s, USER, "epoch", 90, 990);
	RECORD(&s, STEP, 0, NULL, 100, 100, 4, 0, TRACE_CUT);
	STEP(&s, 5, 100, 300);
	STEP(&s, 6, 300, 700);
	SPAN(&s, FORWARD, "work", 110, 150);
	BEGIN(&s, FORWARD, "work", 995);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});

	const struct analysis_process *process = analysis->processes.items[0];
	assert_int_equal(process->steps.count, 3);
	assert_sum(analysis_mean(process, STEP_DURATION), 300);
	assert_sum(analysis_mean(process, STEP_CPU_EXECUTION), 20);
	assert_sum(process->phases[PHASE_FORWARD].calls, 1);
	assert_sum(group_named(analysis, "work")->host_ns.total, 40);
	assert_sum(group_named(analysis, "work")->partial, 1);
}

TEST(with_no_steps_the_recording_is_one)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "", 1000);
	SPAN(&s, LOADING, "read", 100, 200);
	SPAN(&s, USER, "solve", 300, 600);
	SPAN(&s, COMMUNICATION, "exchange", 400, 500);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});

	const struct analysis_process *process = analysis->processes.items[0];
	assert_false(process->helper);
	assert_sum(analysis_mean(process, STEP_DURATION), 500);
	assert_sum(analysis_mean(process, STEP_COMPUTATION), 200);
	assert_sum(analysis_mean(process, STEP_EXPOSED), 100);
	assert_sum(analysis_mean(process, STEP_HOST_PHASE + PHASE_OTHER), 400);
}

TEST(the_outermost_phase_holds_except_in_a_closure)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", 2000);
	SPAN(&s, LOADING, "load", 0, 100);
	SPAN(&s, FORWARD, "transform", 10, 50);
	SPAN(&s, OPTIMIZER, "step", 100, 1050);
	SPAN(&s, FORWARD, "model", 200, 400);
	SPAN(&s, FORWARD, "DDP", 210, 390);
	SPAN(&s, GC, "Python GC", 220, 250);
	SPAN(&s, BACKWARD, "backward", 400, 700);
	STEP(&s, 5, 0, 1000);
	STEP(&s, 6, 1000, 1100);
	s.lane = 2;
	script_thread(&s, 9);
	SPAN(&s, OPERATOR, "autograd::engine::evaluate_function: MmBackward0", 450, 600);
	CALL(&s, "cudaLaunchKernel", 460, 470, 1, 9, TRACE_CALL_LAUNCHES);
	KERNEL(&s, "gemm", 480, 555, 1, 7);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});

	const double *values = step_values(analysis, 0, 0);
	const int64_t expected[PHASE_COUNT] = {100, 200, 300, 400, 0};
	for (int phase = 0; phase < PHASE_COUNT; phase++)
		assert_sum(values[STEP_HOST_PHASE + phase], expected[phase]);
	assert_sum(values[STEP_GC], 30);
	assert_sum(values[STEP_DEVICE_PHASE + PHASE_BACKWARD], 75);
	assert_sum(step_values(analysis, 0, 1)[STEP_HOST_PHASE + PHASE_OPTIMIZER], 50);
	const struct analysis_phase_spans *phases = analysis->processes.items[0]->phases;
	assert_sum(phases[PHASE_FORWARD].calls, 1);
	assert_sum(phases[PHASE_BACKWARD].device_ns.max, 75);
	assert_sum(phases[PHASE_OPTIMIZER].host_ns.total, 450);
}

TEST(clearing_gradients_is_the_optimizers_time_but_no_call_of_it)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", 2000);
	SPAN(&s, OPTIMIZER, "Optimizer.zero_grad#SGD.zero_grad", 0, 10);
	SPAN(&s, OPTIMIZER, "Optimizer.step#SGD.step", 600, 1000);
	STEP(&s, 5, 0, 1000);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	assert_sum(step_values(analysis, 0, 0)[STEP_HOST_PHASE + PHASE_OPTIMIZER], 410);
	const struct analysis_phase_spans *updates = &analysis->processes.items[0]->phases[PHASE_OPTIMIZER];
	assert_sum(updates->calls, 1);
	assert_sum(updates->host_ns.min, 400);
}

TEST(a_prefetching_thread_counts_only_while_nothing_else_runs)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", 1000);
	SPAN(&s, FORWARD, "model", 0, 70);
	STEP(&s, 0, 0, 100);
	s.lane = 2;
	script_thread(&s, 9);
	SPAN(&s, LOADING, "prefetch", 10, 90);
	SPAN(&s, OPERATOR, "aten::stack", 75, 85);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	assert_sum(step_values(analysis, 0, 0)[STEP_CPU_EXECUTION], 70);
	assert_sum(step_values(analysis, 0, 0)[STEP_DATA_LOADING], 20);
	assert_sum(step_values(analysis, 0, 0)[STEP_HOST_PHASE + PHASE_LOADING], 0);
}

TEST(an_operator_that_waits_for_a_collective_does_not_hide_it)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "trainer", 1000);
	/* A hook waits from 10 to 50. */
	SPAN(&s, OPERATOR, "c10d::_allgather_base_", 10, 12);
	SPAN(&s, USER, "FSDP::all_gather", 8, 50);
	SPAN(&s, OPERATOR, "autograd::engine::evaluate_function: MmBackward0", 0, 100);
	STEP(&s, 0, 0, 100);
	/* A function waits from 110 to 130, and then computes beside its collective. */
	SPAN(&s, OPERATOR, "aten::empty", 111, 112);
	SPAN(&s, OPERATOR, "c10d::allreduce_", 110, 115);
	SPAN(&s, OPERATOR, "aten::mm", 130, 140);
	SPAN(&s, OPERATOR, "Reduce", 100, 200);
	STEP(&s, 1, 100, 200);
	SPAN(&s, OPERATOR, "aten::mm", 200, 240);
	SPAN(&s, OPERATOR, "_c10d_functional::wait_tensor", 240, 270);
	STEP(&s, 2, 200, 300);
	/* Handing the collective over is no computation either. */
	SPAN(&s, OPERATOR, "c10d::allreduce_", 305, 350);
	STEP(&s, 3, 300, 400);
	s.lane = 2;
	script_thread(&s, 9);
	for (int64_t step_ns = 0; step_ns < 400; step_ns += 100)
		SPAN(&s, COMMUNICATION, "gloo:all_reduce", step_ns + 10, step_ns + 70);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});

	const double exposed[] = {40, 20, 30, 60};
	for (size_t step = 0; step < COUNT_OF(exposed); step++) {
		assert_sum(step_values(analysis, 0, step)[STEP_EXPOSED], exposed[step]);
		assert_sum(step_values(analysis, 0, step)[STEP_OVERLAP], 60 - exposed[step]);
	}
}

static void all_reduce(struct script *s, int64_t sequence, int64_t begin, int64_t end)
{
	if (sequence >= 0)
		pack_int(&s->packed, "Seq", sequence);
	pack_int(&s->packed, "In msg nelems", 10);
	pack_text(&s->packed, "dtype", "BFloat16");
	SPAN(s, COMMUNICATION, "gloo:all_reduce", begin, end);
}

/* Rank 0 alone has one before the step, which must not shift the pairs. */
static void check_waiting(bool numbered)
{
	struct script s = script_start();
	for (int64_t rank = 0; rank < 2; rank++) {
		script_rank(&s, rank + 1, rank, "trainer", 2000);
		if (rank == 0)
			all_reduce(&s, numbered ? 6 : -1, 10, 90);
		all_reduce(&s, numbered ? 7 : -1, rank ? 500 : 200, 520);
		all_reduce(&s, numbered ? 8 : -1, rank ? 600 : 650, 700);
		SPAN(&s, COMMUNICATION, "gloo:recv", 800, rank ? 900 : 810);
		STEP(&s, 3, 100, 1000);
	}
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	assert_sum(step_values(analysis, 0, 0)[STEP_WAITING], 300);
	assert_sum(step_values(analysis, 1, 0)[STEP_WAITING], 50);
	assert_sum(step_values(analysis, 1, 0)[STEP_KEPT_WAITING], 300);
	const struct analysis_collective *sums = analysis->processes.items[0]->collectives.items;
	assert_sum(sums->calls, 3);
	assert_sum(sums->bytes, 60);
	assert_sum(sums->matched, 2);
	assert_sum(sums->transfer_ns, 70);
	assert_sum(sums->arrived_last, 1);
}

TEST(collectives_pair_by_number_or_by_place_in_the_step)
{
	check_waiting(true);
	check_waiting(false);
}

TEST(workers_follow_their_trainers_steps)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "loader worker 0", 1000);
	SPAN(&s, LOADING, "fetch", 10, 90);
	SPAN(&s, LOADING, "fetch", 110, 140);
	script_rank(&s, 2, 0, "trainer", 1000);
	STEP(&s, 0, 0, 100);
	STEP(&s, 1, 100, 200);
	struct number_range second = {1, 1};
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.steps.ranges = {&second, 1, 1}});

	assert_int_equal(analysis->processes.items[0]->steps.count, 1);
	assert_sum(analysis_mean(analysis->processes.items[0], STEP_DATA_LOADING), 0);
	assert_true(analysis->processes.items[1]->helper);
	assert_sum(group_named(analysis, "fetch")->host_ns.total, 30);
}

TEST(windows_of_one_process_are_joined_in_time_order)
{
	int fds[2];
	char paths[2][32];
	for (int64_t i = 0; i < 2; i++) {
		struct script s = script_start();
		script_rank(&s, 1, 0, "trainer", 1000);
		STEP(&s, 9 - i, 500 - 400 * i, 600 - 300 * i);
		fds[i] = script_finish(&s);
		snprintf(paths[i], sizeof paths[i], "/proc/self/fd/%d", fds[i]);
	}
	struct error err;
	AUTO_TRACE struct trace *trace = NULL;
	AUTO_ANALYSIS struct analysis *analysis = NULL;
	assert_int_equal(trace_open((const char *[]){paths[0], paths[1]}, 2, &trace, &err), 0);
	assert_int_equal(analysis_run(trace, &(struct analysis_options){0}, &analysis, &err), 0);
	assert_int_equal(analysis->processes.count, 1);
	assert_int_equal(analysis->processes.items[0]->steps.items[0].number, 8);
	assert_sum(analysis_mean(analysis->processes.items[0], STEP_DURATION), 150);
	fd_close(&fds[0]);
	fd_close(&fds[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_step_lasts_until_its_kernels_end),
		cmocka_unit_test(hundreds_of_kernels_may_run_at_once),
		cmocka_unit_test(only_whole_steps_and_spans_are_averaged),
		cmocka_unit_test(with_no_steps_the_recording_is_one),
		cmocka_unit_test(the_outermost_phase_holds_except_in_a_closure),
		cmocka_unit_test(clearing_gradients_is_the_optimizers_time_but_no_call_of_it),
		cmocka_unit_test(a_prefetching_thread_counts_only_while_nothing_else_runs),
		cmocka_unit_test(an_operator_that_waits_for_a_collective_does_not_hide_it),
		cmocka_unit_test(collectives_pair_by_number_or_by_place_in_the_step),
		cmocka_unit_test(workers_follow_their_trainers_steps),
		cmocka_unit_test(windows_of_one_process_are_joined_in_time_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
