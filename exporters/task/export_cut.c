/* Cuts a trace by rank, step and time, so that no format has to. */
#include <errno.h>

#include "export_task.h"
#include "units.h"

#define ALL_TIME ((struct export_stretch){INT64_MIN, INT64_MAX})

int export_cut_parse_time(struct export_cut *cut, const char *text, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *to = copy, *from = strsep(&to, "-");
	cut->from_ns = 0;
	cut->to_ns = INT64_MAX;
	if (!to || !(*from || *to))
		return error_set(err, EINVAL, "'%s' is not a range such as 1.5s-2s, 500ms- or -2s", text);
	if ((*from && parse_duration(from, &cut->from_ns, err) < 0) ||
	    (*to && parse_duration(to, &cut->to_ns, err) < 0))
		return -EINVAL;
	if (cut->to_ns <= cut->from_ns)
		return error_set(err, EINVAL, "'%s' begins at %s, which is not before its end at %s", text,
		                 format_duration((double)cut->from_ns).text,
		                 format_duration((double)cut->to_ns).text);
	return 0;
}

void export_cut_done(struct export_cut *cut)
{
	free(cut->ranks.ranges.items);
	free(cut->steps.ranges.items);
}

bool export_is_whole(const struct export_task *task)
{
	const struct export_cut *cut = &task->options->cut;
	return !cut->ranks.ranges.count && !cut->steps.ranges.count && !cut->to_ns;
}

static struct export_stretch intersect(struct export_stretch a, struct export_stretch b)
{
	return (struct export_stretch){MAX(a.begin_ns, b.begin_ns), MIN(a.end_ns, b.end_ns)};
}

/* ---- Choosing ---- */

static int64_t after_beginning(const struct trace *trace, int64_t offset_ns)
{
	int64_t time_ns;
	return __builtin_add_overflow(trace->begin_ns, offset_ns, &time_ns) ? INT64_MAX : time_ns;
}

static void add_stretch(struct export_process *chosen, struct export_stretch stretch)
{
	if (stretch.begin_ns >= stretch.end_ns)
		return;
	size_t count = chosen->stretches.count;
	struct export_stretch *items = chosen->stretches.items;
	if (count && stretch.begin_ns <= items[count - 1].end_ns)
		items[count - 1].end_ns = MAX(items[count - 1].end_ns, stretch.end_ns);
	else
		*ARRAY_PUSH(&chosen->stretches) = stretch;
}

struct step_search {
	const struct export_task *task;
	struct export_process *chosen;
};

static int note_step(void *context, const struct trace_event *event)
{
	const struct step_search *search = context;
	if (event->type != TRACE_EVENT_STEP)
		return 0;
	search->chosen->has_steps = true;
	struct export_stretch step = {event->begin_ns, event->end_ns};
	if (number_set_has(&search->task->options->cut.steps, event->step))
		add_stretch(search->chosen, intersect(step, search->task->window));
	return 0;
}

/* A process with no steps, such as a loader's worker, goes by its parent's, else its rank's, else any. */
static void borrow_steps(const struct export_task *task, struct export_process *chosen)
{
	const struct export_process *best = NULL;
	int best_kinship = 0;
	for (const struct export_process *other = task->processes;
	     other < task->processes + task->process_count; other++) {
		if (!other->has_steps || other->process->file != chosen->process->file)
			continue;
		bool is_parent = other->process->pid == chosen->process->parent_pid;
		int kinship = 1 + (other->rank == chosen->rank) + 2 * is_parent;
		if (kinship > best_kinship) {
			best = other;
			best_kinship = kinship;
		}
	}
	for (size_t i = 0; best && i < best->stretches.count; i++)
		add_stretch(chosen, best->stretches.items[i]);
}

static int find_steps(struct export_task *task)
{
	for (size_t i = 0; i < task->process_count; i++) {
		struct step_search search = {task, &task->processes[i]};
		struct trace_visitor visitor = {
			.order = TRACE_BY_LAUNCH, .context = &search, .event = note_step};
		int result = trace_walk_process(task->trace, search.chosen->process, &visitor, task->err);
		if (result != 0)
			return result;
	}
	for (size_t i = 0; i < task->process_count; i++)
		if (!task->processes[i].has_steps)
			borrow_steps(task, &task->processes[i]);
	return 0;
}

