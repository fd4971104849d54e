/* The output file, the profd format, and every format on records that make no sense. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "export.h"
#include "trace_listing.h"

static char folder[] = "/tmp/profd-export-XXXXXX";

static int count_files(void)
{
	DIR *listing = opendir(".");
	int count = -2;
	while (listing && readdir(listing))
		count++;
	if (listing)
		closedir(listing);
	return count;
}

/* The profd format only copies a file that has its end. */
static struct trace *script_open_cut(struct script *script)
{
	AUTO_CLOSE int fd = script_finish(script);
	struct trace *trace = NULL;
	assert_int_equal(ftruncate(fd, lseek(fd, 0, SEEK_END) - 1), 0);
	assert_int_equal(trace_open_fd(fd, "test", &trace, &(struct error){0}), 0);
	return trace;
}

static struct trace *sample_trace(void)
{
	START_SCRIPT("died", 1000);
	BEGIN(s, USER, "cut", 50);
	END(s, 120, 0);
	BEGIN(s, COMMUNICATION, "aside", 200);
	BEGIN(s, OPERATOR, "op", 210);
	END(s, 220, 1);
	END(s, 260, 0);
	STEP(s, 8, 150, 300);
	CALL(s, "launch", 230, 240, 4, 7, TRACE_CALL_LAUNCHES);
	CALL(s, "launch", 240, 250, 6, 7, TRACE_CALL_LAUNCHES);
	KERNEL(s, "kernel", 1100, 1200, 4, 9);
	KERNEL(s, "orphan", 1200, 1300, 5, 9);
	RECORD(s, MEMORY, 0, NULL, 215, 1, 2, 3);
	BEGIN(s, USER, "open", 900);
	return script_open_cut(s);
}

TEST(the_profd_format_reads_back_the_same)
{
	AUTO_TRACE struct trace *trace = sample_trace(), *copy = NULL;
	struct error err;
	struct export_options options = {.format = export_find_format("profd", &err)};
	assert_int_equal(export_trace(trace, "copy.profd", &options, &err), 0);
	assert_int_equal(trace_open((const char *[]){"copy.profd"}, 1, &copy, &err), 0);
	AUTO_BUFFER struct buffer expected = {0};
	walk_with(trace, TRACE_BY_TIME, list_event, &expected);
	assert_non_null(strstr(buffer_text(&expected), "orphan"));
	assert_listing(copy, TRACE_BY_TIME, buffer_text(&expected));
	assert_int_equal(copy->processes.items[0]->state, TRACE_PROCESS_DIED);
	assert_int_equal(unlink("copy.profd"), 0);
}

static int give_up_late(void *last, double fraction)
{
	assert_true(fraction >= *(double *)last && fraction <= 1);
	*(double *)last = fraction;
	return fraction == 1 ? -ECANCELED : 0;
}

TEST(an_abandoned_export_leaves_the_old_file_and_nothing_else)
{
	AUTO_TRACE struct trace *trace = sample_trace();
	AUTO_CLOSE int fd = open("old.json", O_CREAT | O_WRONLY, 0600);
	assert_int_equal(fd_write_all(fd, "old", 3), 0);
	struct export_options options = {.progress = give_up_late, .context = &(double){0}};
	struct error err;
	assert_int_equal(export_trace(trace, "old.json", &options, &err), -ECANCELED);
	struct stat status;
	assert_true(stat("old.json", &status) == 0 && status.st_size == 3);
	assert_int_equal(count_files(), 1);

	assert_int_equal(symlink("old.json", "link.json"), 0);
	assert_int_equal(export_trace(trace, "link.json", &(struct export_options){0}, &err), 0);
	assert_true(stat("old.json", &status) == 0 && status.st_size > 3 && (status.st_mode & 0777) == 0600);
	assert_int_equal(unlink("link.json") | unlink("old.json"), 0);
}

