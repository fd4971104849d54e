/* Time that one process spends on other things than training. A healthy step takes 60 ms. */
#include "acted_job.h"

#define SAVE LOOP ";save_state train.py 60"

static void save(struct actor *actor, const char *name)
{
	pack_place(actor, "save_state", 60);
	SPAN_FOR(actor, USER, name, 100);
	in_python(actor, 100, SAVE ";save " TORCH "serialization.py 900");
	in_state(actor, "disk", 200, LOOP ";save_state train.py 62");
}

EXTRA(saves_often)
{
	if (actor->step % 5 == 4)
		save(actor, "Checkpoint#torch.save");
}

EXTRA(saves_in_every_step)
{
	save(actor, "Checkpoint#async_save");
}

EXTRA(saves_once)
{
	if (actor->step == 20) {
		for (int shard = 0; shard < 3; shard++)
			save(actor, "Checkpoint#torch.save");
	}
}

TEST(checkpoints_take_in_the_function_that_saves)
{
	assert_acted(saves_often, "checkpoints save_state:60 save_state:62", "\"share_percent\": 50");
	assert_acted(saves_often, "checkpoints save_state:60 save_state:62", "every 95 steps");
	assert_acted(saves_in_every_step, "checkpoints save_state:60 save_state:62", "asynchronous already");
}

TEST(one_checkpoint_does_not_say_how_often_they_come)
{
	assert_acted(saves_once, "", "Record for longer to see how often");
}

EXTRA(saves_now_and_then)
{
	if (actor->step % 10 == 9) {
		pack_place(actor, "save_state", 60);
		SPAN_FOR(actor, USER, "Checkpoint#torch.save", 100);
		in_python(actor, 100, SAVE);
	}
}

TEST(checkpoints_that_cost_too_little_for_a_finding_are_mentioned)
{
	assert_acted(saves_now_and_then, "", "of the steps' time went into checkpoints: 100 ms each time");
}

EXTRA(saves_on_another_thread)
{
	actor->script.lane = 2;
	script_thread(&actor->script, OTHER_TID);
	SPAN_FOR(actor, USER, "Checkpoint#torch.save", 50);
	actor->script.lane = 1;
}

TEST(a_checkpoint_in_the_background_costs_nothing)
{
	assert_acted(saves_on_another_thread, "", NULL);
}

EXTRA(evaluates)
{
	if (actor->step % 10 != 9)
		return;
	pack_place(actor, "validate", 70);
	SPAN_FOR(actor, USER, "Evaluation#Net", 600);
	SPAN_FOR(actor, LOADING, "next batch", 400);
	in_state(actor, "pipe", 400, LOOP ";validate train.py 70");
	in_operator(actor, 200, LOOP ";validate train.py 70");
}

TEST(an_evaluations_loading_is_not_the_input_of_training)
{
	assert_acted(evaluates, "evaluation validate:70", "Speed up its loader");
}

EXTRA(starts_epochs)
{
	if (actor->step % 10 != 0)
		return;
	SPAN_FOR(actor, USER, "EpochStart#first batch", 600);
	SPAN_FOR(actor, LOADING, "enumerate(DataLoader)#next", 600);
	struct script *s = &actor->script;
	s->process = WORKER_PID;
	stay(s, "sleep", actor->now_ms, actor->now_ms + 600, "open_index train.py 5");
	stay(s, "running", actor->now_ms + 600, actor->now_ms + 1200, "read train.py 8");
	s->process = RANK_PID;
	in_state(actor, "pipe", 600, LOOP);
}

TEST(an_epochs_start_is_named_at_what_the_worker_did_meanwhile)
{
	ACTOR(actor);
	struct script *s = act(&actor, starts_epochs);
	script_worker(s, 0, 0, "exited", actor.now_ms);
	assert_causes(s, "epoch_start open_index:5 train:50", "Prepare once");
}

