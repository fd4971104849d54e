/* profctl start: begins a capture of running processes. */
#include <inttypes.h>
#include <unistd.h>

#include "capture_options.h"
#include "collect.h"
#include "files.h"
#include "link.h"
#include "log.h"
#include "show.h"
#include "signals.h"

static void announce(FILE *out, const msgpack_object *capture, const struct capture_spec *spec,
                     bool collecting)
{
	int64_t id = object_int(capture, "id", 0), processes = object_int(capture, "processes", 0);
	fprintf(out, "Capture %" PRId64 " started, with %" PRId64 " process%s. ", id, processes,
	        processes == 1 ? "" : "es");
	if (collecting)
		fprintf(out, "Ctrl-C stops it.\n");
	else if (spec->history_ns)
		fprintf(out, "'profctl snapshot -o DIR' saves its history.\n");
	else
		fprintf(out, "'profctl stop %" PRId64 " -o DIR' collects it.\n", id);
	if (processes || object_text_is(capture, "state", "waiting"))
		show_text(out, "  ", object_text(capture, "waiting"));
	show_lines(out, "Warning: ", capture, "warnings");
	fflush(out);
}

static void warn_if_idle(const msgpack_object *capture)
{
	if (object_int(capture, "rounds", 0) && object_int(capture, "matched", 0) == 0)
		log_warning("no process matches yet, but those that attach will be taken in; " HOW_TO_ATTACH);
	if (!object_bool(capture, "armed"))
		log_warning("some processes have not answered; they will record once they do");
}

static int collect_until_interrupted(struct collection *collection, int socket, int64_t id, int signals)
{
	struct error err;
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	int result = collect_capture(collection, socket, id, signals, false, &err);
	if (result == 1 && (result = link_ask_once("stop", id, NULL, &reply, &err)) == 0)
		result = collect_capture(collection, socket, id, -1, true, &err);
	return result < 0 ? cli_fail(&err) : collection_report(collection);
}

static int run(const struct invocation *call)
{
	bool collecting = cli_value(call, "output");
	if (!collecting && cli_value(call, "format"))
		return cli_usage(call, "--format needs -o; otherwise give it to 'profctl stop'");
	AUTO_BUFFER struct buffer request = {0};
	AUTO_COLLECTION struct collection collection = {0};
	struct capture_spec spec = {0};
	link_request(&request, "start", 0);
	pack_bool(&request, "hold", collecting);
	int status = capture_options_pack(call, NULL, &spec, &request);
	if (status || (status = collection_init(&collection, call)))
		return status;

	struct error err;
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	AUTO_CLOSE int socket = link_open(&err);
	AUTO_CLOSE int signals = collecting ? signals_open(NULL) : -1;
	if (socket < 0 || (collecting && collection_prepare(&collection, &err) < 0) ||
	    link_call(socket, &request, &reply, &err) < 0)
		return cli_fail(&err);
	const msgpack_object *capture = &reply.value.root;
	if (collection.json && !collecting)
		cli_print_json(capture);
	else
		announce(collecting ? stderr : stdout, capture, &spec, collecting);
	warn_if_idle(capture);
	if (spec.selector.pids.count && link_outer_pid() != getpid())
		log_warning(
			"the daemon is in another pid namespace; --pid takes the column PID of 'profctl ps'");
	return collecting
	               ? collect_until_interrupted(&collection, socket, object_int(capture, "id", 0), signals)
	               : EXIT_SUCCESS;
}

static const struct cli_option options[] = {
	{"output", 'o', "DIR", "stay, and collect each trace into this folder or URL as it is finished"},
	{"format", 'f', "LIST", "with -o, what to write beside each .profd: chrome unless given"},
	{"json", 0, NULL, "print JSON, for scripts"},
	{0},
};

const struct verb start_verb = {
	.name = "start",
	.summary = "Begin a capture of running jobs",
	.details =
		"It takes every process that you may see, unless options narrow that, and also those that attach\n"
		"while it runs. It returns once they are recording.",
	.options = {selector_options, capture_options, options},
	.run = run,
};
