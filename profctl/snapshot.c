/* profctl snapshot: saves the history that captures keep, and lets them run on. */
#include "capture_options.h"
#include "collect.h"
#include "files.h"
#include "link.h"

static int run(const struct invocation *call)
{
	AUTO_COLLECTION struct collection collection = {0};
	int64_t id;
	int status = capture_id_operand(call, &id);
	if (status || (status = collection_init(&collection, call)))
		return status;
	struct error err;
	AUTO_REPLY struct reply reply = EMPTY_REPLY;
	AUTO_CLOSE int socket = link_open(&err);
	if (socket < 0 || collection_prepare(&collection, &err) < 0 ||
	    link_ask(socket, "snapshot", id, NULL, &reply, &err) < 0 ||
	    collect_traces(&collection, socket, &reply.value.root, &err) < 0)
		return cli_fail(&err);
	return collection_report(&collection);
}

const struct verb snapshot_verb = {
	.name = "snapshot",
	.operands = "[ID]",
	.summary = "Save the recent past that a capture keeps",
	.details =
		"With no id, one trace for each of your captures with --history, and for each that a rule keeps\n"
		"of a job that you may see.",
	.options = {output_options},
	.run = run,
};
