/* Preloaded into a daemon, it makes the machine seem faulty to that process alone. A test steers it by
 * changing the file $FAULTS, which holds a struct faults. Writes are affected only with PROFD_IO=epoll. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REPLACES __attribute__((visibility("default")))

static const struct faults {
	_Atomic int64_t stalled, longest_write, write_errno, clock_step_s;
	_Atomic int64_t forbidden_call; /* its number; read at the start */
} * faults;

static int (*real_clock_gettime)(clockid_t, struct timespec *);

/* As container runtimes do it. */
static void forbid(uint32_t call)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof code / sizeof *code, code};
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		abort();
}

__attribute__((constructor)) static void start(void)
{
	int fd = open(getenv("FAULTS") ?: "", O_RDONLY | O_CLOEXEC);
	if ((faults = mmap(NULL, sizeof *faults, PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
		abort();
	close(fd);
	real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	if (faults->forbidden_call)
		forbid(faults->forbidden_call);
}

REPLACES int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (!real_clock_gettime)
		return (int)syscall(SYS_clock_gettime, clock, now);
	int result = real_clock_gettime(clock, now);
	now->tv_sec += clock == CLOCK_REALTIME ? faults->clock_step_s : 0;
	return result;
}

/* Where writes are short, every third is also interrupted. */
REPLACES ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
	static unsigned calls;
	while (faults->stalled)
		usleep(1000);
	size_t longest = faults->longest_write;
	int failure = longest && ++calls % 3 == 0 ? EINTR : (int)faults->write_errno;
	if (failure) {
		errno = failure;
		return -1;
	}
	return syscall(SYS_pwrite64, fd, data, longest && longest < bytes ? longest : bytes, offset);
}
