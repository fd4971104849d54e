/* profctl record: runs a command, and captures it from its first event. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

#include "capture_options.h"
#include "collect.h"
#include "files.h"
#include "job.h"
#include "link.h"
#include "signals.h"
#include "units.h"

struct command {
	pid_t pid;
	int signals;
	int interrupts;
	int status; /* negative while it runs */
};

/* Takes one signal. Returns whether the capture should stop: the command has ended, or will not. */
static bool take_signal(struct command *command)
{
	struct signalfd_siginfo info;
	int status;
	if (read(command->signals, &info, sizeof info) != sizeof info)
		return true;
	if (command->status < 0 && waitpid(command->pid, &status, WNOHANG) == command->pid)
		command->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	if (command->status >= 0 || info.ssi_signo == SIGCHLD)
		return command->status >= 0;
	if (info.ssi_code != SI_KERNEL) /* the terminal has already sent it to the whole group */
		kill(command->pid, (int)info.ssi_signo);
	return info.ssi_signo != SIGUSR1 && info.ssi_signo != SIGUSR2 && ++command->interrupts > 1;
}

static int collect_while_running(struct collection *collection, int socket, int64_t id,
                                 struct command *command, struct error *err)
{
	int result = collect_capture(collection, socket, id, command->signals, false, err);
	while (result == 1 && !take_signal(command))
		result = collect_capture(collection, socket, id, command->signals, true, err);
	if (result != 1)
		return result;
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	result = link_ask_once("stop", id, NULL, &reply, err);
	return result < 0 ? result : collect_capture(collection, socket, id, -1, true, err);
}

static int start_command(struct command *command, char **words, const char *mark, struct error *err)
{
	sigset_t mask;
	signal(SIGCHLD, SIG_DFL);
	command->signals = signals_open(&mask);
	job_prepare_environment();
	setenv("PROFD_RECORD", mark, 1);
	/* The pipe closes at a successful exec, so a command that cannot run is told from one that failed. */
	int failed[2];
	if (command->signals < 0 || pipe2(failed, O_CLOEXEC) < 0 || (command->pid = fork()) < 0)
		return error_errno(err, errno, "cannot start '%s'", words[0]);
	if (command->pid == 0) {
		sigprocmask(SIG_SETMASK, &mask, NULL);
		char status = (char)job_exec(words);
		_exit(write(failed[1], &status, 1) == 1 ? status : EXIT_FAILURE);
	}
	fd_close(&failed[1]);
	char status;
	command->status = read(failed[0], &status, 1) == 1 ? status : -1;
	fd_close(&failed[0]);
	return 0;
}

static int record(const struct invocation *call, struct collection *collection, struct buffer *request,
                  const char *mark)
{
	struct error err;
	struct command command = {0};
	AUTO_REPLY struct reply started = EMPTY_REPLY;
	AUTO_CLOSE int socket = collection_prepare(collection, &err) < 0 ? -1 : link_open_or_start(&err);
	if (socket < 0 || link_call(socket, request, &started, &err) < 0 ||
	    start_command(&command, call->operands, mark, &err) < 0)
		return cli_fail(&err);
	if (command.status >= 0)
		return command.status;
	int result = collect_while_running(collection, socket, object_int(&started.value.root, "id", 0),
	                                   &command, &err);
	fd_close(&socket); /* which stops the capture, if it has not ended */
	collection->ran_command = true;
	int status = result < 0 ? cli_fail(&err) : collection_report(collection);
	fflush(stdout);
	while (command.status < 0)
		take_signal(&command);
	return command.status ? command.status : status;
}

static int run(const struct invocation *call)
{
	if (!call->operand_count)
		return cli_usage(call,
		                 "name the command to record, as in 'profctl record -- python train.py'");
	AUTO_FREE char *mark = xasprintf("%d-%" PRId64, getpid(), clock_ns(CLOCK_REALTIME));
	AUTO_BUFFER struct buffer request = {0};
	AUTO_COLLECTION struct collection collection = {0};
	link_request(&request, "start", 0);
	pack_bool(&request, "hold", true);
	int status = capture_options_pack(call, mark, &(struct capture_spec){0}, &request);
	if (status || (status = collection_init(&collection, call)))
		return status;
	collection.out = stderr;            /* stdout is the command's */
	collection.leave_only = "snapshot"; /* whoever asked for one has yet to fetch it */
	return record(call, &collection, &request, mark);
}

const struct verb record_verb = {
	.name = "record",
	.operands = "-- COMMAND...",
	.summary = "Run a command and capture it from its start",
	.details =
		"Ctrl-C ends the command and keeps the trace; a second one writes it without waiting for the\n"
		"command. The exit status is the command's, or 1 if that is 0 and the capture failed or is empty.",
	.options = {output_options, capture_options},
	.takes_command = true,
	.run = run,
};
