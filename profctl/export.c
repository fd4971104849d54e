/* profctl export: converts traces to another format. */
#include "export.h"

#include "cli.h"
#include "input.h"
#include "progress.h"

static int run(const struct invocation *call)
{
	struct error err;
	const char *output = cli_value(call, "output"), *format = cli_value(call, "format");
	struct progress progress = {.label = "Exporting"};
	struct export_options options = {.progress = progress_show, .context = &progress};
	if (!call->operand_count || !output)
		return cli_usage(call, "name a trace, and where to write with -o");
	if (format && !(options.format = export_find_format(format, &err)))
		return cli_usage(call, "%s", err.text);

	AUTO_TRACE struct trace *trace = NULL;
	int result = input_open(call->operands, call->operand_count, &trace, &err);
	if (result == 0)
		result = export_trace(trace, output, &options, &err);
	progress_done(&progress);
	return result < 0 ? cli_fail(&err) : EXIT_SUCCESS;
}

static const struct cli_option options[] = {
	{"output", 'o', "PATH", "the file to write; gzip if it ends in .gz, and - for standard output"},
	{"format", 'f', "NAME", "chrome unless given"},
	{0},
};

const struct verb export_verb = {
	.name = "export",
	.operands = "TRACE...",
	.summary = "Convert traces to another format",
	.options = {options},
	.run = run,
};