/* Drops the processes that lie outside their stretches, and narrows the others and the window. */
static void narrow(struct export_task *task)
{
	size_t kept = 0;
	task->window = (struct export_stretch){INT64_MAX, INT64_MIN};
	for (struct export_process *chosen = task->processes; chosen < task->processes + task->process_count;
	     chosen++) {
		size_t count = chosen->stretches.count;
		if (count) {
			chosen->begin_ns = MAX(chosen->begin_ns, chosen->stretches.items[0].begin_ns);
			chosen->end_ns = MIN(chosen->end_ns, chosen->stretches.items[count - 1].end_ns);
		}
		if (!count || chosen->begin_ns > chosen->end_ns) {
			free(chosen->stretches.items);
			continue;
		}
		task->window.begin_ns = MIN(task->window.begin_ns, chosen->stretches.items[0].begin_ns);
		task->window.end_ns = MAX(task->window.end_ns, chosen->stretches.items[count - 1].end_ns);
		task->processes[kept++] = *chosen;
	}
	task->process_count = kept;
}

static int cut_in_time(struct export_task *task)
{
	const struct export_cut *cut = &task->options->cut;
	const struct trace *trace = task->trace;
	if (cut->to_ns)
		task->window = (struct export_stretch){after_beginning(trace, cut->from_ns),
		                                       after_beginning(trace, cut->to_ns)};
	int result = cut->steps.ranges.count ? find_steps(task) : 0;
	for (size_t i = 0; i < task->process_count && !cut->steps.ranges.count; i++)
		add_stretch(&task->processes[i], task->window);
	narrow(task);
	if (result != 0 || task->process_count)
		return result;
	if (cut->steps.ranges.count)
		return error_set(
			task->err, ENOENT,
			"the trace has none of those steps%s; 'profctl summary --view steps' lists them",
			cut->to_ns ? " in that time" : "");
	return error_set(task->err, ENOENT,
	                 "the trace has nothing in that time; count from its beginning: it lasts %s",
	                 format_duration((double)trace->end_ns - (double)trace->begin_ns).text);
}

int export_choose_processes(struct export_task *task)
{
	const struct export_cut *cut = &task->options->cut;
	const struct trace *trace = task->trace;
	task->window = ALL_TIME;
	task->processes = xcalloc(trace->processes.count + 1, sizeof *task->processes);
	for (size_t i = 0; i < trace->processes.count; i++) {
		const struct trace_process *process = trace->processes.items[i];
		int64_t rank = trace->processes.items[0]->rank < 0 ? 0 : process->rank;
		if (number_set_has(&cut->ranks, rank))
			task->processes[task->process_count++] =
				(struct export_process){.process = process,
			                                .rank = rank,
			                                .begin_ns = process->begin_ns,
			                                .end_ns = process->end_ns};
	}
	if (cut->ranks.ranges.count && !task->process_count)
		return error_set(
			task->err, ENOENT,
			"the trace has none of those ranks; 'profctl summary --view processes' lists them");
	return cut->steps.ranges.count || cut->to_ns ? cut_in_time(task) : 0;
}

void export_free_processes(struct export_task *task)
{
	for (size_t i = 0; i < task->process_count; i++)
		free(task->processes[i].stretches.items);
	free(task->processes);
}

struct trace_file export_cut_window(const struct export_task *task, const struct trace_file *file)
{
	struct trace_file window = *file;
	window.begin_ns = MIN(MAX(file->begin_ns, task->window.begin_ns), task->window.end_ns);
	window.end_ns = MIN(MAX(file->end_ns, task->window.begin_ns), task->window.end_ns);
	return window;
}

/* ---- Walking ---- */

struct cut_walk {
	const struct export_task *task;
	const struct export_process *chosen;
	const struct trace_visitor *visitor;
	struct trace_process process; /* with the edges of what was chosen */
};

/* The first stretch that ends after the time, or one past the last. */
static const struct export_stretch *stretch_after(const struct export_process *chosen, int64_t time_ns)
{
	size_t low = 0, high = chosen->stretches.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (chosen->stretches.items[middle].end_ns > time_ns)
			high = middle;
		else
			low = middle + 1;
	}
	return chosen->stretches.items + low;
}

