/* The ledger adds up to the wall time whatever was recorded, and so does the view of goodput. */
#include "acted_job.h"
#include "chance.h"

EXTRA(does_everything)
{
	SPAN_FOR(actor, LOADING, "load", 10);
	in_state(actor, "pipe", 10, LOOP);
	in_python(actor, 20, LOOP ";log train.py 7");
	in_state(actor, "sleep", 10, LOOP);
	SPAN_FOR(actor, COMMUNICATION, "all_reduce", 10);
	in_state(actor, "socket", 10, LOOP);
	if (actor->step % 10 != 5)
		return;
	SPAN_FOR(actor, USER, "Evaluation#Net", 100);
	SPAN_FOR(actor, USER, "Checkpoint#best", 50);
	in_operator(actor, 100, MODEL);
}

static void assert_ledger(struct script *s, const char *expected)
{
	ANALYSED *analysis = analyse(s, (struct analysis_options){0});
	AUTO_LEDGER struct ledger ledger = {0};
	assert_int_equal(ledger_make(analysis, analysis->processes.items[0], &ledger, &(struct error){0}), 0);
	AUTO_BUFFER struct buffer listed = {0};
	for (enum ledger_activity activity = 0; activity < LEDGER_ACTIVITIES; activity++) {
		double ms =
			ledger_ns(&ledger, (struct ledger_filter){.activities = ONLY(activity)}) / NS_PER_MS;
		if (ms >= 0.5 && activity != ACTIVITY_TRAINING)
			buffer_printf(&listed, "%s %.0f, ", ledger_activity_key(activity), ms);
	}
	for (enum ledger_cause cause = 0; cause < LEDGER_CAUSES; cause++) {
		double ms = ledger.ns[PERIOD_STEADY][ACTIVITY_TRAINING][cause] / NS_PER_MS;
		if (ms >= 0.5)
			buffer_printf(&listed, "%s %.0f, ", ledger_cause_key(cause), ms);
	}
	listed.size -= strlen(", ");
	assert_string_equal(buffer_text(&listed), expected);
}

TEST(each_instant_has_one_row_whatever_was_recorded)
{
	const char *sampled =
		"startup 2110, evaluation 400, operators 2400, python 800, input 400, rank 400, blocked 400";
	ACTOR(capture);
	assert_ledger(act(&capture, does_everything), sampled);

	ACTOR(look_back);
	look_back.without_operators = true;
	assert_ledger(act(&look_back, does_everything), sampled);

	ACTOR(spans_alone);
	spans_alone.without_samples = true;
	assert_ledger(act(&spans_alone, does_everything),
	              "startup 2110, evaluation 400, operators 2400, input 400, rank 400, unseen 1200");
}

TEST(samples_do_not_stand_for_a_long_time_in_which_none_was_taken)
{
	ACTOR(actor);
	while (actor.step < 11) {
		actor.without_samples = actor.step > 1;
		in_python(&actor, 100, LOOP);
		end_step(&actor);
	}
	assert_ledger(end_acting(&actor), "startup 100, python 250, unseen 750");
}

static int64_t below(int64_t limit)
{
	return (int64_t)chance_below(limit);
}

static void add_random_event(struct actor *actor)
{
	static const char *const names[] = {"Checkpoint#a", "Evaluation#b", "Compile#c", "iter(DataLoader)",
	                                    "aten::mm"};
	static const char *const states[] = {"running", "runnable", "gil", "lock", "sleep", "odd"};
	static const char *const stacks[] = {LOOP, MODEL, "[pool]  0",
	                                     "_run_once " STDLIB "asyncio/base_events.py 1"};
	int64_t begin_ns = AT(actor->now_ms) + below(AT(50)), ns = below(AT(80));
	uint8_t kind = (uint8_t)below(TRACE_KIND_COUNT);
	RECORD(&actor->script, SPAN, kind, names[below(COUNT_OF(names))], begin_ns, ns);
	const char *thread_state = states[below(COUNT_OF(states))];
	uint32_t tid = below(3) ? RANK_PID : OTHER_TID;
	sample_stretch(actor, tid, thread_state, RANK_PID, 20, stacks[below(COUNT_OF(stacks))]);
}

TEST(the_rows_add_up_however_spans_and_samples_overlap)
{
	for (int round = 0; round < 50; round++) {
		ACTOR(actor);
		for (int i = 0; i < 100; i++) {
			add_random_event(&actor);
			actor.now_ms += 10 * below(6);
			if (round % 5 != 0 && below(4) == 0)
				end_step(&actor);
		}
		actor.now_ms += 200;
		ANALYSED *analysis = analyse(end_acting(&actor), (struct analysis_options){0});
		AUTO_FINDINGS struct findings findings = {0};
		assert_int_equal(findings_find(analysis, &findings, &(struct error){0}), 0);
		assert_in_range(llround(findings.wall_ns), AT(actor.now_ms) - 100, AT(actor.now_ms) + 100);
		ARRAY_EACH (row, &findings.ledger)
			assert_true(row->ns <= findings.wall_ns + 1);
	}
}

