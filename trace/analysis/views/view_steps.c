/* The sheets about processes and steps. */
#include "order.h"
#include "view.h"

#define NO_STEPS "No steps were recorded: call profd_step() or profd.step() once in each iteration."

/* People see how many steps the averages are of, where that is not all of them. */
static void add_steady_steps(struct view *view, const struct analysis_process *process)
{
	bool any_starts_up = false;
	ARRAY_EACH (each, &view->analysis->processes)
		any_starts_up |= (*each)->steady_steps < (*each)->counted_steps;
	view_number(view, "steady_steps", "Steps in avg",
	            UNIT_COUNT | (any_starts_up ? SHOW_IF_ROOM : SHOW_NEVER), (double)process->steady_steps);
}

static void add_startup(struct view *view, const struct analysis_process *process)
{
	add_steady_steps(view, process);
	view_number(view, "startup", "Start-up", UNIT_TIME | SHOW_IF_ANY,
	            known_if(process->steady_steps < process->counted_steps, process->startup_ns));
}

void fill_processes(struct view *view)
{
	for (size_t i = 0; i < view->analysis->processes.count; i++) {
		if (!view_row(view, 0))
			continue;
		const struct analysis_process *process = view->analysis->processes.items[i];
		const struct trace_process *source = process->source;
		AUTO_FREE char *label = analysis_process_label(process);
		bool stepped = process->counted_steps != 0;
		sheet_text(view->sheet, "process", "Process", UNIT_WORD, label);
		view_number(view, "rank", "Rank", UNIT_ID | SHOW_NEVER,
		            known_if(source->rank >= 0, (double)source->rank));
		view_number(view, "pid", "PID", UNIT_ID | SHOW_IF_ROOM, (double)source->pid);
		sheet_text(view->sheet, "host", "Host", UNIT_NAME | SHOW_IF_VARIED | SHOW_IF_ROOM,
		           source->host);
		sheet_text(view->sheet, "role", "Role", UNIT_NAME | SHOW_NEVER, source->role);
		view_number(view, "helper", "Helper", UNIT_FLAG | SHOW_NEVER, process->helper);
		sheet_text(view->sheet, "state", "State", UNIT_WORD, trace_process_state_name(source->state));
		view_number(view, "recorded", "Recorded", UNIT_TIME, process->recorded_ns);
		view_number(view, "steps", "Steps", UNIT_COUNT, (double)process->counted_steps);
		view_number(view, "step_avg", "Avg step", UNIT_TIME | SHOW_IF_ANY,
		            known_if(stepped, analysis_mean(process, STEP_DURATION)));
		add_startup(view, process);
		view_number(view, "dropped", "Dropped", UNIT_COUNT | SHOW_IF_ANY, (double)process->dropped);
		view_number(view, "damaged", "Damaged", UNIT_COUNT | SHOW_IF_ANY, (double)process->damaged);
	}
}

/* ---- Steps ---- */

static const char *const stage_words[] = {
	[STAGE_NONE] = "", [STAGE_PREFILL] = "prefill", [STAGE_DECODE] = "decode"};

static const char *state_of(const struct analysis_step *step)
{
	if (step->counted)
		return "whole";
	if (step->state == TRACE_UNFINISHED || step->lacks_work)
		return "unfinished";
	return step->state == TRACE_CUT ? "cut" : "stub";
}

void view_each_step(struct view *view,
                    void (*add_cells)(struct view *view, const struct analysis_process *process,
                                      const struct analysis_step *step))
{
	for (size_t i = 0; i < view->analysis->processes.count; i++) {
		const struct analysis_process *process = view->analysis->processes.items[i];
		bool all_counted = true;
		ARRAY_EACH (step, &process->steps)
			all_counted &= step->counted;
		view->rows = 0;
		for (size_t k = 0; k < process->steps.count; k++) {
			const struct analysis_step *step = &process->steps.items[k];
			if (!view_row(view, 0))
				continue;
			view_process(view, process);
			view_number(view, "step", "Step", UNIT_ID, (double)step->number);
			sheet_text(view->sheet, "state", "State",
			           UNIT_WORD | (all_counted ? SHOW_IF_VARIED : 0), state_of(step));
			view_number(view, "startup", "Start-up", UNIT_FLAG | SHOW_IF_ANY | SHOW_IF_ROOM,
			            step->starts_up);
			sheet_text(view->sheet, "stage", "Stage", UNIT_WORD | SHOW_IF_ANY,
			           stage_words[step->stage]);
			view_number(view, "total", "Total", UNIT_TIME, step->values[STEP_DURATION]);
			add_cells(view, process, step);
		}
	}
	view->sheet->why_empty = NO_STEPS;
}

