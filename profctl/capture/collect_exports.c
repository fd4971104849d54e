#include "collect_exports.h"

#include <errno.h>

#include "collect_findings.h"
#include "collect_room.h"
#include "log.h"
#include "progress.h"

enum {
	SLOW_EVENTS = 500000,
	LEAST_JSON_BYTES = 100,    /* of an event */
	BROWSER_EVENTS = 10000000, /* more than these may not fit the memory that a browser gives a page */
};

bool collect_exports_are_slow(int64_t events)
{
	return events >= SLOW_EVENTS;
}

static void warn_left_out(const struct export_format *format, const char *stem)
{
	log_warning("the %s export is left out, to leave the job room on the disk; make it later with "
	            "'profctl export %s.profd --format %s -o %s%s'",
	            format->name, stem, format->name, stem, format->suffix);
}

struct export_progress {
	struct progress line;
	const struct collection *collection;
};

/* The terminal is the findings' until they are printed. */
static int show_progress(void *context, double fraction)
{
	struct export_progress *progress = context;
	return collection_is_diagnosing(progress->collection) ? 0 : progress_show(&progress->line, fraction);
}

/* Fails with -E2BIG if it would have more than `most_bytes`, unless that is 0. */
static int export_one(struct collection *collection, struct trace *trace, const char *stem,
                      const struct export_format *format, uint64_t most_bytes, struct error *err)
{
	struct export_progress progress = {.line.label = "Exporting", .collection = collection};
	AUTO_FREE char *path = xasprintf("%s%s", stem, format->suffix);
	struct error warning = {0};
	struct export_options options = {
		.format = format,
		.most_bytes = most_bytes,
		.progress = show_progress,
		.context = &progress,
		.warning = &warning,
	};
	bool fits;
	int result = collect_room_export(collection, trace, path, &options, &fits, err);
	progress_done(&progress.line);
	if (!fits)
		warn_left_out(format, stem);
	if (result < 0 || !fits)
		return result;
	*ARRAY_PUSH(&collection->exports) = xstrdup(path);
	if (*warning.text)
		log_warning("%s", warning.text);
	return 0;
}

/* Whoever names no format wants a file that a viewer opens. */
static int export_for_viewers(struct collection *collection, struct trace *trace, const char *stem,
                              int64_t events, struct error *err)
{
	int result = -E2BIG;
	if (events <= EXPORT_VIEWER_BYTES / LEAST_JSON_BYTES)
		result = export_one(collection, trace, stem, export_formats[0], EXPORT_VIEWER_BYTES, err);
	if (result != -E2BIG)
		return result;
	collection->replaced_json = true;
	collection->may_overwhelm_browser |= events > BROWSER_EVENTS;
	return export_one(collection, trace, stem, export_find_format("perfetto", err), 0, err);
}

static int export_all(struct collection *collection, struct trace *trace, const char *stem, int64_t events,
                      struct error *err)
{
	if (!collection->formats_were_named)
		return export_for_viewers(collection, trace, stem, events, err);
	int result = 0;
	for (size_t i = 0; result == 0 && i < collection->formats.count; i++)
		result = export_one(collection, trace, stem, collection->formats.items[i], 0, err);
	return result;
}

int collect_exports(struct collection *collection, int fd, const char *stem, int64_t events,
                    struct error *err)
{
	if (collection->formats.count == 0)
		return 0;
	AUTO_TRACE struct trace *trace = NULL;
	return trace_open_fd(fd, stem, &trace, err) ?: export_all(collection, trace, stem, events, err);
}

int collect_owed_exports(struct collection *collection, struct error *err)
{
	ARRAY_EACH (owed, &collection->owed) {
		int result =
			collection->opened
				? export_all(collection, collection->opened, owed->stem, owed->events, err)
				: collect_exports(collection, owed->fd, owed->stem, owed->events, err);
		if (result < 0)
			return error_hint(
				err, result,
				"the trace is whole: export it with 'profctl export %s.profd -o PATH'",
				owed->stem);
	}
	return 0;
}
