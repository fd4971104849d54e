/* What each recording call leaves in the ring. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "observer.h"

#define assert_listing(expected) assert_string_equal(observer_listing(), expected)

static void begin(const char *name)
{
	profd_begin(profd_name(name));
}

static void on_another_thread(void *(*function)(void *), void *argument)
{
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

TEST(spans_nest_and_a_spare_end_does_nothing)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	errno = EDOM;
	profd_end();
	begin("outer");
	begin("inner");
	profd_end();
	profd_instant(profd_name("mark"));
	profd_counter(profd_name("loss"), 0x1p-1074);
	profd_step(32);
	profd_end();
	profd_end();
	assert_int_equal(errno, EDOM);
	assert_listing("<outer <inner inner> !mark #loss[1] step[0,32] outer>");
}

TEST(a_span_of_an_unwanted_source_keeps_its_end_to_itself)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	profd_begin_kind(profd_name("first operator"), PROFD_KIND_OPERATOR);
	begin("outer");
	profd_begin_kind(profd_name("operator"), PROFD_KIND_OPERATOR);
	profd_memory(&(struct profd_memory_event){.struct_size = sizeof(struct profd_memory_event)});
	profd_end();
	profd_instant(profd_name("mark"));
	profd_end();
	profd_end();
	assert_listing("<outer !mark outer>");
}

TEST(an_end_from_before_a_pause_closes_nothing)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	begin("old");
	profd_span_t old = profd_span_begin(EVENT(.text = "old token"));
	observer_want(0);
	assert_false(profd_recording(PROFD_SOURCE_SPANS));
	begin("unseen");
	observer_want(PROFD_SOURCE_SPANS);
	begin("new");
	profd_span_end(old);
	for (int i = 0; i < 3; i++)
		profd_end();
	assert_listing("<old <old token <new new>");
}

static void *end_span(void *span)
{
	profd_span_end(*(profd_span_t *)span);
	return NULL;
}

TEST(tokens_end_out_of_order_and_on_other_threads)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	profd_span_t a = profd_span_begin(EVENT(.text = "a")), b = profd_span_begin(EVENT(.text = "b"));
	profd_span_end(a);
	profd_span_end(0);
	on_another_thread(end_span, &b);
	assert_listing("<a <b a> b>");
}

TEST(spans_ended_elsewhere_give_their_room_back)
{
	observer_start(1024, 2, PROFD_SOURCE_SPANS);
	for (int i = 0; i < 200; i++) {
		profd_span_t span = profd_span_begin(EVENT(.text = "a"));
		on_another_thread(end_span, &span);
		assert_listing("<a a>");
	}
}

static void *leave_spans_open(void *unused)
{
	begin("outer");
	begin("inner");
	return unused;
}

TEST(a_thread_that_exits_in_mid_span_says_so_and_its_ring_is_reused)
{
	observer_start(0, 1, PROFD_SOURCE_SPANS);
	on_another_thread(leave_spans_open, NULL);
	on_another_thread(leave_spans_open, NULL); /* the only ring is not drained yet */
	assert_int_equal(observer_losses(SHM_LOSS_NO_RING), 2);
	assert_listing("<outer <inner inner?> outer?>");
	profd_end();
	begin("next");
	profd_end();
	assert_listing("<next next>");
}

static void ignore(uint32_t ring, uint64_t position, const struct shm_record *record)
{
	(void)ring, (void)position, (void)record;
}

TEST(a_full_ring_drops_the_newest_but_takes_ends_and_steps)
{
	observer_start(1024, 1, PROFD_SOURCE_SPANS);
	begin("outer");
	for (int i = 0; i < 100; i++)
		profd_instant(profd_name("x"));
	begin("dropped");
	profd_end();
	profd_step(1);
	profd_end();
	const char *listing = observer_listing();
	assert_string_equal(strrchr(listing, '!'), "!x step[0,1] outer>");
	size_t kept = (strlen(listing) - strlen("<outer step[0,1] outer>")) / strlen(" !x");
	assert_int_equal(kept + observer_losses(SHM_LOSS_RING_FULL), 101);
	assert_int_equal(observer_losses(SHM_LOSS_END), 0);
}

TEST(spans_too_deep_are_counted)
{
	observer_start(0, 1, PROFD_SOURCE_SPANS);
	for (int i = 0; i < 3000; i++)
		begin("deep");
	for (int i = 0; i < 3000; i++)
		profd_end();
	assert_int_equal(observer_losses(SHM_LOSS_TOO_DEEP), 3000 - 2048);
	assert_int_equal(observer_drain(ignore), 2 * 2048);
}

