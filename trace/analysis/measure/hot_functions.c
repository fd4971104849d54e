#include "hot_functions.h"

#include "order.h"
#include "user_code.h"

/* The time so far in each part of a function, and the most that any has. */
struct tally {
	double state_ns[THREAD_STATES];
	double hottest_call_ns;
};

struct finder {
	struct hot_functions *found;
	struct intern_table function_keys, part_keys;
	ARRAY(struct tally) tallies; /* beside the functions */
	ARRAY(double) parts_ns;      /* of lines, and of calls from a line */
};

/* A sum that counts, with where it stands. */
struct placed_sum {
	uint32_t function;
	const struct trace_frame *frame, *library;
	double ns;
};

const char *hot_place_name(enum hot_place place)
{
	static const char *const names[] = {"main", "thread", "worker"};
	return names[place];
}

static enum hot_place place_of(const struct sampled_thread *thread)
{
	if (thread->process->helper)
		return HOT_IN_HELPER;
	return thread->leads ? HOT_IN_MAIN : HOT_IN_THREAD;
}

/* Returns the new total of a line, or with `call` of what the line called. Equal texts have one address. */
static double add_to_part(struct finder *finder, const struct placed_sum *sum, bool of_call)
{
	const struct trace_frame *call = of_call ? sum->library : NULL;
	uint64_t key[] = {sum->function, sum->frame->line, of_call,
	                  call ? (uintptr_t)call->function.data : 0};
	double *ns = ARRAY_AT(&finder->parts_ns, intern(&finder->part_keys, key, sizeof key));
	*ns += sum->ns;
	return *ns;
}

/* The result has no frame if the sum is of no function to show. */
static struct placed_sum add_sum(struct finder *finder, const struct sample_sum *sum)
{
	struct user_place code = user_place_of(sum->stack);
	struct placed_sum placed = {.frame = code.user, .library = code.library, .ns = sum->ns};
	if (!code.user) {
		if (!thread_drives_job(sum->thread) || code.library->file.size == 0)
			return (struct placed_sum){0};
		placed.frame = code.library;
		placed.library = NULL;
	}
	enum hot_place place = place_of(sum->thread);
	uint64_t key[] = {(uintptr_t)placed.frame->function.data, (uintptr_t)placed.frame->file.data, place};
	placed.function = intern(&finder->function_keys, key, sizeof key);
	struct hot_function *function = ARRAY_AT(&finder->found->list, placed.function);
	struct tally *tally = ARRAY_AT(&finder->tallies, placed.function);
	function->place = place;
	function->ns += sum->ns;

	tally->state_ns[sum->state] += sum->ns;
	if (tally->state_ns[sum->state] > tally->state_ns[function->state])
		function->state = sum->state;
	double line_ns = add_to_part(finder, &placed, false);
	if (line_ns > function->line_ns) {
		function->line_ns = line_ns;
		function->frame = placed.frame;
	}
	return placed;
}

/* This needs the hottest lines to be known. */
static void add_call(struct finder *finder, const struct placed_sum *sum)
{
	struct hot_function *function = &finder->found->list.items[sum->function];
	struct tally *tally = &finder->tallies.items[sum->function];
	if (sum->frame->line != function->frame->line)
		return;
	double call_ns = add_to_part(finder, sum, true);
	if (call_ns > tally->hottest_call_ns) {
		tally->hottest_call_ns = call_ns;
		function->library = sum->library;
	}
}

/* A side thread that waits for the GIL does no work, and keeps no one waiting. How long it waits depends on
 * the code of the thread that holds it. */
static bool is_sidelined(const struct sample_sum *sum)
{
	return sum->state == THREAD_GIL && !sum->thread->leads;
}

static bool is_chosen(const struct analysis_process *process, const struct analysis_process *chosen)
{
	return !chosen || process == chosen;
}

static void measure_wall(struct hot_functions *found, const struct analysis *analysis,
                         const struct analysis_process *chosen)
{
	ARRAY_EACH (process, &analysis->processes) {
		if (!is_chosen(*process, chosen) || (*process)->helper || !(*process)->steady_steps)
			continue;
		found->steps += (double)(*process)->steady_steps;
		found->wall_ns += (*process)->totals[STEP_DURATION];
	}
	if (found->steps > 0)
		return;
	ARRAY_EACH (thread, &analysis->threads) {
		bool is_wall = chosen ? (*thread)->leads : thread_drives_job(*thread);
		if (is_wall && is_chosen((*thread)->process, chosen))
			found->wall_ns += thread_sampled_ns(*thread);
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct hot_function *a = left, *b = right;
	return COMPARE(b->ns, a->ns) ?: COMPARE(a->frame->number, b->frame->number);
}

struct hot_functions hot_functions_find(const struct analysis *analysis,
                                        const struct analysis_process *process)
{
	struct hot_functions found = {0};
	struct finder finder = {.found = &found};
	ARRAY(struct placed_sum) placed_sums = {0};
	measure_wall(&found, analysis, process);
	ARRAY_EACH (sum, &analysis->samples) {
		if (!is_chosen(sum->thread->process, process))
			continue;
		if (sample_is_waiting_for_work(sum) || is_sidelined(sum))
			continue;
		if ((found.steps > 0 && !sum->steady) || sample_is_outside_script(sum))
			continue;
		struct placed_sum placed = add_sum(&finder, sum);
		if (placed.frame)
			*ARRAY_PUSH(&placed_sums) = placed;
	}
	ARRAY_EACH (placed, &placed_sums)
		add_call(&finder, placed);
	if (found.list.count)
		qsort(found.list.items, found.list.count, sizeof *found.list.items, compare_functions);

	free(placed_sums.items);
	intern_done(&finder.function_keys);
	intern_done(&finder.part_keys);
	free(finder.tallies.items);
	free(finder.parts_ns.items);
	return found;
}

void hot_functions_done(struct hot_functions *functions)
{
	free(functions->list.items);
}