static double mean_of_stage_ns(const struct analysis_process *process, enum step_stage stage)
{
	double ns = 0, count = 0;
	ARRAY_EACH (step, &process->steps) {
		if (step->stage != stage || !step_is_steady(step) || step->unmeasured)
			continue;
		ns += step->weight * step->values[STEP_DURATION];
		count += step->weight;
	}
	return ratio(ns, count);
}

static void add_step_times(struct view *view, const struct analysis_process *process)
{
	size_t count;
	AUTO_FREE double *sorted = analysis_durations_ns(process, &count);
	double mean = analysis_mean(process, STEP_DURATION), squares = 0;
	for (size_t i = 0; i < count; i++)
		squares += (sorted[i] - mean) * (sorted[i] - mean);
	double median = mean_median(sorted, count);
	double samples = process->totals[STEP_SAMPLE_COUNT];
	view_process(view, process);
	view_number(view, "steps", "Steps", UNIT_COUNT, (double)process->counted_steps);
	view_number(view, "avg", "Avg", UNIT_TIME, mean);
	view_number(view, "median", "Median", UNIT_TIME, median);
	view_number(view, "min", "Min", UNIT_TIME, sorted[0]);
	view_number(view, "max", "Max", UNIT_TIME, sorted[count - 1]);
	view_number(view, "deviation", "Std dev", UNIT_TIME | SHOW_IF_ROOM, sqrt(squares / (double)count));
	view_number(view, "samples_per_second", "Samples/s", UNIT_NUMBER | SHOW_IF_ANY,
	            known_if(samples > 0, ratio(samples * 1e9, process->totals[STEP_DURATION])));
	double tokens = process->totals[STEP_TOKEN_COUNT];
	view_number(view, "tokens_per_second", "Tokens/s", UNIT_NUMBER | SHOW_IF_ANY,
	            known_if(tokens > 0, ratio(tokens * 1e9, process->totals[STEP_DURATION])));
	view_number(view, "prefill", "Avg prefill", UNIT_TIME | SHOW_IF_ANY,
	            mean_of_stage_ns(process, STAGE_PREFILL));
	view_number(view, "decode", "Avg decode", UNIT_TIME | SHOW_IF_ANY,
	            mean_of_stage_ns(process, STAGE_DECODE));
	add_startup(view, process);
}

void fill_step_times(struct view *view)
{
	view->sheet->why_empty = NO_STEPS;
	for (size_t i = 0; i < view->analysis->processes.count; i++) {
		const struct analysis_process *process = view->analysis->processes.items[i];
		if (process->steps.count)
			view->sheet->why_empty = "No step is whole: capture for longer than two steps.";
		if (process->counted_steps && view_row(view, 0))
			add_step_times(view, process);
	}
}

static void add_step_phases(struct view *view, const struct analysis_process *process,
                            const struct analysis_step *step)
{
	static const char *const titles[] = {"Loading", "Forward", "Backward", "Optimizer", "Other"};
	const double *values = step->values;
	unsigned optional = SHOW_IF_ANY | SHOW_IF_ROOM;
	view_number(view, "begin", "Begin", UNIT_TIME | SHOW_NEVER,
	            (double)(step->begin_ns - view->analysis->trace->begin_ns));
	bool has_gpu = process->has_device_work || process->has_gpu_steps;
	view_number(view, "host", "On the CPU", UNIT_TIME | (has_gpu ? SHOW_IF_ROOM : SHOW_NEVER),
	            values[STEP_HOST_DURATION]);
	for (int phase = 0; phase < PHASE_COUNT; phase++)
		view_number(view, analysis_phase_name(phase), titles[phase],
		            UNIT_TIME | (phase == PHASE_OTHER ? optional : SHOW_IF_ANY),
		            values[STEP_HOST_PHASE + phase]);
	view_number(view, "gc", "GC", UNIT_TIME | optional, values[STEP_GC]);
	view_number(view, "waiting", "Waiting", UNIT_TIME | optional, values[STEP_WAITING]);
	view_number(view, "samples", "Samples", UNIT_COUNT | optional, values[STEP_SAMPLE_COUNT]);
	view_number(view, "tokens", "Tokens", UNIT_COUNT | optional, values[STEP_TOKEN_COUNT]);
	view_number(view, "host_memory_bytes", "CPU memory", UNIT_BYTES | optional,
	            step->end_bytes[PLACE_HOST]);
	view_number(view, "device_memory_bytes", "GPU memory", UNIT_BYTES | optional,
	            step->end_bytes[PLACE_DEVICE]);
}

void fill_steps(struct view *view)
{
	view_each_step(view, add_step_phases);
}
