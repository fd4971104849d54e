/* profctl stop: ends a capture and collects its traces. */
#include "collect.h"

static int collect_stopped(struct collection *collection, int socket, const msgpack_object *reply,
                           struct error *err)
{
	return collect_capture(collection, socket, object_int(reply, "id", 0), -1, false, err);
}

static int run(const struct invocation *call)
{
	return collect_for_verb(call, collect_stopped);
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
