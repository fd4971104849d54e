#include "collect.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture_spec.h"
#include "collect_exports.h"
#include "collect_room.h"
#include "draft.h"
#include "files.h"
#include "give_way.h"
#include "link.h"
#include "log.h"
#include "progress.h"
#include "transfer.h"
#include "url.h"

#define DEFAULT_FOLDER "profd-traces"

enum {
	MAX_TRACES_DIAGNOSED = 16
};

const struct cli_option output_options[] = {
	{"output", 'o', "DIR", "the folder or URL for the traces, " DEFAULT_FOLDER " unless given"},
	{"format", 'f', "LIST",
         "what to write beside each .profd, or none; chrome or, if large, perfetto unless given"},
	{"json", 0, NULL, "print JSON, for scripts"},
	{0},
};

static int take_format(void *context, char *name, struct error *err)
{
	struct collection *collection = context;
	if (strcmp(name, "none") == 0 || strcmp(name, "profd") == 0)
		return 0;
	const struct export_format *format = export_find_format(name, err);
	if (format)
		*ARRAY_PUSH(&collection->formats) = format;
	return format ? 0 : -EINVAL;
}

/* By making a file: access() says yes to root, also where nothing can be written. */
static int check_folder(const char *folder, struct error *err)
{
	int result = folder_create(folder, 0777, err);
	if (result < 0)
		return result;
	AUTO_FREE char *path = xasprintf("%s/probe", folder);
	AUTO_DRAFT struct draft probe = {0};
	result = draft_open(&probe, path, 0600);
	return result < 0 ? error_errno(err, -result, "cannot write in %s", folder) : 0;
}

int collection_init(struct collection *collection, const struct invocation *call)
{
	const char *folder = cli_value(call, "output");
	*collection = (struct collection){
		.folder = folder ? folder : DEFAULT_FOLDER,
		.json = cli_value(call, "json"),
		.out = stdout,
		.capture = EMPTY_REPLY,
	};
	struct error err;
	ARRAY_EACH (option, &call->options)
		if (strcmp(option->name, "format") == 0 &&
		    parse_list(option->value, take_format, collection, &err) < 0)
			return cli_usage(call, "--format: %s", err.text);
	collection->formats_were_named = cli_value(call, "format");
	if (!collection->formats_were_named)
		*ARRAY_PUSH(&collection->formats) = export_formats[0];
	return 0;
}

int collection_prepare(const struct collection *collection, struct error *err)
{
	if (is_url(collection->folder)) {
		int result = transfer_check(collection->folder, err);
		return result < 0 ? error_hint(err, result, "nothing was changed") : 0;
	}
	int result = check_folder(collection->folder, err);
	if (result < 0)
		return error_hint(err, result, "nothing was changed: try again with another folder after -o");
	return 0;
}

void collection_done(struct collection *collection)
{
	if (!collection->folder)
		return;
	ARRAY_EACH (path, &collection->paths)
		free(*path);
	ARRAY_EACH (path, &collection->exports)
		free(*path);
	ARRAY_EACH (fd, &collection->newest)
		fd_close(fd);
	ARRAY_EACH (owed, &collection->owed) {
		fd_close(&owed->fd);
		free(owed->stem);
	}
	ARRAY_EACH (tail, &collection->tails)
		free(tail->stem);
	trace_close(collection->opened);
	free(collection->tails.items);
	free(collection->owed.items);
	free(collection->newest.items);
	free(collection->paths.items);
	free(collection->exports.items);
	free(collection->formats.items);
	buffer_done(&collection->summaries);
	reply_done(&collection->capture);
}

static int copy_bytes(int from, int to)
{
	AUTO_PROGRESS struct progress progress = {.label = "Copying"};
	struct stat status;
	if (fstat(from, &status) < 0)
		return -errno;
	for (off_t offset = 0; offset < status.st_size;) {
		ssize_t sent = sendfile(to, from, &offset, 16 << 20);
		if (sent == 0)
			return -EIO;
		if (sent < 0 && errno != EINTR)
			return -errno;
		progress_show(&progress, (double)offset / (double)status.st_size);
	}
	return 0;
}

