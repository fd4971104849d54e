/* Brings each input into the form of a .profd file that can be read at any offset. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "demangle.h"
#include "files.h"
#include "reader.h"
#include "text.h"
#include "trace_import.h"

enum {
	MAX_OPEN_FILES = 64, /* later ones are opened again when they are walked */
	MAGIC_BYTES = sizeof TRACE_MAGIC - 1,
	COPY_BYTES = 256 << 10,
};

static struct trace *trace_new(void)
{
	static const char *const fixed_names[] = {
		[TRACE_NAME_NONE] = "",
		[TRACE_NAME_STEP] = "ProfilerStep",
		[TRACE_NAME_MEMORY] = "[memory]",
		[TRACE_NAME_EXCESS] = "(too many names)",
	};
	struct trace *trace = xcalloc(1, sizeof *trace);
	struct trace_reader *reader = trace->reader = xcalloc(1, sizeof *reader);
	reader->trace = trace;
	reader->scratch_fd = -1;
	reader->demangler = demangler_new();
	for (size_t i = 0; i < COUNT_OF(fixed_names); i++)
		reader_name(reader, fixed_names[i], strlen(fixed_names[i]));
	return trace;
}

static void losses_done(struct trace_losses *losses)
{
	for (size_t i = 0; i < losses->causes.count; i++)
		free(losses->causes.items[i].cause);
	free(losses->causes.items);
}

static void process_free(struct reader_process *process)
{
	struct trace_process *model = &process->model;
	for (size_t i = 0; i < model->lanes.count; i++) {
		losses_done(&model->lanes.items[i]->losses);
		free(model->lanes.items[i]->name);
		free(model->lanes.items[i]);
	}
	for (size_t i = 0; i < model->devices.count; i++)
		free(model->devices.items[i].name);
	for (size_t i = 0; i < process->stored_lanes.count; i++)
		merged_map_done(&process->stored_lanes.items[i].description);
	losses_done(&model->losses);
	merged_map_done(&process->description);
	intern_done(&process->stored_lane_ids);
	intern_done(&process->lane_keys);
	void *parts[] = {model->host,           model->job,
	                 model->role,           model->command,
	                 model->devices.items,  model->lanes.items,
	                 process->names.items,  process->stacks.items,
	                 process->blocks.items, process->stored_lanes.items};
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		free(parts[i]);
	free(process);
}

static void file_free(struct reader_file *file)
{
	for (size_t i = 0; i < file->processes.count; i++)
		process_free(file->processes.items[i]);
	free(file->processes.items);
	intern_done(&file->process_ids);
	merged_map_done(&file->info);
	free(file->clock.points.items);
	if (!file->in_scratch)
		fd_close(&file->fd);
	ARRAY_EACH (part, &file->parts) {
		free(part->host);
		free(part->name);
	}
	free(file->parts.items);
	free(file->model.path);
	free(file->model.host);
	free(file->model.name);
	free(file);
}

void trace_close(struct trace *trace)
{
	if (!trace)
		return;
	struct trace_reader *reader = trace->reader;
	trace_stop_reading_ahead(trace);
	reader_forget_sorted(reader);
	ARRAY_EACH (input, &reader->inputs)
		file_free(*input);
	free(reader->inputs.items);
	for (size_t i = 0; i < trace->warnings.count; i++)
		free(trace->warnings.items[i]);
	msgpack_zone_free(reader->zone);
	ZSTD_freeDCtx(reader->zstd);
	demangler_free(reader->demangler);
	fd_close(&reader->scratch_fd);
	buffer_done(&reader->stored);
	buffer_done(&reader->raw);
	intern_done(&reader->names);
	reader_free_stacks(reader);
	free(reader->kernel_names.items);
	free(reader->span_names.items);
	free(reader);
	free(trace->files.items);
	free(trace->processes.items);
	free(trace->warnings.items);
	free(trace);
}

/* Returns how many bytes came before the end of the input, or -errno. */
static ssize_t read_up_to(int fd, char *into, size_t bytes)
{
	size_t done = 0;
	for (ssize_t got = 1; got && done < bytes; done += got)
		if ((got = TEMP_FAILURE_RETRY(read(fd, into + done, bytes - done))) < 0)
			return -errno;
	return (ssize_t)done;
}

static int copy_input(const struct trace_import *request, struct error *err)
{
	AUTO_FREE char *chunk = xrealloc(NULL, COPY_BYTES);
	int result = fd_write_all(request->output, request->head, request->head_bytes);
	for (ssize_t got; result == 0 && (got = read_up_to(request->input, chunk, COPY_BYTES));)
		result = got < 0 ? (int)got : fd_write_all(request->output, chunk, got);
	return result < 0 ? error_errno(err, -result, "cannot copy %s to a scratch file", request->name) : 0;
}

