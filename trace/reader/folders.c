/* Finds the traces in a folder. */
#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

#include "reader.h"
#include "text.h"

enum {
	MAX_DEPTH = 3
};

static bool has_suffix(const char *name, const char *suffix)
{
	return *name != '.' && text_ends_with(name, suffix);
}

enum trace_name_kind trace_name_kind(const char *name)
{
	if (has_suffix(name, ".profd") || has_suffix(name, ".profd.partial"))
		return TRACE_NAMED_NATIVE;
	return has_suffix(name, ".json") || has_suffix(name, ".json.gz") ? TRACE_NAMED_JSON
	                                                                 : TRACE_NAMED_OTHERWISE;
}

static int is_native_entry(const struct dirent *entry)
{
	return trace_name_kind(entry->d_name) == TRACE_NAMED_NATIVE;
}

static int is_json_entry(const struct dirent *entry)
{
	return trace_name_kind(entry->d_name) == TRACE_NAMED_JSON;
}

static char *path_of(const char *folder, const struct dirent *entry)
{
	return xasprintf("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", entry->d_name);
}

/* Returns how many files passed the filter, or -errno. */
static int add_entries(struct trace *trace, const char *folder, int (*filter)(const struct dirent *),
                       struct error *err)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, filter, versionsort), result = 0;
	if (count < 0)
		return error_errno(err, errno, "cannot list %s", folder);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = path_of(folder, entries[i]);
		struct stat status;
		/* One node that died as it began to write should not cost the parts of the others. */
		if (count > 1 && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
			*ARRAY_PUSH(&trace->warnings) = xasprintf("%s is empty, and was left out", path);
		else if (result == 0)
			result = reader_add_file(trace, path, err);
		free(entries[i]);
	}
	return result < 0 ? result : count;
}

static int is_visible_entry(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* Returns more than 0 if it found traces, 0, or -errno. Uploads may give each job or node a folder. */
static int add_folder(struct trace *trace, const char *folder, int depth, struct error *err)
{
	int found = add_entries(trace, folder, is_native_entry, err)
	                    ?: add_entries(trace, folder, is_json_entry, err);
	AUTO_FREE struct dirent **entries = NULL;
	int count = found || !depth ? 0 : scandir(folder, &entries, is_visible_entry, versionsort);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = path_of(folder, entries[i]);
		struct stat status;
		if (found >= 0 && lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
			found = add_folder(trace, path, depth - 1, err) ?: found;
		free(entries[i]);
	}
	return found;
}

int reader_add_folder(struct trace *trace, const char *path, struct error *err)
{
	int count = add_folder(trace, path, MAX_DEPTH, err);
	if (count == 0)
		return error_set(err, ENOENT,
		                 "%s holds no .profd, .json or .json.gz file; give the path of a trace",
		                 path);
	return MIN(count, 0);
}
