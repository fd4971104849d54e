#include "export.h"

#include <errno.h>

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

int export_trace(struct trace *trace, const char *path, const struct export_options *options,
                 struct error *err)
{
	const struct export_format *format = options->format ?: export_formats[0];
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
