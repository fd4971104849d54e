#include "export.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "export_job.h"
#include "files.h"
#include "transfer.h"
#include "units.h"
#include "url.h"

extern const struct export_format export_format_chrome, export_format_perfetto, export_format_tensorboard,
	export_format_hta, export_format_folded, export_format_csv, export_format_paddle, export_format_profd,
	export_format_tensorboard_file;

const struct export_format *const export_formats[] = {
	&export_format_chrome,           &export_format_perfetto,
	&export_format_tensorboard,      &export_format_hta,
	&export_format_folded,           &export_format_csv,
	&export_format_paddle,           &export_format_profd,
	&export_format_tensorboard_file, NULL,
};

const struct export_format *export_find_format(const char *name, struct error *err)
{
	AUTO_BUFFER struct buffer known = {0};
	for (const struct export_format *const *format = export_formats; *format; format++) {
		if (strcmp((*format)->name, name) == 0)
			return *format;
		buffer_printf(&known, "%s%s", known.size ? ", " : "", (*format)->name);
	}
	error_set(err, EINVAL, "there is no format named '%s'; choose one of %s", name, buffer_text(&known));
	return NULL;
}

static size_t bytes_before_gz(const char *name)
{
	size_t bytes = strlen(name);
	return export_is_gzip(name) ? bytes - strlen(".gz") : bytes;
}

static bool has_suffix(const char *path, const char *suffix)
{
	size_t path_bytes = bytes_before_gz(path), bytes = suffix ? bytes_before_gz(suffix) : 0;
	return bytes && bytes <= path_bytes && memcmp(path + path_bytes - bytes, suffix, bytes) == 0;
}

const struct export_format *export_format_of_path(const char *path)
{
	for (const struct export_format *const *format = export_formats; *format; format++)
		if (has_suffix(path, (*format)->suffix) || has_suffix(path, (*format)->other_suffix))
			return *format;
	return export_formats[0];
}

static bool is_input(const struct trace *trace, const char *path)
{
	struct stat output, input;
	if (stat(path, &output) < 0 || !S_ISREG(output.st_mode))
		return false;
	for (size_t i = 0; i < trace->files.count; i++)
		if (stat(trace->files.items[i]->path, &input) == 0 && input.st_dev == output.st_dev &&
		    input.st_ino == output.st_ino)
			return true;
	return false;
}

void export_warn(const struct export_job *job, const char *format, ...)
{
	struct error *warning = job->options->warning;
	va_list arguments;
	va_start(arguments, format);
	if (warning)
		vsnprintf(warning->text, sizeof warning->text, format, arguments);
	va_end(arguments);
}

void export_warn_of_losses(const struct export_job *job)
{
	uint64_t dropped = 0;
	for (size_t i = 0; i < job->part_count; i++)
		dropped += job->parts[i].process->dropped;
	if (dropped)
		export_warn(job, "%s events were dropped while recording, so sums over %s may be too low",
		            format_count((int64_t)dropped).text, job->output->label);
}

static int write_file(struct export_job job, int (*write)(struct export_job *job, void *context),
                      void *context)
{
	if (is_input(job.trace, job.path))
		return error_set(job.err, EINVAL, "%s is also an input; choose another name", job.path);
	struct export_output output;
	job.output = &output;
	int result = export_output_open(&output, job.path, job.err);
	result = result ?: write(&job, context) ?: export_output_commit(&output, job.err);
	if (result == 0 && is_url(job.path))
		result = transfer_put(output.fd, job.path, job.options->progress, job.options->context,
		                      job.err);
	export_output_done(&output);
	return result;
}

int export_file(const struct export_job *job, const char *name, struct export_part *parts, size_t part_count,
                int (*write)(struct export_job *job, void *context), void *context)
{
	AUTO_FREE char *path = url_join(job->path, name);
	struct export_job file = *job;
	file.path = path;
	file.parts = parts;
	file.part_count = part_count;
	return write_file(file, write, context);
}

static int write_format(struct export_job *job, void *format)
{
	return ((const struct export_format *)format)->write(job);
}

static int write_folder(struct export_job *job, const struct export_format *format)
{
	if (is_url(job->path))
		return format->write(job);
	struct stat status;
	bool exists = stat(job->path, &status) == 0;
	if (!*job->path || strcmp(job->path, "-") == 0 || (exists && !S_ISDIR(status.st_mode)))
		return error_set(job->err, ENOTDIR,
		                 "%s is a format of several files; give a folder, not '%s'", format->name,
		                 job->path);
	int result = folder_create(job->path, 0777, job->err) ?: format->write(job);
	if (result != 0 && !exists)
		export_remove(job->path);
	return result;
}

int export_trace(struct trace *trace, const char *path, const struct export_options *options,
                 struct error *err)
{
	const struct export_format *format = options->format ?: export_formats[0];
	struct export_job job = {.trace = trace, .options = options, .path = path, .err = err};
	/* This stands if the progress callback ends the export. */
	error_set(err, ECANCELED, "the export was stopped");
	trace_watch_progress(trace, options->progress, options->context);
	int result = export_choose_parts(&job);
	if (result == 0)
		result = format->is_folder ? write_folder(&job, format)
		                           : write_file(job, write_format, (void *)format);
	trace_watch_progress(trace, NULL, NULL);
	export_free_parts(&job);
	return result;
}

int export_remove(const char *path)
{
	if (unlink(path) == 0)
		return 0;
	DIR *folder = errno == EISDIR ? opendir(path) : NULL;
	if (!folder)
		return -errno;
	for (struct dirent *file; (file = readdir(folder));)
		unlinkat(dirfd(folder), file->d_name, 0);
	closedir(folder);
	return rmdir(path) < 0 ? -errno : 0;
}
