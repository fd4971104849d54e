/* Pairing, order, nesting and time, on threads. */
#include "chance.h"
#include "intern.h"
#include "trace_listing.h"

TEST(lanes_merge_by_time_with_parents_first)
{
	START_SCRIPT("running", 1000);
	BEGIN(s, USER, "outer", 200);
	BEGIN(s, OPERATOR, "same", 200);
	RECORD(s, INSTANT, 0, "mark", 250, 0);
	END(s, 300, 0);
	END(s, 300, 0);
	SPAN(s, USER, "next", 300, 310);
	RECORD(s, INSTANT, 0, "at its end", 310, 0);
	s->lane = 2;
	SPAN(s, USER, "child", 220, 230);
	SPAN(s, USER, "other thread", 220, 400);
	AUTO_TRACE struct trace *trace = script_open(s);
	for (int again = 0; again < 2; again++)
		assert_listing(
			trace, TRACE_BY_TIME,
			"outer 200-300\n same 200-300\nother thread 220-400\n child 220-230\n  mark 250-250\n"
			"next 300-310\n at its end 310-310\n");
}

static int list_kind(void *out, const struct trace_event *event)
{
	buffer_printf(out, "%s ", trace_kind_name(event->kind));
	return 0;
}

TEST(a_frameworks_annotation_that_was_stored_as_a_user_span_gets_its_kind)
{
	START_SCRIPT("running", 1000);
	SPAN(s, USER, "FullyShardedDataParallel.forward", 200, 210);
	SPAN(s, USER, "enumerate(DataPipe)#Mapper", 220, 230);
	SPAN(s, USER, "nccl::operator", 240, 250);
	SPAN(s, USER, "forward", 260, 270);
	SPAN(s, MODULE, "DataParallel.forward", 280, 290);
	AUTO_TRACE struct trace *trace = script_open(s);
	AUTO_BUFFER struct buffer kinds = {0};
	walk_with(trace, TRACE_BY_TIME, list_kind, &kinds);
	assert_string_equal(buffer_text(&kinds), "forward loading user user module ");
}

static int list_pattern(void *out, const struct trace_event *event)
{
	buffer_printf(out, "%u:%" PRId64 "/%" PRId64 " ", event->pattern,
	              trace_arg_int(event->args, "size", 0), trace_arg_int(event->args, "late", 0));
	return 0;
}

static void call_with_size(struct script *s, const char *name, int64_t time, int64_t size, int64_t late)
{
	pack_int(&s->packed, "size", size);
	BEGIN(s, OPERATOR, name, time);
	if (late)
		pack_int(&s->packed, "late", late);
	END(s, time + 1, 0);
}

TEST(operators_share_a_pattern_only_with_one_name_and_the_same_arguments)
{
	START_SCRIPT("running", 1000);
	call_with_size(s, "add", 200, 4, 0);
	call_with_size(s, "mul", 210, 4, 0);
	call_with_size(s, "add", 220, 5, 0);
	call_with_size(s, "add", 230, 4, 9);
	pack_int(&s->packed, "size", 4);
	SPAN(s, OPERATOR, "add", 240, 241);
	AUTO_TRACE struct trace *trace = script_open(s);
	AUTO_BUFFER struct buffer listed = {0};
	walk_with(trace, TRACE_BY_TIME, list_pattern, &listed);
	assert_string_equal(buffer_text(&listed), "1:4/0 2:4/0 3:5/0 0:4/9 1:4/0 ");
}

enum {
	SIZES = 100000
};

static int check_size(void *count_with_pattern, const struct trace_event *event)
{
	assert_int_equal(trace_arg_int(event->args, "size", -1), (event->begin_ns - 200) / 2 % SIZES);
	*(int *)count_with_pattern += event->pattern != 0;
	return 0;
}

TEST(more_arguments_than_there_are_patterns_for_are_all_kept)
{
	START_SCRIPT("running", 200 + 4 * SIZES);
	for (int64_t call = 0; call < (int64_t)2 * SIZES; call++)
		call_with_size(s, "add", 200 + 2 * call, call % SIZES, 0);
	AUTO_TRACE struct trace *trace = script_open(s);
	int count_with_pattern = 0;
	walk_with(trace, TRACE_BY_TIME, check_size, &count_with_pattern);
	assert_in_range(count_with_pattern, 2, SIZES);
}

