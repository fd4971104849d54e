/* file:///PATH: a folder, such as one that all nodes share. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "export_output.h"
#include "files.h"
#include "sink.h"
#include "url.h"

enum {
	COPY_BYTES = 1 << 20
};

static int classify(int result)
{
	bool lasting = result == -EACCES || result == -EPERM || result == -EROFS || result == -ENOTDIR ||
	               result == -EISDIR || result == -ENAMETOOLONG || result == -ENOENT;
	return result < 0 && !lasting ? -EAGAIN : result;
}

static int copy(int from, int to)
{
	AUTO_FREE char *chunk = xrealloc(NULL, COPY_BYTES);
	int result = 0;
	for (ssize_t got; result == 0 && (got = TEMP_FAILURE_RETRY(read(from, chunk, COPY_BYTES)));)
		result = got < 0 ? -errno : sink_stopping ? -ECANCELED : fd_write_all(to, chunk, got);
	return result;
}

static int check(const char *url, struct error *err)
{
	const char *path = url_place(url);
	int result = folder_create(path, 0777, err);
	if (result == 0 && access(path, W_OK) < 0)
		result = error_errno(err, errno, "%s", path);
	return classify(result);
}

static int put(const char *url, int fd, __attribute__((unused)) uint64_t bytes, struct error *err)
{
	const char *path = url_place(url);
	AUTO_FREE char *folder = xmemdup(path, url_name(url) - path);
	int result = folder_create(folder, 0777, err);
	if (result < 0)
		return classify(result);
	struct export_output output;
	if ((result = export_output_open_plain(&output, path, err)) == 0) {
		/* The daemon may remove its own copy next. */
		result = copy(fd, output.fd) ?: fsync(output.fd) < 0 && errno != EINVAL ? -errno : 0;
		result = result < 0 ? export_output_failed(&output, -result, err)
		                    : export_output_commit(&output, err);
	}
	export_output_done(&output);
	return classify(result);
}

static int get(const char *url, int output, struct error *err)
{
	AUTO_CLOSE int fd = open(url_place(url), O_RDONLY | O_CLOEXEC);
	int result = fd < 0 ? -errno : copy(fd, output);
	result = result == -EISDIR ? -ENOENT : result;
	return result < 0 ? classify(error_set(err, -result, "%s", strerror(-result))) : 0;
}

static int list(const char *url, struct buffer *names, struct error *err)
{
	DIR *folder = opendir(url_place(url));
	if (!folder)
		return errno == ENOTDIR || errno == ENOENT
		               ? 0
		               : classify(error_set(err, errno, "%s", strerror(errno)));
	struct stat status;
	for (struct dirent *file; (file = readdir(folder));)
		if (fstatat(dirfd(folder), file->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
			buffer_add(names, file->d_name, strlen(file->d_name) + 1);
		else if (fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		         S_ISDIR(status.st_mode))
			buffer_printf(names, "%s/%c", file->d_name, '\0');
	closedir(folder);
	return 0;
}

const struct sink sink_disk = {.check = check, .put = put, .get = get, .list = list};
