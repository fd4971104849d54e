/* Causes within the training of one process, from its samples. A healthy step takes 60 ms. */
#include "acted_job.h"

#define TOKENIZE LOOP ";get_batch train.py 30;tokenize train.py 10"

EXTRA(tokenizes)
{
	in_python(actor, 40, TOKENIZE ";tokenize.<locals>.<genexpr> train.py 10");
}

EXTRA(dumps_json)
{
	in_python(actor, 40, LOOP ";dumps " STDLIB "json/__init__.py 200;encode " STDLIB "json/encoder.py 9");
}

TEST(python_that_slows_every_step_is_named_at_its_line)
{
	assert_acted(tokenizes, "python_bound tokenize:10", "\"share_percent\": 40");
	assert_acted(tokenizes, "python_bound tokenize:10", "\"function\": \"get_batch\"");
	assert_acted(dumps_json, "python_bound train:50", "\"call\": \"dumps (");
}

TEST(without_operators_the_gil_tells_python_from_native_code)
{
	ACTOR(slow);
	ACTOR(healthy);
	slow.without_operators = healthy.without_operators = true;
	assert_causes(act(&slow, tokenizes), "python_bound tokenize:10", NULL);
	assert_causes(act(&healthy, NULL), "", NULL);
}

#define GENERATE LOOP ";generate " STDLIB "site-packages/models/core.py 5"

EXTRA(runs_a_small_model_of_a_library)
{
	for (int i = 0; i < 6; i++) {
		in_python(actor, 10, GENERATE);
		in_operator(actor, 10, GENERATE);
	}
}

TEST(a_frameworks_python_between_its_operators_is_healthy)
{
	assert_acted(runs_a_small_model_of_a_library, "",
	             "\"hottest\": [{\"file\": \"train.py\", \"line\": 50");
}

EXTRA(loops_over_elements)
{
	for (int i = 0; i < 6; i++) {
		int64_t tick_ns = AT(actor->now_ms + TICK_MS);
		for (int call = 0; call < 500; call++)
			SPAN(&actor->script, OPERATOR, "aten::select", tick_ns - 10000 * (call + 1),
			     tick_ns - 10000 * call);
		in_state(actor, "running", 10, LOOP ";mask train.py 40");
		in_python(actor, 10, LOOP ";mask train.py 40");
	}
}

TEST(a_loop_over_tiny_operators_is_python_bound)
{
	assert_acted(loops_over_elements, "python_bound mask:40", "operators on whole tensors");
	/* The two add up to the step of 180 ms, so the tiny operators count once. */
	assert_acted(loops_over_elements, "python_bound mask:40",
	             "135 ms per step; larger operators take 45.0 ms");
}

EXTRA(posts)
{
	if (actor->step % 4 == 0)
		in_state(actor, "socket", 120, LOOP ";report train.py 70;recv " STDLIB "socket.py 700");
}

EXTRA(stalls_once)
{
	if (actor->step == 20)
		in_state(actor, "sleep", 2000, LOOP ";retry train.py 75");
}

TEST(a_wait_that_comes_back_is_blocked_and_a_single_one_is_an_outlier)
{
	assert_acted(posts, "blocked report:70", "waits for the network in 'report'");
	assert_acted(stalls_once, "outlier_steps retry:75", NULL);
}

EXTRA(sorts_a_growing_list)
{
	in_python(actor, 10 * (actor->step / 4), LOOP ";median train.py 60");
}

static void slow_down_everywhere(struct actor *actor, int64_t ms)
{
	SPAN_FOR(actor, FORWARD, "Forward#Net", ms);
	in_operator(actor, ms, MODEL);
	SPAN_FOR(actor, BACKWARD, "Backward", ms);
	in_operator(actor, ms, LOOP);
}

EXTRA(drifts)
{
	slow_down_everywhere(actor, 10 + 10 * ((actor->step - 1) / 10));
}

EXTRA(gets_longer_inputs)
{
	slow_down_everywhere(actor, 10 + 20 * ((actor->step - 1) / 10));
}

EXTRA(fills_a_queue)
{
	in_state(actor, "lock", actor->step > 7 ? 40 : 0, LOOP ";put train.py 61");
}

TEST(a_cost_that_levels_off_early_is_no_slowdown)
{
	assert_acted(fills_a_queue, "blocked put:61", NULL);
}

TEST(a_slowdown_is_named_at_the_function_that_grew)
{
	assert_acted(sorts_a_growing_list, "slowdown median:60", NULL);
	assert_acted(drifts, "", "speed may drift");
	assert_acted(gets_longer_inputs, "slowdown train:50 forward:20", NULL);
}

EXTRA(leaks_fresh_pages)
{
	script_level(&actor->script, "process.anonymous", actor->now_ms,
	             (400 + 20.0 * (double)actor->step) * MIB);
	in_python(actor, 40, LOOP ";keep train.py 65");
}

TEST(the_time_that_a_leak_takes_shows_its_line)
{
	assert_acted(leaks_fresh_pages, "memory_growth keep:65", NULL);
}

