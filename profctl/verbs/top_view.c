#include "top_view.h"

#include <inttypes.h>

#include "show.h"
#include "terminal.h"
#include "text.h"
#include "top_collectives.h"
#include "top_gpu_steps.h"
#include "top_health.h"
#include "top_summaries.h"
#include "top_work.h"

enum {
	OTHER_COLUMNS_WIDTH = 72,
	MIN_SPARKS = 8,
	MAX_SPARKS = 48,
	STEPS_OF_NOW = 10,
};

/* The processes of one job that have something to show. */
struct job_rows {
	ARRAY(const msgpack_object *) processes;
};

static bool has_figures(const msgpack_object *process)
{
	return object_int(process, "steps", 0) || object_array(process, "timers").size ||
	       object_bool(process, "stalled");
}

static msgpack_object_array last_steps(const msgpack_object *process, size_t most)
{
	msgpack_object_array steps = object_array(process, "recent");
	return steps.size > most ? (msgpack_object_array){most, steps.ptr + steps.size - most} : steps;
}

struct step_sums {
	double steps, ns, loading_ns, samples;
};

/* Of the last ten steps, without their asides. `steady_only` passes over those that are excused. */
static struct step_sums sum_last_steps(const msgpack_object *process, bool steady_only)
{
	msgpack_object_array steps = object_array(process, "recent");
	struct step_sums sums = {0};
	for (uint32_t i = steps.size; i-- > 0 && sums.steps < STEPS_OF_NOW;) {
		const msgpack_object *step = &steps.ptr[i];
		if (steady_only && object_bool(step, "excused"))
			continue;
		sums.steps++;
		sums.ns += (double)object_int(step, "step_ns", 0) - (double)object_int(step, "aside_ns", 0);
		sums.loading_ns += (double)object_int(step, "loading_ns", 0);
		sums.samples += (double)object_int(step, "samples", 0);
	}
	return sums;
}

/* Bars rise from zero, on one scale for the job, so steady steps look flat and ranks can be compared. */
static void add_sparkline(struct table *table, msgpack_object_array steps, int64_t longest_ns)
{
	static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
	AUTO_BUFFER struct buffer line = {0};
	for (uint32_t i = 0; i < steps.size; i++) {
		double share = (double)object_int(&steps.ptr[i], "step_ns", 0) / (double)longest_ns;
		buffer_add_text(&line, bars[(size_t)(MAX(share, 0) * 7 + 0.5)]);
	}
	table_cell(table, "%s", buffer_text(&line));
}

static const char *state_of(const msgpack_object *process)
{
	if (object_bool(process, "suspended"))
		return "SUSPENDED";
	if (object_bool(process, "stalled"))
		return "STALLED";
	if (object_bool(process, "straggler"))
		return "STRAGGLER";
	if (object_bool(process, "straggler_unsure"))
		return "unsure";
	if (object_bool(process, "idle"))
		return "idle";
	return "ok";
}

static void add_row(struct table *table, const msgpack_object *process)
{
	struct step_sums now = sum_last_steps(process, true);
	if (now.steps == 0)
		now = sum_last_steps(process, false);
	double ns = MAX(now.ns, 1);
	double p99 = object_double(object_get(process, "step_ns"), "p99", -1);
	show_cell(table, process, "rank");
	show_cell(table, process, "pid");
	show_cell(table, process, "step");
	table_cell(table, "%s", format_duration(ns / MAX(now.steps, 1)).text);
	table_cell(table, "%s", p99 < 0 ? "-" : format_duration(p99).text);
	double hidden_ns =
		now.steps * (double)object_int(object_get(process, "gpu_steps"), "hidden_loading_ns", 0);
	table_cell(table, "%s", format_share(MAX(now.loading_ns - hidden_ns, 0) / ns).text);
	table_cell(table, "%s", now.samples > 0 ? format_rate(now.samples * NS_PER_S / ns).text : "-");
	table_cell(table, "%s", state_of(process));
}

