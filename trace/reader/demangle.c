/* A symbol of 200 bytes can expand to terabytes, and the library offers no limit. So it runs in a child
 * process, which is given a little CPU time for each symbol. */
#include "demangle.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files.h"

enum {
	MAX_NAME_BYTES = 64 << 10,
	CPU_LIMIT_US = 100000,
	MAX_FAILURES = 8,
};

typedef char *demangle_function(const char *symbol, char *buffer, size_t *length, int *status);

struct demangler {
	int fd, failures;
	pid_t child;
};

/* Each message ends with a NUL, so none is empty. A reply of that alone means "not a symbol". */
static _Noreturn void serve(int fd, demangle_function *function)
{
	sigset_t signals;
	sigfillset(&signals);
	sigdelset(&signals, SIGVTALRM);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	signal(SIGVTALRM, SIG_DFL);
	char *symbol = malloc(MAX_NAME_BYTES);
	while (symbol && recv(fd, symbol, MAX_NAME_BYTES, 0) > 0) {
		setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = CPU_LIMIT_US}, NULL);
		int status;
		AUTO_FREE char *plain = function(symbol, NULL, NULL, &status);
		const char *reply = plain && strlen(plain) < MAX_NAME_BYTES ? plain : "";
		send(fd, reply, strlen(reply) + 1, MSG_NOSIGNAL);
	}
	_exit(0);
}

static bool start(struct demangler *demangler)
{
	void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NODELETE);
	demangle_function *function = library ? (demangle_function *)dlsym(library, "__cxa_demangle") : NULL;
	int ends[2];
	if (!function || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return false;
	demangler->child = fork();
	if (demangler->child == 0) {
		close(ends[0]);
		serve(ends[1], function);
	}
	close(ends[1]);
	demangler->fd = ends[0];
	return demangler->child > 0;
}

struct demangler *demangler_new(void)
{
	return xmemdup(&(struct demangler){.fd = -1}, sizeof(struct demangler));
}

void demangler_rest(struct demangler *demangler)
{
	if (demangler->fd >= 0)
		shutdown(demangler->fd, SHUT_RDWR);
	fd_close(&demangler->fd);
	if (demangler->child > 0)
		TEMP_FAILURE_RETRY(waitpid(demangler->child, NULL, 0));
	demangler->child = 0;
}

void demangler_free(struct demangler *demangler)
{
	if (demangler)
		demangler_rest(demangler);
	free(demangler);
}

bool demangle(struct demangler *demangler, const char *symbol, size_t bytes, struct buffer *out)
{
	/* Without the prefix, a kernel named "f" would be read as the type float. */
	if (bytes < 2 || bytes >= MAX_NAME_BYTES || memcmp(symbol, "_Z", 2) != 0 ||
	    memchr(symbol, 0, bytes) || demangler->failures == MAX_FAILURES)
		return false;
	AUTO_FREE char *request = xmemdup(symbol, bytes);
	ssize_t got = 0;
	if ((demangler->child > 0 || start(demangler)) &&
	    TEMP_FAILURE_RETRY(send(demangler->fd, request, bytes + 1, MSG_NOSIGNAL)) > 0)
		got = TEMP_FAILURE_RETRY(
			recv(demangler->fd, buffer_room(out, MAX_NAME_BYTES), MAX_NAME_BYTES, 0));
	if (got <= 0) {
		demangler->failures++;
		demangler_rest(demangler);
		return false;
	}
	out->size += got - 1;
	return got > 1;
}
