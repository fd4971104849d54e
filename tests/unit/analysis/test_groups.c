/* Sums by name, and the sheets made from them. */
#include "analysed.h"
#include "varint.h"
#include "views.h"

#define MEMORY(s, time, bytes, device, total)                                                                \
	RECORD(s, MEMORY, 0, NULL, time, 0x1000, zigzag_encode(bytes), (device) + 1, total)

TEST(an_operator_that_only_calls_its_namesake_is_one_call)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "", 1000);
	SPAN(&s, OPERATOR, "sum", 0, 100);
	SPAN(&s, OPERATOR, "sum", 10, 90);
	SPAN(&s, OPERATOR, "sum", 20, 80);
	SPAN(&s, OPERATOR, "fill", 30, 40);
	SPAN(&s, OPERATOR, "mean", 200, 300);
	SPAN(&s, OPERATOR, "mean", 210, 250);
	SPAN(&s, OPERATOR, "fill", 260, 270);
	SPAN(&s, USER, "recurse", 400, 500);
	SPAN(&s, USER, "recurse", 410, 490);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	assert_sum(group_named(analysis, "sum")->calls, 1);
	assert_sum(group_named(analysis, "sum")->self_host_ns, 90);
	assert_sum(group_named(analysis, "mean")->calls, 2);
	assert_sum(group_named(analysis, "mean")->self_host_ns, 90);
	assert_sum(group_named(analysis, "recurse")->calls, 2);
}

static void write_layers(struct script *s)
{
	script_rank(s, 1, 0, "", 1000);
	SPAN(s, USER, "region", 0, 500);
	SPAN(s, MODULE, "Net", 10, 400);
	SPAN(s, FUNCTION, "forward", 20, 390);
	SPAN(s, MODULE, "Linear", 30, 230);
	pack_int(&s->packed, "FLOPs", 1234);
	SPAN(s, OPERATOR, "aten::mm", 40, 140);
	MEMORY(s, 45, 512, 0, 4608);
	CALL(s, "cudaLaunchKernel", 50, 60, 1, 1, TRACE_CALL_LAUNCHES);
	KERNEL(s, "gemm", 600, 670, 1, 7);
	MEMORY(s, 300, -512, 0, 4096);
	MEMORY(s, 510, 64, -1, 64);
	STEP(s, 0, 0, 505);
}

TEST(functions_and_modules_change_no_other_self_time)
{
	struct script s = script_start();
	write_layers(&s);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.stack_depth = 2});
	const struct analysis_group *mm = group_named(analysis, "aten::mm"),
				    *net = group_named(analysis, "Net");
	assert_sum(group_named(analysis, "region")->self_host_ns, 400);
	assert_sum(mm->self_host_ns, 90);
	assert_sum(mm->self.device_ns, 70);
	assert_string_equal(analysis_text(analysis, mm->key.stack).data, "Linear;forward");
	assert_sum(net->self_host_ns, 190);
	assert_sum(net->self.device_ns, 0);
	assert_sum(net->total.flops, 1234);
	assert_ptr_equal(&analysis->groups.items[group_named(analysis, "Linear")->key.parent], net);
}

TEST(memory_belongs_to_the_innermost_span)
{
	struct script s = script_start();
	write_layers(&s);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	assert_sum(group_named(analysis, "aten::mm")->self.memory[PLACE_DEVICE].allocated_bytes, 512);
	assert_sum(group_named(analysis, "region")->self.memory[PLACE_DEVICE].allocated_bytes, 0);
	assert_sum(group_named(analysis, "region")->self.memory[PLACE_DEVICE].freed_bytes, 512);
	assert_sum(group_named(analysis, "[memory]")->self.memory[PLACE_HOST].allocations, 1);
	const struct analysis_process *process = analysis->processes.items[0];
	assert_sum(process->memory.items[0].peak_allocated_bytes, 4608);
	assert_string_equal(trace_name(analysis->trace, process->memory.items[0].peak_name).data, "aten::mm");
	assert_sum(process->steps.items[0].end_bytes[PLACE_DEVICE], 4096);
	assert_true(isnan(process->steps.items[0].end_bytes[PLACE_HOST]));
}

