/* The sheets of the sampled threads and of the hottest functions, and the cells that they share with the
 * sheet of samples. */
#include "hot_functions.h"
#include "order.h"
#include "user_code.h"
#include "view.h"

const char *why_no_samples(const struct analysis *analysis)
{
	if (analysis->threads.count)
		return "No samples are left: they are of other phases or states, or of idle threads, which --idle shows.";
	return "No stacks were sampled: capture with the source samples, which is on by default, and read the .profd file.";
}

void view_thread(struct view *view, const struct trace_lane *lane)
{
	sheet_text(view->sheet, "thread", "Thread", UNIT_NAME | SHOW_IF_ANY | SHOW_IF_ROOM, lane->name);
	view_number(view, "tid", "TID", UNIT_ID, (double)lane->tid);
}

void view_frame(struct view *view, const struct trace_frame *frame)
{
	AUTO_BUFFER struct buffer place = {0};
	describe_line(&place, frame);
	sheet_bytes(view->sheet, "function", "Function", UNIT_NAME, frame->function);
	sheet_bytes(view->sheet, "place", "At", UNIT_NAME | SHOW_IF_ANY,
	            (struct trace_bytes){buffer_text(&place), place.size});
	sheet_bytes(view->sheet, "file", "File", UNIT_NAME | SHOW_NEVER, frame->file);
	view_number(view, "line", "Line", UNIT_ID | SHOW_NEVER, known_if(frame->line != 0, frame->line));
	view_number(view, "user", "Yours", UNIT_FLAG | SHOW_NEVER, is_user_file(frame->file));
}

/* ---- Threads ---- */

static void add_thread(struct view *view, const struct sampled_thread *thread)
{
	static const char *const columns[THREAD_STATES][2] = {
		[THREAD_RUNNING] = {"running_percent", "Running"},
		[THREAD_RUNNABLE] = {"runnable_percent", "No core"},
		[THREAD_GIL] = {"gil_percent", "GIL"},
		[THREAD_SLEEP] = {"sleep_percent", "Sleep"},
		[THREAD_DISK] = {"disk_percent", "Disk"},
		[THREAD_SOCKET] = {"socket_percent", "Socket"},
		[THREAD_PIPE] = {"pipe_percent", "Pipe"},
		[THREAD_LOCK] = {"lock_percent", "Lock"},
		[THREAD_CHILD] = {"child_percent", "Child"},
		[THREAD_BLOCKED] = {"blocked_percent", "Blocked"},
		[THREAD_UNKNOWN] = {"unknown_percent", "Unknown"},
	};
	double sampled_ns = thread_sampled_ns(thread);
	view_process(view, thread->process);
	view_thread(view, thread->lane);
	view_number(view, "idle", "Idle", UNIT_FLAG | SHOW_IF_ANY, thread_is_idle(thread));
	view_number(view, "sampled", "Sampled", UNIT_TIME, sampled_ns);
	for (enum thread_state state = 0; state < THREAD_STATES; state++)
		view_number(view, columns[state][0], columns[state][1], UNIT_PERCENT | SHOW_IF_ANY,
		            percent(thread->state_ns[state], sampled_ns));
}

static int compare_threads(const void *left, const void *right)
{
	const struct sampled_thread *a = *(struct sampled_thread *const *)left;
	const struct sampled_thread *b = *(struct sampled_thread *const *)right;
	if (a->process->helper != b->process->helper)
		return COMPARE(a->process->helper, b->process->helper);
	if (a->process != b->process)
		return COMPARE(a->process->source->index, b->process->source->index);
	if (a->leads != b->leads)
		return COMPARE(b->leads, a->leads);
	return COMPARE(b->state_ns[THREAD_RUNNING], a->state_ns[THREAD_RUNNING])
	               ?: COMPARE(a->lane->tid, b->lane->tid);
}

