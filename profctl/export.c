/* profctl export: converts traces to another format. */
#include "export.h"

#include <errno.h>
#include <signal.h>

#include "cli.h"
#include "input.h"
#include "log.h"
#include "progress.h"

static volatile sig_atomic_t ending_signal;

static void note_signal(int number)
{
	ending_signal = number;
}

/* The first signal lets the export remove its temporary file. A second ends it at once. */
static void defer_signals(void)
{
	const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
	struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND}, before;
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

static int report(void *progress, double fraction)
{
	return ending_signal ? -ECANCELED : progress_show(progress, fraction);
}

static int take_cut(const struct invocation *call, struct export_cut *cut)
{
	struct error err;
	ARRAY_EACH (option, &call->options) {
		int result = 0;
		if (strcmp(option->name, "ranks") == 0)
			result = number_set_parse(&cut->ranks, option->value, &err);
		else if (strcmp(option->name, "steps") == 0)
			result = number_set_parse(&cut->steps, option->value, &err);
		else if (strcmp(option->name, "time") == 0)
			result = export_cut_parse_time(cut, option->value, &err);
		if (result < 0)
			return cli_usage(call, "--%s: %s", option->name, err.text);
	}
	return 0;
}

static int run(const struct invocation *call)
{
	struct error err, warning = {0};
	const char *output = cli_value(call, "output"), *format = cli_value(call, "format");
	if (!call->operand_count || !output)
		return cli_usage(call, "name a trace, and where to write with -o");
	AUTO_CUT struct export_cut cut = {0};
	if (take_cut(call, &cut) != 0)
		return EXIT_USAGE;
	struct progress progress = {.label = "Exporting"};
	struct export_options options = {
		.format = format ? export_find_format(format, &err) : export_format_of_path(output),
		.cut = cut,
		.progress = report,
		.context = &progress,
		.warning = &warning,
	};
	if (!options.format)
		return cli_usage(call, "%s", err.text);

	AUTO_TRACE struct trace *trace = NULL;
	if (input_open(call->operands, call->operand_count, &trace, &err) < 0)
		return cli_fail(&err);
	if (strcmp(output, "-") != 0)
		defer_signals();
	size_t shown = trace->warnings.count;
	int result = export_trace(trace, output, &options, &err);
	progress_done(&progress);
	if (ending_signal)
		raise(ending_signal);
	for (; shown < trace->warnings.count; shown++)
		log_warning("%s", trace->warnings.items[shown]);
	if (result == 0 && *warning.text)
		log_warning("%s", warning.text);
	return result < 0 ? cli_fail(&err) : EXIT_SUCCESS;
}

static char details[2048];

__attribute__((constructor)) static void describe_formats(void)
{
	AUTO_BUFFER struct buffer text = {0};
	buffer_add_text(
		&text,
		"A TRACE is a .profd file, Chrome JSON, a folder of either, or - for standard input.\n\nFormats:");
	for (const struct export_format *const *format = export_formats; *format; format++)
		buffer_printf(&text, "\n  %-12s %s", (*format)->name, (*format)->summary);
	memcpy(details, text.data, MIN(text.size, sizeof details - 1));
}

static const struct cli_option options[] = {
	{"output", 'o', "PATH",
         "the file or folder to write; gzip if it ends in .gz, and - for standard output"},
	{"format", 'f', "NAME", "by default the one that PATH's suffix names, or else chrome"},
	{"ranks", 0, "LIST", "only these ranks, such as 0,4-7"},
	{"steps", 0, "LIST", "only these steps, such as 10-20 or 10-"},
	{"time", 0, "RANGE", "only this time after the trace's beginning, such as 1.5s-2s or 500ms-"},
	{0},
};

const struct verb export_verb = {
	.name = "export",
	.operands = "TRACE...",
	.summary = "Convert traces to another format",
	.details = details,
	.options = {options},
	.run = run,
};
