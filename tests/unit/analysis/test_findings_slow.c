/* Causes on the host, in jobs that have only kinds and steps. An unchanged step takes 100 ms. */
#include "written_job.h"

/* Defines a change to the plan of `rank` in `step`. */
#define CHANGE(name)                                                                                         \
	static void name(struct plan *plan, __attribute__((unused)) int rank,                                \
	                 __attribute__((unused)) int step)
#define JOB(...) write_job((struct written_job){.steps = 21, __VA_ARGS__})

CHANGE(slow_start)
{
	plan->loading += step == 0 ? 5000 : 0;
	plan->forward += step == 1 ? 2000 : 0;
}

CHANGE(evaluation)
{
	plan->excused = step % 10 == 9;
	plan->logging = plan->excused ? 900 : 0;
}

/* One rank shares its core, and each is preempted now and then. */
CHANGE(scheduler)
{
	plan->forward = plan->forward * (rank ? 1.8 : 1) + (step * 7 + rank * 3) % 11;
	plan->backward *= rank ? 1.8 : 1;
	plan->transfer += step * 5 % 40;
	plan->loading += step % 6 == rank ? 20 : 0;
}

TEST(a_healthy_job_has_no_findings)
{
	assert_findings(JOB(.ranks = 1), "", "\"steps\": 20");
	assert_findings(JOB(.ranks = 4, .skew_ns = MS(70)), "", NULL);
	assert_findings(JOB(.ranks = 2, .change = slow_start), "", "\"steps\": 19");
	assert_findings(JOB(.ranks = 2, .change = evaluation), "", "took 47% of the time");
	assert_findings(JOB(.ranks = 2, .change = scheduler, .crowded = true), "", NULL);
}

CHANGE(all_load_slowly)
{
	plan->loading = 98;
}

CHANGE(one_loads_slowly)
{
	plan->loading = rank == 2 ? 98 : 2;
}

CHANGE(one_loads_a_little_slowly)
{
	plan->loading = rank == 1 ? 22 : 2;
}

CHANGE(four_workers_fall_behind)
{
	plan->loading = step % 4 == 0 ? 392 : 0;
}

TEST(a_slow_loader_is_one_finding_whatever_its_symptoms)
{
	assert_findings(JOB(.ranks = 2, .change = all_load_slowly), "input_bound 0 1 loading 50%",
	                "every rank");
	assert_findings(JOB(.ranks = 4, .change = one_loads_slowly), "input_bound 2 loading 50%",
	                "the others wait 96.0 ms per step in collectives");
	assert_findings(JOB(.ranks = 2, .change = one_loads_a_little_slowly, .crowded = true),
	                "input_bound 1 loading 18%", NULL);
	assert_findings(JOB(.ranks = 1, .change = four_workers_fall_behind), "input_bound 0 loading 50%",
	                NULL);
}

static struct script job_with_a_worker(bool crowded, int fetch_ms)
{
	struct script script = JOB(.ranks = 1, .change = all_load_slowly, .crowded = crowded), *s = &script;
	s->process = 2;
	size_t metadata = pack_map(&s->packed, "metadata");
	pack_text(&s->packed, "role", "loader worker 0");
	pack_close(&s->packed, metadata);
	pack_int(&s->packed, "parent_pid", 100);
	script_process(s, 200, "stalled", 0, MS(4000));
	SPAN(s, LOADING, "fetch", MS(300), MS(300 + fetch_ms));
	return script;
}

TEST(the_advice_follows_what_the_workers_did)
{
	struct script many_batches_a_step = job_with_a_worker(true, 19);
	for (int i = 1; i < 200; i++)
		SPAN(&many_batches_a_step, LOADING, "fetch", MS(300 + 19 * i), MS(319 + 19 * i));
	assert_findings(many_batches_a_step, "input_bound 0 loading 50%", "num_workers=3");
	assert_findings(job_with_a_worker(true, 196), "input_bound 0 loading 50%", "num_workers=3");
	assert_findings(job_with_a_worker(false, 2), "input_bound 0 loading 50%", "handing batches over");
	assert_findings(job_with_a_worker(true, 2), "", "too few CPUs");
}

TEST(a_piece_of_a_step_is_not_judged)
{
	START_SCRIPT("running", MS(50));
	SPAN(s, LOADING, "load", 200, MS(40));
	RECORD(s, STEP, 0, NULL, MS(50), MS(50) - 100, 8, 0, TRACE_CUT);
	assert_findings(script, "", "no whole step");
}

