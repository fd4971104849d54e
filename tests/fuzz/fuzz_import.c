/* libFuzzer target: any bytes are imported or refused, and what is imported can be read. */
#include <sys/mman.h>

#include "files.h"
#include "import/trace_import.h"
#include "trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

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
	return 0;
}