EXTRA(starts_epochs_briefly)
{
	if (actor->step % 10 != 0)
		return;
	SPAN_FOR(actor, USER, "EpochStart#first batch", 120);
	SPAN_FOR(actor, LOADING, "enumerate(DataLoader)#next", 120);
	in_python(actor, 120, LOOP ";shuffle train.py 9");
}

TEST(an_epochs_start_has_the_bar_of_any_wait_for_input)
{
	assert_acted(starts_epochs_briefly, "epoch_start shuffle:9", "Make epochs longer");
}

static void compile(struct actor *actor)
{
	pack_place(actor, "forward", 18);
	SPAN_FOR(actor, USER, "Compile#forward", 1000);
	if (actor->step > 0)
		add_instant(actor, "Recompile#forward", "tensor 'x' size mismatch at index 0");
	in_python(actor, 1000, LOOP ";compile " TORCH "_dynamo/convert_frame.py 1");
}

EXTRA(compiles_twice_at_first)
{
	if (actor->step < 2)
		compile(actor);
}

EXTRA(recompiles_now_and_then)
{
	if (actor->step % 12 == 0)
		compile(actor);
}

EXTRA(recompiles_until_the_limit)
{
	if (actor->step < 8)
		compile(actor);
}

TEST(compiling_again_is_named_with_its_guard)
{
	assert_acted(compiles_twice_at_first, "", NULL);
	assert_acted(recompiles_now_and_then, "compilation forward:18 train:50", "size mismatch at index 0");
	assert_acted(recompiles_until_the_limit, "compilation forward:18", "compiled 8 times");
}

EXTRA(breaks_its_graph)
{
	if (actor->step > 0)
		return;
	pack_place(actor, "forward", 22);
	add_instant(actor, "GraphBreak#forward", "Data-dependent branching");
}

TEST(graph_breaks_are_listed_with_their_lines)
{
	assert_acted(breaks_its_graph, "compilation forward:22",
	             "Line 22 of 'forward': Data-dependent branching");
}

static void detect_anomalies(struct actor *actor)
{
	pack_place(actor, "setup", 3);
	add_instant(actor, "DebugMode#anomaly detection", "set_detect_anomaly(True)");
	in_python(actor, 30, MODEL ";format_stack " TORCH "fx/traceback.py 100");
}

EXTRA(debugs_the_first_steps)
{
	if (actor->step < 2)
		detect_anomalies(actor);
}

TEST(a_debug_mode_is_reported_in_place_of_its_python)
{
	assert_acted(detect_anomalies, "debug_mode setup:3", "30.0 ms per step");
	assert_acted(debugs_the_first_steps, "", NULL);
}

EXTRA(builds_a_vocabulary)
{
	if (actor->step == 0)
		in_python(actor, 8000, LOOP ";load_words train.py 12;split train.py 4");
}

EXTRA(loads_weights)
{
	if (actor->step == 0)
		in_python(actor, 8000, LOOP ";load_model train.py 12;load " TORCH "serialization.py 1500");
}

EXTRA(imports_for_long)
{
	if (actor->step == 0)
		import_torch(actor, 20000);
}

EXTRA(imports_for_minutes)
{
	if (actor->step == 0)
		import_torch(actor, 90000);
}

EXTRA(tunes_its_first_step)
{
	if (actor->step == 0)
		in_operator(actor, 8000, MODEL);
}

TEST(a_slow_start_is_named_by_its_stage)
{
	assert_acted(builds_a_vocabulary, "startup load_words:12 split:4", "8.00 s of the 10.1 s");
	assert_acted(builds_a_vocabulary, "startup load_words:12 split:4", "Compute its result once");
	assert_acted(loads_weights, "startup load_model:12", "Keep the files that it reads on a local disk");
	assert_acted(imports_for_minutes, "startup <module>:1", "that of torch");
	assert_acted(imports_for_long, "", NULL);
	assert_acted(tunes_its_first_step, "", NULL);
}

EXTRA(pauses_between_cells)
{
	if (actor->step == 20)
		in_state(actor, "pipe", 5000, "_run_once " STDLIB "asyncio/base_events.py 1800");
}

