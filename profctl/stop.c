/* profctl stop: ends a capture and collects its traces. */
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
	    link_ask(socket, "stop", id, NULL, &reply, &err) < 0 ||
	    collect_capture(&collection, socket, object_int(&reply.value.root, "id", 0), -1, false, &err) < 0)
		return cli_fail(&err);
	return collection_report(&collection);
}

const struct verb stop_verb = {
	.name = "stop",
	.operands = "[ID]",
	.summary = "End a capture and collect its traces",
	.details =
		"With no id, your newest capture that has not been collected, also if it has ended by itself.\n"
		"The daemon keeps its own copy of each trace until 'profctl rm'.",
	.options = {output_options},
	.run = run,
};
