/* Hangs and deaths. Each job runs ten steps of 100 ms, with collectives 0 to 9, before it stops. */
#include "written_job.h"

#define STOP_NS MS(1010)

#define START_JOB(count)                                                                                     \
	struct script script = write_job((struct written_job){.ranks = (count), .steps = 10}), *s = &script; \
	const int ranks = (count)

/* Ends a rank `ms` after the stop, and makes it the one that is written to. */
#define END_RANK(rank, state, ms) describe_rank(s, rank, ranks, state, STOP_NS + MS(ms))

static void enter_collective(struct script *s, const char *group, int sequence)
{
	key_collective(s, group, sequence);
	BEGIN(s, COMMUNICATION, "all_reduce", STOP_NS + MS(sequence));
}

TEST(the_rank_that_did_not_enter_a_collective_is_named)
{
	START_JOB(4);
	for (int rank = 0; rank < ranks; rank++) {
		END_RANK(rank, "stalled", 3000);
		if (rank == 1)
			BEGIN(s, LOADING, "read shard", STOP_NS);
		else
			enter_collective(s, "0", 10);
	}
	assert_findings(
		script, "hang 1",
		"Ranks 0, 2-3 entered 'all_reduce' number 10 of group '0'; rank 1 got no further than number 9.\", "
		"\"Rank 1 (pid 101) last finished step 9 and is in 'read shard', 3.00 s after");
}

TEST(without_keys_it_is_the_rank_outside_the_collective)
{
	START_JOB(2);
	END_RANK(0, "stalled", 3000);
	BEGIN(s, COMMUNICATION, "barrier", STOP_NS);
	END_RANK(1, "stalled", 3000);
	assert_findings(script, "hang 1", "in blocked");
}

TEST(a_rank_that_waits_in_another_group_is_not_the_cause)
{
	START_JOB(3);
	END_RANK(0, "stalled", 3000);
	enter_collective(s, "0", 10);
	END_RANK(1, "stalled", 3000);
	enter_collective(s, "pair", 1);
	END_RANK(2, "stalled", 3000);
	assert_findings(script, "hang 2", NULL);
}

TEST(nobody_is_blamed_if_all_wait)
{
	START_JOB(2);
	for (int rank = 0; rank < ranks; rank++) {
		END_RANK(rank, "stalled", 3000);
		enter_collective(s, "0", 10);
	}
	assert_findings(script, "hang", "every rank of the trace waits");
}

TEST(a_timeout_is_a_symptom_of_the_hang)
{
	START_JOB(2);
	END_RANK(0, "died", 30100);
	enter_collective(s, "0", 10);
	END(s, STOP_NS + MS(30000), 0);
	END_RANK(1, "died", 30500);
	assert_findings(script, "hang 1", NULL);
}

TEST(a_hang_is_a_symptom_of_the_death_before_it)
{
	START_JOB(2);
	END_RANK(0, "stalled", 30000);
	enter_collective(s, "0", 10);
	END_RANK(1, "died", 20);
	BEGIN(s, FORWARD, "forward", STOP_NS);
	BEGIN(s, OPERATOR, "aten::mm", STOP_NS + 1);
	assert_findings(script, "crash 1", "died in 'aten::mm', under 'forward'");
}

static void begin_side_thread(struct script *s)
{
	s->lane = 2;
	script_thread(s, 500);
}

TEST(the_spans_of_a_side_thread_do_not_lie_over_those_of_training)
{
	START_JOB(1);
	END_RANK(0, "died", 20);
	BEGIN(s, FORWARD, "forward", STOP_NS);
	BEGIN(s, OPERATOR, "aten::mm", STOP_NS + 2);
	begin_side_thread(s);
	BEGIN(s, USER, "upload", STOP_NS + 1);
	assert_findings(script, "crash 0",
	                "died in 'aten::mm', under 'forward', 20.0 ms after its last progress");
}

TEST(failing_those_a_side_threads_spans_are_named_but_not_its_functions)
{
	START_JOB(1);
	END_RANK(0, "died", 20);
	begin_side_thread(s);
	BEGIN(s, USER, "upload", STOP_NS);
	BEGIN(s, FUNCTION, "acquire", STOP_NS + 1);
	assert_findings(script, "crash 0", "died in 'upload', 29.0 ms");
}

