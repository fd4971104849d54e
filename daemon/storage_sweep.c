#include "storage_sweep.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "catalog.h"
#include "log.h"
#include "store.h"
#include "units.h"

/* A trace, with all that lies beside it under its name. */
struct stored {
	char *stem;
	size_t user; /* in the sweep's `users` */
	int64_t bytes, written_unix_ns;
	bool is_trace, stays;
};

struct survey {
	struct sweep *sweep;
	ARRAY(struct stored) traces; /* oldest first */
};

static int64_t folder_bytes(const char *path)
{
	int64_t bytes = 0;
	DIR *dir = opendir(path);
	struct stat status;
	for (struct dirent *file; dir && (file = readdir(dir));)
		if (fstatat(dirfd(dir), file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    S_ISREG(status.st_mode))
			bytes += status.st_size;
	if (dir)
		closedir(dir);
	return bytes;
}

static void add_file(struct stored *trace, const char *suffix, struct usage *user)
{
	AUTO_FREE char *path = xasprintf("%s%s", trace->stem, suffix);
	struct stat status;
	if (lstat(path, &status) < 0)
		return;
	trace->bytes += S_ISDIR(status.st_mode) ? folder_bytes(path) : status.st_size;
	bool partial = strcmp(suffix, STORE_PARTIAL_SUFFIX) == 0,
	     queued = strcmp(suffix, STORE_QUEUED_SUFFIX) == 0;
	if (partial || strcmp(suffix, STORE_TRACE_SUFFIX) == 0) {
		trace->is_trace = true;
		trace->written_unix_ns = status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
	}
	trace->stays |= queued || (partial && store_is_writing(path));
	user->queued += queued;
}

static bool is_spared(const struct sweep *sweep, const char *stem)
{
	ARRAY_EACH (name, &sweep->spared)
		if (strcmp(*name, strrchr(stem, '/') + 1) == 0)
			return true;
	return false;
}

/* In the order of their names, the files of one trace lie together. */
static void add_user(void *context, const char *folder, uid_t uid)
{
	struct survey *survey = context;
	struct sweep *sweep = survey->sweep;
	struct usage *user = ARRAY_PUSH(&sweep->users);
	user->uid = uid;
	AUTO_FREE struct dirent **files = NULL;
	int count = scandir(folder, &files, NULL, alphasort);
	struct stored *trace = NULL;
	for (int i = 0; i < count; free(files[i++])) {
		const char *name = files[i]->d_name, *suffix = strchr(name, '.');
		if (!suffix || suffix == name)
			continue;
		AUTO_FREE char *stem = xasprintf("%s/%.*s", folder, (int)(suffix - name), name);
		if (!trace || strcmp(trace->stem, stem) != 0)
			*(trace = ARRAY_PUSH(&survey->traces)) = (struct stored){
				xstrdup(stem), sweep->users.count - 1, .stays = is_spared(sweep, stem)};
		add_file(trace, suffix, user);
	}
	sweep->all.queued += user->queued;
}

static int compare_age(const void *left, const void *right)
{
	const struct stored *a = left, *b = right;
	if (a->written_unix_ns != b->written_unix_ns)
		return a->written_unix_ns < b->written_unix_ns ? -1 : 1;
	return strcmp(a->stem, b->stem);
}

static bool may_go(const struct stored *trace)
{
	return trace->is_trace && !trace->stays;
}

static void count(struct sweep *sweep, const struct stored *trace, int64_t bytes)
{
	sweep->users.items[trace->user].bytes += bytes;
	sweep->all.bytes += bytes;
}

static void remove_trace(struct sweep *sweep, struct stored *trace, const char *limit)
{
	int result = catalog_remove_files(trace->stem);
	trace->stays = true; /* or is gone: it is not to be chosen again */
	if (result < 0) {
		log_warning("cannot remove %s: %s", trace->stem, strerror(-result));
		return;
	}
	log_info("removed %s (%s) to keep to %s", trace->stem, format_size((double)trace->bytes).text, limit);
	count(sweep, trace, -trace->bytes);
	sweep->free_bytes += trace->bytes;
}

/* The oldest of the user who holds most, so that one user's traces do not push out everyone else's. */
static struct stored *choose(const struct survey *survey)
{
	const struct usage *users = survey->sweep->users.items;
	struct stored *chosen = NULL;
	ARRAY_EACH (trace, &survey->traces)
		if (may_go(trace) && (!chosen || users[trace->user].bytes > users[chosen->user].bytes))
			chosen = trace;
	return chosen;
}

static void apply_limits(struct survey *survey)
{
	struct sweep *sweep = survey->sweep;
	const struct storage_limits *limits = &sweep->limits;
	int64_t now_unix_ns = clock_ns(CLOCK_REALTIME);
	ARRAY_EACH (trace, &survey->traces)
		if (may_go(trace) && limits->max_age_ns &&
		    now_unix_ns - trace->written_unix_ns >= limits->max_age_ns)
			remove_trace(sweep, trace, "MaxAge");
	ARRAY_EACH (trace, &survey->traces)
		if (may_go(trace) && limits->max_user_bytes &&
		    sweep->users.items[trace->user].bytes > limits->max_user_bytes)
			remove_trace(sweep, trace, "MaxSizePerUser");
	struct stored *trace;
	while (limits->max_bytes && sweep->all.bytes > limits->max_bytes && (trace = choose(survey)))
		remove_trace(sweep, trace, "MaxSize");
	while (sweep->free_bytes < limits->min_free_bytes && (trace = choose(survey)))
		remove_trace(sweep, trace, "MinFree");
}

void sweep_run(struct sweep *sweep)
{
	struct survey survey = {.sweep = sweep};
	catalog_each_user(sweep->traces_dir, add_user, &survey);
	if (survey.traces.count)
		qsort(survey.traces.items, survey.traces.count, sizeof *survey.traces.items, compare_age);
	ARRAY_EACH (trace, &survey.traces)
		count(sweep, trace, trace->is_trace ? trace->bytes : 0);
	/* Some file systems have no size to tell. */
	struct statvfs disk;
	bool known = statvfs(sweep->traces_dir, &disk) == 0 && disk.f_blocks;
	sweep->free_bytes =
		known ? (int64_t)MIN(disk.f_bavail * disk.f_frsize, INT64_MAX / 2) : INT64_MAX / 2;
	apply_limits(&survey);
	sweep->oldest_unix_ns = INT64_MAX;
	ARRAY_EACH (trace, &survey.traces) {
		if (may_go(trace))
			sweep->oldest_unix_ns = MIN(sweep->oldest_unix_ns, trace->written_unix_ns);
		free(trace->stem);
	}
	free(survey.traces.items);
}

void sweep_done(struct sweep *sweep)
{
	ARRAY_EACH (name, &sweep->spared)
		free(*name);
	free(sweep->spared.items);
	free(sweep->users.items);
	*sweep = (struct sweep){0};
}
