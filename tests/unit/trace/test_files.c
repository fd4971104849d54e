/* Descriptions, and files that are cut, damaged or from the future. */
#include <errno.h>

#include "trace_listing.h"

TEST(later_descriptions_replace_earlier_keys_and_processes_sort_by_rank)
{
	struct script script = script_start(), *s = &script;
	pack_text(&s->packed, "host", "node-1");
	script_describe(s, TRACE_BLOCK_INFO);
	const int ranks[] = {-1, 10, 2};
	for (s->process = 1; s->process <= COUNT_OF(ranks); s->process++) {
		script_nested(s, "metadata", "rank", ranks[s->process - 1]);
		script_process(s, 100 + s->process, "running", 100, 200);
	}
	s->process = 3;
	pack_text(&s->packed, "state", "died");
	script_nested(s, "dropped", "no ring", 1);
	script_describe(s, TRACE_BLOCK_PROCESS);
	for (int total = 5; total <= 20; total += 15) {
		script_nested(s, "dropped", "ring full", total);
		script_thread(s, 103);
	}
	s->lane = 2;
	script_nested(s, "dropped", "ring full", 300);
	script_thread(s, 103);

	AUTO_TRACE struct trace *trace = script_open(s);
	const struct trace_process *first = trace->processes.items[0];
	assert_int_equal(first->pid, 103);
	assert_int_equal(trace->processes.items[1]->rank, 10);
	assert_int_equal(trace->processes.items[2]->rank, -1);
	assert_string_equal(first->host, "node-1");
	assert_int_equal(first->state, TRACE_PROCESS_DIED);
	assert_int_equal(first->lanes.count, 1);
	assert_int_equal(first->lanes.items[0]->losses.dropped, 320);
	assert_int_equal(first->dropped, 321);
}

TEST(what_a_later_writer_adds_is_skipped)
{
	START_SCRIPT("running", 1000);
	buffer_add_text(&s->packed, "anything");
	trace_write_description(s->writer, 99, 1, &s->packed);
	script_record(s, 15, 0, "new record", 150, (uint64_t[TRACE_ACTIVITY_FIELDS]){1, 2});
	RECORD(s, ACTIVITY, 77, "new activity", 160, 5);
	uint64_t fields[40] = {10, [39] = 1};
	trace_write_record(s->writer, 1, 1,
	                   &(struct trace_record){.type = TRACE_RECORD_SPAN,
	                                          .kind = 200,
	                                          .time = 200,
	                                          .fields = fields,
	                                          .field_count = COUNT_OF(fields),
	                                          .text = "new kind",
	                                          .text_bytes = 8});
	AUTO_TRACE struct trace *trace = script_open(s);
	assert_listing(trace, TRACE_BY_TIME, "new kind 200-210\n");
}

/* Three blocks of events, under a span that ends in the last. */
static int sample_file(void)
{
	START_SCRIPT("running", 1000);
	BEGIN(s, USER, "all", 150);
	for (int i = 2; i <= 4; i++) {
		pack_int(&s->packed, "i", i);
		SPAN(s, OPERATOR, "op", i * 100, i * 100 + 50);
		if (i == 4)
			END(s, 500, 0);
		trace_writer_flush(s->writer, &(struct error){0});
	}
	return script_finish(s);
}

/* Returns the listing, or the error. */
static char *read_all(int fd, size_t *ret_warnings)
{
	AUTO_TRACE struct trace *trace = NULL;
	AUTO_BUFFER struct buffer out = {0};
	struct error err;
	*ret_warnings = 0;
	if (trace_open_fd(fd, "test", &trace, &err) < 0 ||
	    trace_walk(trace, &(struct trace_visitor){.context = &out, .event = list_event}, &err) < 0)
		return xasprintf("error: %s", err.text);
	*ret_warnings = trace->warnings.count;
	return xstrdup(buffer_text(&out));
}

TEST(a_file_cut_at_any_byte_reads_to_its_last_whole_block_and_says_so)
{
	const char *const stages[] = {
		"all 150-500\n op 200-250\n op 300-350\n op 400-450\n",
		"all 150-1000 unfinished\n op 200-250\n op 300-350\n",
		"all 150-1000 unfinished\n op 200-250\n",
		"",
	};
	AUTO_CLOSE int fd = sample_file();
	size_t stage = 0, warnings;
	for (off_t bytes = lseek(fd, 0, SEEK_END) - 1; bytes > 0; bytes--) {
		assert_int_equal(ftruncate(fd, bytes), 0);
		AUTO_FREE char *listing = read_all(fd, &warnings);
		stage += stage + 1 < COUNT_OF(stages) && strcmp(listing, stages[stage]) != 0;
		assert_string_equal(listing, stages[stage]);
		assert_int_equal(warnings, 1);
	}
	assert_int_equal(stage, COUNT_OF(stages) - 1);
}

TEST(no_changed_byte_goes_unnoticed)
{
	AUTO_CLOSE int fd = sample_file();
	off_t size = lseek(fd, 0, SEEK_END);
	for (off_t at = 0; at < size; at++) {
		if (at >= (off_t)offsetof(struct trace_file_header, reserved) &&
		    at < (off_t)sizeof(struct trace_file_header))
			continue;
		char byte;
		assert_int_equal(fd_read_at(fd, &byte, 1, at), 0);
		assert_int_equal(pwrite(fd, &(char){byte ^ 0x10}, 1, at), 1);
		size_t warnings;
		AUTO_FREE char *listing = read_all(fd, &warnings);
		assert_true(warnings == 1 ||
		            (strncmp(listing, "error: ", 7) == 0 && strstr(listing, "test")));
		assert_int_equal(pwrite(fd, &byte, 1, at), 1);
	}
}

TEST(blocks_that_expand_without_end_are_refused)
{
	struct script script = script_start(), *s = &script;
	for (int block = 0; block < 40; block++) {
		size_t list = pack_array(&s->packed, NULL);
		for (int i = 0; i < 30000; i++) {
			buffer_add_byte(&s->packed, 0x81);
			pack_int(&s->packed, "id", block * 30000 + i);
		}
		pack_close(&s->packed, list);
		trace_write_description(s->writer, TRACE_BLOCK_LANES, 1, &s->packed);
	}
	AUTO_CLOSE int fd = script_finish(s);
	size_t warnings;
	AUTO_FREE char *message = read_all(fd, &warnings);
	assert_non_null(strstr(message, "MiB of memory"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(later_descriptions_replace_earlier_keys_and_processes_sort_by_rank),
		cmocka_unit_test(what_a_later_writer_adds_is_skipped),
		cmocka_unit_test(a_file_cut_at_any_byte_reads_to_its_last_whole_block_and_says_so),
		cmocka_unit_test(no_changed_byte_goes_unnoticed),
		cmocka_unit_test(blocks_that_expand_without_end_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
