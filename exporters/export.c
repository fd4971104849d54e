#include "export.h"

#include <errno.h>
#include <sys/stat.h>

#include "export_output.h"

extern const struct export_format export_format_chrome, export_format_profd;

const struct export_format *const export_formats[] = {
	&export_format_chrome,
	&export_format_profd,
	NULL,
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

const struct export_format *export_format_of_path(const char *path)
{
	size_t path_bytes = bytes_before_gz(path);
	for (const struct export_format *const *format = export_formats; *format; format++) {
		size_t bytes = bytes_before_gz((*format)->suffix);
		if (bytes && bytes <= path_bytes &&
		    memcmp(path + path_bytes - bytes, (*format)->suffix, bytes) == 0)
			return *format;
	}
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

int export_trace(struct trace *trace, const char *path, const struct export_options *options,
                 struct error *err)
{
	const struct export_format *format = options->format ?: export_formats[0];
	if (is_input(trace, path))
		return error_set(err, EINVAL, "%s is also an input; choose another name", path);
	struct export_output output;
	/* This stands if the progress callback ends the export. */
	error_set(err, ECANCELED, "the export was stopped");
	trace_watch_progress(trace, options->progress, options->context);
	int result = export_output_open(&output, path, err);
	result = result ?: format->write(trace, &output, err) ?: export_output_commit(&output, err);
	trace_watch_progress(trace, NULL, NULL);
	export_output_done(&output);
	return result;
}
