/* profctl snapshot: saves the history that captures keep, and lets them run on. */
#include "collect.h"

static int run(const struct invocation *call)
{
	return collect_for_verb(call, collect_traces);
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
