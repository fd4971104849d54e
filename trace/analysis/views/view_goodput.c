/* What the whole of each job's run went into, from the ledgers of its ranks. A rank's launches add up, and
 * the job is its average rank. */
#include "roles.h"
#include "startup.h"
#include "text.h"
#include "user_code.h"
#include "view.h"

typedef ARRAY(const struct analysis_process *) process_list;

struct goodput_job {
	process_list processes; /* by rank */
	double ranks;
};

typedef ARRAY(struct goodput_job) goodput_jobs;

static void jobs_done(goodput_jobs *jobs)
{
	ARRAY_EACH (job, jobs)
		free(job->processes.items);
	free(jobs->items);
}
#define AUTO_JOBS __attribute__((cleanup(jobs_done)))

/* profctl makes up an id such as "run-4711" for each launch that has none. */
static bool has_launchers_id(const struct trace_process *process)
{
	const char *job = process->job;
	bool is_made_up = text_starts_with(job, "run-") && job[strspn(job, "run-0123456789")] == '\0';
	return *job && !is_made_up;
}

/* With no launcher's id to go by, a restart is known by its command. */
static bool same_job(const struct trace_process *a, const struct trace_process *b)
{
	if (*a->job && strcmp(a->job, b->job) == 0)
		return a->rank >= 0 || strcmp(a->command, b->command) == 0;
	return !has_launchers_id(a) && !has_launchers_id(b) && strcmp(a->command, b->command) == 0;
}

static bool overlap(const struct trace_process *a, const struct trace_process *b)
{
	return a->begin_ns < b->end_ns && b->begin_ns < a->end_ns;
}

/* A launch that failed before its first step looks like a helper, but ran while no trainer of its rank did.
 */
static bool is_failed_launch(const struct goodput_job *job, const struct trace_process *source)
{
	bool has_twin = false;
	ARRAY_EACH (known, &job->processes) {
		const struct trace_process *other = (*known)->source;
		if (overlap(other, source) && (other->rank == source->rank || source->rank < 0))
			return false;
		has_twin |= other->rank == source->rank && strcmp(other->command, source->command) == 0;
	}
	return has_twin && !has_helper_role(source);
}

static void add_process(goodput_jobs *jobs, const struct analysis_process *process)
{
	struct goodput_job *job = NULL;
	ARRAY_EACH (known, jobs)
		if (!job && same_job(known->processes.items[0]->source, process->source))
			job = known;
	if (process->helper && (!job || !is_failed_launch(job, process->source)))
		return;
	job = job ?: ARRAY_PUSH(jobs);
	*ARRAY_PUSH(&job->processes) = process;
}

/* The launch of the same rank that ended last before this one began, or NULL. */
static const struct trace_process *launch_before(const struct goodput_job *job,
                                                 const struct trace_process *source)
{
	const struct trace_process *before = NULL;
	ARRAY_EACH (known, &job->processes) {
		const struct trace_process *other = (*known)->source;
		if (other == source || other->rank != source->rank || other->end_ns > source->begin_ns)
			continue;
		if (!before || other->end_ns > before->end_ns)
			before = other;
	}
	return before;
}

static goodput_jobs find_jobs(const struct analysis *analysis)
{
	goodput_jobs jobs = {0};
	ARRAY_EACH (process, &analysis->processes)
		add_process(&jobs, *process);
	ARRAY_EACH (job, &jobs)
		ARRAY_EACH (process, &job->processes)
			job->ranks += !launch_before(job, (*process)->source);
	return jobs;
}

/* Only a restart of one launcher's job, or in one capture, is known to have been waited for. */
static double between_launches_ns(const struct goodput_job *job, const struct trace_process *source)
{
	const struct trace_process *before = launch_before(job, source);
	if (!before || (before->file != source->file && !has_launchers_id(source)))
		return 0;
	if (before->state == TRACE_PROCESS_RUNNING || source->begin_ns <= source->file->begin_ns)
		return 0; /* its end, or this one's start, was not recorded */
	return (double)(source->begin_ns - before->end_ns);
}

static bool make_ledger(struct view *view, const struct analysis_process *process, struct ledger *ret_ledger)
{
	struct error err;
	if (ledger_make(view->analysis, process, ret_ledger, &err) == 0)
		return true;
	view->sheet->why_empty = "The trace could not be read again; there may be no room for scratch files.";
	return false;
}

static void add_job_cell(struct view *view, const struct goodput_job *job)
{
	const struct trace_process *source = job->processes.items[0]->source;
	sheet_text(view->sheet, "job", "Job", UNIT_NAME | SHOW_IF_VARIED,
	           has_launchers_id(source) ? source->job : source->command);
}

/* ---- The whole run ---- */

enum {
	ROW_INPUT = LEDGER_ACTIVITIES,
	ROW_RESTARTS,
	ROWS,
};

static const int row_order[] = {
	ACTIVITY_STARTUP,    ACTIVITY_COMPILATION, ACTIVITY_TRAINING, ROW_INPUT,    ACTIVITY_EPOCH_START,
	ACTIVITY_EVALUATION, ACTIVITY_CHECKPOINT,  ACTIVITY_PROMPT,   ROW_RESTARTS, ACTIVITY_REST,
};

