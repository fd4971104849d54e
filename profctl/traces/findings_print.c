#include "findings_print.h"

#include <inttypes.h>

#include "progress.h"
#include "terminal.h"
#include "units.h"

#define MIN_SHOWN_SHARE 0.01
#define MIN_LISTED_PERCENT 0.05

enum {
	TOP_FINDINGS = 3,
	MAX_STACK_LINES = 40,
	MAX_STACK_DEPTH = 12,
};

int findings_analyse(struct trace *trace, const struct number_set *steps, struct analysis **ret_analysis,
                     struct error *err)
{
	AUTO_PROGRESS struct progress progress = {.label = "Analysing"};
	struct analysis_options options = {
		.without_helpers = true,
		.without_groups = true,
		.efficiency = true,
		.most_steps = analysis_most_steps(trace),
		.graph = GRAPH_WITHOUT_NAMES,
		.progress = progress_show,
		.context = &progress,
	};
	if (steps)
		options.steps = *steps;
	return analysis_run(trace, &options, ret_analysis, err);
}

/* A line with no indent begins a stack. Each is cut short by itself, so that a deep one hides no other. */
static void print_stacks(FILE *out, const char *stacks)
{
	int printed = 0, depth = 0;
	bool is_cut = false;
	while (*stacks && printed < MAX_STACK_LINES) {
		size_t length = strcspn(stacks, "\n");
		depth = *stacks == ' ' ? depth + 1 : 0;
		if (depth <= MAX_STACK_DEPTH) {
			AUTO_FREE char *line = xmemdup(stacks, length);
			print_wrapped(out, "     ", line);
			printed++;
		} else {
			is_cut = true;
		}
		stacks += length;
		if (*stacks == '\n')
			stacks++;
	}
	if (*stacks || is_cut)
		print_wrapped(out, "     ", "(--json has the rest)");
}

static void add_place(struct buffer *line, const struct finding_location *location)
{
	buffer_printf(line, "%s:%" PRId64, location->file, location->line);
	if (*location->function)
		buffer_printf(line, " in %s", location->function);
	if (location->call)
		buffer_printf(line, ", calling %s", location->call);
}

static void print_location(FILE *out, const struct finding_location *location, bool shows_share)
{
	AUTO_BUFFER struct buffer line = {0};
	if (location->is_caller)
		buffer_add_text(&line, "called from ");
	else if (location->label)
		buffer_printf(&line, "In %s, at ", location->label);
	else
		buffer_add_text(&line, "At ");
	add_place(&line, location);
	if (shows_share && !location->is_caller && !isnan(location->share))
		buffer_printf(&line, ": %.0f%% of that time is in this function", 100 * location->share);
	print_wrapped(out, location->is_caller ? "     " : "   ", buffer_text(&line));
}

static void print_gain(FILE *out, const struct findings *findings, const struct finding *finding)
{
	if (isnan(finding->gain_ns))
		return;
	AUTO_FREE char *line = xasprintf("Gain: replayed without it, %s takes %s instead of %s.",
	                                 findings->steps ? "a step" : "the recording",
	                                 format_duration(finding->replayed_ns - finding->gain_ns).text,
	                                 format_duration(finding->replayed_ns).text);
	print_wrapped(out, "   ", line);
}

static void print_finding(FILE *out, const struct findings *findings, size_t index, size_t max_lines)
{
	const struct finding *finding = &findings->list.items[index];
	AUTO_FREE char *number = xasprintf("%zu. ", index + 1);
	AUTO_BUFFER struct buffer title = {0};
	buffer_add_text(&title, finding->title);
	if (!isnan(finding->share))
		buffer_printf(&title, " (%.0f%% of the %s)", 100 * finding->share,
		              findings->steps && !finding->is_once ? "step" : "recording");
	print_wrapped(out, number, buffer_text(&title));
	for (size_t i = 0; i < MIN(finding->locations.count, max_lines); i++)
		print_location(out, &finding->locations.items[i], max_lines == SIZE_MAX);
	for (size_t i = 0; i < MIN(finding->evidence.count, max_lines); i++)
		print_wrapped(out, "   ", finding->evidence.items[i]);
	if (max_lines == SIZE_MAX)
		print_gain(out, findings, finding);
	if (finding->stacks && max_lines == SIZE_MAX)
		print_stacks(out, finding->stacks);
	for (size_t i = 0; i < MIN(finding->advice.count, max_lines); i++)
		print_wrapped(out, "   Try: ", finding->advice.items[i]);
}