/* Returns whether there were any with steps. */
static bool print_ranks(const struct top_view *view, const struct job_rows *job, FILE *out)
{
	size_t sparks = MIN_SPARKS;
	if (view->columns > OTHER_COLUMNS_WIDTH + MIN_SPARKS)
		sparks = MIN(view->columns - OTHER_COLUMNS_WIDTH, MAX_SPARKS);
	int64_t longest_ns = 0;
	ARRAY_EACH (process, &job->processes) {
		msgpack_object_array steps = last_steps(*process, sparks);
		for (uint32_t i = 0; i < steps.size; i++)
			longest_ns = MAX(longest_ns, MAX(object_int(&steps.ptr[i], "step_ns", 0), 1));
	}
	if (longest_ns == 0)
		return false;
	struct table table = {.layout = "rrrrrrrll"};
	table_header(&table, "RANK\tPID\tSTEP\tTIME\tP99\tLOAD\tSAMPLES/S\tSTATE\tRECENT");
	ARRAY_EACH (process, &job->processes) {
		if (!object_int(*process, "steps", 0))
			continue;
		add_row(&table, *process);
		add_sparkline(&table, last_steps(*process, sparks), longest_ns);
	}
	table_print(&table, out);
	return true;
}

static void begin_verdict(const struct top_view *view, const msgpack_object *process, FILE *out)
{
	int64_t rank = object_int(process, "rank", -1);
	fprintf(out, "%s! %s %" PRId64 " ", view->colour ? "\033[1;31m" : "", rank >= 0 ? "Rank" : "Pid",
	        rank >= 0 ? rank : object_int(process, "pid", 0));
}

static void end_verdict(const struct top_view *view, FILE *out)
{
	fprintf(out, ".%s\n", view->colour ? "\033[m" : "");
}

static void print_straggler(const struct top_view *view, const msgpack_object *process, FILE *out)
{
	struct short_text excess = format_duration((double)object_int(process, "straggler_excess_ns", 0));
	begin_verdict(view, process, out);
	if (object_text_is(process, "straggler_cause", "loading"))
		fprintf(out, "waits %s a step longer for its data than the others", excess.text);
	else if (object_text_is(process, "straggler_cause", "gpu"))
		fprintf(out,
		        "has a GPU that takes %s longer than the others for its work before the exchange",
		        excess.text);
	else if (object_text_is(process, "straggler_cause", "late"))
		fprintf(out, "reaches the gradient exchange %s after the others", excess.text);
	else
		fprintf(out, "takes %s a step longer than the others", excess.text);
	int64_t core_wait_ns = object_int(process, "straggler_core_wait_ns", 0);
	if (core_wait_ns > object_int(process, "straggler_excess_ns", 0) / 2)
		fprintf(out, ", and waits %s longer for a core", format_duration((double)core_wait_ns).text);
	if (object_bool(process, "straggler_unsure"))
		fputs(", but its GPU may hide that", out);
	end_verdict(view, out);
}

/* A host that runs ahead stops wherever its queue is full, so its GPU must tell where the rank is. */
static bool is_at_exchange(const msgpack_object *process)
{
	const msgpack_object *gpu = object_get(process, "gpu_steps");
	if (object_text_is(gpu, "state", "timed"))
		return object_bool(gpu, "past_exchange");
	return object_bool(process, "at_exchange");
}

/* When one rank stops, all do. Those that wait for it at the exchange need no line of their own. */
static void print_verdicts(const struct top_view *view, const struct job_rows *job, FILE *out)
{
	bool any_at_exchange = false;
	bool any_elsewhere = false;
	bool any_blamed = false;
	ARRAY_EACH (process, &job->processes) {
		if (!object_bool(*process, "stalled"))
			continue;
		if (top_queues_blame(*process))
			any_blamed = true;
		if (is_at_exchange(*process))
			any_at_exchange = true;
		else
			any_elsewhere = true;
	}
	ARRAY_EACH (process, &job->processes) {
		if (object_bool(*process, "straggler") || object_bool(*process, "straggler_unsure"))
			print_straggler(view, *process, out);
		if (!object_bool(*process, "stalled"))
			continue;
		bool only_waits = any_elsewhere && is_at_exchange(*process);
		if (any_blamed)
			only_waits = !top_queues_blame(*process);
		if (only_waits)
			continue;
		begin_verdict(view, *process, out);
		fprintf(out, "has been in step %" PRId64 " for %s", object_int(*process, "step", 0),
		        format_duration((double)object_int(*process, "step_age_ns", 0)).text);
		if (any_at_exchange && !is_at_exchange(*process))
			fputs(", and others wait at the exchange", out);
		top_print_gpu_standing(*process, out);
		end_verdict(view, out);
	}
}

