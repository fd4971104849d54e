/* What a job does beside its model: metrics, saving, collecting and leaking. A healthy step takes 60 ms. */
#include "acted_job.h"

#define NUMPY STDLIB "site-packages/numpy/"
#define LOG LOOP ";log train.py 70"

static void run_operator(struct actor *actor, const char *name, int64_t ms, const char *frames)
{
	SPAN_FOR(actor, OPERATOR, name, ms);
	in_state(actor, "running", ms, frames);
}

static void update(struct actor *actor)
{
	SPAN_FOR(actor, OPTIMIZER, "Optimizer.step#SGD.step", 10);
	in_operator(actor, 10, LOOP);
}

EXTRA(sorts)
{
	update(actor);
	run_operator(actor, "aten::sort", 30, LOG);
}

EXTRA(sorts_now_and_then)
{
	update(actor);
	if (actor->step % 5 == 0)
		run_operator(actor, "aten::sort", 300, LOG);
}

EXTRA(sorts_once)
{
	update(actor);
	if (actor->step == 20)
		run_operator(actor, "aten::sort", 3000, LOG);
}

TEST(a_costly_operator_outside_the_model_is_named_with_its_line)
{
	assert_acted(sorts, "python_bound log:70", "'aten::sort', which ran 40 times");
	assert_acted(sorts_now_and_then, "python_bound log:70", NULL);
	assert_acted(sorts_once, "outlier_steps log:70", NULL);
}

static void copy_model(struct actor *actor, const char *frames)
{
	update(actor);
	run_operator(actor, "aten::clone", 20, frames);
	in_python(actor, 20, frames);
}

EXTRA(copies_in_a_helper)
{
	copy_model(actor, LOG ";deepcopy " STDLIB "copy.py 150");
}

EXTRA(mixes_a_little_of_each)
{
	update(actor);
	update(actor);
	run_operator(actor, "aten::clone", 10, LOG);
	in_python(actor, 20, LOG);
}

EXTRA(has_a_trainer_with_much_to_do)
{
	copy_model(actor, LOOP ";fit " STDLIB "site-packages/trainers/loop.py 5");
}

TEST(a_helper_counts_with_its_python_and_its_operators)
{
	assert_acted(copies_in_a_helper, "python_bound log:70", "It takes 40.0 ms per step");
	assert_acted(mixes_a_little_of_each, "python_bound log:70", "It takes 30.0 ms per step");
	assert_acted(has_a_trainer_with_much_to_do, "", NULL);
}

EXTRA(draws_its_data)
{
	update(actor);
	run_operator(actor, "aten::randn", 60, LOOP);
}

EXTRA(updates_by_hand)
{
	run_operator(actor, "aten::sub_", 60, LOOP);
}

static void compute_between_passes(struct actor *actor, int64_t backward_ms)
{
	update(actor);
	SPAN_FOR(actor, FORWARD, "Forward#Net", 10);
	in_operator(actor, 10, MODEL);
	run_operator(actor, "aten::log_softmax", 100, LOOP ";score train.py 25");
	SPAN_FOR(actor, BACKWARD, "Backward", backward_ms);
	in_operator(actor, backward_ms, LOOP);
}

EXTRA(has_a_large_loss)
{
	compute_between_passes(actor, 80);
}

EXTRA(has_a_metric_beside_its_loss)
{
	compute_between_passes(actor, 10);
}

TEST(the_data_the_loss_and_the_update_belong_to_the_model)
{
	assert_acted(draws_its_data, "", NULL);
	assert_acted(updates_by_hand, "", NULL);
	assert_acted(has_a_large_loss, "", NULL);
	assert_acted(has_a_metric_beside_its_loss, "python_bound score:25", NULL);
}

/* The sampler takes the core, so each call that it sees is a long one. */
EXTRA(loops_on_a_busy_machine)
{
	for (int tick = 0; tick < 6; tick++) {
		int64_t begin_ns = AT(actor->now_ms);
		for (int call = 0; call < 20; call++)
			SPAN(&actor->script, OPERATOR, "aten::select", begin_ns + 10000 * call,
			     begin_ns + 10000 * (call + 1));
		SPAN(&actor->script, OPERATOR, "aten::select", begin_ns + AT(1), begin_ns + AT(TICK_MS));
		in_state(actor, "running", TICK_MS, LOOP ";mask train.py 40");
	}
}

EXTRA(loops_a_little_and_waits_for_a_core)
{
	in_state(actor, "runnable", 100, MODEL);
	in_python(actor, 20, MODEL);
}

TEST(a_busy_machine_does_not_hide_a_loop_over_tiny_operators)
{
	assert_acted(loops_on_a_busy_machine, "python_bound mask:40", "operators on whole tensors");
	assert_acted(loops_a_little_and_waits_for_a_core, "cpu_contention forward:20",
	             "above all in 'forward', takes 25% of the time in which the job has a core");
}

EXTRA(exchanges_slowly)
{
	SPAN_FOR(actor, COMMUNICATION, "all_reduce", 150);
	in_state(actor, "socket", 150, LOG);
}

EXTRA(exchanges_on_a_busy_machine)
{
	SPAN_FOR(actor, COMMUNICATION, "all_reduce", 150);
	in_state(actor, "socket", 10, LOG);
	in_state(actor, "runnable", 140, LOG);
	in_state(actor, "runnable", 200, MODEL);
}

TEST(a_collective_that_waits_for_cores_is_not_slow_itself)
{
	assert_acted(exchanges_slowly, "exposed_communication log:70", NULL);
	assert_acted(exchanges_on_a_busy_machine, "cpu_contention forward:20 log:70", NULL);
}

#define SAVE LOOP ";store train.py 80;savez " NUMPY "lib/_npyio_impl.py 600;write " STDLIB "zipfile.py 9"