TEST(arguments_of_every_type_arrive_if_their_source_is_wanted)
{
	const int64_t sizes[] = {-33, -32, 127, 128, INT32_MIN, INT64_MAX};
	const struct profd_arg args[] = {
		{"int", .value.integer = -5},
		{"real", PROFD_ARG_DOUBLE, .value.real = 0.25},
		{"text", PROFD_ARG_TEXT, .count = 3, .value.data = "a\0b"},
		{"long", PROFD_ARG_TEXT, .value.data = "more than thirty-two bytes of text"},
		{"packed", PROFD_ARG_PACKED, .count = 3, .value.data = "\x92\xc3\xc0"},
		{"flops", .source = PROFD_SOURCE_FLOPS},
		{"sizes", PROFD_ARG_INTS, PROFD_SOURCE_SHAPES, COUNT_OF(sizes), .value.data = sizes},
	};
	observer_start(0, 0, PROFD_SOURCE_SPANS | PROFD_SOURCE_SHAPES);
	profd_instant_event(EVENT(.text = "a", .args = args, .arg_count = COUNT_OF(args)));
	assert_listing("!a{\"int\": -5, \"real\": 0.25, \"text\": \"a\\u0000b\", "
	               "\"long\": \"more than thirty-two bytes of text\", \"packed\": [true, null]}"
	               "{\"sizes\": [-33, -32, 127, 128, -2147483648, 9223372036854775807]}");
}

TEST(an_argument_too_large_is_left_out_and_counted)
{
	static char large[5000];
	const struct profd_arg args[] = {
		{"large", PROFD_ARG_TEXT, .count = sizeof large, .value.data = large},
		{"small", .value.integer = 1},
	};
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	profd_instant_event(EVENT(.text = "a", .args = args, .arg_count = 2));
	assert_listing("!a{\"small\": 1}");
	assert_int_equal(observer_losses(SHM_LOSS_TOO_LARGE), 1);
}

TEST(an_older_callers_shorter_struct_gets_defaults)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	profd_instant_event(&(struct profd_event){
		.struct_size = offsetof(struct profd_event, kind), .text = "old", .arg_count = 99});
	assert_listing("!old");
}

TEST(memory_and_device_records_carry_their_fields)
{
	observer_start(0, 0, PROFD_SOURCE_MEMORY | PROFD_SOURCE_GPU);
	struct profd_memory_event memory = {sizeof memory, -1, 4096, -8, 16, 32};
	struct profd_device_call call = {sizeof call, profd_name("launch"), 10, 15, 7, 8, 9, 2, 0};
	struct profd_device_activity untimed = {.struct_size = sizeof untimed, .text = "kernel"};
	profd_memory(&memory);
	profd_submit_call(&call);
	profd_submit_activity(&untimed);
	assert_listing("memory[4096,15,0,16,32] call:launch[5,7,8,9,2]");
	assert_int_equal(observer_losses(SHM_LOSS_DEVICE_UNTIMED), 1);
}

TEST(names_are_stable_and_known_before_attaching)
{
	profd_name_t early = profd_name("early");
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	assert_int_equal(profd_name("early"), early);
	assert_int_equal(profd_name_try("early bird", 5), early);
	assert_int_not_equal(profd_name_try("early\0", 6), early);
	assert_int_not_equal(profd_name(""), 0);
	assert_int_equal(profd_name(NULL), 0);
	profd_instant(early);
	assert_listing("!early");
}

TEST(names_that_never_repeat_go_inline_and_leave_room_for_others)
{
	observer_start(0, 0, PROFD_SOURCE_SPANS);
	char name[32];
	for (int i = 0; i < 40000; i++)
		profd_name_try(name, snprintf(name, sizeof name, "item-%d", i));
	assert_int_equal(profd_name_try("late", 4), 0);
	profd_instant_event(EVENT(.text = "late"));
	profd_instant(profd_name("kept"));
	for (int i = 0; i < 40000; i++) {
		snprintf(name, sizeof name, "name-%d", i);
		profd_name(name);
	}
	uint64_t lost = observer_losses(SHM_LOSS_NAME);
	profd_instant(profd_name("one more"));
	assert_listing("!late !kept !(too many names)");
	assert_int_equal(observer_losses(SHM_LOSS_NAME), lost + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spans_nest_and_a_spare_end_does_nothing),
		cmocka_unit_test(a_span_of_an_unwanted_source_keeps_its_end_to_itself),
		cmocka_unit_test(an_end_from_before_a_pause_closes_nothing),
		cmocka_unit_test(tokens_end_out_of_order_and_on_other_threads),
		cmocka_unit_test(spans_ended_elsewhere_give_their_room_back),
		cmocka_unit_test(a_thread_that_exits_in_mid_span_says_so_and_its_ring_is_reused),
		cmocka_unit_test(a_full_ring_drops_the_newest_but_takes_ends_and_steps),
		cmocka_unit_test(spans_too_deep_are_counted),
		cmocka_unit_test(arguments_of_every_type_arrive_if_their_source_is_wanted),
		cmocka_unit_test(an_argument_too_large_is_left_out_and_counted),
		cmocka_unit_test(an_older_callers_shorter_struct_gets_defaults),
		cmocka_unit_test(memory_and_device_records_carry_their_fields),
		cmocka_unit_test(names_are_stable_and_known_before_attaching),
		cmocka_unit_test(names_that_never_repeat_go_inline_and_leave_room_for_others),
	};
	return run_each_in_a_process(tests, COUNT_OF(tests));
}