static int copy_trace(int from, const char *path, struct error *err)
{
	if (is_url(path)) {
		AUTO_PROGRESS struct progress progress = {.label = "Uploading"};
		return transfer_put(from, path, progress_show, &progress, err);
	}
	AUTO_DRAFT struct draft copy = {0};
	int result = draft_open(&copy, path, 0666);
	if (result == 0)
		result = copy_bytes(from, copy.fd);
	if (result == 0)
		result = draft_publish(&copy, DRAFT_DURABLE);
	return result < 0 ? error_errno(err, -result, "cannot write %s", path) : 0;
}

static int export_now_or_later(struct collection *collection, const struct reply *trace, const char *stem,
                               bool is_last, struct error *err)
{
	int64_t events = object_int(&trace->value.root, "events", 0);
	bool may_wait = is_last && collection->formats.count && collection->owed.count < MAX_TRACES_DIAGNOSED;
	int fd = may_wait && collect_exports_are_slow(events) ? fcntl(trace->fd, F_DUPFD_CLOEXEC, 0) : -1;
	if (fd < 0)
		return collect_exports(collection, trace->fd, stem, events, err);
	*ARRAY_PUSH(&collection->owed) = (struct owed_export){fd, xstrdup(stem), events};
	return 0;
}

static void keep_open(struct collection *collection, int fd)
{
	if (collection->newest.count == MAX_TRACES_DIAGNOSED) {
		fd_close(collection->newest.items);
		ARRAY_REMOVE(&collection->newest, 0);
	}
	*ARRAY_PUSH(&collection->newest) = fd;
}

/* Findings and exports keep several cores busy. */
static void give_way_to_job(const msgpack_object *trace)
{
	msgpack_object_array processes = object_array(trace, "processes");
	bool is_running = false;
	for (uint32_t i = 0; i < processes.size; i++)
		is_running |= object_text_is(&processes.ptr[i], "state", "running");
	if (is_running)
		give_way_begin();
}

static int collect_trace(struct collection *collection, int socket, const char *name, bool is_last,
                         struct error *err)
{
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	if (strchr(name, '/'))
		return error_set(err, EBADMSG, "the daemon gave a path for a name");
	int result = link_ask(socket, "open", 0, name, &reply, err);
	if (result == -EREMOTEIO) {
		/* The trace was removed or never made. That is no reason to leave the others behind. */
		log_warning("%s", err->text);
		return 0;
	}
	if (result < 0)
		return result;

	if (!collection->job_waits)
		give_way_to_job(&reply.value.root);
	AUTO_FREE char *stem = url_join(collection->folder, name);
	char *path = xasprintf("%s.profd", stem);
	*ARRAY_PUSH(&collection->paths) = path;
	result = copy_trace(reply.fd, path, err);
	collect_room_count(collection, path);
	if (result == 0)
		result = export_now_or_later(collection, &reply, stem, is_last, err);
	if (result < 0)
		return error_hint(
			err, result,
			"the daemon still has the trace: fetch it with 'profctl export %s --format profd -o PATH'",
			name);
	keep_open(collection, is_url(path) ? fd_move(&reply.fd) : -1);
	pack_object(&collection->summaries, NULL, &reply.value.root);
	collection->events += object_int(&reply.value.root, "events", 0);
	collection->events += object_int(&reply.value.root, "samples", 0);
	bool remove = collection->leave_only &&
	              !object_text_is(&reply.value.root, "reason", collection->leave_only);
	/* Our copy is durable by now. If the daemon keeps its own all the same, nothing is lost. */
	if (remove)
		link_ask(socket, "remove", 0, name, &reply, &(struct error){0});
	return 0;
}

int collect_traces(struct collection *collection, int socket, const msgpack_object *reply, struct error *err)
{
	msgpack_object_array names = object_array(reply, "traces");
	bool is_snapshot = !object_get(reply, "state");
	bool is_last = is_snapshot || object_text_is(reply, "state", "done");
	for (uint32_t i = 0; i < names.size; i++, collection->count++) {
		AUTO_FREE char *name = object_strdup(&names.ptr[i], NULL);
		int result = collect_trace(collection, socket, name ? name : "", is_last, err);
		if (result < 0)
			return result;
	}
	return 0;
}
