#include "input.h"

#include <unistd.h>

#include "input_url.h"
#include "link.h"
#include "log.h"
#include "progress.h"
#include "url.h"

static void show_import(void *progress, uint64_t done_bytes, uint64_t total_bytes)
{
	if (total_bytes)
		progress_show(progress, (double)done_bytes / (double)total_bytes);
}

static int open_all(char *const *paths, size_t count, struct progress *progress, struct trace **ret_trace,
                    struct error *err)
{
	AUTO_TRACE struct trace *trace = trace_begin_opening(show_import, progress);
	for (size_t i = 0; i < count; i++) {
		int result = (is_url(paths[i]) ? input_add_url : trace_add_path)(trace, paths[i], err);
		if (result < 0)
			return result;
	}
	*ret_trace = trace_finish_opening(&trace);
	return 0;
}

/* A lone word that is no file may be a name from `profctl ls`. */
static bool open_from_daemon(const char *name, struct trace **ret_trace, int *ret_result, struct error *err)
{
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	if (strpbrk(name, "/.:") || !strstr(name, "-w") || access(name, F_OK) == 0 ||
	    link_ask_once("open", 0, name, &reply, err) < 0)
		return false;
	*ret_result = trace_open_fd(reply.fd, name, ret_trace, err);
	return true;
}

void input_show_warnings(const struct trace *trace, size_t shown)
{
	for (; shown < trace->warnings.count; shown++)
		log_warning("%s", trace->warnings.items[shown]);
}

int input_open_as_recorded(char *const *paths, size_t count, struct trace **ret_trace, struct error *err)
{
	struct progress progress = {.label = "Reading"};
	int result;
	if (count != 1 || !open_from_daemon(paths[0], ret_trace, &result, err))
		result = open_all(paths, count, &progress, ret_trace, err);
	progress_done(&progress);
	if (result == 0)
		input_show_warnings(*ret_trace, 0);
	return result;
}

int input_align(struct trace *trace, struct parts *ret_parts, struct error *err)
{
	struct progress progress = {.label = "Aligning"};
	size_t shown = trace->warnings.count;
	trace_watch_progress(trace, progress_show, &progress);
	int result = parts_align(trace, ret_parts, err);
	trace_watch_progress(trace, NULL, NULL);
	progress_done(&progress);
	input_show_warnings(trace, shown);
	return result;
}

int input_open(char *const *paths, size_t count, struct trace **ret_trace, struct error *err)
{
	AUTO_PARTS struct parts parts = {0};
	int result = input_open_as_recorded(paths, count, ret_trace, err);
	if (result < 0 || (*ret_trace)->files.count < 2 ||
	    (result = input_align(*ret_trace, &parts, err)) < 0)
		return result;
	size_t shown = (*ret_trace)->warnings.count;
	parts_warn_of_shifts(&parts, *ret_trace);
	parts_warn_of_gaps(&parts, *ret_trace);
	input_show_warnings(*ret_trace, shown);
	return 0;
}
