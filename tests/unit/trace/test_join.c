/* From kernel to launch to span. */
#include <dlfcn.h>

#include "trace_listing.h"
#include "units.h"

#define LAUNCHES TRACE_CALL_LAUNCHES

static void write_part(struct script *s, int part)
{
	if (part == 0) {
		BEGIN(s, FORWARD, "forward", 200);
		SPAN(s, OPERATOR, "mm", 210, 250);
		END(s, 300, 0);
		STEP(s, 3, 150, 320);
	} else if (part == 1) {
		CALL(s, "graph launch", 220, 230, 5, 7, LAUNCHES);
	} else if (part == 2) {
		KERNEL(s, "second", 500, 600, 5, 9);
	} else {
		KERNEL(s, "first", 215, 450, 5, 9);
	}
}

TEST(one_launch_joins_many_kernels_in_any_order_of_arrival)
{
	for (int order = 0; order < 4 * 3 * 2; order++) {
		START_SCRIPT("running", 400);
		int parts[] = {0, 1, 2, 3};
		for (int left = 4, rest = order; left > 0; rest /= left--) {
			write_part(s, parts[rest % left]);
			parts[rest % left] = parts[left - 1];
		}
		AUTO_TRACE struct trace *trace = script_open(s);
		assert_listing(
			trace, TRACE_BY_LAUNCH,
			"ProfilerStep 150-320 #3\n forward 200-300 #3\n  mm 210-250 #3\n   graph launch 220-230 #3\n"
			"    first 215-450 #3 from 220\n    second 500-600 #3 from 220\n");
		assert_listing(
			trace, TRACE_BY_TIME,
			"ProfilerStep 150-320 #3\n forward 200-300 #3\n  mm 210-250 #3\nforward 215-600 #3 over stream 9\n"
			"first 215-450 #3 from 220\n   graph launch 220-230 #3\nsecond 500-600 #3 from 220\n");
	}
}

TEST(an_id_that_wraps_joins_the_nearest_earlier_launch)
{
	START_SCRIPT("running", 9 * NS_PER_S);
	KERNEL(s, "late", 2000000500, 2000000600, 1, 9);
	CALL(s, "launch", 200, 210, 1, 7, LAUNCHES);
	CALL(s, "launch", 300, 310, UINT32_MAX, 7, LAUNCHES);
	CALL(s, "launch", 2000000510, 2000000520, 1, 7, LAUNCHES);
	KERNEL(s, "early", 400, 500, 1, 9);
	KERNEL(s, "last id", 500, 600, UINT32_MAX, 9);
	AUTO_TRACE struct trace *trace = script_open(s);
	assert_listing(
		trace, TRACE_STREAMS_BY_TIME,
		"early 400-500 from 200\nlast id 500-600 from 300\nlate 2000000500-2000000600 from 2000000510\n");
}

TEST(a_driver_call_inside_a_runtime_call_is_one_launch)
{
	for (int inner_begin = 200; inner_begin <= 202; inner_begin += 2) {
		START_SCRIPT("running", 1000);
		CALL(s, "cuLaunchKernel", inner_begin, 208, 1, 7, TRACE_CALL_DRIVER | LAUNCHES);
		CALL(s, "cudaLaunchKernel", 200, 210, 1, 7, 0);
		KERNEL(s, "k", 300, 400, 1, 9);
		AUTO_TRACE struct trace *trace = script_open(s);
		assert_listing(trace, TRACE_BY_LAUNCH, "cudaLaunchKernel 200-210\n k 300-400 from 200\n");
	}
}

TEST(work_belongs_to_the_window_of_its_launch)
{
	START_SCRIPT("running", 1000);
	KERNEL(s, "launched in the last window", 110, 120, 8, 9);
	CALL(s, "too early", 90, 95, 9, 7, LAUNCHES);
	KERNEL(s, "launched too early", 120, 130, 9, 9);
	KERNEL(s, "its launch was lost", 300, 310, 10, 9);
	KERNEL(s, "it has no id", 320, 330, 0, 9);
	CALL(s, "no id", 315, 316, 0, 7, LAUNCHES);
	CALL(s, "hung", 800, 810, 11, 7, LAUNCHES);
	CALL(s, "query", 820, 830, 12, 7, 0);
	CALL(s, "in time", 990, 995, 13, 7, LAUNCHES);
	KERNEL(s, "runs later", 1500, 1600, 13, 9);
	CALL(s, "too late", 1010, 1020, 14, 7, LAUNCHES);
	KERNEL(s, "launched too late", 1600, 1700, 14, 9);
	KERNEL(s, "launched in the next window", 1700, 1800, 15, 9);
	AUTO_TRACE struct trace *trace = script_open(s);
	assert_listing(
		trace, TRACE_BY_LAUNCH,
		"its launch was lost 300-310\nno id 315-316\nit has no id 320-330\nhung 800-810 never finished\n"
		"query 820-830\nin time 990-995\n runs later 1500-1600 from 990\n");
}