TEST(prefetching_on_another_thread_is_no_wait)
{
	struct script script = JOB(.ranks = 1), *s = &script;
	s->lane = 2;
	script_thread(s, 555);
	for (int step = 0; step < 20; step++)
		SPAN(s, LOADING, "prefetch", MS(100 * step + 5), MS(100 * step + 85));
	assert_findings(script, "", NULL);
}

CHANGE(slow_forward)
{
	plan->forward += rank == 1 ? 100 : 0;
}

CHANGE(slow_optimizer)
{
	plan->optimizer += rank == 0 ? 25 : 0;
}

CHANGE(two_ranks_log)
{
	plan->logging = rank == 3 || rank == 4 ? 25 : 0;
}

CHANGE(slow_machine)
{
	plan->forward *= rank ? 1.5 : 1;
	plan->backward *= rank ? 1.5 : 1;
}

TEST(a_straggler_is_named_with_its_phase)
{
	assert_findings(JOB(.ranks = 2, .change = slow_forward, .crowded = true), "straggler 1 forward 50%",
	                "130 ms of host time in the forward pass; the others spend 30.0 ms");
	assert_findings(JOB(.ranks = 3, .change = slow_forward, .skew_ns = MS(500)),
	                "straggler 1 forward 50%", NULL);
	assert_findings(JOB(.ranks = 2, .change = slow_forward, .without_collectives = true),
	                "straggler 1 forward 50%", NULL);
	assert_findings(JOB(.ranks = 4, .change = slow_optimizer), "straggler 0 optimizer 20%", NULL);
	assert_findings(JOB(.ranks = 8, .change = two_ranks_log), "straggler 3 4 other 20%", "'logging'");
	assert_findings(JOB(.ranks = 2, .change = slow_machine), "straggler 1 backward 31%", NULL);
}

CHANGE(ranks_take_turns)
{
	plan->forward += step % 4 == rank ? 100 : 0;
}

TEST(ranks_that_take_turns_are_no_straggler)
{
	assert_findings(JOB(.ranks = 4, .change = ranks_take_turns), "imbalance 38%", NULL);
}

CHANGE(one_pause)
{
	plan->gc = rank == 1 && step == 9 ? 500 : 0;
}

CHANGE(pauses_in_every_step)
{
	plan->gc = rank == 0 ? 100 : 0;
}

TEST(a_collection_is_neither_a_straggler_nor_an_outlier)
{
	assert_findings(JOB(.ranks = 2, .change = one_pause), "gc_pause 1 20%", "500 ms, in step 9");
	assert_findings(JOB(.ranks = 2, .change = one_pause, .without_collectives = true), "gc_pause 1 20%",
	                NULL);
	assert_findings(JOB(.ranks = 2, .change = pauses_in_every_step), "gc_pause 0 50%",
	                "\"full_collections\": 20");
}

CHANGE(pauses_beside_a_shared_core)
{
	plan->gc = rank == 1 && step % 4 == 3 ? 800 : 0;
	plan->forward += rank == 0 ? 7 : 0;
	plan->backward += rank == 0 ? 8 : 0;
}

TEST(waiting_for_a_collection_does_not_turn_noise_into_a_straggler)
{
	assert_findings(JOB(.ranks = 2, .change = pauses_beside_a_shared_core, .crowded = true,
	                    .waits_in_backward = true),
	                "gc_pause 1 64%", NULL);
}

TEST(a_collection_in_an_optimizers_closure_comes_off_the_forward_pass)
{
	START_SCRIPT("exited", MS(3200));
	for (int step = 0, at = 1; step < 21; step++) {
		int collection = step == 9 ? 400 : 0, end = at + 100 + (step == 9 ? 1000 : 0);
		BEGIN(s, OPTIMIZER, "LBFGS", MS(at));
		BEGIN(s, FORWARD, "model", MS(at + 1));
		if (collection)
			SPAN(s, GC, "gc", MS(at + 2), MS(at + 2 + collection));
		END(s, MS(at + 90 + collection), 0);
		END(s, MS(end - 1), 0);
		STEP(s, step, MS(at), MS(end));
		at = end;
	}
	assert_findings(script, "outlier_steps optimizer 20%; gc_pause 13%", NULL);
}

