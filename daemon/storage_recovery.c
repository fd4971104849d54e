/* A daemon that was killed leaves partial files, which read up to their last whole block. */
#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "catalog.h"
#include "export_output.h"
#include "log.h"
#include "storage.h"
#include "store.h"
#include "text.h"
#include "trace.h"

enum {
	MAX_DESCRIBED_BYTES = 256 << 20, /* reading more would hold up new traces */
};

static void add_details(const struct trace *trace, struct buffer *out)
{
	static const char *const keys[] = {"capture", "window", "host", "job", "sources"};
	for (size_t i = 0; trace->files.count && i < COUNT_OF(keys); i++) {
		const msgpack_object *value = object_get(trace->files.items[0]->info, keys[i]);
		if (value)
			pack_object(out, keys[i], value);
	}
	pack_int(out, "duration_ns", trace->end_ns - trace->begin_ns);
	pack_int(out, "process_count", (int64_t)trace->processes.count);
}

static int write_summary(const char *stem, const struct trace *trace)
{
	AUTO_FREE char *path = xasprintf("%s" STORE_SUMMARY_SUFFIX, stem);
	AUTO_BUFFER struct buffer out = {0};
	size_t map = pack_map(&out, NULL);
	pack_text(&out, "reason", "interrupted");
	if (trace)
		add_details(trace, &out);
	pack_close(&out, map);
	return store_replace_file(path, &out);
}

/* It is renamed before it is read, so that no file can keep a daemon from ever starting. */
static void recover(const char *stem, const char *partial, off_t bytes)
{
	if (bytes == 0) {
		catalog_remove_files(stem);
		return;
	}
	AUTO_FREE char *whole = xasprintf("%s" STORE_TRACE_SUFFIX, stem);
	if (write_summary(stem, NULL) < 0 || rename(partial, whole) < 0) {
		log_warning("cannot recover %s, which stays as it is", partial);
		return;
	}
	log_info("recovered the interrupted trace %s", whole);
	AUTO_TRACE struct trace *trace = NULL;
	if (bytes <= MAX_DESCRIBED_BYTES &&
	    trace_open((const char *[]){whole}, 1, &trace, &(struct error){0}) == 0)
		write_summary(stem, trace);
}

/* Nodes may share a state directory, on a file system whose locks do not reach from one to another. */
static bool may_be_from(const char *name, const char *host)
{
	AUTO_FREE char *node = xmemdup(host, MIN(strcspn(host, "."), 32));
	return strstr(name, node);
}

void storage_recover(const char *folder, const char *host)
{
	DIR *dir = opendir(folder);
	for (struct dirent *file; dir && (file = readdir(dir));) {
		const char *name = file->d_name, *suffix = strchr(name, '.');
		bool is_partial = suffix && strcmp(suffix, STORE_PARTIAL_SUFFIX) == 0;
		bool is_leftover = text_starts_with(name, EXPORT_TEMPORARY_PREFIX);
		AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
		struct stat status;
		if ((!is_partial && !is_leftover) || stat(path, &status) < 0)
			continue;
		bool quiet = time(NULL) - status.st_mtime > STORE_QUIET_S;
		if (is_leftover && quiet)
			unlink(path);
		if (is_partial && (quiet || may_be_from(name, host)) && !store_is_writing(path)) {
			AUTO_FREE char *stem = xmemdup(path, strlen(path) - strlen(suffix));
			recover(stem, path, status.st_size);
		}
	}
	if (dir)
		closedir(dir);
}
