#include "collect_report.h"

#include <errno.h>
#include <inttypes.h>

#include "capture_options.h"
#include "collect_exports.h"
#include "collect_findings.h"
#include "order.h"
#include "show.h"
#include "units.h"

enum {
	MAX_TRACES_IN_FULL = 3,
	MAX_FILES_LISTED = 8,
};

static void add_causes(struct buffer *out, msgpack_object_map causes)
{
	for (uint32_t i = 0; i < causes.size; i++) {
		msgpack_object_str cause = object_text(&causes.ptr[i].key, NULL);
		buffer_printf(out, "%s%.*s %s", out->size ? ", " : "", (int)cause.size, cause.ptr,
		              format_count(object_int(&causes.ptr[i].val, NULL, 0)).text);
	}
}

/* As an unsigned number, the -1 of a process without a rank comes last. */
static int compare_processes(const void *a, const void *b)
{
	uint64_t rank_of_a = (uint64_t)object_int(a, "rank", -1);
	uint64_t rank_of_b = (uint64_t)object_int(b, "rank", -1);
	if (rank_of_a != rank_of_b)
		return COMPARE(rank_of_a, rank_of_b);
	return COMPARE(object_int(a, "pid", 0), object_int(b, "pid", 0));
}

static void print_processes(FILE *out, msgpack_object_array processes)
{
	if (processes.size)
		qsort(processes.ptr, processes.size, sizeof *processes.ptr, compare_processes);
	struct table table = {.layout = "rrwrrlw"};
	bool ring_was_full = false;
	table_header(&table, "PID\tRANK\tROLE\tEVENTS\tDROPPED\tSTATE\tLOSSES");
	for (uint32_t i = 0; i < processes.size; i++) {
		const msgpack_object *process = &processes.ptr[i];
		show_cell(&table, process, "pid");
		show_cell(&table, process, "rank");
		show_cell(&table, process, "role");
		show_count_cell(&table, process, "events");
		show_count_cell(&table, process, "dropped");
		show_cell(&table, process, "state");
		AUTO_BUFFER struct buffer causes = {0};
		add_causes(&causes, object_map(process, "dropped_by_cause"));
		add_causes(&causes, object_map(process, "damaged_by_cause"));
		table_cell(&table, "%s", causes.size ? buffer_text(&causes) : "none");
		ring_was_full |= object_get(object_get(process, "dropped_by_cause"), "ring_full") != NULL;
	}
	table_print(&table, out);
	if (ring_was_full)
		fprintf(out,
		        "A ring was full: record fewer sources, or start the job with a larger PROFD_RING_BYTES, such as 64M.\n");
}

static void print_trace(const struct collection *collection, const msgpack_object *trace, bool in_full)
{
	FILE *out = collection->out;
	int64_t first = object_int(trace, "first_step", -1);
	int64_t processes = object_int(trace, "process_count", 0);
	fprintf(out, "Trace %" PRId64 " of capture %" PRId64 ": %s", object_int(trace, "window", 1),
	        object_int(trace, "capture", 0),
	        format_duration(object_double(trace, "duration_ns", 0)).text);
	if (first >= 0)
		fprintf(out, " of steps %" PRId64 " to %" PRId64, first,
		        object_int(trace, "end_step", 0) - 1);
	fprintf(out, ", %" PRId64 " process%s, %s events, %s dropped\n", processes,
	        processes == 1 ? "" : "es", format_count(object_int(trace, "events", 0)).text,
	        format_count(object_int(trace, "dropped", 0)).text);
	const msgpack_object *trigger = object_get(trace, "trigger");
	show_text(out, "Saved because: ", object_text(trigger, "text"));
	show_text(out, "  ", object_text(trigger, "report"));
	if (object_text_is(trace, "reason", "the daemon stopped"))
		fprintf(out, "The daemon was told to stop, so the recording ends here.\n");
	if (!in_full)
		return;
	print_processes(out, object_array(trace, "processes"));
	show_notes(out, object_array(trace, "processes"),
	           object_bool(&collection->capture.value.root, "names_gpu"));
	fputc('\n', out);
}