void fill_threads(struct view *view)
{
	const struct analysis *analysis = view->analysis;
	view->sheet->why_empty = why_no_samples(analysis);
	size_t count = analysis->threads.count;
	if (count == 0)
		return;
	AUTO_FREE struct sampled_thread **sorted = xmemdup(analysis->threads.items, count * sizeof(void *));
	qsort(sorted, count, sizeof(void *), compare_threads);
	for (size_t i = 0; i < count; i++) {
		if (thread_is_idle(sorted[i]) && !view->options->with_idle)
			view->sheet->title = "Threads, without the idle ones that --idle shows";
		else if (view_row(view, 0))
			add_thread(view, sorted[i]);
	}
}

/* The job counts from when sampling began, whichever steps are chosen. */
void fill_sampling(struct view *view)
{
	view->sheet->why_empty = "No Python stacks were read.";
	ARRAY_EACH (process, &view->analysis->processes) {
		const msgpack_object *metadata = (*process)->source->metadata;
		double stacks = object_double(metadata, "samples.stacks", 0);
		double torn = object_double(metadata, "samples.torn", 0);
		msgpack_object_str note = object_text(metadata, "note.samples");
		if (stacks == 0 && note.size == 0)
			continue;
		if (!view_row(view, 0))
			continue;
		view_process(view, *process);
		view_number(view, "stacks", "Python stacks", UNIT_COUNT, stacks);
		view_number(view, "torn", "Torn", UNIT_COUNT, torn);
		view_number(view, "torn_percent", "Torn %", UNIT_PERCENT, percent(torn, stacks));
		sheet_bytes(view->sheet, "note", "Note", UNIT_NAME | SHOW_IF_ANY,
		            (struct trace_bytes){note.ptr ?: "", note.size});
	}
}

/* ---- The hottest functions ---- */

static void add_hot_function(struct view *view, const struct hot_functions *all,
                             const struct hot_function *function)
{
	static const struct trace_bytes none = {"", 0};
	view_frame(view, function->frame);
	unsigned show_place = function->place == HOT_IN_MAIN ? SHOW_IF_VARIED : 0;
	sheet_text(view->sheet, "in", "In", UNIT_WORD | show_place, hot_place_name(function->place));
	view_number(view, "time", "Time", UNIT_TIME | (all->steps > 0 ? SHOW_NEVER : 0), function->ns);
	view_number(view, "per_step", "Per step", UNIT_TIME | SHOW_IF_ANY, ratio(function->ns, all->steps));
	view_number(view, "percent", "Share", UNIT_PERCENT, percent(function->ns, all->wall_ns));
	view_number(view, "line_percent", "At that line", UNIT_PERCENT,
	            percent(function->line_ns, all->wall_ns));
	sheet_text(view->sheet, "state", "Mostly", UNIT_WORD, thread_state_name(function->state));
	sheet_bytes(view->sheet, "library_call", "Library call", UNIT_NAME | SHOW_IF_ANY | SHOW_IF_ROOM,
	            function->library ? function->library->function : none);
}

/* `process` is NULL for all of them together. */
static void add_hot_functions(struct view *view, const struct analysis_process *process)
{
	AUTO_HOT_FUNCTIONS struct hot_functions all = hot_functions_find(view->analysis, process);
	view->rows = 0;
	ARRAY_EACH (function, &all.list) {
		if (!view_row(view, 0))
			continue;
		if (process)
			view_process(view, process);
		add_hot_function(view, &all, function);
	}
}

void fill_hottest(struct view *view)
{
	const struct analysis *analysis = view->analysis;
	if (analysis->options.by_process || analysis->options.by_thread || analysis->mixes_launches) {
		ARRAY_EACH (process, &analysis->processes)
			add_hot_functions(view, *process);
	} else {
		add_hot_functions(view, NULL);
	}
	view->sheet->why_empty = analysis->samples.count
	                                 ? "No sample of a steady step fell in a function with a file."
	                                 : why_no_samples(analysis);
}
