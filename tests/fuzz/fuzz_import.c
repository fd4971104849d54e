/* libFuzzer target: any bytes are imported or refused, and what is imported can be read and used. */
#include "files.h"
#include "fuzz.h"
#include "import/trace_import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int input = file_of("", 0);
	AUTO_CLOSE int output = file_of("", 0);
	struct trace_import request = {.input = input,
	                               .head = (const char *)data,
	                               .head_bytes = size,
	                               .name = "input",
	                               .output = output};
	struct error err;
	if (trace_import(&request, &err) < 0)
		return 0;

	AUTO_TRACE struct trace *trace = NULL;
	REQUIRE(trace_open_fd(output, "output", &trace, &err) == 0, err.text);
	REQUIRE(trace_walk(trace, &(struct trace_visitor){.order = TRACE_BY_TIME}, &err) == 0, err.text);
	use_trace(trace, size);
	return 0;
}