static void print_overview(FILE *out, const struct findings *findings)
{
	size_t count = findings->list.count;
	AUTO_BUFFER struct buffer line = {0};
	if (count)
		buffer_printf(&line, "%zu finding%s", count, count == 1 ? "" : "s");
	else
		buffer_add_text(&line, "No findings");
	if (findings->steps)
		buffer_printf(&line, " in %s step%s %s", format_count((int64_t)findings->steps).text,
		              findings->steps == 1 ? " of" : "s that average",
		              format_duration(findings->step_ns).text);
	if (findings->processes > 1)
		buffer_printf(&line, ", across %zu processes", findings->processes);
	buffer_add_byte(&line, '.');
	print_wrapped(out, "", buffer_text(&line));
}

static void print_ledger(FILE *out, const struct findings *findings)
{
	if (!findings->ledger.count)
		return;
	fprintf(out, "\nWhere the %s went%s:\n", format_duration(findings->wall_ns).text,
	        findings->processes > 1 ? ", in the average process" : "");
	bool lists_training = 100 * findings->training_ns / findings->wall_ns >= MIN_LISTED_PERCENT;
	ARRAY_EACH (row, &findings->ledger) {
		bool is_cause = row->cause != LEDGER_CAUSES;
		double percent = 100 * row->ns / (is_cause ? findings->training_ns : findings->wall_ns);
		if (percent < MIN_LISTED_PERCENT || (is_cause && !lists_training))
			continue;
		if (is_cause)
			fprintf(out, "    %-24s %9s  %5.1f%% of %s\n", ledger_cause_title(row->cause),
			        format_duration(row->ns).text, percent, findings->work_name);
		else
			fprintf(out, "  %-26s %9s  %5.1f%%\n",
			        ledger_activity_title(row->activity, findings->work_name),
			        format_duration(row->ns).text, percent);
		if (row->activity == ACTIVITY_REST && findings->rest &&
		    row->ns >= MIN_SHOWN_SHARE * findings->wall_ns)
			print_wrapped(out, "    ", findings->rest);
	}
}

/* A function's share would read as that of the line that is shown with it. */
static void add_line_share(struct buffer *line, const struct finding_location *location)
{
	if (location->share - location->line_share >= MIN_SHOWN_SHARE)
		buffer_printf(line, "; %.0f%% at that line", 100 * location->line_share);
}

static void print_hottest(FILE *out, const struct findings *findings)
{
	if (findings->hottest.count)
		fputs("\nThe hottest functions after start-up, with the libraries that they call:\n", out);
	ARRAY_EACH (location, &findings->hottest) {
		AUTO_FREE char *share = xasprintf("  %5.1f%%  ", 100 * location->share);
		AUTO_BUFFER struct buffer line = {0};
		add_place(&line, location);
		add_line_share(&line, location);
		print_wrapped(out, share, buffer_text(&line));
	}
}

/* The same two in a line each. */
static void print_health(FILE *out, const struct findings *findings)
{
	AUTO_BUFFER struct buffer line = {0};
	ARRAY_EACH (row, &findings->ledger) {
		if (row->cause == LEDGER_CAUSES || row->ns < MIN_SHOWN_SHARE * findings->training_ns)
			continue;
		buffer_printf(&line, "%s%s %.0f%%", line.size ? ", " : "", ledger_cause_title(row->cause),
		              100 * row->ns / findings->training_ns);
	}
	bool trains = findings->steps && strcmp(findings->work_name, "training") == 0;
	if (line.size)
		print_wrapped(out, trains ? "Training: " : "Time: ", buffer_text(&line));
	if (!findings->hottest.count)
		return;
	line.size = 0;
	const struct finding_location *hottest = findings->hottest.items;
	add_place(&line, hottest);
	buffer_printf(&line, " (%.0f%%", 100 * hottest->share);
	add_line_share(&line, hottest);
	buffer_add_byte(&line, ')');
	print_wrapped(out, "Hottest: ", buffer_text(&line));
}

void findings_print_top(const struct findings *findings, const char *path, FILE *out)
{
	print_overview(out, findings);
	for (size_t i = 0; i < MIN(findings->list.count, TOP_FINDINGS); i++)
		print_finding(out, findings, i, 1);
	if (findings->list.count == 0) {
		print_health(out, findings);
		ARRAY_EACH (note, &findings->notes)
			print_wrapped(out, "Note: ", *note);
	}
	AUTO_FREE char *more =
		xasprintf("For more: profctl %s %s", findings->list.count ? "diagnose" : "summary", path);
	print_wrapped(out, "", more);
}

void findings_print_all(const struct findings *findings)
{
	print_overview(stdout, findings);
	for (size_t i = 0; i < findings->list.count; i++) {
		putchar('\n');
		print_finding(stdout, findings, i, SIZE_MAX);
	}
	print_ledger(stdout, findings);
	if (findings->list.count == 0)
		print_hottest(stdout, findings);
	if (findings->notes.count)
		putchar('\n');
	ARRAY_EACH (note, &findings->notes)
		print_wrapped(stdout, "Note: ", *note);
}