static void tokenize_beside_gpu(struct actor *actor, int64_t kernel_ms)
{
	uint64_t id = (uint64_t)actor->step + 1;
	CALL(&actor->script, "cudaLaunchKernel", AT(actor->now_ms), AT(actor->now_ms) + 1000, id, RANK_PID,
	     0);
	KERNEL(&actor->script, "gemm", AT(actor->now_ms) + 1000, AT(actor->now_ms + kernel_ms), id, 7);
	in_python(actor, 200, TOKENIZE);
	id += 1000;
	CALL(&actor->script, "cudaLaunchKernel", AT(actor->now_ms), AT(actor->now_ms) + 1000, id, RANK_PID,
	     0);
	KERNEL(&actor->script, "gemm", AT(actor->now_ms) + 1000, AT(actor->now_ms + 60), id, 7);
}

EXTRA(gpu_hides_it)
{
	tokenize_beside_gpu(actor, 200);
}

EXTRA(gpu_waits_for_it)
{
	tokenize_beside_gpu(actor, 70);
}

TEST(host_time_costs_only_while_the_gpu_waits)
{
	assert_acted(gpu_hides_it, "", NULL);
	assert_acted(gpu_waits_for_it, "python_bound tokenize:10", "\"share_percent\": 50");
}

EXTRA(tokenizes_beside_an_unrecorded_gpu)
{
	sample_stretch(actor, OTHER_TID, "pipe", 0, 10, "[cuda-EvtHandlr]  0");
	in_python(actor, 20, TOKENIZE);
}

EXTRA(tokenizes_beside_a_busy_autograd)
{
	sample_stretch(actor, OTHER_TID, "running", 0, 10, "[pt_autograd_0]  0");
	in_python(actor, 20, TOKENIZE);
}

EXTRA(tokenizes_beside_an_autograd_that_only_starts)
{
	sample_stretch(actor, OTHER_TID, actor->step ? "lock" : "running", 0, 20, "[pt_autograd_0]  0");
	in_python(actor, 20, TOKENIZE);
}

TEST(a_thread_of_autograd_shows_a_gpu_only_if_it_works)
{
	assert_acted(tokenizes_beside_a_busy_autograd, "", "record with the source gpu");
	assert_acted(tokenizes_beside_an_autograd_that_only_starts, "python_bound tokenize:10", NULL);
}

TEST(what_is_held_back_is_mentioned_with_what_to_record)
{
	assert_acted(tokenizes_beside_an_unrecorded_gpu, "", "record with the source gpu");

	ACTOR(unsampled);
	unsampled.without_samples = true;
	assert_causes(act(&unsampled, tokenizes), "", "does not say what 40% of the time went into");

	ACTOR(fleeting);
	fleeting.without_samples = true;
	while (fleeting.step < 3) {
		in_python(&fleeting, 2, TOKENIZE);
		end_step(&fleeting);
	}
	assert_causes(end_acting(&fleeting), "", "too short for samples; record for longer");

	ACTOR(brief);
	while (brief.step < 3) {
		tokenizes(&brief);
		run_model(&brief);
		end_step(&brief);
	}
	assert_causes(end_acting(&brief), "", "few samples; record for longer");
}

TEST(a_program_that_marks_its_own_phases_may_wait_in_them)
{
	ACTOR(actor);
	while (actor.step < 20) {
		SPAN_FOR(&actor, FORWARD, "forward", 50);
		in_state(&actor, "sleep", 50, "[trainer]  0");
		end_step(&actor);
	}
	assert_causes(end_acting(&actor), "", NULL);
}

TEST(the_slow_first_step_of_a_later_capture_is_not_judged)
{
	ACTOR(actor);
	actor.step = 500;
	in_state(&actor, "sleep", 2000, LOOP);
	while (actor.step < 521) {
		run_model(&actor);
		end_step(&actor);
	}
	assert_causes(end_acting(&actor), "", "\"steps\": 20, \"step_ns\": 60000000");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(python_that_slows_every_step_is_named_at_its_line),
		cmocka_unit_test(without_operators_the_gil_tells_python_from_native_code),
		cmocka_unit_test(a_frameworks_python_between_its_operators_is_healthy),
		cmocka_unit_test(a_loop_over_tiny_operators_is_python_bound),
		cmocka_unit_test(a_wait_that_comes_back_is_blocked_and_a_single_one_is_an_outlier),
		cmocka_unit_test(a_cost_that_levels_off_early_is_no_slowdown),
		cmocka_unit_test(a_slowdown_is_named_at_the_function_that_grew),
		cmocka_unit_test(the_time_that_a_leak_takes_shows_its_line),
		cmocka_unit_test(host_time_costs_only_while_the_gpu_waits),
		cmocka_unit_test(a_thread_of_autograd_shows_a_gpu_only_if_it_works),
		cmocka_unit_test(what_is_held_back_is_mentioned_with_what_to_record),
		cmocka_unit_test(a_program_that_marks_its_own_phases_may_wait_in_them),
		cmocka_unit_test(the_slow_first_step_of_a_later_capture_is_not_judged),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