static void print_paths(FILE *out, char *const *paths, size_t count)
{
	for (size_t i = 0; i < MIN(count, MAX_FILES_LISTED); i++)
		show_text(out, "  ", (msgpack_object_str){strlen(paths[i]), paths[i]});
	if (count > MAX_FILES_LISTED)
		fprintf(out, "  and %zu more\n", count - MAX_FILES_LISTED);
}

static bool holds(msgpack_object_array list, const msgpack_object *item)
{
	for (uint32_t i = 0; i < list.size; i++)
		if (msgpack_object_equal(list.ptr[i], *item))
			return true;
	return false;
}

static void print_new_warnings(const struct collection *collection)
{
	msgpack_object_array warnings = object_array(&collection->capture.value.root, "warnings");
	for (uint32_t i = 0; i < warnings.size; i++)
		if (!holds(collection->shown_warnings, &warnings.ptr[i]))
			show_text(collection->out, "Warning: ", object_text(&warnings.ptr[i], NULL));
}

static void print_traces(const struct collection *collection, const msgpack_object *report)
{
	msgpack_object_array traces = object_array(report, "traces");
	for (uint32_t i = 0; i < traces.size; i++)
		print_trace(collection, &traces.ptr[i],
		            traces.size <= MAX_TRACES_IN_FULL || i + 1 == traces.size);
	print_new_warnings(collection);
}

/* NULL if no export is for a viewer. */
static const char *viewable_suffix(const struct collection *collection)
{
	if (!collection->exports.count)
		return NULL;
	if (collection->replaced_json)
		return export_find_format("perfetto", &(struct error){0})->suffix;
	const char *suffix = NULL;
	ARRAY_EACH (format, &collection->formats)
		if ((*format)->id == EXPORT_CHROME || (*format)->id == EXPORT_PERFETTO)
			suffix = (*format)->suffix;
	return suffix;
}

static void print_files(const struct collection *collection)
{
	FILE *out = collection->out;
	if (collection->paths.count == 0)
		return;
	fprintf(out, "Wrote:\n");
	print_paths(out, collection->paths.items, collection->paths.count);
	print_paths(out, collection->exports.items, collection->exports.count);
	const char *viewable = viewable_suffix(collection);
	if (viewable)
		fprintf(out,
		        "Open a %s at https://ui.perfetto.dev; 'profctl summary' on a .profd prints tables.\n",
		        viewable);
	else
		fprintf(out,
		        "'profctl export TRACE -o trace.json.gz' makes a file for https://ui.perfetto.dev; 'profctl summary' prints tables.\n");
}

/* `findings` is packed, or empty. */
static void pack_report(const struct collection *collection, const struct buffer *findings,
                        struct buffer *out)
{
	size_t map = pack_map(out, NULL);
	pack_object(out, "capture", &collection->capture.value.root);
	size_t list = pack_array(out, "traces");
	buffer_add(out, collection->summaries.data, collection->summaries.size);
	pack_close(out, list);
	list = pack_array(out, "files");
	ARRAY_EACH (path, &collection->paths)
		pack_text(out, NULL, *path);
	ARRAY_EACH (path, &collection->exports)
		pack_text(out, NULL, *path);
	pack_close(out, list);
	AUTO_UNPACKED struct unpacked unpacked = {0};
	if (findings->size && unpack(&unpacked, findings->data, findings->size))
		pack_object(out, "findings", &unpacked.root);
	else
		pack_close(out, pack_array(out, "findings"));
	pack_close(out, map);
}

/* The findings are made beside the exports that are still owed, and do not wait for them. */
static int diagnose_and_export(struct collection *collection, struct buffer *findings, struct error *err)
{
	collection_begin_diagnosis(collection);
	int result = collect_owed_exports(collection, err);
	if (!collection_end_diagnosis(collection, findings))
		findings->size = 0;
	return result;
}

static int report_as_json(struct collection *collection, struct error *err)
{
	AUTO_BUFFER struct buffer findings = {0}, bytes = {0};
	AUTO_UNPACKED struct unpacked report = {0};
	int result = diagnose_and_export(collection, &findings, err);
	pack_report(collection, &findings, &bytes);
	unpack(&report, bytes.data, bytes.size);
	cli_print_json(&report.root);
	return result;
}

