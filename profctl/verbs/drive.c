/* profctl drive: holds a capture whose windows a program opens itself, and fetches and exports them. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect.h"
#include "files.h"
#include "intern.h"
#include "link.h"
#include "links.h"
#include "source_names.h"
#include "units.h"

enum {
	WORD_VERB,
	WORD_WINDOW,
	WORD_FORMAT,
	WORD_PATH,
	WORD_COUNT
};

/* A window is sealed within seconds. The job must not wait for ever for a daemon that is stopped. */
#define PATIENCE_S 30

struct drive {
	int socket;
	struct error broken; /* why the daemon can be asked nothing more */
	int64_t id;
	struct collection collection;
	ARRAY(char *) paths;            /* by window */
	struct buffer errors, warnings; /* packed texts, since the last reply */
};

static void drive_done(struct drive *drive)
{
	fd_close(&drive->socket);
	collection_done(&drive->collection);
	free(drive->paths.items);
	buffer_done(&drive->errors);
	buffer_done(&drive->warnings);
}

static void move_list(struct buffer *out, const char *key, struct buffer *items)
{
	size_t list = pack_array(out, key);
	buffer_add(out, items->data, items->size);
	pack_close(out, list);
	items->size = 0;
}

static void reply(struct drive *drive, const char *ticket, const char *path)
{
	AUTO_BUFFER struct buffer out = {0};
	AUTO_UNPACKED struct unpacked value = {0};
	size_t map = pack_map(&out, NULL);
	pack_int(&out, "id", drive->id);
	pack_text(&out, "ticket", ticket);
	pack_text(&out, "file", path ? strrchr(path, '/') + 1 : NULL);
	move_list(&out, "traces", &drive->collection.summaries);
	move_list(&out, "errors", &drive->errors);
	move_list(&out, "warnings", &drive->warnings);
	pack_close(&out, map);
	unpack(&value, out.data, out.size);
	cli_print_json(&value.root);
	fflush(stdout);
}

static int await_traces(struct drive *drive, int64_t known, struct error *err)
{
	AUTO_BUFFER struct buffer request = {0};
	link_request(&request, "wait", drive->id);
	pack_int(&request, "after", known);
	return link_call(drive->socket, &request, &drive->collection.capture, err);
}

/* Fetches the traces that are finished, and waits if there is none. */
static int fetch_more(struct drive *drive, struct error *err)
{
	struct collection *collection = &drive->collection;
	const msgpack_object *capture = &collection->capture.value.root;
	if (*drive->broken.text)
		return error_set(err, EIO, "%s", drive->broken.text);
	if (object_text_is(capture, "state", "done") || object_text_is(capture, "state", "failed")) {
		AUTO_FREE char *failure = object_strdup(capture, "failure");
		return error_set(err, ENODATA, "the capture ended before it: %s",
		                 failure ?: "it was stopped");
	}
	size_t known = collection->paths.count;
	int result = await_traces(drive, (int64_t)collection->count, err);
	if (result == 0)
		result = collect_traces(collection, drive->socket, capture, err);
	if (result < 0)
		drive->broken = *err;
	for (; known < collection->paths.count; known++) {
		char *path = collection->paths.items[known];
		int64_t window = strtoll(strrchr(path, 'w') + 1, NULL, 10);
		if (window > 0 && window <= INT32_MAX)
			*ARRAY_AT(&drive->paths, window) = path;
	}
	return result;
}

/* NULL if its trace has not been fetched. */
static const char *path_of_window(const struct drive *drive, int64_t window)
{
	return (size_t)window < drive->paths.count ? drive->paths.items[window] : NULL;
}

/* Windows may be finished out of order, so this fetches until the daemon has passed the one that is wanted.
 */
