#include "collect_findings.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "child.h"
#include "files.h"
#include "findings_print.h"
#include "give_way.h"
#include "input_runs.h"
#include "log.h"
#include "measured_flops.h"
#include "progress.h"

static const char *path_to_name(const struct collection *collection)
{
	return collection->paths.count == 1 ? collection->paths.items[0] : collection->folder;
}

/* The findings are those that `profctl diagnose` gives for these files. */
static int keep_newest_launch(struct trace *trace, char *const *paths, size_t count, struct error *err)
{
	struct input input = {.paths = paths, .count = count, .option = "run", .run = INPUT_NEWEST_RUN};
	size_t process_count = trace->processes.count;
	sentence_list notices = {0};
	int result = input_choose_run(&input, true, trace, &notices, err);
	ARRAY_EACH (notice, &notices) {
		if (trace->processes.count < process_count)
			log_warning("diagnose: %s", *notice);
		free(*notice);
	}
	free(notices.items);
	return result;
}

static char **newest_paths(const struct collection *collection)
{
	return &collection->paths.items[collection->paths.count - collection->newest.count];
}

static int open_newest(const struct collection *collection, struct trace **ret_trace, struct error *err)
{
	char **paths = newest_paths(collection);
	AUTO_TRACE struct trace *opening = trace_begin_opening(NULL, NULL);
	for (size_t i = 0; i < collection->newest.count; i++) {
		int fd = collection->newest.items[i];
		int result = fd < 0 ? trace_add_path(opening, paths[i], err)
		                    : trace_add_fd(opening, fd, paths[i], err);
		if (result < 0)
			return result;
	}
	*ret_trace = trace_finish_opening(&opening);
	return 0;
}

static int give_way(__attribute__((unused)) void *context, __attribute__((unused)) double fraction)
{
	give_way_now();
	return 0;
}

static int diagnose_newest(const struct collection *collection, struct findings *findings, struct error *err)
{
	AUTO_TRACE struct trace *trace = collection->opened; /* the child's own copy */
	int result = trace ? 0 : open_newest(collection, &trace, err);
	if (result == 0)
		result = keep_newest_launch(trace, newest_paths(collection), collection->newest.count, err);
	if (result < 0)
		return result;
	AUTO_ANALYSIS struct analysis *analysis = NULL;
	result = findings_analyse(trace, NULL, &analysis, err);
	if (result < 0)
		return result;
	measured_flops_hand_back(analysis);
	trace_watch_progress(trace, give_way, NULL);
	return findings_find(analysis, findings, err);
}

static int end_walk(__attribute__((unused)) void *context,
                    __attribute__((unused)) const struct trace_event *event)
{
	return 1;
}

/* The findings and the export would each begin by sorting the same process. Sorted before the fork, it serves
 * both from one scratch file. Each of them meets a failure again, and reports it. */
static void sort_for_both(struct collection *collection)
{
	struct error err;
	if (collection->paths.count != 1 || collection->owed.count != 1)
		return;
	if (open_newest(collection, &collection->opened, &err) < 0 || !collection->opened->processes.count)
		return;
	struct trace *trace = collection->opened;
	AUTO_PROGRESS struct progress progress = {.label = "Reading"};
	trace_watch_progress(trace, progress_show, &progress);
	trace_walk_process(trace, trace->processes.items[0], &(struct trace_visitor){.event = end_walk},
	                   &err);
	trace_watch_progress(trace, NULL, NULL);
}

/* An error here is none of the verb's. */
static bool warn_instead(int priority, __attribute__((unused)) const struct log_subject *subject,
                         const char *message)
{
	if (priority == LEVEL_ERROR)
		log_warning("no findings: %s", message);
	return priority == LEVEL_ERROR;
}

/* If memory runs short, the kernel is to kill this process and not a job. */
static void volunteer_for_oom_killer(void)
{
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	fd_write_all(fd, "1000", strlen("1000"));
}

static int run_child(const struct collection *collection, int packed_out)
{
	log_divert(warn_instead);
	volunteer_for_oom_killer();
	struct error err;
	AUTO_FINDINGS struct findings findings = {0};
	if (diagnose_newest(collection, &findings, &err) < 0)
		return cli_fail(&err);
	if (!collection->json) {
		if (collection->owed.count == 0) /* the list of files is just above */
			fputc('\n', collection->out);
		findings_print_top(&findings, path_to_name(collection), collection->out);
		return fflush(collection->out) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	AUTO_BUFFER struct buffer packed = {0};
	findings_pack_list(&findings, &packed, NULL);
	return fd_write_all(packed_out, packed.data, packed.size) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

void collection_begin_diagnosis(struct collection *collection)
{
	if (!collection->events)
		return;
	sort_for_both(collection);
	fflush(NULL); /* or the child would print it again */
	signal(SIGCHLD, SIG_DFL);
	int ends[2] = {-1, -1};
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (child == 0)
		_exit(run_child(collection, ends[1]));
	if (child < 0) {
		log_warning("no findings: %s", strerror(errno));
		fd_close(&ends[0]);
	}
	fd_close(&ends[1]);
	collection->diagnosing_pid = MAX(child, 0);
	collection->findings_fd = ends[0];
}

bool collection_is_diagnosing(const struct collection *collection)
{
	struct pollfd closed = {.fd = collection->findings_fd, .events = POLLIN};
	return collection->diagnosing_pid && poll(&closed, 1, 0) == 0;
}

bool collection_end_diagnosis(struct collection *collection, struct buffer *packed)
{
	if (!collection->diagnosing_pid)
		return false;
	child_read(collection->findings_fd, packed);
	fd_close(&collection->findings_fd);
	int status = 0;
	waitpid(collection->diagnosing_pid, &status, 0);
	collection->diagnosing_pid = 0;
	if (WIFSIGNALED(status))
		log_warning("no findings: their analysis ended with '%s', perhaps for want of memory",
		            strsignal(WTERMSIG(status)));
	return status == 0;
}
