#include "exports.h"

#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "export.h"
#include "files.h"
#include "log.h"
#include "store.h"

enum {
	MAX_WAITING = 1024,
	LOWEST_PRIORITY = 19
};

static int spawn(const struct pending_export *export, pid_t *ret_pid)
{
	AUTO_FREE char *profctl = installed_file("profctl");
	AUTO_FREE char *input = xasprintf("%s" STORE_TRACE_SUFFIX, export->stem);
	AUTO_FREE char *output = xasprintf("%s%s", export->stem, export->format->suffix);
	char *argv[] = {"profctl", "export", "--format", (char *)export->format->name, "-o", output,
	                "--",      input,    NULL};
	posix_spawnattr_t attributes;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	int failure = posix_spawnp(ret_pid, profctl ? profctl : "profctl", NULL, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	if (!failure)
		setpriority(PRIO_PROCESS, *ret_pid, LOWEST_PRIORITY);
	return failure;
}

static void drop_first(struct daemon *daemon)
{
	free(daemon->exports.items[0].stem);
	ARRAY_REMOVE(&daemon->exports, 0);
	daemon->exporter = 0;
}

static void start_next(struct daemon *daemon)
{
	while (!daemon->exporter && daemon->exports.count) {
		int failure = spawn(daemon->exports.items, &daemon->exporter);
		if (failure) {
			log_error("cannot run profctl to export %s: %s", daemon->exports.items->stem,
			          strerror(failure));
			drop_first(daemon);
		}
	}
}

void exports_queue(struct daemon *daemon, uid_t owner, const char *trace_name, const struct rule *rule)
{
	ARRAY_EACH (format, &rule->formats) {
		if (daemon->exports.count == MAX_WAITING) {
			log_warning("%s is not exported, as %d exports are waiting; use 'profctl export'",
			            trace_name, MAX_WAITING);
			break;
		}
		char *stem = xasprintf("%s/%u/%s", store_traces_dir(daemon->store), owner, trace_name);
		*ARRAY_PUSH(&daemon->exports) = (struct pending_export){stem, *format};
	}
	start_next(daemon);
}

void exports_reap(struct daemon *daemon)
{
	int status;
	if (!daemon->exporter || waitpid(daemon->exporter, &status, WNOHANG) <= 0)
		return;
	if (status != 0)
		log_error("the export of %s failed; the trace itself is kept", daemon->exports.items->stem);
	drop_first(daemon);
	start_next(daemon);
}
