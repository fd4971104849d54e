#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "log.h"

void fd_close(int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

void fd_close_from(int first)
{
	if (syscall(SYS_close_range, first, ~0u, 0) == 0)
		return;
	for (int fd = first; fd < 1024; fd++) /* before Linux 5.9 */
		close(fd);
}

int fd_write_all(int fd, const void *data, size_t bytes)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t written = write(fd, (const char *)data + done, bytes - done);
		if (written < 0 && errno != EINTR)
			return -errno;
		done += MAX(written, 0);
	}
	return 0;
}

int fd_read_at(int fd, void *data, size_t bytes, uint64_t offset)
{
	for (size_t done = 0; done < bytes;) {
		ssize_t got = pread(fd, (char *)data + done, bytes - done, (off_t)(offset + done));
		if (got == 0)
			return -ENODATA;
		if (got < 0 && errno != EINTR)
			return -errno;
		done += MAX(got, 0);
	}
	return 0;
}

int file_read(const char *path, size_t max_bytes, struct buffer *out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	while (max_bytes > 0) {
		size_t room = MIN(max_bytes, 65536);
		ssize_t got = read(fd, buffer_room(out, room), room);
		if (got == 0)
			break;
		if (got < 0 && errno != EINTR)
			return -errno;
		out->size += MAX(got, 0);
		max_bytes -= MAX(got, 0);
	}
	return 0;
}

int fd_sync(int fd)
{
	return fsync(fd) < 0 && errno != EINVAL && errno != ENOTSUP ? -errno : 0;
}

int fd_flush(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return copy < 0 || close(copy) < 0 ? -errno : 0;
}

int path_sync_name(const char *path)
{
	AUTO_FREE char *folder = path_folder(path);
	AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd_sync(fd);
}

char *path_folder(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	return xstrdup(dirname(copy));
}

int file_put_in_place(int fd, int result, const char *draft, const char *path)
{
	if (fd >= 0 && close(fd) < 0 && result == 0)
		result = -errno;
	if (result == 0 && rename(draft, path) < 0)
		result = -errno;
	if (result < 0)
		unlink(draft);
	return result;
}

/* A power cut that loses a folder loses the synced files in it too. Returns 0 or errno. */
static int make_folder(const char *path, mode_t mode)
{
	if (mkdir(path, mode) < 0)
		return errno;
	path_sync_name(path);
	return 0;
}

int folder_create(const char *path, mode_t mode, struct error *err)
{
	AUTO_FREE char *parent = xstrdup(path);
	for (char *slash = strchr(parent, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		int failure = *parent ? make_folder(parent, 0755) : 0;
		if (failure && access(parent, F_OK) < 0)
			return error_errno(err, failure, "cannot create folder %s", parent);
		*slash = '/';
	}
	int failure = make_folder(path, mode);
	if (failure && failure != EEXIST)
		return error_errno(err, failure, "cannot create folder %s", path);
	struct stat status;
	if (stat(path, &status) < 0)
		return error_errno(err, errno, "cannot use folder %s", path);
	return S_ISDIR(status.st_mode) ? 0 : error_errno(err, ENOTDIR, "cannot use %s as a folder", path);
}

static int scratch_file_in(const char *folder)
{
	AUTO_FREE char *path = xasprintf("%s/profd-XXXXXX", folder);
	int fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	unlink(path);
	return fd;
}

/* A scheduler removes a job's TMPDIR when the job ends, which is just when its last trace is exported. So
 * another folder has to serve then. */
int scratch_file_open(struct error *err)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;
	const char *chosen = getenv("TMPDIR") ?: "";
	int fd = *chosen ? scratch_file_in(chosen) : -ENOENT;
	if (fd >= 0)
		return fd;
	int refusal = -fd;
	const char *folder = "/var/tmp"; /* before /tmp, which is often memory */
	fd = scratch_file_in(folder);
	if (fd < 0)
		fd = scratch_file_in(folder = "/tmp");
	if (fd < 0)
		return error_hint(err, error_errno(err, -fd, "cannot create a scratch file"),
		                  "set TMPDIR to a writable folder");
	if (*chosen && !atomic_flag_test_and_set(&has_warned))
		log_warning("TMPDIR is %s, where no file can be made (%s), so scratch files go to %s", chosen,
		            strerror(refusal), folder);
	return fd;
}

int scratch_file_fail(struct error *err, int code, const char *verb)
{
	return error_hint(err, error_errno(err, code, "cannot %s a scratch file", verb),
	                  "set TMPDIR to a folder with more room");
}

char *installed_file(const char *relative_path)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	if (!self)
		return NULL;
	AUTO_FREE char *path = xasprintf("%.*s/%s", (int)(strrchr(self, '/') - self), self, relative_path);
	return realpath(path, NULL);
}