TEST(a_notebooks_pause_is_no_part_of_its_steps)
{
	assert_acted(pauses_between_cells, "", "\"step_ns\": 60000000");
}

static struct script *infer(struct actor *actor, int64_t python_ms)
{
	SPAN_FOR(actor, GC, "Python GC", 900);
	import_torch(actor, 3000);
	for (int request = 0; request < 20; request++) {
		SPAN_FOR(actor, FORWARD, "Forward#Net", 60);
		in_operator(actor, 60, MODEL);
		in_python(actor, python_ms, LOOP ";decode train.py 33");
	}
	return end_acting(actor);
}

TEST(a_job_with_no_steps_is_judged_after_its_start)
{
	ACTOR(healthy);
	ACTOR(slow);
	assert_causes(infer(&healthy, 0), "", NULL);
	assert_causes(infer(&slow, 60), "python_bound decode:33", NULL);
}

/* JAX compiles each small operation of a model's set-up for each shape, and marks three spans each time. */
static void compile_for_jax(struct actor *actor, const char *function, bool again)
{
	AUTO_FREE char *span = xasprintf("Compile#%s", function),
		       *instant = xasprintf("Recompile#%s", function);
	for (int part = 0; part < 3; part++) {
		pack_place(actor, "train", 50);
		SPAN_FOR(actor, USER, span, 100);
		if (again && part == 0)
			add_instant(actor, instant, "new shapes");
		in_python(actor, 100, LOOP ";compile " STDLIB "site-packages/jax/compiler.py 1");
	}
}

static struct script *train_with_jax(struct actor *actor, int steps_per_shape)
{
	import_torch(actor, 1000);
	for (int layer = 0; layer < 6; layer++) {
		compile_for_jax(actor, "normal", layer > 0);
		in_python(actor, 50, LOOP ";init train.py 9");
	}
	for (int step = 0; step < 20; step++) {
		if (step % steps_per_shape == 0)
			compile_for_jax(actor, "update", step > 0);
		in_state(actor, "running", 40, LOOP);
	}
	return end_acting(actor);
}

TEST(with_no_steps_compiling_again_must_go_on_beside_the_work)
{
	ACTOR(healthy);
	ACTOR(slow);
	assert_causes(train_with_jax(&healthy, 20), "", NULL);
	assert_causes(train_with_jax(&slow, 4), "compilation train:50", "'update' is compiled");
}

EXTRA(blocks_launches)
{
	pack_int(&actor->script.packed, "gpu only", 1);
	add_instant(actor, "DebugMode#blocking launches", "CUDA_LAUNCH_BLOCKING=1");
}

TEST(a_mode_for_gpus_is_only_a_note_without_one)
{
	assert_acted(blocks_launches, "", "CUDA_LAUNCH_BLOCKING=1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(checkpoints_take_in_the_function_that_saves),
		cmocka_unit_test(one_checkpoint_does_not_say_how_often_they_come),
		cmocka_unit_test(checkpoints_that_cost_too_little_for_a_finding_are_mentioned),
		cmocka_unit_test(a_checkpoint_in_the_background_costs_nothing),
		cmocka_unit_test(an_evaluations_loading_is_not_the_input_of_training),
		cmocka_unit_test(an_epochs_start_is_named_at_what_the_worker_did_meanwhile),
		cmocka_unit_test(an_epochs_start_has_the_bar_of_any_wait_for_input),
		cmocka_unit_test(compiling_again_is_named_with_its_guard),
		cmocka_unit_test(graph_breaks_are_listed_with_their_lines),
		cmocka_unit_test(a_debug_mode_is_reported_in_place_of_its_python),
		cmocka_unit_test(a_slow_start_is_named_by_its_stage),
		cmocka_unit_test(a_notebooks_pause_is_no_part_of_its_steps),
		cmocka_unit_test(a_job_with_no_steps_is_judged_after_its_start),
		cmocka_unit_test(with_no_steps_compiling_again_must_go_on_beside_the_work),
		cmocka_unit_test(a_mode_for_gpus_is_only_a_note_without_one),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
