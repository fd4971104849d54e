#include "input.h"

#include <unistd.h>

#include "link.h"
#include "log.h"
#include "progress.h"

static void show_import(void *progress, uint64_t done_bytes, uint64_t total_bytes)
{
	if (total_bytes)
		progress_show(progress, (double)done_bytes / (double)total_bytes);
}

/* A lone word that is no file may be a name from `profctl ls`. */
static bool open_from_daemon(const char *name, struct trace **ret_trace, int *ret_result, struct error *err)
{
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	if (strpbrk(name, "/.") || !strstr(name, "-w") || access(name, F_OK) == 0 ||
	    link_ask_once("open", 0, name, &reply, err) < 0)
		return false;
	*ret_result = trace_open_fd(reply.fd, name, ret_trace, err);
	return true;
}

int input_open(char *const *paths, size_t count, struct trace **ret_trace, struct error *err)
{
	struct progress progress = {.label = "Reading"};
	int result;
	if (count != 1 || !open_from_daemon(paths[0], ret_trace, &result, err))
		result = trace_open_with_progress((const char *const *)paths, count, show_import, &progress,
		                                  ret_trace, err);
	progress_done(&progress);
	for (size_t i = 0; result == 0 && i < (*ret_trace)->warnings.count; i++)
		log_warning("%s", (*ret_trace)->warnings.items[i]);
	return result;
}