static int report_to_people(struct collection *collection, struct error *err)
{
	AUTO_BUFFER struct buffer findings = {0}, bytes = {0};
	AUTO_UNPACKED struct unpacked report = {0};
	pack_report(collection, &findings, &bytes);
	unpack(&report, bytes.data, bytes.size);
	print_traces(collection, &report.root);
	if (collection->owed.count == 0)
		print_files(collection);
	int result = diagnose_and_export(collection, &findings, err);
	if (collection->owed.count) {
		fputc('\n', collection->out);
		print_files(collection);
	}
	return result;
}

static const char *why_unmatched(const struct collection *collection)
{
	if (object_bool(&collection->capture.value.root, "left_out"))
		return "its processes were in too many others; 'profctl status' lists them";
	return collection->ran_command
	               ? "no attached process matched it; Python attaches by itself unless it has -E, -I or -S, "
	                 "and other programs when they call profd_init() or use CUDA"
	               : "no attached process matched it; " HOW_TO_ATTACH;
}

static bool names_error(msgpack_object_str failure, int code)
{
	const char *cause = strerror(code);
	return memmem(failure.ptr, failure.size, cause, strlen(cause));
}

/* What to append to the daemon's account of a failed write. */
static const char *remedy_for(msgpack_object_str failure)
{
	if (memchr(failure.ptr, ';', failure.size))
		return ""; /* it has one */
	if (names_error(failure, ENOSPC) || names_error(failure, EDQUOT))
		return "; free some space there, or give the daemon another --state-dir";
	if (names_error(failure, EFBIG))
		return "; raise the daemon's limit on a file's size ('ulimit -f'), or use --rotate-size";
	if (names_error(failure, ENOENT))
		return "; its folder was removed meanwhile, so capture again";
	return "; check that disk, or give the daemon another --state-dir";
}

/* A history that nothing set off is meant to leave no trace. */
static int check_outcome(const struct collection *collection, struct error *err)
{
	const msgpack_object *capture = &collection->capture.value.root;
	msgpack_object_str failure = object_text(capture, "failure");
	if (failure.size) {
		const char *remedy = remedy_for(failure);
		return error_set(err, EIO, "the capture ended early: %.*s%s", (int)failure.size, failure.ptr,
		                 remedy);
	}
	if (object_int(capture, "rounds", 1) == 0)
		return error_set(err, ENODATA,
		                 "the capture is empty: it was stopped before its time to start");
	if (object_int(capture, "matched", (int64_t)collection->count) == 0)
		return error_set(err, ENODATA, "the capture is empty: %s", why_unmatched(collection));
	if (collection->count && !collection->paths.count)
		return error_set(
			err, ENOENT,
			"the daemon could give none of its traces; 'profctl ls' lists those that it has");
	if (collection->events || object_int(capture, "history_ns", 0))
		return 0;
	if (collection->count == 0 && object_bool(capture, "by_steps"))
		return error_set(
			err, ENODATA,
			"the capture is empty: the job did not run the steps that it asked for "
			"before the capture or the job ended; 'profctl start -o DIR' waits for them, "
			"and --duration needs no steps");
	return error_set(err, ENODATA,
	                 "the capture is empty: its processes recorded no event; capture for longer, or "
	                 "mark some work with profd.span() or profd_begin()");
}

int collection_report(struct collection *collection)
{
	struct error err;
	int result = collection->json ? report_as_json(collection, &err) : report_to_people(collection, &err);
	collect_explain_exports(collection);
	if (result == 0)
		result = check_outcome(collection, &err);
	if (result == 0 && collection->count == 0 && !collection->json)
		fprintf(collection->out,
		        "The history is dropped, and nothing had saved it; 'profctl snapshot' does so while it runs.\n");
	return result < 0 ? cli_fail(&err) : EXIT_SUCCESS;
}

int collect_for_verb(const struct invocation *call, collect_from_links *fetch)
{
	AUTO_COLLECTION struct collection collection = {0};
	int64_t id;
	int status = capture_id_operand(call, &id);
	if (status == 0)
		status = collection_init(&collection, call);
	if (status != 0)
		return status;
	struct error err;
	AUTO_LINKS struct links links = {0};
	if (links_open(&links, &err) < 0 || collection_prepare(&collection, &err) < 0 ||
	    fetch(&collection, &links, id, &err) < 0)
		return cli_fail(&err);
	return collection_report(&collection);
}
