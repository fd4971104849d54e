/* profctl doctor: checks what capturing depends on, and gives a remedy for each fault. */
#include "doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <liburing.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli.h"
#include "files.h"
#include "link.h"
#include "shm_clock.h"
#include "shm_socket.h"

struct diagnosis diagnosis(enum health health, const char *remedy, const char *format, ...)
{
	struct diagnosis result = {.health = health, .remedy = remedy};
	va_list args;
	va_start(args, format);
	vsnprintf(result.text, sizeof result.text, format, args);
	va_end(args);
	return result;
}

static struct diagnosis check_daemon(void)
{
	struct error err;
	AUTO_CLOSE int fd = link_open(&err);
	struct ucred peer = {0};
	if (fd >= 0) {
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
		return diagnosis(HEALTH_OK, NULL, "running as pid %d, uid %u", peer.pid, peer.uid);
	}
	if (fd != -ENOENT)
		return diagnosis(HEALTH_FAILED, NULL, "%s", err.text);
	AUTO_FREE char *program = installed_file("profd");
	if (!program)
		return diagnosis(HEALTH_FAILED, "reinstall profd",
		                 "not running, and there is no profd beside profctl");
	return diagnosis(HEALTH_NOTE, NULL, "not running; profctl run and profctl record start one");
}

static struct diagnosis check_rights(void)
{
	struct shm_path own;
	shm_user_dir(&own);
	if (!shm_chosen_dir() && access(own.text, F_OK) == 0 && !shm_dir_is_ours(own.text))
		return diagnosis(HEALTH_WARNING, "remove it, or set PROFD_RUNTIME_DIR",
		                 "%s is open to other users or belongs to one, so no daemon starts there",
		                 own.text);
	const struct group *group = getgrnam("profd");
	if (geteuid() == 0 || (group && group_member(group->gr_gid)))
		return diagnosis(HEALTH_OK, NULL, "you may capture the jobs of all users");
	return diagnosis(HEALTH_OK, NULL, "you may capture your own jobs; the group profd may capture all");
}

static struct diagnosis check_shared_memory(void)
{
	AUTO_CLOSE int fd = memfd_create("profd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
		return diagnosis(HEALTH_FAILED,
		                 "allow memfd_create and fcntl in the sandbox's system call filter",
		                 "jobs cannot make their rings: %s", strerror(errno));
	return diagnosis(HEALTH_OK, NULL, "sealed memfds work");
}

static struct diagnosis check_io_uring(void)
{
	struct io_uring ring;
	int result = io_uring_queue_init(2, &ring, 0);
	if (result < 0)
		return diagnosis(
			HEALTH_NOTE,
			"to use it, allow it in kernel.io_uring_disabled and the container's profile",
			"unavailable (%s), so a daemon started here uses epoll", strerror(-result));
	io_uring_queue_exit(&ring);
	return diagnosis(HEALTH_OK, NULL, "available");
}

static struct diagnosis check_clock(void)
{
	if (shm_cycles_trusted())
		return diagnosis(HEALTH_OK, NULL, "the cycle counter");
	return diagnosis(HEALTH_NOTE,
	                 "unset PROFD_CLOCK, and use the kernel clock source tsc or arch_sys_counter",
	                 "CLOCK_MONOTONIC, which makes each event cost more than the cycle counter would");
}

static bool on_path(const char *program)
{
	if (strchr(program, '/'))
		return access(program, X_OK) == 0;
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "");
	for (char *rest = folders; rest;) {
		AUTO_FREE char *path = xasprintf("%s/%s", strsep(&rest, ":"), program);
		if (access(path, X_OK) == 0)
			return true;
	}
	return false;
}

/* The Python package makes the same choice when it builds its adapter for the job's PyTorch. */
static struct diagnosis check_compiler(void)
{
	const char *chosen = getenv("CXX") ?: "";
	AUTO_FREE char *program = xmemdup(chosen, strcspn(chosen, " "));
	const char *usual[] = {"c++", "g++", "clang++"};
	for (size_t i = 0; i < COUNT_OF(usual); i++)
		if (on_path(*program ? program : usual[i]))
			return diagnosis(HEALTH_OK, NULL, "%s, for the PyTorch adapter",
			                 *program ? program : usual[i]);
	return diagnosis(HEALTH_WARNING, "install g++, or set CXX to a C++ compiler",
	                 "%s was not found, so the adapter that records PyTorch's operators cannot be built",
	                 *program ? program : "a C++ compiler");
}

static const struct {
	const char *name;
	struct diagnosis (*run)(void);
} checks[] = {
	{"daemon", check_daemon},        {"service", check_service},   {"rights", check_rights},
	{"memory", check_shared_memory}, {"io_uring", check_io_uring}, {"clock", check_clock},
	{"compiler", check_compiler},    {"driver", check_driver},     {"cuda_module", check_cuda_module},
	{"cupti", check_cupti},
};

static const char *const health_names[] = {"ok", "note", "warning", "failed"};

static void pack_check(struct buffer *out, const char *name, const struct diagnosis *found)
{
	size_t map = pack_map(out, NULL);
	pack_text(out, "check", name);
	pack_text(out, "status", health_names[found->health]);
	pack_text(out, "text", found->text);
	pack_text(out, "remedy", found->remedy);
	pack_close(out, map);
}

static int run(const struct invocation *call)
{
	bool json = cli_value(call, "json"), failed = false;
	AUTO_BUFFER struct buffer packed = {0};
	size_t map = pack_map(&packed, NULL), list = pack_array(&packed, "checks");
	for (size_t i = 0; i < COUNT_OF(checks); i++) {
		struct diagnosis found = checks[i].run();
		failed |= found.health == HEALTH_FAILED;
		pack_check(&packed, checks[i].name, &found);
		if (!json)
			cli_print("%-8s %-12s %s", health_names[found.health], checks[i].name, found.text);
		if (!json && found.remedy)
			cli_print("%-21s -> %s", "", found.remedy);
	}
	pack_close(&packed, list);
	pack_close(&packed, map);
	AUTO_UNPACKED struct unpacked report = {0};
	if (json && unpack(&report, packed.data, packed.size))
		cli_print_json(&report.root);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb doctor_verb = {
	.name = "doctor",
	.summary = "Check this machine's set-up, and give remedies",
	.details =
		"A warning means that something cannot be recorded as it should. A failure means that nothing can be,\n"
		"and makes the exit status 1.",
	.options = {json_option},
	.run = run,
};