static int fetch(struct drive *drive, int64_t window, const char **ret_path, struct error *err)
{
	const msgpack_object *capture = &drive->collection.capture.value.root;
	int result = 0;
	while (result == 0 && !path_of_window(drive, window)) {
		if (window < object_int(capture, "unwritten_from", 0))
			result = error_set(err, ENODATA, "the daemon left it out, or could not write it");
		else
			result = fetch_more(drive, err);
	}
	if (result < 0)
		return error_wrap(err, result, "window %" PRId64 " has no trace", window);
	*ret_path = path_of_window(drive, window);
	return 0;
}

/* The folder may hold the only copy of a trace that could not be exported. It is marked by making it
 * read-only, which needs no room on a full disk. The Python package, which cleans up too, goes by the same
 * mark. */
static void keep(const char *path)
{
	chmod(path, S_IRUSR);
}

static bool is_kept(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && !(status.st_mode & S_IWUSR);
}

static void remove_unless_kept(const char *path)
{
	if (!is_kept(path))
		unlink(path);
}

static int export(struct drive *drive, const char *path, const char *format, const char *output,
                  struct error *err)
{
	struct error warning = {0};
	struct export_options options = {
		.format = *format ? export_find_format(format, err) : export_format_of_path(output),
		.warning = &warning,
	};
	AUTO_TRACE struct trace *trace = NULL;
	int result = options.format ? trace_open(&path, 1, &trace, err) : -EINVAL;
	if (result == 0)
		result = export_trace(trace, output, &options, err);
	if (result == 0 && *warning.text)
		pack_text(&drive->warnings, NULL, warning.text);
	if (result < 0) {
		keep(path);
		struct error cause = *err;
		error_set(err, -result, "%s; the trace is kept as %s", cause.text, path);
	}
	return result;
}

static void serve(struct drive *drive, char *const *words)
{
	struct error err;
	const char *verb = words[WORD_VERB], *path = NULL;
	int64_t window = 0;
	int result = parse_int(words[WORD_WINDOW], 0, INT32_MAX, &window, &err);
	if (result == 0 && window)
		result = fetch(drive, window, &path, &err);
	if (path && strcmp(verb, "export") == 0)
		result = export(drive, path, words[WORD_FORMAT], words[WORD_PATH], &err);
	else if (path && strcmp(verb, "drop") == 0)
		remove_unless_kept(path);
	else if (result == 0 && strcmp(verb, "wait") != 0)
		result = error_set(&err, EINVAL, "cannot %s window %" PRId64, verb, window);
	if (result < 0)
		pack_text(&drive->errors, NULL, err.text);
	if (strcmp(verb, "wait") == 0)
		reply(drive, words[WORD_FORMAT], path);
}

/* Returns whether the program said "stop", and did not just go away. */
static bool serve_requests(struct drive *drive)
{
	char *words[WORD_COUNT] = {0};
	size_t sizes[WORD_COUNT] = {0}, count = 0;
	while (getdelim(&words[count], &sizes[count], '\0', stdin) > 0 && !feof(stdin)) {
		if (++count < WORD_COUNT)
			continue;
		if (strcmp(words[WORD_VERB], "stop") == 0)
			break;
		serve(drive, words);
		count = 0;
	}
	for (size_t i = 0; i < WORD_COUNT; i++)
		free(words[i]);
	return count == WORD_COUNT;
}

static int start(struct drive *drive, struct buffer *request, struct error *err)
{
	AUTO_LINKS struct links links = {0};
	int result = collection_prepare(&drive->collection, err);
	if (result == 0)
		result = links_open_own(&links, err);
	if (result == 0)
		result = links_start_capture(&links, request, err);
	if (result != 0)
		return result;
	drive->socket = fd_move(&links.items[0].socket);
	const msgpack_object *started = &links.items[0].reply.value.root;
	setsockopt(drive->socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_S, 0},
	           sizeof(struct timeval));
	drive->id = object_int(started, "id", 0);
	msgpack_object_array warnings = object_array(started, "warnings");
	for (uint32_t i = 0; i < warnings.size; i++)
		pack_object(&drive->warnings, NULL, &warnings.ptr[i]);
	return 0;
}