TEST(of_deaths_seen_together_the_first_to_fall_silent_is_the_cause)
{
	START_JOB(2);
	END_RANK(0, "died", 200);
	enter_collective(s, "0", 10);
	END(s, STOP_NS + MS(150), 0);
	END_RANK(1, "died", 201);
	assert_findings(script, "crash 1", NULL);
}

static void load_slowly(struct plan *plan, __attribute__((unused)) int rank, __attribute__((unused)) int step)
{
	plan->loading = 98;
}

TEST(an_end_that_leaves_nothing_undone_hides_no_other_finding)
{
	struct script script = write_job((struct written_job){.ranks = 1, .steps = 5, .change = load_slowly});
	describe_rank(&script, 0, 1, "died", STOP_NS);
	assert_findings(script, "input_bound 0 loading 50%; crash 0", "profd_shutdown()");
}

TEST(a_pause_is_no_hang_unless_the_trigger_says_so)
{
	for (int triggered = 0; triggered < 2; triggered++) {
		START_JOB(1);
		END_RANK(0, "stalled", 3000);
		size_t trigger = pack_map(&s->packed, "trigger");
		pack_text(&s->packed, "type", triggered ? "hang" : "call");
		pack_text(&s->packed, "text", "silent for 2 s");
		pack_close(&s->packed, trigger);
		script_describe(s, TRACE_BLOCK_INFO);
		assert_findings(script, triggered ? "hang 0" : "", triggered ? "silent for 2 s" : NULL);
	}
}

TEST(a_window_that_closes_while_one_rank_waits_shows_no_hang)
{
	START_JOB(2);
	END_RANK(0, "running", 50);
	enter_collective(s, "0", 10);
	END_RANK(1, "running", 50);
	assert_findings(script, "", NULL);
}

TEST(a_rank_that_never_stepped_can_be_the_cause)
{
	START_JOB(1);
	describe_rank(s, 0, ranks + 1, "stalled", MS(5000));
	enter_collective(s, "0", 10);
	describe_rank(s, 1, ranks + 1, "stalled", MS(5000));
	assert_findings(script, "hang 1", "finished no step");
}

TEST(short_collections_without_steps_are_no_finding)
{
	for (int pause_ms = 10; pause_ms <= 30; pause_ms += 20) {
		struct script script = script_start(), *s = &script;
		s->process = 1;
		SPAN(s, GC, "Python GC", MS(1), MS(1 + pause_ms));
		SPAN(s, USER, "work", MS(41), MS(51));
		describe_rank(s, 0, 1, "exited", MS(52));
		assert_findings(script, pause_ms < 25 ? "" : "gc_pause 0 60%", NULL);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_rank_that_did_not_enter_a_collective_is_named),
		cmocka_unit_test(without_keys_it_is_the_rank_outside_the_collective),
		cmocka_unit_test(a_rank_that_waits_in_another_group_is_not_the_cause),
		cmocka_unit_test(nobody_is_blamed_if_all_wait),
		cmocka_unit_test(a_timeout_is_a_symptom_of_the_hang),
		cmocka_unit_test(a_hang_is_a_symptom_of_the_death_before_it),
		cmocka_unit_test(the_spans_of_a_side_thread_do_not_lie_over_those_of_training),
		cmocka_unit_test(failing_those_a_side_threads_spans_are_named_but_not_its_functions),
		cmocka_unit_test(of_deaths_seen_together_the_first_to_fall_silent_is_the_cause),
		cmocka_unit_test(an_end_that_leaves_nothing_undone_hides_no_other_finding),
		cmocka_unit_test(a_pause_is_no_hang_unless_the_trigger_says_so),
		cmocka_unit_test(a_window_that_closes_while_one_rank_waits_shows_no_hang),
		cmocka_unit_test(a_rank_that_never_stepped_can_be_the_cause),
		cmocka_unit_test(short_collections_without_steps_are_no_finding),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
