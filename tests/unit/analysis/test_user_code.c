#include "alloc.h"
#include "thread_states.h"
#include "unit.h"
#include "user_code.h"

static struct trace_bytes text(const char *data)
{
	return (struct trace_bytes){data, strlen(data)};
}

TEST(tells_the_users_files_from_the_rest)
{
	static const char *const users[] = {
		"train.py",
		"/home/a/profd/train.py",
		"/home/a/lib/python3_tools/data.py",
		"/home/a/bin/train.py",
		"/tmp/ipykernel_71/2041.py",
		"<ipython-input-3-9f>",
		"<stdin>",
	};
	static const char *const others[] = {
		"",
		"/usr/lib/python3.11/json/encoder.py",
		"/usr/lib64/python3.9/threading.py",
		"/opt/env/lib/python311.zip/os.py",
		"/opt/env/lib/python3.12/site-packages/torch/nn/modules/module.py",
		"/usr/lib/python3/dist-packages/yaml/parser.py",
		"/opt/env/bin/torchrun",
		"<frozen importlib._bootstrap>",
		"<string>",
		"<eval_with_key>.3",
		"/tmp/torchinductor_a/xy/cxy.py",
		"/usr/lib/profd/boot/sitecustomize.py",
		"/src/libclient/python/profd/_frameworks/torch/steps.py",
	};
	for (size_t i = 0; i < COUNT_OF(users); i++)
		if (!is_user_file(text(users[i])))
			fail_msg("%s is the user's", users[i]);
	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (is_user_file(text(others[i])))
			fail_msg("%s is not the user's", others[i]);
}

TEST(finds_the_innermost_frame_of_the_user_and_its_call)
{
	struct trace_frame root = {.file = text("/usr/lib/python3.11/runpy.py")};
	struct trace_frame outer = {.caller = &root, .file = text("train.py")};
	struct trace_frame inner = {.caller = &outer, .file = text("model.py")};
	struct trace_frame hook = {.caller = &inner, .file = text("/usr/lib/profd/python/profd/_hooks.py")};
	struct trace_frame call = {.caller = &hook, .file = text("/usr/lib/python3.11/json/__init__.py")};
	struct trace_frame leaf = {.caller = &call, .file = text("/usr/lib/python3.11/json/encoder.py")};
	assert_ptr_equal(user_place_of(&leaf).user, &inner);
	assert_ptr_equal(user_place_of(&leaf).library, &call);
	assert_null(user_place_of(&hook).library);
	assert_ptr_equal(telling_frame(&leaf), &inner);

	hook.caller = &root;
	assert_null(user_place_of(&leaf).user);
	assert_ptr_equal(telling_frame(&leaf), &leaf);
	assert_ptr_equal(telling_frame(&hook), &root);
	assert_null(telling_frame(NULL));
}

TEST(does_not_blame_a_parent_for_its_forked_worker)
{
	struct trace_frame parent = {.file = text("train.py")};
	struct trace_frame start = {.caller = &parent,
	                            .function = text("BaseProcess._bootstrap"),
	                            .file = text("/usr/lib/python3.11/multiprocessing/process.py")};
	struct trace_frame wait = {.caller = &start, .file = text("/usr/lib/python3.11/selectors.py")};
	assert_null(user_place_of(&wait).user);
	assert_ptr_equal(telling_frame(&wait), &wait);
}

TEST(names_the_library_call_behind_its_wrappers)
{
	struct trace_bytes file = text("/env/site-packages/torch/nn/module.py");
	struct trace_frame user = {.file = text("train.py")};
	struct trace_frame outer = {
		.caller = &user, .function = text("Module._wrapped_call_impl"), .file = file};
	struct trace_frame inner = {.caller = &outer, .function = text("_call_impl"), .file = file};
	struct trace_frame call = {.caller = &inner, .function = text("Linear.forward"), .file = file};
	assert_ptr_equal(user_place_of(&call).library, &call);
	assert_ptr_equal(user_place_of(&inner).library, &outer);
	inner.function = text("no_grad");
	inner.file = text("/env/site-packages/torch/utils/_contextlib.py");
	call.caller = &inner;
	inner.caller = &user;
	assert_ptr_equal(user_place_of(&call).library, &call);
}

TEST(knows_each_state_by_its_name)
{
	for (enum thread_state each = 0; each < THREAD_STATES; each++)
		assert_int_equal(thread_state_named(text(thread_state_name(each))), each);
	assert_int_equal(thread_state_named(text("run")), THREAD_UNKNOWN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tells_the_users_files_from_the_rest),
		cmocka_unit_test(finds_the_innermost_frame_of_the_user_and_its_call),
		cmocka_unit_test(does_not_blame_a_parent_for_its_forked_worker),
		cmocka_unit_test(names_the_library_call_behind_its_wrappers),
		cmocka_unit_test(knows_each_state_by_its_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