static void stop(struct drive *drive)
{
	if (*drive->broken.text)
		return;
	struct error err;
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	int result = link_ask(drive->socket, "stop", drive->id, NULL, &reply, &err);
	while (result == 0) /* it fails once the capture is done */
		result = fetch_more(drive, &err);
	if (!*drive->broken.text)
		link_ask(drive->socket, "collected", drive->id, NULL, &reply, &err);
}

/* What it was recording stays with the daemon, which must see the death for itself before we let go. */
static void outlive_program(struct drive *drive)
{
	struct error err;
	ARRAY_EACH (path, &drive->collection.paths) {
		if (is_kept(*path))
			fprintf(stderr, "profd: an export failed; the trace is kept as %s\n", *path);
		remove_unless_kept(*path);
	}
	rmdir(drive->collection.folder);
	if (!*drive->broken.text)
		await_traces(drive, INT32_MAX, &err);
}

/* A scheduler sends these to every process of a job. The program may still want its traces then, and its end
 * is ours too. */
static void ignore_signals_for_the_job(void)
{
	static const int signals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
	for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
		signal(signals[i], SIG_IGN);
}

static int run(const struct invocation *call)
{
	if (!cli_value(call, "driver") || !cli_value(call, "output"))
		return cli_usage(call, "give the program's mark with --driver, and a folder with -o");
	AUTO_BUFFER struct buffer request = {0};
	__attribute__((cleanup(drive_done))) struct drive drive = {.socket = -1};
	link_request(&request, "start", 0);
	pack_bool(&request, "hold", true);
	size_t map = pack_map(&request, "options");
	pack_text(&request, "driver", cli_value(call, "driver"));
	pack_text(&request, "sources", cli_value(call, "sources") ?: "default");
	if (cli_value(call, "sample-rate"))
		pack_text(&request, "sample-rate", cli_value(call, "sample-rate"));
	pack_close(&request, map);
	collection_init(&drive.collection, call);
	drive.collection.formats.count = 0;
	drive.collection.job_waits = true;
	/* The window in which the program died may arrive with earlier ones, before we know of the death. */
	drive.collection.leave_only = "the job ended";
	signal(SIGPIPE, SIG_IGN); /* a program that died still gets the exports that it asked for */

	struct error err;
	int result = start(&drive, &request, &err);
	ignore_signals_for_the_job(); /* only now, so that a daemon that it starts does not inherit that */
	if (result < 0)
		pack_text(&drive.errors, NULL, err.text);
	reply(&drive, "0", NULL);
	if (result < 0)
		return EXIT_FAILURE;
	if (serve_requests(&drive))
		stop(&drive);
	else
		outlive_program(&drive);
	return EXIT_SUCCESS;
}

static const struct cli_option options[] = {
	{"driver", 0, "MARK", "the value that the program gave its metadata \"driver\""},
	{"output", 'o', "DIR", "the folder for the traces"},
	{"sources", 0, "LIST", "what to record, in place of " SOURCES_DEFAULT_TEXT},
	{"sample-rate", 0, "HZ", "sample threads' stacks this often"},
	{0},
};

const struct verb drive_verb = {
	.name = "drive",
	.summary = "Serve a program that opens its own windows, as profd.Profiler does",
	.details =
		"It starts a daemon if need be, and prints a line of JSON with the id for profd_drive(). Then it reads\n"
		"requests of four words, each ended by a NUL: a verb, a window's number, a format and a path.\n"
		"  export  writes that window to the path; an empty format goes by the path's suffix. If that\n"
		"          fails, the trace is made read-only, and is never removed\n"
		"  drop    removes its trace from the folder\n"
		"  wait    prints a line with its \"file\", and the \"errors\" and \"warnings\" so far; 0 is no window.\n"
		"          Its \"ticket\" repeats the request's third word\n"
		"  stop    ends the capture\n"
		"If the input ends first, it empties the folder, and the daemon keeps the window that was open.",
	.options = {options},
	.run = run,
};
