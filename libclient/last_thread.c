#include "last_thread.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FIELDS_FROM_STATE_TO_THREADS = 17
};

struct text {
	char bytes[1024];
};

static struct text read_text(const char *path)
{
	struct text text = {0};
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return text;
	if (read(fd, text.bytes, sizeof text.bytes - 1) < 0)
		text.bytes[0] = '\0';
	close(fd);
	return text;
}

/* 0 while main runs. Once it has ended, it still counts. */
static long threads_after_main(void)
{
	struct text stat = read_text("/proc/self/stat");
	const char *field = strrchr(stat.bytes, ')');
	if (!field || strncmp(field, ") Z", 3) != 0)
		return 0;
	for (int i = 0; field && i <= FIELDS_FROM_STATE_TO_THREADS; i++)
		field = strchr(field + 1, ' ');
	return field ? strtol(field, NULL, 10) : 0;
}

static long module_threads(void)
{
	DIR *threads = opendir("/proc/self/task");
	if (!threads)
		return 0;
	long count = 0;
	for (const struct dirent *thread; (thread = readdir(threads));) {
		char path[sizeof thread->d_name + 32];
		snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread->d_name);
		count += strcmp(read_text(path).bytes, "profd-cuda\n") == 0;
	}
	closedir(threads);
	return count;
}

bool only_our_threads_are_left(void)
{
	long threads = threads_after_main();
	return threads && threads <= 2 + module_threads();
}