EXTRA(saves_arrays)
{
	if (actor->step % 4 == 0)
		in_python(actor, 240, SAVE);
}

EXTRA(saves_arrays_on_a_busy_machine)
{
	saves_arrays(actor);
	if (actor->step % 4 == 0)
		in_state(actor, "runnable", 520, SAVE);
	in_state(actor, "runnable", 50, MODEL);
}

TEST(arrays_that_a_job_saves_are_checkpoints)
{
	assert_acted(saves_arrays, "checkpoints store:80", "It happens 10 times in 40 steps");
}

static double sum_of_shares(void (*extra)(struct actor *actor))
{
	ACTOR(actor);
	ANALYSED *analysis = analyse(act(&actor, extra), (struct analysis_options){0});
	AUTO_FINDINGS struct findings findings = {0};
	assert_int_equal(findings_find(analysis, &findings, &(struct error){0}), 0);
	assert_int_equal(findings.list.count, 2);
	return findings.list.items[0].share + findings.list.items[1].share;
}

EXTRA(collects_on_a_busy_machine)
{
	SPAN_FOR(actor, GC, "Python GC", 240);
	in_python(actor, 80, LOG);
	in_state(actor, "runnable", 160, LOG);
}

TEST(no_time_counts_in_two_findings)
{
	assert_int_equal(lround(100 * sum_of_shares(collects_on_a_busy_machine)), 80);
	assert_int_equal(lround(100 * sum_of_shares(saves_arrays_on_a_busy_machine)), 80);
}

EXTRA(collects_in_its_checkpoints)
{
	SPAN_FOR(actor, USER, "Checkpoint#torch.save", 10);
	SPAN_FOR(actor, GC, "Python GC", 10);
	in_python(actor, 10, LOG);
}

TEST(a_collection_outside_training_is_no_pause)
{
	assert_acted(collects_in_its_checkpoints, "", NULL);
}

static struct script *run_without_steps(struct actor *actor, int64_t work_ms, const char *state,
                                        const char *frames)
{
	for (int turn = 0; turn < 40; turn++) {
		in_python(actor, work_ms, LOOP);
		in_state(actor, state, 50, frames);
	}
	in_python(actor, 300, "_del_library " TORCH "library.py 400");
	return end_acting(actor);
}

TEST(a_program_with_no_steps_may_sleep_or_save_too_much)
{
	ACTOR(sleeper);
	assert_causes(run_without_steps(&sleeper, 30, "sleep", LOG), "blocked log:70",
	              "\"share_percent\": 62.5");
	ACTOR(saver);
	assert_causes(run_without_steps(&saver, 30, "running", SAVE), "checkpoints store:80", "40 times and");
}

TEST(a_program_that_only_waits_or_leaves_the_work_to_others_is_healthy)
{
	ACTOR(idler);
	assert_causes(run_without_steps(&idler, 0, "sleep", LOG), "", "\"activity\": \"rest\"");
	ACTOR(manager);
	assert_causes(run_without_steps(&manager, 30, "lock", LOG), "", NULL);
}

static void leak(struct actor *actor)
{
	script_level(&actor->script, "process.anonymous", actor->now_ms,
	             (400 + 20.0 * (double)actor->step) * MIB);
}

EXTRA(keeps_a_copy)
{
	leak(actor);
	run_operator(actor, "aten::clone", 10, LOG);
}

EXTRA(keeps_its_outputs)
{
	leak(actor);
	run_operator(actor, "aten::lerp_", 10, LOOP ";average train.py 75");
}

EXTRA(keeps_too_little_to_sample)
{
	script_level(&actor->script, "process.anonymous", actor->now_ms,
	             (400 + 2.7 * (double)actor->step) * MIB);
	run_operator(actor, "aten::lerp_", 10, LOOP ";average train.py 75");
}

TEST(a_leak_has_the_line_that_fills_it_or_else_lies_in_the_model)
{
	assert_acted(keeps_a_copy, "memory_growth log:70", "See what keeps the result of that line");
	assert_acted(keeps_its_outputs, "memory_growth train:50", ".detach()");
	assert_acted(keeps_too_little_to_sample, "memory_growth average:75", "lists, caches and arrays");
	assert_acted(keeps_too_little_to_sample, "memory_growth average:75", ".detach()");
}

EXTRA(grows_a_little_everywhere)
{
	int64_t ms = 100 + 20 * ((actor->step - 1) / 10);
	SPAN_FOR(actor, FORWARD, "Forward#Net", ms);
	in_operator(actor, ms, MODEL);
}

TEST(steps_that_grow_steadily_are_mentioned)
{
	assert_acted(grows_a_little_everywhere, "", "Steps went from 160 ms to 220 ms");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_costly_operator_outside_the_model_is_named_with_its_line),
		cmocka_unit_test(a_helper_counts_with_its_python_and_its_operators),
		cmocka_unit_test(the_data_the_loss_and_the_update_belong_to_the_model),
		cmocka_unit_test(a_busy_machine_does_not_hide_a_loop_over_tiny_operators),
		cmocka_unit_test(a_collective_that_waits_for_cores_is_not_slow_itself),
		cmocka_unit_test(arrays_that_a_job_saves_are_checkpoints),
		cmocka_unit_test(no_time_counts_in_two_findings),
		cmocka_unit_test(a_collection_outside_training_is_no_pause),
		cmocka_unit_test(a_program_with_no_steps_may_sleep_or_save_too_much),
		cmocka_unit_test(a_program_that_only_waits_or_leaves_the_work_to_others_is_healthy),
		cmocka_unit_test(a_leak_has_the_line_that_fills_it_or_else_lies_in_the_model),
		cmocka_unit_test(steps_that_grow_steadily_are_mentioned),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