static bool covers(const struct export_process *chosen, int64_t time_ns)
{
	const struct export_stretch *stretch = stretch_after(chosen, time_ns);
	return stretch < chosen->stretches.items + chosen->stretches.count && stretch->begin_ns <= time_ns;
}

/* As at the edges of a window, device work goes with its launch, and is kept whole. */
static bool keeps_on_stream(const struct cut_walk *walk, const struct trace_event *event)
{
	if (event->type == TRACE_EVENT_ACTIVITY) {
		const struct trace_launch *launch = &event->activity->launch;
		return covers(walk->chosen, launch->call_id ? launch->begin_ns : event->begin_ns);
	}
	const struct export_cut *cut = &walk->task->options->cut;
	struct export_stretch window = walk->task->window;
	return number_set_has(&cut->steps, event->step) &&
	       (!cut->to_ns || (event->begin_ns >= window.begin_ns && event->end_ns <= window.end_ns));
}

/* Shortens an event to reach from the first stretch that it touches to the last. False if there is none. */
static bool clip(const struct export_process *chosen, struct trace_event *event)
{
	const struct export_stretch *end = chosen->stretches.items + chosen->stretches.count;
	const struct export_stretch *first = stretch_after(chosen, event->begin_ns);
	if (first == end || (first->begin_ns > event->begin_ns && first->begin_ns >= event->end_ns))
		return false;
	const struct export_stretch *last = stretch_after(chosen, event->end_ns);
	if (last > first && (last == end || last->begin_ns >= event->end_ns))
		last--;
	if (event->type == TRACE_EVENT_CALL && event->begin_ns < first->begin_ns) {
		event->call.flags &= ~TRACE_CALL_LAUNCHES;
		event->call.activities = 0;
	}
	if (event->state == TRACE_WHOLE &&
	    (event->begin_ns < first->begin_ns || event->end_ns > last->end_ns))
		event->state = TRACE_CUT;
	event->begin_ns = MAX(event->begin_ns, first->begin_ns);
	event->end_ns = MIN(event->end_ns, last->end_ns);
	return true;
}

static int pass_event(void *context, const struct trace_event *event)
{
	const struct cut_walk *walk = context;
	struct trace_event clipped = *event;
	bool kept = event->lane->is_stream ? keeps_on_stream(walk, event) : clip(walk->chosen, &clipped);
	return kept ? walk->visitor->event(walk->visitor->context, &clipped) : 0;
}

static int pass_leave(void *context, const struct trace_event *event)
{
	const struct trace_visitor *visitor = ((const struct cut_walk *)context)->visitor;
	return visitor->leave ? visitor->leave(visitor->context, event) : 0;
}

static int pass_begin(void *context, const struct trace_process *process)
{
	struct cut_walk *walk = context;
	const struct trace_visitor *visitor = walk->visitor;
	walk->process = *process;
	walk->process.begin_ns = walk->chosen->begin_ns;
	walk->process.end_ns = walk->chosen->end_ns;
	return visitor->process_begin ? visitor->process_begin(visitor->context, &walk->process) : 0;
}

static int pass_end(void *context, const struct trace_process *process)
{
	(void)process;
	const struct cut_walk *walk = context;
	const struct trace_visitor *visitor = walk->visitor;
	return visitor->process_end ? visitor->process_end(visitor->context, &walk->process) : 0;
}

int export_walk(const struct export_task *task, const struct trace_visitor *visitor)
{
	for (size_t i = 0; i < task->process_count; i++)
		trace_read_ahead(task->trace, task->processes[i].process);
	int result = 0;
	for (size_t i = 0; i < task->process_count && result == 0; i++) {
		struct cut_walk walk = {.task = task, .chosen = &task->processes[i], .visitor = visitor};
		struct trace_visitor cutting = {
			.order = visitor->order,
			.context = &walk,
			.process_begin = pass_begin,
			.event = pass_event,
			.leave = pass_leave,
			.process_end = pass_end,
			.from_ns = &task->window.begin_ns,
		};
		result = trace_walk_process(task->trace, walk.chosen->process,
		                            walk.chosen->stretches.count ? &cutting : visitor, task->err);
	}
	trace_stop_reading_ahead(task->trace);
	return result;
}