TEST(the_window_cuts_spans_and_death_leaves_them_unfinished)
{
	const char *const states[][2] = {
		{"running", "cut"}, {"died", "unfinished"}, {"stalled", "unfinished"}};
	for (size_t i = 0; i < COUNT_OF(states); i++) {
		START_SCRIPT(states[i][0], 1000);
		END(s, 10, 0);
		SPAN(s, USER, "over before", 20, 100);
		BEGIN(s, USER, "early", 50);
		END(s, 150, 0);
		BEGIN(s, USER, "open", 900);
		AUTO_TRACE struct trace *trace = script_open(s);
		AUTO_FREE char *expected = xasprintf("early 100-150 cut\nopen 900-1000 %s\n", states[i][1]);
		assert_listing(trace, TRACE_BY_TIME, expected);
	}
}

TEST(of_two_spans_that_cross_the_later_moves_aside_and_keeps_its_children)
{
	START_SCRIPT("running", 1000);
	BEGIN(s, USER, "a", 200);
	BEGIN(s, USER, "b", 210);
	BEGIN(s, USER, "c", 220);
	END(s, 230, 2);
	SPAN(s, OPERATOR, "in b and c", 232, 238);
	END(s, 240, 1);
	END(s, 250, 0);
	SPAN(s, USER, "d", 300, 320);
	SPAN(s, USER, "e", 310, 330);
	AUTO_TRACE struct trace *trace = script_open(s);
	assert_listing(
		trace, TRACE_BY_TIME,
		"a 200-230\nb 210-240 track 1\nc 220-250 track 2\n in b and c 232-238\nd 300-320\ne 310-330 track 1\n");
}

TEST(collectives_frames_and_steps_give_way_to_what_they_cross)
{
	START_SCRIPT("running", 1000);
	BEGIN(s, COMMUNICATION, "all_reduce", 200);
	SPAN(s, OPERATOR, "meanwhile", 205, 208);
	BEGIN(s, OPERATOR, "mm", 210);
	END(s, 220, 1);
	END(s, 230, 0);
	BEGIN(s, FUNCTION, "__enter__", 300);
	BEGIN(s, USER, "range", 310);
	END(s, 320, 1);
	END(s, 330, 0);
	BEGIN(s, OPTIMIZER, "optimizer", 450);
	STEP(s, 4, 400, 460);
	END(s, 470, 0);
	STEP(s, 5, 460, 500);
	SPAN(s, USER, "inside", 510, 520);
	STEP(s, 6, 500, 600);
	SPAN(s, USER, "after", 600, 610);
	AUTO_TRACE struct trace *trace = script_open(s);
	assert_listing(
		trace, TRACE_BY_TIME,
		"all_reduce 200-220 track 1\nmeanwhile 205-208\nmm 210-230\n__enter__ 300-320 track 1\nrange 310-330\n"
		"ProfilerStep 400-460 track 1 #4\noptimizer 450-470 #4\nProfilerStep 460-500 track 1 #5\n"
		"ProfilerStep 500-600 #6\n inside 510-520 #6\nafter 600-610\n");
}

TEST(cycles_follow_the_clock_points_and_ignore_a_step_of_the_wall_clock)
{
	struct script script = script_start(), *s = &script;
	const int64_t points[][3] = {{1000, 100, 5100}, {3000, 1100, 6100}, {4000, 2100, 99999}};
	size_t list = pack_array(&s->packed, NULL);
	for (size_t i = 0; i < COUNT_OF(points); i++) {
		size_t point = pack_array(&s->packed, NULL);
		for (int j = 0; j < 3; j++)
			pack_int(&s->packed, NULL, points[i][j]);
		pack_close(&s->packed, point);
	}
	pack_close(&s->packed, list);
	trace_write_description(s->writer, TRACE_BLOCK_CLOCK, 0, &s->packed);
	pack_text(&s->packed, "clock", "cycles");
	script_process(s, 7, "running", 900, 9000);
	SPAN(s, USER, "before the first", 900, 1200);
	STEP(s, 0, 2000, 3500);
	SPAN(s, USER, "after the last", 4000, 5000);
	CALL(s, "monotonic", 3000, 3010, 1, 7, 0);
	AUTO_TRACE struct trace *trace = script_open(s);
	assert_listing(
		trace, TRACE_BY_TIME,
		"before the first 5050-5200\nProfilerStep 5600-6600 #0\nafter the last 7100-8100\n monotonic 8000-8010\n");
	assert_int_equal(trace->end_ns, 12100);
}