static int list_collective(void *out, const struct trace_event *event)
{
	if (event->type == TRACE_EVENT_ACTIVITY)
		buffer_printf(out, "%s: %s, seq %" PRId64 ", %" PRId64 " bytes, span %" PRIu64 "\n",
		              event->text.data, trace_kind_name(event->kind),
		              trace_arg_int(event->args, "Seq", -1), trace_arg_int(event->args, "Bytes", -1),
		              event->activity->launch.collective_id);
	return 0;
}

TEST(a_communication_kernel_inherits_from_a_collective_that_outlasts_its_operator)
{
	START_SCRIPT("running", 1000);
	BEGIN(s, OPERATOR, "c10d::allreduce_", 200);
	pack_text(&s->packed, "Collective name", "allreduce");
	pack_int(&s->packed, "Seq", 12);
	pack_int(&s->packed, "Bytes", 4096);
	BEGIN(s, COMMUNICATION, "nccl:all_reduce", 210);
	END(s, 250, 1);
	END(s, 700, 0);
	CALL(s, "launch", 220, 230, 1, 7, LAUNCHES);
	CALL(s, "launch", 300, 310, 2, 7, LAUNCHES);
	KERNEL(s, "ncclDevKernel_AllReduce", 400, 500, 1, 9);
	KERNEL(s, "gemm", 410, 500, 2, 8);
	AUTO_TRACE struct trace *trace = script_open(s);
	AUTO_BUFFER struct buffer out = {0};
	walk_with(trace, TRACE_BY_TIME, list_collective, &out);
	assert_string_equal(buffer_text(&out),
	                    "ncclDevKernel_AllReduce: communication, seq 12, 4096 bytes, span 2\n"
	                    "gemm: user, seq -1, -1 bytes, span 0\n");
}

/* Each template argument holds the one before it twice, so the plain name doubles 34 times. */
static char *exploding_symbol(void)
{
	struct buffer symbol = {0};
	buffer_add_text(&symbol, "_Z1f1AIiiE");
	for (int i = 0; i < 34; i++) {
		char id = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[i];
		buffer_printf(&symbol, "S_IS%c_S%c_E", id, id);
	}
	return (char *)buffer_text(&symbol);
}

TEST(kernels_are_demangled_where_that_is_possible)
{
	if (!dlopen("libstdc++.so.6", RTLD_LAZY))
		skip();
	AUTO_FREE char *exploding = exploding_symbol();
	const char *names[] = {"_Z4axpyIfEvPT_i", "f", "_Zbroken", exploding, "_ZN2at4fillEv"};
	START_SCRIPT("running", 1000);
	for (size_t i = 0; i < COUNT_OF(names); i++)
		KERNEL(s, names[i], 200 + i, 200 + i, 0, 9);
	AUTO_TRACE struct trace *trace = script_open(s);
	AUTO_FREE char *expected = xasprintf(
		"void axpy<float>(float*, int) 200-200\nf 201-201\n_Zbroken 202-202\n%s 203-203\nat::fill() 204-204\n",
		exploding);
	assert_listing(trace, TRACE_BY_TIME, expected);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_launch_joins_many_kernels_in_any_order_of_arrival),
		cmocka_unit_test(an_id_that_wraps_joins_the_nearest_earlier_launch),
		cmocka_unit_test(a_driver_call_inside_a_runtime_call_is_one_launch),
		cmocka_unit_test(work_belongs_to_the_window_of_its_launch),
		cmocka_unit_test(
			a_communication_kernel_inherits_from_a_collective_that_outlasts_its_operator),
		cmocka_unit_test(kernels_are_demangled_where_that_is_possible),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
