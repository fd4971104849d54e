#include "link.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files.h"
#include "runtime_lock.h"
#include "shm_socket.h"
#include "units.h"

enum {
	GREETING_S = 10,
	START_S = 10,
	START_POLL_MS = 2,
	MAX_LOG_BYTES = 600
};

static pid_t outer_pid;

pid_t link_outer_pid(void)
{
	return outer_pid;
}

/* A stopped daemon still has its connections accepted, so the first answer is waited for with a bound. */
static int greet(int socket, struct error *err)
{
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){GREETING_S, 0}, sizeof(struct timeval));
	int result = link_ask(socket, "hello", 0, NULL, &reply, err);
	if (result == 0)
		outer_pid = (pid_t)object_int(&reply.value.root, "caller_pid", 0);
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0}, sizeof(struct timeval));
	return result;
}

int link_open(struct error *err)
{
	const char *chosen = shm_chosen_dir();
	AUTO_CLOSE int socket = shm_connect(chosen, SHM_CONTROL_SOCKET, SOCK_STREAM);
	if (socket >= 0) {
		int result = greet(socket, err);
		return result < 0 ? result : fd_move(&socket);
	}
	struct shm_path user_dir;
	shm_user_dir(&user_dir);
	if (socket != -ENOENT && socket != -ECONNREFUSED)
		return error_hint(err,
		                  error_errno(err, -socket, "cannot reach the daemon in %s",
		                              chosen ? chosen : SHM_SYSTEM_DIR),
		                  "check that folder's permissions, or set PROFD_RUNTIME_DIR");
	return error_set(
		err, ENOENT,
		"no daemon is running in %s%s; start your job with 'profctl run -- COMMAND', which starts "
		"one, or run 'profd'",
		chosen ? chosen : SHM_SYSTEM_DIR " or ", chosen ? "" : user_dir.text);
}

/* In a child. The daemon gets a session of its own and none of our descriptors, so that it outlives the
 * terminal and holds no pipe open. `alive` stays open for as long as it runs. */
static _Noreturn void become_daemon(const char *program, const char *dir, int log, int alive)
{
	enum {
		ALIVE_FD = 3
	};
	if (setsid() < 0 || fork() != 0)
		_exit(0);
	alive = fcntl(alive, F_DUPFD, ALIVE_FD + 1);
	dup2(log, STDERR_FILENO);
	dup2(open("/dev/null", O_RDWR), STDIN_FILENO);
	dup2(STDIN_FILENO, STDOUT_FILENO);
	dup2(alive, ALIVE_FD);
	if (syscall(SYS_close_range, ALIVE_FD + 1, ~0u, 0) < 0)
		for (int fd = ALIVE_FD + 1; fd < 1024; fd++)
			close(fd);
	execlp(program, "profd", "--runtime-dir", dir, "--exit-when-idle", (char *)NULL);
	dprintf(STDERR_FILENO, "cannot run %s: %s", program, strerror(errno));
	_exit(1);
}

static int start_failed(const char *log_path, struct error *err)
{
	AUTO_BUFFER struct buffer log = {0};
	file_read(log_path, MAX_LOG_BYTES, &log);
	const char *text = buffer_text(&log), *cause = strstr(text, "error: ");
	cause = cause ? cause + strlen("error: ") : text;
	return error_set(err, EIO, "the daemon did not start: %.*s", (int)strcspn(cause, "\n"),
	                 *cause ? cause : "it gave no reason");
}

static int start_daemon(const char *dir, struct error *err)
{
	AUTO_FREE char *program = installed_file("profd");
	AUTO_FREE char *log_path = xasprintf("%s/profd.log", dir);
	AUTO_CLOSE int log =
		open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
	int alive[2];
	if (log < 0 || pipe2(alive, O_CLOEXEC) < 0)
		return error_errno(err, errno, "cannot create %s", log_path);
	AUTO_CLOSE int death = alive[0];
	pid_t child = fork();
	if (child == 0)
		become_daemon(program ? program : "profd", dir, log, alive[1]);
	fd_close(&alive[1]);
	if (child < 0)
		return error_errno(err, errno, "cannot start the daemon");
	waitpid(child, NULL, 0);
	for (int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + START_S * NS_PER_S;
	     clock_ns(CLOCK_MONOTONIC) < deadline_ns;) {
		bool died = poll(&(struct pollfd){.fd = death, .events = POLLIN}, 1, START_POLL_MS) > 0;
		int socket = link_open(err);
		if (socket >= 0)
			return socket;
		if (died)
			break;
	}
	return start_failed(log_path, err);
}

static int lock_for_start(const char *dir, struct error *err)
{
	AUTO_CLOSE int lock = runtime_lock_open(dir, "start.lock", err);
	int result = MIN(lock, 0);
	if (result == 0 && flock(lock, LOCK_EX) < 0)
		result = error_errno(err, errno, "cannot start a daemon in %s", dir);
	return result < 0 ? error_hint(err, result, "set PROFD_RUNTIME_DIR to a folder of your own")
	                  : fd_move(&lock);
}

/* A daemon that was idle may leave just as we connect. */
static bool is_absent(int result)
{
	return result == -ENOENT || result == -ECONNRESET;
}

int link_open_or_start(struct error *err)
{
	int socket = link_open(err);
	if (!is_absent(socket))
		return socket;
	struct shm_path dir;
	shm_user_dir(&dir);
	if (shm_chosen_dir())
		shm_path_absolute(&dir, shm_chosen_dir());
	AUTO_CLOSE int lock = lock_for_start(dir.text, err);
	if (lock < 0)
		return lock;
	socket = link_open(err);
	return is_absent(socket) ? start_daemon(dir.text, err) : socket;
}

void link_request(struct buffer *request, const char *op, int64_t id)
{
	message_begin(request);
	pack_text(request, "op", op);
	if (id)
		pack_int(request, "id", id);
}

int link_call(int socket, struct buffer *request, struct reply *reply, struct error *err)
{
	int result = protocol_send(socket, request, err);
	return result < 0 ? result : protocol_receive(socket, reply, err);
}

int link_ask(int socket, const char *op, int64_t id, const char *name, struct reply *reply, struct error *err)
{
	AUTO_BUFFER struct buffer request = {0};
	link_request(&request, op, id);
	if (name)
		pack_text(&request, "name", name);
	return link_call(socket, &request, reply, err);
}

int link_ask_once(const char *op, int64_t id, const char *name, struct reply *reply, struct error *err)
{
	AUTO_CLOSE int socket = link_open(err);
	return socket < 0 ? socket : link_ask(socket, op, id, name, reply, err);
}