CHANGE(one_slow_log)
{
	plan->logging = rank == 1 && step == 7 ? 500 : 0;
}

CHANGE(one_slow_file)
{
	plan->loading += rank == 0 && step == 7 ? 500 : 0;
}

CHANGE(one_slow_transfer)
{
	plan->transfer += step == 7 ? 500 : 0;
}

TEST(an_outlier_is_counted_once_and_explained)
{
	assert_findings(JOB(.ranks = 2, .change = one_slow_log), "outlier_steps 1 other 20%",
	                "500 ms in 'logging'");
	assert_findings(JOB(.ranks = 2, .change = one_slow_file), "outlier_steps 0 loading 20%",
	                "\"steps\": [7]");
	assert_findings(JOB(.ranks = 2, .change = one_slow_transfer), "outlier_steps 20%", "network");
	assert_findings(JOB(.ranks = 2, .change = one_slow_transfer, .host = "node"), "outlier_steps 20%",
	                "All ranks are on one host");
}

CHANGE(slow_network)
{
	plan->transfer = 97;
}

CHANGE(three_faults)
{
	plan->loading = rank == 0 ? 42 : 2;
	plan->forward += rank == 1 ? 200 : 0;
	plan->transfer = 103;
}

TEST(separate_causes_are_ranked_by_their_cost)
{
	assert_findings(JOB(.ranks = 2, .change = slow_network), "exposed_communication 50%", "'all_reduce'");
	assert_findings(JOB(.ranks = 3, .change = three_faults),
	                "straggler 1 forward 50%; exposed_communication 26%; input_bound 0 loading 10%",
	                NULL);
}

static struct script job_holding(int64_t (*mebibytes)(int step))
{
	struct script script = JOB(.ranks = 2), *s = &script;
	for (int step = 0; step < 21; step++)
		RECORD(s, MEMORY, 0, NULL, MS(100 * step + 50), 64, 2, 0, mebibytes(step) << 20);
	return script;
}

static int64_t leak(int step)
{
	return 100 + 3 * step;
}

static int64_t one_jump(int step)
{
	return step < 9 ? 100 : 300;
}

static int64_t sawtooth(int step)
{
	return 100 + 20 * (step % 4);
}

TEST(only_steady_growth_of_memory_is_reported)
{
	assert_findings(job_holding(leak), "memory_growth 1", "Host memory grows by 3.00 MiB per step");
	assert_findings(job_holding(one_jump), "", NULL);
	assert_findings(job_holding(sawtooth), "", NULL);
}

TEST(losses_come_after_the_findings_that_they_weaken)
{
	struct script script = JOB(.ranks = 1, .change = all_load_slowly), *s = &script;
	script_nested(s, "dropped", "ring_full", 40);
	script_thread(s, 100);
	assert_findings(script, "input_bound 0 loading 50%; losses", "PROFD_RING_BYTES");
}

TEST(a_trace_with_nothing_in_it_has_no_findings)
{
	assert_findings(script_start(), "", "\"processes\": 0");
	assert_findings(write_job((struct written_job){.ranks = 2}), "", "With no steps");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_healthy_job_has_no_findings),
		cmocka_unit_test(a_slow_loader_is_one_finding_whatever_its_symptoms),
		cmocka_unit_test(the_advice_follows_what_the_workers_did),
		cmocka_unit_test(a_piece_of_a_step_is_not_judged),
		cmocka_unit_test(prefetching_on_another_thread_is_no_wait),
		cmocka_unit_test(a_straggler_is_named_with_its_phase),
		cmocka_unit_test(ranks_that_take_turns_are_no_straggler),
		cmocka_unit_test(a_collection_is_neither_a_straggler_nor_an_outlier),
		cmocka_unit_test(waiting_for_a_collection_does_not_turn_noise_into_a_straggler),
		cmocka_unit_test(a_collection_in_an_optimizers_closure_comes_off_the_forward_pass),
		cmocka_unit_test(an_outlier_is_counted_once_and_explained),
		cmocka_unit_test(separate_causes_are_ranked_by_their_cost),
		cmocka_unit_test(only_steady_growth_of_memory_is_reported),
		cmocka_unit_test(losses_come_after_the_findings_that_they_weaken),
		cmocka_unit_test(a_trace_with_nothing_in_it_has_no_findings),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
