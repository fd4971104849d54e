/* Buffers, varints, MessagePack and files. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "json.h"
#include "unit.h"
#include "varint.h"

TEST(a_buffer_grows_and_is_consumed_from_the_front)
{
	AUTO_BUFFER struct buffer buffer = {0};
	assert_string_equal(buffer_text(&buffer), "");
	buffer_printf(&buffer, "%1000s", "end");
	buffer_consume(&buffer, 996);
	assert_string_equal(buffer_text(&buffer), " end");
}

TEST(varints_round_trip_and_cut_ones_are_refused)
{
	const int64_t values[] = {0, -1, 63, 64, -65, INT64_MAX, INT64_MIN};
	const size_t sizes[] = {1, 1, 1, 2, 2, 10, 10};
	for (size_t i = 0; i < COUNT_OF(values); i++) {
		char bytes[VARINT_MAX_BYTES];
		const char *end = varint_put(bytes, zigzag_encode(values[i])), *cursor = bytes;
		uint64_t value = 0;
		assert_int_equal(end - bytes, sizes[i]);
		assert_false(varint_get(&cursor, end - 1, &value));
		cursor = bytes;
		assert_true(varint_get(&cursor, end, &value));
		assert_int_equal(zigzag_decode(value), values[i]);
	}
}

TEST(packed_values_read_back_and_no_prefix_parses)
{
	AUTO_BUFFER struct buffer packed = {0}, json = {0};
	AUTO_UNPACKED struct unpacked parsed = {0};
	size_t map = pack_map(&packed, NULL);
	pack_int(&packed, "int", -70000);
	size_t list = pack_array(&packed, "list");
	pack_double(&packed, NULL, 1.5);
	pack_text(&packed, NULL, NULL);
	pack_close(&packed, list);
	pack_text(&packed, "text", "a");
	pack_bool(&packed, "flag", true);
	pack_close(&packed, map);
	for (size_t bytes = 0; bytes < packed.size; bytes++)
		assert_int_equal(unpack(&parsed, packed.data, bytes), 0);
	assert_int_equal(unpack(&parsed, packed.data, packed.size), packed.size);
	json_object(&json, &parsed.root);
	assert_string_equal(buffer_text(&json),
	                    "{\"int\": -70000, \"list\": [1.5, null], \"text\": \"a\", \"flag\": true}");
	assert_true(object_double(&parsed.root, "int", 0) == -70000);
	assert_int_equal(object_int(&parsed.root, "text", 7), 7);
	assert_int_equal(object_array(&parsed.root, "absent").size, 0);
	assert_true(object_text_is(&parsed.root, "text", "a"));
}

TEST(a_container_that_claims_more_than_it_holds_is_refused)
{
	AUTO_UNPACKED struct unpacked parsed = {0};
	assert_int_equal(unpack(&parsed, "\xdd\xff\xff\xff\xff\x01", 6), 0);
	assert_int_equal(unpack(&parsed, "\xdb\xff\xff\xff\xff\x01", 6), 0);
	assert_int_equal(unpack(&parsed, "\xc1", 1), 0);
}

TEST(a_scratch_file_has_no_name_and_reads_back)
{
	struct error err;
	struct stat status;
	char text[4] = {0};
	setenv("TMPDIR", "/nonexistent", 1);
	AUTO_CLOSE int fd = scratch_file_open(&err);
	assert_true(fstat(fd, &status) == 0 && status.st_nlink == 0);
	assert_int_equal(fd_write_all(fd, "hello", 5), 0);
	assert_int_equal(fd_read_at(fd, text, 3, 2), 0);
	assert_string_equal(text, "llo");
	assert_int_equal(fd_read_at(fd, text, 3, 3), -ENODATA);
}

TEST(folders_are_made_with_their_parents_or_the_cause_is_named)
{
	char root[] = "/tmp/profd-test-XXXXXX";
	struct error err;
	struct stat status;
	assert_int_equal(chdir(mkdtemp(root)), 0);
	assert_int_equal(folder_create("a//b/", 0700, &err), 0);
	assert_int_equal(folder_create("a/b", 0755, &err), 0);
	assert_true(stat("a/b", &status) == 0 && (status.st_mode & 0777) == 0700);
	assert_int_equal(rmdir("a/b") | rmdir("a") | rmdir(root), 0);
	assert_int_equal(folder_create("/dev/null", 0700, &err), -ENOTDIR);
	assert_string_equal(err.text, "cannot use /dev/null as a folder: Not a directory");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_buffer_grows_and_is_consumed_from_the_front),
		cmocka_unit_test(varints_round_trip_and_cut_ones_are_refused),
		cmocka_unit_test(packed_values_read_back_and_no_prefix_parses),
		cmocka_unit_test(a_container_that_claims_more_than_it_holds_is_refused),
		cmocka_unit_test(a_scratch_file_has_no_name_and_reads_back),
		cmocka_unit_test(folders_are_made_with_their_parents_or_the_cause_is_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
