/* profctl diagnose: says why a job is slow or stopped, and what to try. */
#include <errno.h>

#include "capture_running.h"
#include "findings_print.h"
#include "input.h"
#include "json.h"
#include "peak_option.h"
#include "units.h"

/* clang-format off */
static const struct cli_option running_options[] = {
	{"job", 'j', "ID", "with no trace, look at this job, as 'profctl ps' shows it"},
	{"duration", 'd', "TIME", "with no trace, record for this long; by default as long as is needed"},
	{"output", 'o', "DIR", "with no trace, keep the new one in this folder or URL; profd-traces unless given"},
	{0},
};
/* clang-format on */

/* The object of findings_json(), with `files` if the traces are new. */
static void print_json(const struct findings *findings, const struct collection *collected)
{
	AUTO_BUFFER struct buffer json = {0};
	findings_json(findings, &json);
	if (collected) {
		json.size -= strlen("}");
		buffer_printf(&json, ",\"files\":[");
		ARRAY_EACH (path, &collected->paths) {
			buffer_printf(&json, "%s", path == collected->paths.items ? "" : ",");
			json_string(&json, *path, strlen(*path));
		}
		buffer_printf(&json, "]}");
	}
	puts(buffer_text(&json));
}

/* `collected` is NULL for traces that the user named. */
static int diagnose(const struct invocation *call, const struct input *input, const struct number_set *steps,
                    const struct collection *collected)
{
	struct error err;
	AUTO_TRACE struct trace *trace = NULL;
	AUTO_FINDINGS struct findings findings = {0};
	AUTO_ANALYSIS struct analysis *analysis = NULL;
	if (input_open(input, &trace, &err) < 0 || findings_analyse(trace, steps, &analysis, &err) < 0 ||
	    findings_find(analysis, &findings, &err) < 0)
		return cli_fail(&err);
	if (cli_value(call, "json"))
		print_json(&findings, collected);
	else
		findings_print_all(&findings);
	return EXIT_SUCCESS;
}

static int diagnose_traces(const struct invocation *call)
{
	for (const struct cli_option *option = running_options; option->name; option++)
		if (cli_value(call, option->name))
			return cli_usage(call, "--%s is for a running job, so name no trace", option->name);
	struct input input;
	if (input_init(&input, call, "run") != 0)
		return EXIT_USAGE;
	struct error err;
	struct number_set steps = {0};
	int result = cli_numbers(call, "steps", &steps, &err);
	AUTO_FREE void *ranges = steps.ranges.items;
	if (result < 0)
		return cli_usage(call, "%s", err.text);
	return diagnose(call, &input, &steps, NULL);
}

/* `no_job` is the failure to give if it left no trace. */
static int diagnose_ended_job(const struct invocation *call, const struct error *no_job)
{
	AUTO_FREE char *name = find_trace_of_ended_job();
	if (!name)
		return cli_fail(no_job);
	fputc('\n', stderr);
	return diagnose(call, &(struct input){.paths = &name, .count = 1, .option = "run"}, NULL, NULL);
}

static int diagnose_running_job(const struct invocation *call)
{
	if (cli_value(call, "steps") || cli_value(call, "run"))
		return cli_usage(call, "--steps and --run choose within a trace, so name one");
	struct error err;
	int64_t duration_ns = 0;
	const char *duration = cli_value(call, "duration");
	if (duration && parse_duration(duration, &duration_ns, &err) < 0)
		return cli_usage(call, "--duration: %s", err.text);
	if (duration && duration_ns <= 0)
		return cli_usage(call, "--duration: give a time above 0");
	AUTO_COLLECTION struct collection collection = {0};
	if (collection_init(&collection, call) != 0)
		return EXIT_USAGE;
	collection.formats.count = 0; /* an export would only delay the answer */

	int result = capture_running(&collection, cli_value(call, "job"), duration_ns, &err);
	if (result == -ENOTUNIQ)
		return cli_usage(call, "%s", err.text);
	if (result == -ESRCH && !cli_value(call, "job"))
		return diagnose_ended_job(call, &err);
	if (result < 0)
		return cli_fail(&err);
	fputc('\n', stderr);
	struct input input = {
		.paths = collection.paths.items, .count = collection.paths.count, .option = "run"};
	return diagnose(call, &input, NULL, &collection);
}

static int run(const struct invocation *call)
{
	if (peak_option_apply(call) != 0)
		return EXIT_USAGE;
	return call->operand_count ? diagnose_traces(call) : diagnose_running_job(call);
}

static const struct cli_option options[] = {
	{"steps", 0, "LIST", "judge these steps, such as 10-20; by default all but the warm-up"},
	{0},
};

const struct verb diagnose_verb = {
	.name = "diagnose",
	.operands = "[TRACE...]",
	.summary = "Say why a job is slow or stopped, and what to try",
	.details =
		"With no trace, it records your running job for as long as it needs, and keeps that trace.\n"
		"If the job has just died, it reads the trace that was saved of its end.\n"
		"Otherwise give the traces of all ranks together, as files or a folder. Findings come with the\n"
		"most costly first, and do not change the exit status.",
	.options = {running_options, options, run_option, peak_option, json_option},
	.run = run,
};