/* Imports JSON, or copies a .profd file out of a pipe. */
static int move_to_scratch(struct trace_reader *reader, struct reader_file *file, struct trace_import request,
                           bool is_native, struct error *err)
{
	if (reader->scratch_fd < 0 && (reader->scratch_fd = scratch_file_open(err)) < 0)
		return reader->scratch_fd;
	file->fd = request.output = reader->scratch_fd;
	file->in_scratch = true;
	request.progress = reader->import_progress;
	request.context = reader->import_context;
	file->begin = lseek(file->fd, 0, SEEK_END);
	int result = is_native ? copy_input(&request, err) : trace_import(&request, err);
	file->end = lseek(file->fd, 0, SEEK_END);
	return result;
}

static int attach_input(struct trace_reader *reader, struct reader_file *file, int fd, struct error *err)
{
	const char *path = file->model.path;
	struct stat status;
	if (fstat(fd, &status) < 0)
		return error_errno(err, errno, "cannot read %s", path);
	bool seekable = S_ISREG(status.st_mode) && lseek(fd, 0, SEEK_SET) == 0;
	char head[MAGIC_BYTES];
	ssize_t got = read_up_to(fd, head, sizeof head);
	if (got < 0)
		return error_errno(err, (int)-got, "cannot read %s", path);
	/* A daemon may be killed between making a file and writing to it. */
	if (got == 0 && !text_ends_with(path, ".profd.partial"))
		return error_set(err, ENODATA, "%s is empty; give a .profd file or a Chrome JSON trace",
		                 path);
	bool is_native = memcmp(head, TRACE_MAGIC, got) == 0;
	if (!is_native || !seekable)
		return move_to_scratch(
			reader, file,
			(struct trace_import){.input = fd, .head = head, .head_bytes = got, .name = path},
			is_native, err);
	file->end = status.st_size;
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return file->fd < 0 ? error_errno(err, errno, "cannot read %s", path) : 0;
}

static int add_input(struct trace *trace, int fd, const char *label, bool can_reopen, struct error *err)
{
	struct reader_file *file = xcalloc(1, sizeof *file);
	file->fd = -1;
	file->model.path = xstrdup(label);
	*ARRAY_PUSH(&trace->reader->inputs) = file;
	int result = attach_input(trace->reader, file, fd, err);
	if (result < 0)
		return result;
	if ((result = reader_scan(trace->reader, file, err)) < 0 ||
	    (result = reader_describe(trace->reader, file, err)) < 0)
		return error_wrap(err, result, "cannot read %s", label);
	if (can_reopen && !file->in_scratch && trace->reader->inputs.count > MAX_OPEN_FILES)
		fd_close(&file->fd);
	return 0;
}

int reader_add_file(struct trace *trace, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? error_errno(err, errno, "cannot open %s", path)
	              : add_input(trace, fd, path, true, err);
}

int trace_add_path(struct trace *trace, const char *path, struct error *err)
{
	if (strcmp(path, "-") == 0)
		return add_input(trace, STDIN_FILENO, TRACE_STANDARD_INPUT, false, err);
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return reader_add_file(trace, path, err);
	return reader_add_folder(trace, path, err);
}

struct trace *trace_finish_opening(struct trace **opening)
{
	struct trace *trace = *opening;
	*opening = NULL;
	reader_list_parts(trace->reader);
	return trace;
}

struct trace *trace_begin_opening(trace_import_progress *progress, void *context)
{
	struct trace *trace = trace_new();
	trace->reader->import_progress = progress;
	trace->reader->import_context = context;
	return trace;
}

int trace_add_fd(struct trace *trace, int fd, const char *label, struct error *err)
{
	return add_input(trace, fd, label, false, err);
}

int trace_open(const char *const *paths, size_t count, struct trace **ret_trace, struct error *err)
{
	AUTO_TRACE struct trace *trace = trace_new();
	for (size_t i = 0; i < count; i++) {
		int result = trace_add_path(trace, paths[i], err);
		if (result < 0)
			return result;
	}
	*ret_trace = trace_finish_opening(&trace);
	return 0;
}

int trace_open_fd(int fd, const char *label, struct trace **ret_trace, struct error *err)
{
	AUTO_TRACE struct trace *trace = trace_new();
	int result = trace_add_fd(trace, fd, label, err);
	if (result == 0)
		*ret_trace = trace_finish_opening(&trace);
	return result;
}

int trace_copy_whole_file(const struct trace *trace, int fd)
{
	const struct trace_reader *reader = trace->reader;
	const struct reader_file *file = reader->inputs.count == 1 ? reader->inputs.items[0] : NULL;
	if (!file || !file->has_end_block || reader->shifted)
		return 0;
	AUTO_FREE char *chunk = xrealloc(NULL, COPY_BYTES);
	int result = 0;
	for (uint64_t at = file->begin; at < file->end && result == 0; at += COPY_BYTES) {
		size_t bytes = MIN(file->end - at, COPY_BYTES);
		result = fd_read_at(file->fd, chunk, bytes, at) ?: fd_write_all(fd, chunk, bytes);
	}
	return result ?: 1;
}
