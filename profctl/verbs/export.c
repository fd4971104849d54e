/* profctl export: converts traces to another format. */
#include "convert.h"
#include "give_way.h"
#include "input.h"

static const struct cli_option own_options[] = {
	{"give-way", 0, NULL, "work slowly while no core is idle, to spare a running job"},
	{0},
};

static int run(const struct invocation *call)
{
	if (!call->operand_count || !cli_value(call, "output"))
		return cli_usage(call, "name a trace, and where to write with -o");
	struct input input;
	if (input_init(&input, call, "run") != 0)
		return EXIT_USAGE;
	AUTO_CONVERSION struct conversion conversion;
	if (conversion_init(&conversion, call) != 0)
		return EXIT_USAGE;
	if (cli_value(call, "give-way"))
		give_way_begin();
	struct error err;
	AUTO_TRACE struct trace *trace = NULL;
	/* A path across nodes needs their times on one clock. */
	int result = conversion.marks_path ? input_open(&input, &trace, &err)
	                                   : input_open_as_recorded(&input, &trace, &err);
	if (result < 0 || conversion_run(&conversion, trace, &err) < 0)
		return cli_fail(&err);
	return EXIT_SUCCESS;
}

static char details[2048];

__attribute__((constructor)) static void describe_formats(void)
{
	AUTO_BUFFER struct buffer text = {0};
	buffer_add_text(
		&text,
		"A TRACE is a .profd file, Chrome JSON, a folder of either, or - for standard input.\n"
		"Files and folders may be URLs: s3://, gs://, az://, rclone:REMOTE: or file://.\n\nFormats:");
	for (const struct export_format *const *format = export_formats; *format; format++)
		buffer_printf(&text, "\n  %-12s %s", (*format)->name, (*format)->summary);
	memcpy(details, text.data, MIN(text.size, sizeof details - 1));
}

const struct verb export_verb = {
	.name = "export",
	.operands = "TRACE...",
	.summary = "Convert traces to another format",
	.details = details,
	.options = {conversion_options, run_option, own_options},
	.run = run,
};
