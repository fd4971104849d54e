#include "input.h"

#include "log.h"
#include "progress.h"

static void show_import(void *progress, uint64_t done_bytes, uint64_t total_bytes)
{
	if (total_bytes)
		progress_show(progress, (double)done_bytes / (double)total_bytes);
}

int input_open(char *const *paths, size_t count, struct trace **ret_trace, struct error *err)
{
	struct progress progress = {.label = "Reading"};
	int result = trace_open_with_progress((const char *const *)paths, count, show_import, &progress,
	                                      ret_trace, err);
	progress_done(&progress);
	for (size_t i = 0; result == 0 && i < (*ret_trace)->warnings.count; i++)
		log_warning("%s", (*ret_trace)->warnings.items[i]);
	return result;
}