TEST(the_memory_curve_keeps_a_spike_and_its_fall)
{
	struct script s = script_start();
	script_rank(&s, 1, 0, "", 1000000);
	const int64_t totals[] = {10, 50, 20, 90, 40, 5};
	for (size_t i = 0; i < COUNT_OF(totals); i++)
		MEMORY(&s, 10 + i, totals[i] - (i ? totals[i - 1] : 0), -1, totals[i]);
	ANALYSED *analysis = analyse(&s, (struct analysis_options){0});
	const struct analysis_memory *memory = analysis->processes.items[0]->memory.items;
	assert_int_equal(memory->curve.count, 2);
	assert_sum(memory->curve.items[0].allocated_bytes, 90);
	assert_sum(memory->curve.items[1].allocated_bytes, 5);
}

TEST(shapes_that_never_repeat_are_bounded_and_still_counted)
{
	enum {
		CALLS = 70000
	};
	struct script s = script_start();
	script_rank(&s, 1, 0, "", CALLS * 10);
	for (int64_t i = 0; i < CALLS; i++) {
		pack_int(&s.packed, "Input Dims", i);
		SPAN(&s, OPERATOR, "aten::add", i * 10, i * 10 + 5);
	}
	ANALYSED *analysis = analyse(&s, (struct analysis_options){.by_shape = true});
	const struct analysis_group *last = &analysis->groups.items[analysis->groups.count - 1];
	assert_string_equal(analysis_text(analysis, last->key.shapes).data, "(too many)");
	assert_sum(last->calls + (double)analysis->groups.count - 1, CALLS);
}

TEST(every_sheet_is_rectangular_or_says_why_it_is_empty)
{
	for (int filled = 0; filled < 2; filled++) {
		struct script s = script_start();
		if (filled)
			write_layers(&s);
		else
			script_rank(&s, 1, 0, "", 1000);
		ANALYSED *analysis =
			analyse(&s, (struct analysis_options){.by_thread = true, .details = true});
		for (const struct sheet_type *type = sheet_types; type->name; type++) {
			AUTO_SHEET struct sheet sheet = sheet_make(type, analysis, &(struct view_options){0});
			assert_int_equal(sheet.cells.count, sheet_rows(&sheet) * sheet.columns.count);
			assert_true(sheet_rows(&sheet) || strlen(sheet.why_empty));
		}
	}
}

TEST(sheets_are_written_as_json_and_csv)
{
	AUTO_SHEET struct sheet sheet = {.name = "t", .title = "T"};
	sheet_row(&sheet, 0);
	sheet_bytes(&sheet, "name", "Name", UNIT_NAME, (struct trace_bytes){"=a\0\"", 4});
	sheet_number(&sheet, "total", "Total", UNIT_TIME, 1500);
	sheet_number(&sheet, "share", "Share", UNIT_PERCENT | SHOW_IF_ANY, INFINITY);
	AUTO_BUFFER struct buffer json = {0}, csv = {0};
	sheet_json(&sheet, time_unit_find("us"), &json);
	sheet_csv(&sheet, NULL, &csv);
	assert_non_null(
		strstr(buffer_text(&json), "[{\"name\":\"=a\\u0000\\\"\",\"total_us\":1.5,\"share\":null}]"));
	assert_non_null(strstr(json.data, "\"unit\":\"percent\",\"shown\":false"));
	assert_string_equal(buffer_text(&csv), "name,total_ns,share\n\"'=a\\x00\"\"\",1500,\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_operator_that_only_calls_its_namesake_is_one_call),
		cmocka_unit_test(functions_and_modules_change_no_other_self_time),
		cmocka_unit_test(memory_belongs_to_the_innermost_span),
		cmocka_unit_test(the_memory_curve_keeps_a_spike_and_its_fall),
		cmocka_unit_test(shapes_that_never_repeat_are_bounded_and_still_counted),
		cmocka_unit_test(every_sheet_is_rectangular_or_says_why_it_is_empty),
		cmocka_unit_test(sheets_are_written_as_json_and_csv),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