struct census {
	int64_t count, previous_ns, excess;
	ARRAY(int64_t) descendants; /* by slot */
	int64_t under_roots;
};

static int count_event(void *context, const struct trace_event *event)
{
	struct census *census = context;
	assert_true(event->begin_ns >= census->previous_ns);
	census->previous_ns = event->begin_ns;
	census->count++;
	census->excess += event->name == TRACE_NAME_EXCESS;
	*ARRAY_AT(&census->descendants, event->slot) = 0;
	if (event->parent) {
		assert_int_equal(trace_arg_int(event->parent->args, "at", 0), event->begin_ns - 1);
		assert_int_equal(strtoll(event->parent->text.data + strlen("item-"), NULL, 10),
		                 event->begin_ns - 1);
	}
	return 0;
}

static int count_leave(void *context, const struct trace_event *event)
{
	struct census *census = context;
	int64_t below = census->descendants.items[event->slot];
	if (event->parent)
		census->descendants.items[event->parent->slot] += below + 1;
	else
		census->under_roots += below;
	return 0;
}

TEST(more_events_and_names_than_fit_in_memory_keep_their_order_text_and_parents)
{
	enum {
		LANES = 3,
		PAIRS = 60000
	};
	START_SCRIPT("running", INT32_MAX);
	for (s->lane = 1; s->lane <= LANES; s->lane++) {
		for (int64_t i = 0; i < PAIRS; i++) {
			int64_t at = 100 + i * 30 + s->lane * 7;
			AUTO_FREE char *text = xasprintf("item-%" PRId64, at);
			pack_int(&s->packed, "at", at);
			trace_write_record(s->writer, 1, s->lane,
			                   &(struct trace_record){.type = TRACE_RECORD_BEGIN,
			                                          .time = at,
			                                          .text = text,
			                                          .text_bytes = strlen(text),
			                                          .args = s->packed.data,
			                                          .args_bytes = s->packed.size});
			s->packed.size = 0;
			SPAN(s, OPERATOR, "child", at + 1, at + 2);
			END(s, at + 20, 0);
		}
	}
	AUTO_TRACE struct trace *trace = script_open(s);
	struct census census = {0};
	struct trace_visitor visitor = {.context = &census, .event = count_event, .leave = count_leave};
	assert_int_equal(trace_walk(trace, &visitor, &(struct error){0}), 0);
	assert_int_equal(census.count, 2 * LANES * PAIRS);
	assert_int_equal(census.under_roots, LANES * PAIRS);
	assert_true(census.excess > 0);
	assert_true(census.descendants.count <= 2 * LANES + 1);
	free(census.descendants.items);
}

static int tally(void *count, __attribute__((unused)) const struct trace_event *event)
{
	++*(int *)count;
	return 0;
}

TEST(spans_that_never_end_are_all_kept_and_named_in_a_warning)
{
	enum {
		LEAKED = 250000
	};
	START_SCRIPT("running", INT32_MAX);
	for (int i = 0; i < LEAKED; i++)
		BEGIN(s, USER, "leak", 100 + i);
	AUTO_TRACE struct trace *trace = script_open(s);
	int count = 0;
	walk_with(trace, TRACE_BY_TIME, tally, &count);
	assert_int_equal(count, LEAKED);
	assert_int_equal(trace->warnings.count, 1);
	assert_non_null(strstr(trace->warnings.items[0], "too many spans were open"));
}

static int note_track(void *highest, const struct trace_event *event)
{
	*(uint32_t *)highest = MAX(*(uint32_t *)highest, event->track);
	return 0;
}

