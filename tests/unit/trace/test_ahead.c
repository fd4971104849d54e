/* Sorting the next process during a walk gives what reading in order gives. ThreadSanitizer runs these too.
 */
#include "trace_listing.h"

enum {
	PROCESSES = 6,
	SPANS = 20000,
};

/* Names that travel inline are added to the trace while a process is sorted. Odd processes have new ones. */
static void write_process(struct script *s, int number)
{
	s->process = number + 1;
	script_process(s, 7 + number, "exited", 100, 100 + 10 * SPANS);
	for (int i = 0; i < SPANS; i++) {
		AUTO_FREE char *name = xasprintf("span %d of %d", i % 500, number % 2 ? number : 0);
		struct trace_record record = {
			.type = TRACE_RECORD_SPAN,
			.text = name,
			.text_bytes = strlen(name),
			.time = 100 + 10 * i,
			.fields = (uint64_t[]){5},
			.field_count = 1,
		};
		trace_write_record(s->writer, s->process, s->lane, &record);
	}
	KERNEL(s, "_Z6kernelv", 200, 300, 1, 9 + number);
}

static struct trace *open_trace(void)
{
	struct script script = script_start();
	for (int number = 0; number < PROCESSES; number++)
		write_process(&script, number);
	return script_open(&script);
}

static int list_with_name(void *out, const struct trace_event *event)
{
	buffer_printf(out, "%u ", event->name);
	return list_event(out, event);
}

static void list_process(struct trace *trace, size_t index, struct buffer *out)
{
	struct trace_visitor visitor = {.order = TRACE_BY_TIME, .context = out, .event = list_with_name};
	struct error err;
	if (trace_walk_process(trace, trace->processes.items[index], &visitor, &err) < 0)
		fail_msg("%s", err.text);
}

TEST(a_walk_of_all_processes_is_the_same_as_one_of_each)
{
	AUTO_TRACE struct trace *one_by_one = open_trace(), *together = open_trace();
	AUTO_BUFFER struct buffer expected = {0}, listed = {0};
	for (size_t i = 0; i < PROCESSES; i++)
		list_process(one_by_one, i, &expected);
	walk_with(together, TRACE_BY_TIME, list_with_name, &listed);
	assert_non_null(strstr(buffer_text(&listed), "span 499 of 5"));
	assert_true(strcmp(buffer_text(&listed), buffer_text(&expected)) == 0);
}

TEST(another_process_may_be_walked_between_those_that_were_named)
{
	AUTO_TRACE struct trace *trace = open_trace();
	AUTO_BUFFER struct buffer first = {0}, between = {0}, second = {0};
	for (size_t i = 0; i < 4; i++)
		trace_read_ahead(trace, trace->processes.items[i]);
	list_process(trace, 0, &first);
	list_process(trace, 5, &between);
	list_process(trace, 1, &second);
	assert_non_null(strstr(buffer_text(&between), "span 499 of 5 200090-200095"));
	assert_non_null(strstr(buffer_text(&second), "span 499 of 1 200090-200095"));
	/* The trace is closed while the thread is still at work. */
}

TEST(a_large_process_is_not_read_again_after_its_small_workers)
{
	struct script script = script_start(), *s = &script;
	write_process(s, 0);
	for (s->process = 2; s->process <= 3; s->process++) {
		script_process(s, 20 + s->process, "exited", 100, 200);
		SPAN(s, LOADING, "fetch", 110, 120);
	}
	AUTO_CLOSE int file = dup(s->fd);
	AUTO_TRACE struct trace *trace = script_open(s);
	AUTO_BUFFER struct buffer first = {0}, all = {0}, again = {0};
	list_process(trace, 0, &first);
	walk_with(trace, TRACE_BY_TIME, list_with_name, &all);
	assert_non_null(strstr(buffer_text(&all), "fetch 110-120"));
	assert_int_equal(ftruncate(file, 0), 0);
	list_process(trace, 0, &again);
	assert_true(strcmp(buffer_text(&again), buffer_text(&first)) == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_walk_of_all_processes_is_the_same_as_one_of_each),
		cmocka_unit_test(another_process_may_be_walked_between_those_that_were_named),
		cmocka_unit_test(a_large_process_is_not_read_again_after_its_small_workers),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