/* The command gets what is left of the line. */
static void print_heading(const struct top_view *view, const msgpack_object *process, FILE *out)
{
	msgpack_object_str job = object_text(process, "job"), command = object_text(process, "command");
	AUTO_BUFFER struct buffer line = {0};
	buffer_add_text(&line, "Job ");
	text_add_escaped(&line, job.ptr, job.size);
	buffer_printf(&line, ", uid %" PRId64 ": ", object_int(process, "uid", 0));
	size_t room = MAX(terminal_text_width(buffer_text(&line)), view->columns - 1);
	text_add_escaped(&line, command.ptr, command.size);
	size_t width;
	size_t bytes = terminal_fit(buffer_text(&line), room, &width);
	fprintf(out, "\n%.*s%s\n", (int)bytes, line.data, bytes < line.size ? "…" : "");
}

/* Returns whether any of the job's processes has figures of steps or timers. */
static bool print_job(const struct top_view *view, msgpack_object_array processes, FILE *out)
{
	struct job_rows job = {0};
	for (uint32_t i = 0; i < processes.size; i++)
		if (has_figures(&processes.ptr[i]))
			*ARRAY_PUSH(&job.processes) = &processes.ptr[i];
	print_heading(view, job.processes.count ? job.processes.items[0] : processes.ptr, out);
	print_verdicts(view, &job, out);
	top_print_collectives(processes, out);
	if (print_ranks(view, &job, out)) {
		top_print_goodput(processes, out);
		top_print_work(processes, out);
		top_print_gpu_steps(processes, out);
		fputc('\n', out);
	}
	top_print_usage(processes, out);
	top_print_summaries(processes, view->details, out);
	free(job.processes.items);
	return job.processes.count != 0;
}

static bool same_job(const msgpack_object *a, const msgpack_object *b)
{
	AUTO_FREE char *job = object_strdup(a, "job");
	return job && object_text_is(b, "job", job) && object_int(a, "uid", 0) == object_int(b, "uid", 0);
}

static void print_totals(const msgpack_object *sample, FILE *out)
{
	msgpack_object_array processes = object_array(sample, "processes");
	size_t stepping = 0, stragglers = 0, stalled = 0;
	for (uint32_t i = 0; i < processes.size; i++) {
		stepping += object_int(&processes.ptr[i], "steps", 0) != 0;
		stragglers += object_bool(&processes.ptr[i], "straggler");
		stalled += object_bool(&processes.ptr[i], "stalled");
	}
	AUTO_FREE char *counts = xasprintf("%u attached, %zu with steps, %zu straggling, %zu stalled, on ",
	                                   processes.size, stepping, stragglers, stalled);
	show_text(out, counts, object_text(sample, "host"));
}

void top_view_print(const struct top_view *view, const msgpack_object *sample, FILE *out)
{
	msgpack_object_array processes = object_array(sample, "processes");
	print_totals(sample, out);
	bool any_figures = false;
	for (uint32_t first = 0, end = 1; first < processes.size; first = end++) {
		while (end < processes.size && same_job(&processes.ptr[first], &processes.ptr[end]))
			end++;
		if (print_job(view, (msgpack_object_array){end - first, processes.ptr + first}, out))
			any_figures = true;
	}
	if (processes.size == 0 && view->job)
		fputs("\nNo process of that job is attached. 'profctl ps' lists the jobs.\n", out);
	else if (processes.size == 0)
		fputs("\nNo process is attached. Start a job with 'profctl run -- COMMAND'.\n", out);
	else if (!any_figures)
		fputs("\nNo step has ended yet. A PyTorch optimizer ends steps by itself; other programs\n"
		      "call profd.step() or profd_step().\n",
		      out);
}