TEST(side_tracks_are_reused_and_limited)
{
	const int cases[][2] = {{10, 9}, {9000, 8192}}; /* spans at once, tracks */
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		START_SCRIPT("running", INT32_MAX);
		for (int at = 100; at < 9200; at++)
			SPAN(s, USER, "task", at, at + cases[i][0]);
		AUTO_TRACE struct trace *trace = script_open(s);
		uint32_t highest = 0;
		walk_with(trace, TRACE_BY_TIME, note_track, &highest);
		assert_int_equal(highest, cases[i][1]);
	}
}

enum {
	TANGLED_SPANS = 3000
};

struct tangle {
	struct trace_event seen[TANGLED_SPANS];
	size_t count;
	size_t open_children[TANGLED_SPANS]; /* by slot */
};

/* Works out the parent and the track by their definitions, from all earlier events. */
static int check_tangled(void *context, const struct trace_event *event)
{
	struct tangle *tangle = context;
	uint64_t parent_id = 0;
	bool is_busy[TANGLED_SPANS + 1] = {0};
	bool crosses = false;
	for (size_t i = 0; i < tangle->count; i++) {
		const struct trace_event *earlier = &tangle->seen[i];
		if (earlier->end_ns <= event->begin_ns)
			continue;
		is_busy[earlier->track] = true;
		crosses |= earlier->track == 0 && earlier->end_ns < event->end_ns;
		bool runs_beside = earlier->track && earlier->kind == TRACE_KIND_COMMUNICATION;
		if (earlier->end_ns >= event->end_ns && !runs_beside)
			parent_id = earlier->id;
	}
	uint32_t track = crosses;
	while (crosses && is_busy[track])
		track++;
	assert_int_equal(event->track, track);
	assert_int_equal(event->parent_id, parent_id);
	if (event->parent)
		tangle->open_children[event->parent->slot]++;
	tangle->seen[tangle->count++] = *event;
	return 0;
}

static int leave_tangled(void *context, const struct trace_event *event)
{
	struct tangle *tangle = context;
	assert_int_equal(tangle->open_children[event->slot], 0);
	if (event->parent)
		tangle->open_children[event->parent->slot]--;
	return 0;
}

TEST(spans_that_cross_at_random_get_the_newest_holder_and_the_lowest_free_track)
{
	START_SCRIPT("running", INT32_MAX);
	for (int i = 0; i < TANGLED_SPANS; i++) {
		uint64_t at = 100 + chance_below(5000);
		uint64_t end = at + 1 + chance_below(i % 2 ? 10 : 400);
		if (i % 5 == 0)
			SPAN(s, COMMUNICATION, "exchange", at, end);
		else
			SPAN(s, USER, "task", at, end);
	}
	AUTO_TRACE struct trace *trace = script_open(s);
	static struct tangle tangle;
	struct trace_visitor visitor = {.context = &tangle, .event = check_tangled, .leave = leave_tangled};
	assert_int_equal(trace_walk(trace, &visitor, &(struct error){0}), 0);
	assert_int_equal(tangle.count, TANGLED_SPANS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lanes_merge_by_time_with_parents_first),
		cmocka_unit_test(a_frameworks_annotation_that_was_stored_as_a_user_span_gets_its_kind),
		cmocka_unit_test(operators_share_a_pattern_only_with_one_name_and_the_same_arguments),
		cmocka_unit_test(more_arguments_than_there_are_patterns_for_are_all_kept),
		cmocka_unit_test(the_window_cuts_spans_and_death_leaves_them_unfinished),
		cmocka_unit_test(of_two_spans_that_cross_the_later_moves_aside_and_keeps_its_children),
		cmocka_unit_test(collectives_frames_and_steps_give_way_to_what_they_cross),
		cmocka_unit_test(cycles_follow_the_clock_points_and_ignore_a_step_of_the_wall_clock),
		cmocka_unit_test(more_events_and_names_than_fit_in_memory_keep_their_order_text_and_parents),
		cmocka_unit_test(spans_that_never_end_are_all_kept_and_named_in_a_warning),
		cmocka_unit_test(side_tracks_are_reused_and_limited),
		cmocka_unit_test(spans_that_cross_at_random_get_the_newest_holder_and_the_lowest_free_track),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