TEST(a_write_that_fails_behind_the_format_is_reported)
{
	START_SCRIPT("running", INT32_MAX);
	for (int i = 0; i < 50000; i++)
		SPAN(s, OPERATOR, "op", 100 + i, 101 + i);
	AUTO_TRACE struct trace *trace = script_open(s);
	struct error err;
	assert_int_equal(export_trace(trace, "/dev/full", &(struct export_options){0}, &err), -ENOSPC);
	assert_non_null(strstr(err.text, "free some space"));
	assert_int_equal(export_trace(trace, "large.json.gz", &(struct export_options){0}, &err), 0);
	AUTO_TRACE struct trace *copy = NULL;
	assert_int_equal(trace_open((const char *[]){"large.json.gz"}, 1, &copy, &err), 0);
	AUTO_BUFFER struct buffer expected = {0};
	walk_with(trace, TRACE_BY_TIME, list_event, &expected);
	assert_listing(copy, TRACE_BY_TIME, buffer_text(&expected));
	assert_int_equal(unlink("large.json.gz"), 0);
}

static uint64_t next_random(void)
{
	static uint64_t seed = 1;
	seed = seed * UINT64_C(6364136223846793005) + 1442695040888963407;
	return seed >> 24;
}

static uint64_t awkward_number(void)
{
	const uint64_t edges[] = {0,          1,          INT64_MAX,          (uint64_t)INT64_MIN,
	                          UINT64_MAX, UINT32_MAX, next_random() << 24};
	return next_random() % 4 ? next_random() % 6 : edges[next_random() % COUNT_OF(edges)];
}

static void write_nonsense(struct script *s)
{
	uint64_t fields[TRACE_ACTIVITY_FIELDS];
	for (int i = 0; i < 60; i++) {
		for (size_t j = 0; j < COUNT_OF(fields); j++)
			fields[j] = awkward_number();
		if (next_random() % 2)
			pack_int(&s->packed, next_random() % 2 ? "Sequence number" : "Fwd thread id",
			         (int64_t)awkward_number());
		for (uint64_t bytes = next_random() % 8; bytes > 0; bytes--)
			buffer_add_byte(&s->packed, next_random());
		s->lane = 1 + next_random() % 2;
		script_record(s, next_random() % 11, next_random() % 11, "nccl", awkward_number(), fields);
	}
	for (uint64_t bytes = next_random() % 4 ? 0 : 40; bytes > 0; bytes--)
		buffer_add_byte(&s->packed, next_random() % 2 ? next_random() : 1);
	if (s->packed.size)
		trace_write_description(s->writer, TRACE_BLOCK_EVENTS, 1, &s->packed);
}

/* The sanitizers judge most of this. */
TEST(nonsense_is_exported_or_refused_as_damage)
{
	int exported = 0, refused = 0;
	for (int round = 0; round < 400; round++) {
		struct script script = script_start(), *s = &script;
		if (round % 2) {
			pack_text(&s->packed, "clock", round % 4 == 1 ? "cycles" : "monotonic");
			script_process(s, (int64_t)awkward_number(), "running", (int64_t)awkward_number(),
			               (int64_t)awkward_number());
		}
		write_nonsense(s);
		AUTO_TRACE struct trace *trace = round % 3 ? script_open_cut(s) : script_open(s);
		for (const struct export_format *const *format = export_formats; *format; format++) {
			struct error err;
			struct export_options options = {.format = *format};
			if (round % 5 == 0)
				options.cut = (struct export_cut){.from_ns = 1, .to_ns = INT64_MAX / 2};
			if (round % 7 == 0)
				assert_int_equal(number_set_parse(&options.cut.steps, "0-9,99-", &err), 0);
			int result = export_trace(trace, "nonsense", &options, &err);
			export_cut_done(&options.cut);
			assert_true(result == 0 || strstr(err.text, "is damaged") ||
			            (result == -ENOENT && strstr(err.text, "the trace has no")));
			assert_int_equal(export_remove("nonsense"), result == 0 ? 0 : -ENOENT);
			++*(result == 0 ? &exported : &refused);
		}
	}
	assert_true(exported > refused && refused > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_profd_format_reads_back_the_same),
		cmocka_unit_test(an_abandoned_export_leaves_the_old_file_and_nothing_else),
		cmocka_unit_test(a_write_that_fails_behind_the_format_is_reported),
		cmocka_unit_test(nonsense_is_exported_or_refused_as_damage),
	};
	if (!mkdtemp(folder) || chdir(folder) < 0)
		return EXIT_FAILURE;
	return cmocka_run_group_tests(tests, NULL, NULL) | rmdir(folder);
}
