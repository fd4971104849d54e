/* libFuzzer target: any bytes are imported or refused, and what is imported can be read and analysed. */
#include <sys/mman.h>

#include "files.h"
#include "import/trace_import.h"
#include "views.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void analyse(struct trace *trace)
{
	struct analysis_options options = {
		.by_thread = true, .by_shape = true, .stack_depth = 2, .details = true};
	AUTO_ANALYSIS struct analysis *analysis = NULL;
	if (analysis_run(trace, &options, &analysis, &(struct error){0}) < 0)
		abort();
	for (const struct sheet_type *type = sheet_types; type->name; type++) {
		AUTO_SHEET struct sheet sheet = sheet_make(type, analysis, &(struct view_options){0});
		AUTO_BUFFER struct buffer out = {0};
		sheet_json(&sheet, NULL, &out);
		sheet_csv(&sheet, NULL, &out);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int input = memfd_create("json", 0);
	AUTO_CLOSE int output = memfd_create("profd", 0);
	struct trace_import request = {.input = input,
	                               .head = (const char *)data,
	                               .head_bytes = size,
	                               .name = "input",
	                               .output = output};
	struct error err;
	if (trace_import(&request, &err) < 0)
		return 0;

	AUTO_TRACE struct trace *trace = NULL;
	if (trace_open_fd(output, "output", &trace, &err) < 0 ||
	    trace_walk(trace, &(struct trace_visitor){.order = TRACE_BY_TIME}, &err) < 0)
		abort();
	analyse(trace);
	return 0;
}
