/* Users' bytes on terminals and in JSON, and error messages. */
#include <errno.h>
#include <math.h>

#include "json.h"
#include "text.h"
#include "unit.h"

static struct buffer out;

static void assert_wrote(const char *expected)
{
	assert_string_equal(buffer_text(&out), expected);
	buffer_done(&out);
}

TEST(text_that_could_drive_a_terminal_is_escaped)
{
	const char text[] = "é\x1b[2J\n\xc2\x9b\xe2\x80\xae\xff😀";
	text_add_escaped(&out, text, sizeof text - 1);
	assert_wrote("é\\x1b[2J\\x0a\\xc2\\x9b\\xe2\\x80\\xae\\xff😀");
}

TEST(overlong_surrogate_cut_and_too_large_sequences_are_not_utf8)
{
	const char *bad[] = {"\xc0\xaf", "\xe0\x80\xaf",     "\xed\xa0\x80",
	                     "\xe2\x82", "\xf4\x90\x80\x80", "\x80"};
	uint32_t code;
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_int_equal(utf8_sequence(bad[i], strlen(bad[i]), &code), 0);
	assert_int_equal(utf8_sequence("\xf4\x8f\xbf\xbf", 4, &code), 4);
	assert_int_equal(code, 0x10ffff);
}

TEST(json_is_strict_whatever_it_is_given)
{
	const char text[] = "\"\\\0\n\xffé";
	json_string(&out, text, sizeof text - 1);
	assert_wrote("\"\\\"\\\\\\u0000\\u000a\\ufffdé\"");
	json_int(&out, INT64_MIN);
	assert_wrote("-9223372036854775808");
	json_double(&out, 0.1 + 0.2);
	assert_wrote("0.30000000000000004");
	json_double(&out, NAN);
	json_double(&out, -INFINITY);
	assert_wrote("\"NaN\"\"-Infinity\"");
}

TEST(errors_gain_context_and_a_remedy)
{
	struct error err;
	int result = error_wrap(&err, error_errno(&err, ENOENT, "open %s", "a"), "read");
	assert_int_equal(error_hint(&err, result, "try %d", 2), -ENOENT);
	assert_string_equal(err.text, "read: open a: No such file or directory; try 2");
	error_hint(&err, error_set(&err, EINVAL, "%5000s", ""), "more");
	assert_int_equal(strlen(err.text), sizeof err.text - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_that_could_drive_a_terminal_is_escaped),
		cmocka_unit_test(overlong_surrogate_cut_and_too_large_sequences_are_not_utf8),
		cmocka_unit_test(json_is_strict_whatever_it_is_given),
		cmocka_unit_test(errors_gain_context_and_a_remedy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
