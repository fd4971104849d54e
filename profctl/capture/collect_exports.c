#include "collect_exports.h"

#include <errno.h>

#include "collect_findings.h"
#include "collect_room.h"
#include "give_way.h"
#include "log.h"
#include "progress.h"
#include "units.h"

enum {
	SLOW_EVENTS = 500000,
	LEAST_JSON_BYTES = 100,  /* of an event */
	LEAST_PACKET_BYTES = 48, /* of a span */
	TAIL_EVENTS = 2000000,   /* which a browser loads in about ten seconds */
	MAX_TAIL_TRIES = 10,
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
	if (!collection_is_diagnosing(progress->collection))
		return progress_show(&progress->line, fraction);
	give_way_now();
	return 0;
}

/* `options` need only say what to write. */
static int export_one(struct collection *collection, struct trace *trace, const char *stem,
                      struct export_options options, struct error *err)
{
	struct export_progress progress = {.line.label = "Exporting", .collection = collection};
	bool is_tail = options.cut.to_ns != 0;
	AUTO_FREE char *path = xasprintf("%s%s%s", stem, is_tail ? "-end" : "", options.format->suffix);
	struct error warning = {0};
	options.progress = show_progress;
	options.context = &progress;
	options.warning = &warning;
	bool fits;
	int result = collect_room_export(collection, trace, path, &options, &fits, err);
	progress_done(&progress.line);
	if (!fits)
		warn_left_out(options.format, stem);
	if (result < 0 || !fits)
		return result;
	*ARRAY_PUSH(&collection->exports) = xstrdup(path);
	if (is_tail)
		*ARRAY_PUSH(&collection->tails) = (struct exported_tail){
			.stem = xstrdup(stem),
			.ns = trace->end_ns - trace->begin_ns - options.cut.from_ns,
			.whole_ns = trace->end_ns - trace->begin_ns,
		};
	if (*warning.text)
		log_warning("%s", warning.text);
	return 0;
}

/* Of a trace that no browser loads, the end tells most: it has the steady steps, or the hang or the crash.
 * How many bytes an event makes is known only once it is written, so a part may have to shrink. */
static int export_tail(struct collection *collection, struct trace *trace, const char *stem, int64_t events,
                       struct error *err)
{
	struct export_options options = {.format = export_find_format("perfetto", err),
	                                 .cut.to_ns = INT64_MAX};
	double share = MIN((double)TAIL_EVENTS / (double)events, 0.5);
	int result = -E2BIG;
	for (int tries = 1; result == -E2BIG; tries++) {
		options.cut.from_ns = trace_tail_begin_ns(trace, share) - trace->begin_ns;
		options.most_bytes = tries < MAX_TAIL_TRIES ? EXPORT_VIEWER_PACKET_BYTES : 0;
		result = export_one(collection, trace, stem, options, err);
		share /= 2;
	}
	return result;
}

/* Whoever names no format wants a file that a viewer opens. */
static int export_for_viewers(struct collection *collection, struct trace *trace, const char *stem,
                              int64_t events, struct error *err)
{
	struct export_options json = {.format = export_formats[0], .most_bytes = EXPORT_VIEWER_JSON_BYTES};
	struct export_options packets = {.format = export_find_format("perfetto", err),
	                                 .most_bytes = EXPORT_VIEWER_PACKET_BYTES};
	int result = -E2BIG;
	if (events <= EXPORT_VIEWER_JSON_BYTES / LEAST_JSON_BYTES)
		result = export_one(collection, trace, stem, json, err);
	if (result != -E2BIG)
		return result;
	collection->replaced_json = true;
	if (events <= EXPORT_VIEWER_PACKET_BYTES / LEAST_PACKET_BYTES)
		result = export_one(collection, trace, stem, packets, err);
	return result == -E2BIG ? export_tail(collection, trace, stem, events, err) : result;
}

static int export_all(struct collection *collection, struct trace *trace, const char *stem, int64_t events,
                      struct error *err)
{
	if (!collection->formats_were_named)
		return export_for_viewers(collection, trace, stem, events, err);
	int result = 0;
	for (size_t i = 0; result == 0 && i < collection->formats.count; i++)
		result = export_one(collection, trace, stem,
		                    (struct export_options){.format = collection->formats.items[i]}, err);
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

static void explain_tail(const struct exported_tail *tail)
{
	log_warning("a browser cannot load so many events, so the export has the last %s of %s; "
	            "'profctl export %s.profd -o part.pftrace' with --steps or --time gives any other part",
	            format_duration((double)tail->ns).text, format_duration((double)tail->whole_ns).text,
	            tail->stem);
}

void collect_explain_exports(const struct collection *collection)
{
	if (!collection->replaced_json || !collection->exports.count)
		return;
	fflush(collection->out);
	log_warning("JSON would be too large for viewers, so the export is in Perfetto's format; "
	            "--format chrome writes JSON all the same");
	ARRAY_EACH (tail, &collection->tails)
		explain_tail(tail);
}