static void launch(struct actor *actor, int pid, const char *state)
{
	struct script *s = &actor->script;
	int64_t begin_ms = actor->step_began_ms = actor->now_ms;
	s->process = pid;
	actor->step = 0;
	actor->now_ms += 1000;
	while (actor->step < 11) {
		SPAN_FOR(actor, LOADING, "load", 20);
		actor->now_ms += 100;
		end_step(actor);
	}
	size_t metadata = rank_metadata(s, 0, 1);
	pack_text(&s->packed, "job", "42");
	pack_close(&s->packed, metadata);
	script_process(s, pid, state, AT(begin_ms), AT(actor->now_ms));
}

TEST(the_restarts_of_a_job_add_up)
{
	ACTOR(actor);
	launch(&actor, 100, "died");
	actor.now_ms += 700;
	launch(&actor, 101, "exited");
	ANALYSED *analysis = analyse(&actor.script, (struct analysis_options){0});
	assert_sheet(analysis, "goodput", (struct view_options){0}, "activity time",
	             "startup 2200, compilation 0, training 1600, input 400, epoch_start 0, evaluation 0, "
	             "checkpoints 0, restarts 700, rest 0");
}

EXTRA(prepares)
{
	if (actor->step > 0)
		return;
	in_python(actor, 500, LOOP ";load_words train.py 12;split train.py 4");
	in_state(actor, "disk", 300, "<module> train.py 80;load " TORCH "serialization.py 10");
}

TEST(start_up_is_split_by_import_and_function)
{
	ACTOR(actor);
	ANALYSED *analysis = analyse(act(&actor, prepares), (struct analysis_options){0});
	AUTO_SHEET struct sheet sheet =
		sheet_make(sheet_type_find("startup"), analysis, &(struct view_options){0});
	assert_cells(&sheet, "kind name time",
	             "import torch 2000, function load_words 500, function load 300, first steps  60");
}

static char *diagnose_long_job(size_t most_steps, size_t *ret_held)
{
	struct script script = script_start(), *s = &script;
	script_member(s, RANK_PID, "exited", 60000);
	int64_t now_ns = 0;
	for (int64_t step = 0; step < 20000; step++) {
		int64_t begin_ns = now_ns;
		SPAN(s, LOADING, "load", now_ns, now_ns + AT(1));
		now_ns += AT(step == 12345 ? 10002 : 2);
		STEP(s, step, begin_ns, now_ns);
	}
	ANALYSED *analysis = analyse(s, (struct analysis_options){.most_steps = most_steps});
	*ret_held = analysis->processes.items[0]->steps.count;
	AUTO_FINDINGS struct findings findings = {0};
	assert_int_equal(findings_find(analysis, &findings, &(struct error){0}), 0);
	struct buffer listed = {0};
	buffer_printf(&listed, "%zu steps of %.0f ns", findings.steps, findings.step_ns);
	ARRAY_EACH (finding, &findings.list)
		buffer_printf(&listed, "; %s %.0f%%", finding->title, 100 * finding->share);
	buffer_text(&listed);
	return listed.data;
}

TEST(thinning_a_long_job_keeps_its_figures_and_its_one_slow_step)
{
	size_t all, few;
	AUTO_FREE char *whole = diagnose_long_job(0, &all);
	AUTO_FREE char *thinned = diagnose_long_job(1000, &few);
	assert_int_equal(all, 20000);
	assert_in_range(few, 300, 1200);
	assert_string_equal(thinned, whole);
	assert_non_null(strstr(whole, "1 of 19999 steps is far slower"));
}

/* The main thread imports, and then waits while each of four threads takes ten steps in Python. */
TEST(a_server_is_followed_from_one_requests_thread_to_the_next)
{
	ACTOR(server);
	import_torch(&server, 2000);
	for (uint32_t request = 0; request < 4; request++) {
		server.script.lane = 2 + request;
		script_thread(&server.script, OTHER_TID + request);
		for (int step = 0; step < 10; step++) {
			sample_stretch(&server, OTHER_TID + request, "running", OTHER_TID + request, 50,
			               LOOP);
			in_state(&server, "lock", 50, "<module> train.py 95");
			end_step(&server);
		}
	}
	server.script.lane = 1;
	ANALYSED *analysis = analyse(end_acting(&server), (struct analysis_options){0});
	AUTO_LEDGER struct ledger ledger = {0};
	assert_int_equal(ledger_make(analysis, analysis->processes.items[0], &ledger, &(struct error){0}), 0);
	struct ledger_filter serving = {STEADY_TRAINING, .causes = ONLY(CAUSE_PYTHON)};
	struct ledger_filter starting = {.activities = ONLY(ACTIVITY_STARTUP),
	                                 .threads = ONLY(LEDGER_STEPPING)};
	assert_sum(round(ledger_stacks_ns(&ledger, serving) / NS_PER_MS), 39 * 50);
	assert_sum(round(ledger_stacks_ns(&ledger, starting) / NS_PER_MS), 2000 + 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_instant_has_one_row_whatever_was_recorded),
		cmocka_unit_test(samples_do_not_stand_for_a_long_time_in_which_none_was_taken),
		cmocka_unit_test(the_rows_add_up_however_spans_and_samples_overlap),
		cmocka_unit_test(a_server_is_followed_from_one_requests_thread_to_the_next),
		cmocka_unit_test(the_restarts_of_a_job_add_up),
		cmocka_unit_test(start_up_is_split_by_import_and_function),
		cmocka_unit_test(thinning_a_long_job_keeps_its_figures_and_its_one_slow_step),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
