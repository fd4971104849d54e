#include "straggler_stacks.h"

#include "user_code.h"
#include "watch.h"

#define OWN_LINE_FACTOR 6.0        /* how much longer than the others it spends under a line of its own */
#define MIN_OWN_LINE_SHARE 0.15    /* of its lateness */
#define MAX_OWN_LINE_SHARE 2.0     /* more is a branch that holds all of its training */
#define MIN_LIBRARY_LINE_SHARE 0.4 /* libraries have so many lines that some differ by chance */
#define MIN_OWN_LINE_SAMPLES 5.0

struct ledger_filter own_time_filter(const struct job_grid *job)
{
	struct ledger_filter filter = {STEADY_TRAINING};
	filter.causes = ALL_BUT(CAUSE_RANK) & ALL_BUT(CAUSE_GPU) & ALL_BUT(CAUSE_CORE);
	if (job->reported_input)
		filter.causes &= ALL_BUT(CAUSE_INPUT);
	if (job->reported_gc)
		filter.causes &= ALL_BUT(CAUSE_GC);
	if (job->reported_gil)
		filter.causes &= ALL_BUT(CAUSE_GIL);
	return filter;
}

/* The time under one line, with all that it calls. */
struct line_time {
	double own_ns, others_ns;
	const struct stack_time *last; /* that was added, so that a recursion counts once */
};

struct line_times {
	struct intern_table keys;
	ARRAY(struct line_time) list;
	double chance_ns; /* a line that takes less may have escaped the others' samples */
};

static struct line_time *line_time_of(struct line_times *lines, const struct trace_frame *frame)
{
	AUTO_BUFFER struct buffer key = {0};
	buffer_add(&key, &frame->line, sizeof frame->line);
	buffer_add(&key, frame->file.data, frame->file.size);
	return ARRAY_AT(&lines->list, intern(&lines->keys, key.data, key.size));
}

static void add_lines(struct line_times *lines, const struct stack_times *times, bool is_own)
{
	ARRAY_EACH (time, &times->list) {
		for (const struct trace_frame *frame = time->stack; frame; frame = frame->caller) {
			struct line_time *line = line_time_of(lines, frame);
			if (line->last == time)
				continue;
			line->last = time;
			*(is_own ? &line->own_ns : &line->others_ns) += time->ns;
		}
	}
}

static bool passes_own_line(struct line_times *lines, const struct trace_frame *stack, double late_ns)
{
	for (; stack; stack = stack->caller) {
		const struct line_time *line = line_time_of(lines, stack);
		double least_share = is_user_file(stack->file) ? MIN_OWN_LINE_SHARE : MIN_LIBRARY_LINE_SHARE;
		if (line->own_ns < least_share * late_ns || line->own_ns > MAX_OWN_LINE_SHARE * late_ns)
			continue;
		if (line->own_ns >= fmax(OWN_LINE_FACTOR * line->others_ns, lines->chance_ns))
			return true;
	}
	return false;
}

/* Other ranks may be late too, and then in the same code. So it is compared with the half that wait most. */
static bool is_reference(const struct job_grid *job, size_t late, size_t member, double middle_wait_ns)
{
	if (member == late || !job->members.items[member]->ledger.has_samples)
		return false;
	return member_series(job, STEP_EXPOSED, member).median >= middle_wait_ns;
}

static double middle_wait_ns(const struct job_grid *job, size_t late)
{
	AUTO_FREE double *waits = xcalloc(job->width, sizeof *waits);
	size_t count = 0;
	for (size_t i = 0; i < job->width; i++)
		if (i != late)
			waits[count++] = member_series(job, STEP_EXPOSED, i).median;
	return series_of(waits, count).mean_median;
}

/* Returns how many ranks that is the sum of. */
static double add_others(const struct job_grid *job, size_t late, struct stack_times *others)
{
	double middle_ns = middle_wait_ns(job, late), count = 0;
	for (size_t i = 0; i < job->width; i++) {
		const struct ledger *ledger = &job->members.items[i]->ledger;
		if (!is_reference(job, late, i, middle_ns))
			continue;
		ledger_add_stacks(ledger, own_time_filter(job), ledger_per_step(ledger), others);
		count++;
	}
	return count;
}

static double chance_ns(const struct job_grid *job, const struct ledger *ledger)
{
	double sample_ns = 0;
	for (size_t i = 0; i < job->width; i++)
		sample_ns += watched_sample_ns(job->members.items[i]->watched) / (double)job->width;
	return MIN_OWN_LINE_SAMPLES * sample_ns * ledger_per_step(ledger);
}

struct stack_difference compare_stacks(const struct job_grid *job, size_t late, double late_ns)
{
	struct stack_difference difference = {0};
	const struct ledger *ledger = &job->members.items[late]->ledger;
	AUTO_STACK_TIMES struct stack_times own = {0};
	AUTO_STACK_TIMES struct stack_times others = {0};
	double count = add_others(job, late, &others);
	difference.is_known = ledger->has_samples && count > 0;
	if (!difference.is_known)
		return difference;
	ledger_add_stacks(ledger, own_time_filter(job), ledger_per_step(ledger), &own);
	ARRAY_EACH (time, &others.list) {
		time->ns /= count;
		stack_times_add(&difference.excess, time->stack, -time->ns);
	}
	struct line_times lines = {.chance_ns = chance_ns(job, ledger)};
	add_lines(&lines, &own, true);
	add_lines(&lines, &others, false);
	ARRAY_EACH (time, &own.list)
		stack_times_add(&difference.excess, time->stack, time->ns);
	/* One line may call both its own code and code that all ranks run. */
	ARRAY_EACH (time, &difference.excess.list)
		if (time->ns > 0 && passes_own_line(&lines, time->stack, late_ns))
			stack_times_add(&difference.own_code, time->stack, time->ns);
	intern_done(&lines.keys);
	free(lines.list.items);
	return difference;
}

void stack_difference_done(struct stack_difference *difference)
{
	stack_times_done(&difference->excess);
	stack_times_done(&difference->own_code);
}
