#include "gains.h"

#include "gpu_timing.h"
#include "job_layout.h"
#include "removals.h"

#define ON_HOST (WORK_OF(WORK_HOST) | WORK_OF(WORK_OPERATORS) | WORK_OF(WORK_RUNTIME))
#define ON_DEVICE (WORK_OF(WORK_KERNELS) | WORK_OF(WORK_COPIES))

/* A GPU that waits for its host gains from a faster one. If a replay shows next to nothing of that, the trace
 * does not say which call launched which work. */
#define MIN_LINKED_SHARE 0.1

/* ---- Findings ---- */

struct remedy {
	const char *kind;
	void (*remove)(struct removal *removal);
	unsigned work[2]; /* sets of kinds, from each of which the cause is removed apart */
	bool drops_syncs;
	bool needs_launches;
};

/* What is not here stops the whole job while it lasts, so that its cost is its gain, or needs another graph.
 */
static const struct remedy remedies[] = {
	{"input_bound", remove_all, .work = {WORK_OF(WORK_LOADING)}},
	{"gc_pause", remove_all, .work = {WORK_OF(WORK_GC)}},
	{"exposed_communication", remove_all, .work = {WORK_OF(WORK_COMMUNICATION)}},
	{"launch_bound", remove_all, .work = {ON_HOST | WORK_OF(WORK_LAUNCH)}, .needs_launches = true},
	{"host_bound", remove_all, .work = {ON_HOST}, .needs_launches = true},
	{"blocking_sync", .drops_syncs = true},
	{"python_bound", remove_cost, .work = {ON_HOST}},
	{"blocked", remove_cost, .work = {ON_HOST}},
	{"gil_contention", remove_cost, .work = {ON_HOST}},
	{"cpu_contention", remove_cost, .work = {ON_HOST}},
	{"slow_link", remove_cost, .work = {WORK_OF(WORK_COMMUNICATION)}},
	{"pageable_copies", remove_cost, .work = {WORK_OF(WORK_COPIES)}},
	{"tensor_cores_unused", remove_cost, .work = {WORK_OF(WORK_KERNELS)}},
	{"inefficient_kernels", remove_cost, .work = {WORK_OF(WORK_KERNELS)}},
	{"gpu_throttled", remove_cost, .work = {WORK_OF(WORK_KERNELS)}},
	{"redundant_communication", remove_repeats, .work = {WORK_OF(WORK_COMMUNICATION)}},
	{"straggler", remove_lateness, .work = {ON_HOST, ON_DEVICE}},
	{"imbalance", remove_imbalance, .work = {ON_HOST, ON_DEVICE}},
	{"stage_imbalance", remove_stage_imbalance, .work = {ON_HOST, ON_DEVICE}},
};

static const struct remedy *find_remedy(const struct finding *finding)
{
	for (size_t i = 0; i < COUNT_OF(remedies); i++)
		if (strcmp(remedies[i].kind, finding->kind) == 0)
			return finding->cost_ns > 0 && !finding->is_once ? &remedies[i] : NULL;
	return NULL;
}

/* A step gains what its end comes sooner, beyond what the end of the step before did. */
static double mean_gain_ns(const struct board *board, const double *earlier_ns)
{
	const struct job_grid *job = board->job;
	double ns = 0, cells = 0;
	for (size_t step = 0; step < job->steps; step++) {
		for (size_t i = 0; i < job->width; i++) {
			uint32_t own = step_at_cell(board, step, i);
			const struct graph_window *window =
				&board->graph->windows.items[board->graph->steps.items[own].window];
			double before_ns = own > window->first_step ? earlier_ns[own - 1] : 0;
			ns += (earlier_ns[own] - before_ns) * job_step_weight(job, step);
			cells += job_step_weight(job, step);
		}
	}
	return ns / cells;
}

static int add_gain(const struct board *board, struct finding *finding, const struct remedy *remedy,
                    struct error *err)
{
	struct replay_change change = {.drops_syncs = remedy->drops_syncs};
	for (size_t i = 0; i < COUNT_OF(remedy->work) && remedy->work[i]; i++) {
		AUTO_FREE step_phases *work_ns = replay_sum_work(board->graph, remedy->work[i]);
		struct removal removal = {
			.board = board,
			.finding = finding,
			.is_on_host = remedy->work[i] & WORK_OF(WORK_HOST),
			.work_ns = work_ns,
			.shares = xcalloc(board->graph->steps.count, sizeof *removal.shares),
		};
		remedy->remove(&removal);
		change.edits[i] = (struct replay_edit){remedy->work[i], removal.shares};
	}
	AUTO_FREE double *earlier_ns = NULL;
	int result = replay_run(board->graph, &change, &earlier_ns, err);
	for (size_t i = 0; i < COUNT_OF(change.edits); i++)
		free(change.edits[i].shares);
	finding->replayed_ns = board->job->step_ns;
	finding->gain_ns = fmin(fmax(mean_gain_ns(board, earlier_ns), 0), finding->replayed_ns);
	/* With no steps, the graph lacks the time outside spans. */
	bool may_lack_cause = remedy->needs_launches || !board->job->members.items[0]->process->steps.count;
	if (may_lack_cause && finding->gain_ns < MIN_LINKED_SHARE * finding->cost_ns)
		finding->gain_ns = NAN;
	return result;
}

/* ---- The board ---- */

static uint32_t find_step(const struct graph *graph, const struct member *member,
                          const struct analysis_step *step)
{
	ARRAY_EACH (number, &member->process->placement->windows) {
		const struct graph_window *window = &graph->windows.items[*number];
		if (step == &member->recording)
			return member->process->steps.count ? NO_GRAPH_STEP : window->first_step;
		if (window->source == step->source)
			return graph_step_at(graph, window, step->host_begin_ns);
	}
	return NO_GRAPH_STEP;
}

/* The graph must hold all that a step waits for: the GPU's work, and the collectives that join the ranks. */
static bool fill_board(struct board *board)
{
	const struct job_grid *job = board->job;
	if (host_times_cannot_tell(job))
		return false;
	for (size_t step = 0; step < job->steps; step++) {
		uint32_t team = 0;
		for (size_t i = 0; i < job->width; i++) {
			const struct member *member = job->members.items[i];
			if (member->process->has_gpu_steps)
				return false;
			uint32_t found = find_step(board->graph, member, job_cell(job, step, i)->step);
			if (found == NO_GRAPH_STEP)
				return false;
			uint32_t own_team = graph_team(board->graph, board->graph->steps.items[found].window);
			if (i > 0 && own_team != team)
				return false;
			team = own_team;
			board->steps[step * job->width + i] = found;
		}
	}
	return true;
}

int gains_add(struct findings *findings, const struct job_grid *job, struct error *err)
{
	if (!job->analysis->graph || findings->list.count == job->first_finding)
		return 0;
	AUTO_FREE uint32_t *steps = xcalloc(job->steps * job->width, sizeof *steps);
	struct board board = {job, job->analysis->graph, steps};
	if (!fill_board(&board))
		return 0;
	int result = 0;
	for (size_t i = job->first_finding; i < findings->list.count && result == 0; i++) {
		const struct remedy *remedy = find_remedy(&findings->list.items[i]);
		if (remedy)
			result = add_gain(&board, &findings->list.items[i], remedy, err);
	}
	return result;
}