static void add_name_cells(struct view *view, int row)
{
	const char *key = "restarts", *title = "between restarts";
	if (row < LEDGER_ACTIVITIES) {
		key = ledger_activity_key(row);
		title = ledger_activity_title(row, analysis_work_name(view->analysis));
	} else if (row == ROW_INPUT) {
		key = ledger_cause_key(CAUSE_INPUT);
		title = ledger_cause_title(CAUSE_INPUT);
	}
	sheet_text(view->sheet, "activity", "Activity", UNIT_WORD | SHOW_NEVER, key);
	sheet_text(view->sheet, "name", "Activity", UNIT_WORD, title);
}

static void add_job_rows(struct view *view, const struct goodput_job *job)
{
	double ns[ROWS] = {0};
	ARRAY_EACH (process, &job->processes) {
		AUTO_LEDGER struct ledger ledger = {0};
		if (!make_ledger(view, *process, &ledger))
			return;
		for (enum ledger_activity activity = 0; activity < LEDGER_ACTIVITIES; activity++)
			ns[activity] +=
				ledger_ns(&ledger, (struct ledger_filter){.activities = ONLY(activity)});
		ns[ROW_INPUT] += ledger.ns[PERIOD_STEADY][ACTIVITY_TRAINING][CAUSE_INPUT];
		ns[ROW_RESTARTS] += between_launches_ns(job, (*process)->source);
	}
	ns[ACTIVITY_TRAINING] -= ns[ROW_INPUT];
	double total_ns = 0;
	for (int row = 0; row < ROWS; row++)
		total_ns += ns[row];
	for (size_t i = 0; i < COUNT_OF(row_order); i++) {
		int row = row_order[i];
		if (ns[row] == 0 && (row == ACTIVITY_PROMPT || row == ROW_RESTARTS))
			continue;
		sheet_row(view->sheet, 0);
		add_job_cell(view, job);
		add_name_cells(view, row);
		view_number(view, "time", "Time", UNIT_TIME, ns[row] / job->ranks);
		view_number(view, "percent", "Share", UNIT_PERCENT, percent(ns[row], total_ns));
		double launches = ceil((double)job->processes.count / job->ranks);
		view_number(view, "launches", "Launches", UNIT_COUNT | (launches > 1 ? 0 : SHOW_IF_VARIED),
		            launches);
	}
}

void fill_goodput(struct view *view)
{
	AUTO_JOBS goodput_jobs jobs = find_jobs(view->analysis);
	ARRAY_EACH (job, &jobs)
		add_job_rows(view, job);
}

/* ---- Start-up ---- */

static void add_stage_row(struct view *view, const struct goodput_job *job, const struct startup_stage *stage,
                          double startup_ns)
{
	static const char *const kinds[] = {
		[STAGE_IMPORT] = "import",
		[STAGE_FUNCTION] = "function",
		[STAGE_FIRST_STEPS] = "first steps",
		[STAGE_INTERPRETER] = "other",
	};
	if (!view_row(view, 0))
		return;
	struct user_place place = user_place_of(stage->stack);
	struct trace_bytes name = stage->package;
	if (place.user)
		name = (place.library ?: function_frame(place.user))->function;
	add_job_cell(view, job);
	sheet_text(view->sheet, "kind", "Kind", UNIT_WORD, kinds[stage->kind]);
	sheet_bytes(view->sheet, "name", "Name", UNIT_NAME, name.size ? name : (struct trace_bytes){"", 0});
	sheet_bytes(view->sheet, "file", "File", UNIT_NAME | SHOW_IF_ANY,
	            place.user ? place.user->file : (struct trace_bytes){"", 0});
	view_number(view, "line", "Line", UNIT_ID | SHOW_IF_ANY, place.user ? (double)place.user->line : NAN);
	view_number(view, "time", "Time", UNIT_TIME, stage->stacks.total_ns / job->ranks);
	view_number(view, "percent", "Share", UNIT_PERCENT, percent(stage->stacks.total_ns, startup_ns));
}

static void add_stage_rows(struct view *view, const struct goodput_job *job)
{
	struct ledger_filter startup = {.activities = ONLY(ACTIVITY_STARTUP),
	                                .threads = ONLY(LEDGER_STEPPING)};
	AUTO_STARTUP struct startup stages = {0};
	double startup_ns = 0;
	ARRAY_EACH (process, &job->processes) {
		if ((*process)->steps.count && !(*process)->startup_ns &&
		    (*process)->steps.items[0].number != 0)
			continue; /* the trace began later */
		AUTO_LEDGER struct ledger ledger = {0};
		if (!make_ledger(view, *process, &ledger))
			return;
		startup_add(&stages, &ledger, startup);
		startup_ns += ledger_ns(&ledger, startup);
	}
	startup_sort(&stages);
	view->rows = 0;
	ARRAY_EACH (stage, &stages.stages)
		add_stage_row(view, job, stage, startup_ns);
}

void fill_startup(struct view *view)
{
	view->sheet->why_empty =
		"The trace has no samples of a start-up: record from the job's start, with the source samples.";
	AUTO_JOBS goodput_jobs jobs = find_jobs(view->analysis);
	ARRAY_EACH (job, &jobs)
		add_stage_rows(view, job);
}
