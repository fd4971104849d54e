#include "sample_sums.h"

#include "order.h"
#include "pass.h"
#include "units.h"
#include "user_code.h"

enum {
	MAX_DETAILED_SUMS = 1 << 19 /* past this, new sums do not tell spans apart */
};

/* A sample that is longer than this was seen more than once. */
#define LONGEST_TICK_NS (15 * NS_PER_MS)

struct open_phase {
	enum analysis_phase phase;
	int64_t end_ns;
};

struct sampling {
	struct intern_table thread_keys, sum_keys;
	ARRAY(struct open_phase) phases; /* of the thread that steps, the outermost first */
	ARRAY(bool) has_stepped;         /* by lane */
};

double thread_sampled_ns(const struct sampled_thread *thread)
{
	double ns = 0;
	for (enum thread_state state = 0; state < THREAD_STATES; state++)
		ns += thread->state_ns[state];
	return ns;
}

bool thread_is_idle(const struct sampled_thread *thread)
{
	if (thread_drives_job(thread) || thread->in_spans_ns > 0)
		return false;
	return thread_hardly_worked(thread->state_ns);
}

bool sample_is_waiting_for_work(const struct sample_sum *sum)
{
	if (thread_drives_job(sum->thread) || sum->span != TRACE_NAME_NONE)
		return false;
	if (thread_is_idle(sum->thread))
		return true;
	/* A thread that works, and waits for a disk or a network, is reading or writing. */
	return thread_is_blocked(sum->state) && sum->state != THREAD_DISK && sum->state != THREAD_SOCKET;
}

static bool lies_in_script(const struct trace_frame *stack)
{
	while (stack->caller)
		stack = stack->caller;
	return TEXT_IS(stack->function, "<module>") || TEXT_IS(stack->function, "_run_module_as_main");
}

bool sample_is_outside_script(const struct sample_sum *sum)
{
	if (!sum->thread->runs_script || sum->steady)
		return false;
	return !lies_in_script(sum->stack) && !user_place_of(sum->stack).user;
}

static bool is_wanted(const struct analysis_options *options)
{
	return options->samples;
}

static void mark_slow_steps(struct measure *measure)
{
	AUTO_FREE double *durations = xcalloc(measure->steps.count + 1, sizeof *durations);
	size_t count = 0;
	ARRAY_EACH (step, &measure->steps)
		if (step_is_steady(step))
			durations[count++] = (double)(step->end_ns - step->begin_ns);
	if (count == 0)
		return;
	double slow_ns = SLOW_STEP_FACTOR * lower_median(durations, count);
	ARRAY_EACH (step, &measure->steps)
		step->is_slow = step_is_steady(step) && (double)(step->end_ns - step->begin_ns) > slow_ns;
}

static void begin(struct measure *measure)
{
	mark_slow_steps(measure);
	if (!measure->sampling)
		measure->sampling = xcalloc(1, sizeof *measure->sampling);
	measure->sampling->phases.count = 0;
	free(measure->sampling->has_stepped.items);
	memset(&measure->sampling->has_stepped, 0, sizeof measure->sampling->has_stepped);
}

/* ---- What a sample fell in ---- */

static enum analysis_phase stepping_phase_at(struct sampling *sampling, int64_t time_ns)
{
	while (sampling->phases.count) {
		const struct open_phase *innermost = &sampling->phases.items[sampling->phases.count - 1];
		if (innermost->end_ns > time_ns)
			return innermost->phase;
		sampling->phases.count--;
	}
	return PHASE_OTHER;
}

static void follow_phases(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	if (event->type == TRACE_EVENT_STEP)
		*ARRAY_AT(&measure->sampling->has_stepped, event->lane->index) = true;
	if (!frame->opens_phase || event->lane != measure->stepping_lane)
		return;
	stepping_phase_at(measure->sampling, event->begin_ns);
	*ARRAY_PUSH(&measure->sampling->phases) = (struct open_phase){frame->phase, event->end_ns};
}

static enum analysis_phase phase_of(struct measure *measure, const struct trace_event *sample)
{
	const struct frame *frame = frame_of(measure, sample->parent);
	if (frame && frame->phase != PHASE_OTHER)
		return frame->phase;
	return stepping_phase_at(measure->sampling, sample->begin_ns);
}

static uint32_t span_of(const struct trace_event *sample)
{
	for (const struct trace_event *outer = sample->parent; outer; outer = outer->parent)
		if (outer->type != TRACE_EVENT_STEP && outer->kind != TRACE_KIND_FUNCTION)
			return outer->name;
	return TRACE_NAME_NONE;
}

/* The parts of a sample's time that the options select. */
struct selected_time {
	double usual_ns, slow_ns; /* in steady steps */
	double unsteady_ns;
};

/* `step` is NULL between steps. */
static void select_time(const struct measure *measure, const struct analysis_step *step, int64_t time_ns,
                        int64_t duration_ns, struct selected_time *time)
{
	if (!event_selected(measure, step ?: &measure->outside, step ? step->host_begin_ns : time_ns))
		return;
	if (step && step->is_slow)
		time->slow_ns += (double)duration_ns;
	else if (step && step_steady_count(step))
		time->usual_ns += (double)duration_ns;
	else
		time->unsteady_ns += (double)duration_ns;
}

/* The step that is under way at a time, or NULL, and until when that holds. A host that runs ahead waits for
 * its steps after it has left them, so this goes by their whole length. */
static const struct analysis_step *step_under_way(const struct analysis_step *steps, size_t count,
                                                  int64_t time_ns, int64_t *ret_until_ns)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (steps[middle].end_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < count && steps[low].begin_ns <= time_ns) {
		*ret_until_ns = steps[low].end_ns;
		return &steps[low];
	}
	*ret_until_ns = low < count ? steps[low].begin_ns : INT64_MAX;
	return NULL;
}

/* A sample of one tick goes to the step in which it was taken. A longer one is shared among the steps that
 * it lasted through. */
static struct selected_time split_by_steps(const struct measure *measure, const struct trace_event *sample)
{
	const struct analysis_process *trainer = measure->trainer;
	struct analysis_step *steps = trainer ? trainer->steps.items : measure->steps.items;
	size_t count = trainer ? trainer->steps.count : measure->steps.count;

	struct selected_time time = {0};
	int64_t first_tick_ns = MIN(sample->sample.duration_ns, LONGEST_TICK_NS);
	int64_t from_ns = sample_begin_ns(sample) + first_tick_ns;
	int64_t to_ns;
	select_time(measure, step_under_way(steps, count, from_ns, &to_ns), from_ns, first_tick_ns, &time);
	while (from_ns < sample->begin_ns) {
		const struct analysis_step *step = step_under_way(steps, count, from_ns, &to_ns);
		to_ns = MIN(to_ns, sample->begin_ns);
		select_time(measure, step, from_ns, to_ns - from_ns, &time);
		from_ns = to_ns;
	}
	return time;
}

/* ---- Sums ---- */

static bool leads(const struct measure *measure, const struct trace_lane *lane)
{
	if (measure->stepping_lane)
		return lane == measure->stepping_lane ||
		       *ARRAY_AT(&measure->sampling->has_stepped, lane->index);
	return lane->tid == measure->source->inner_pid || lane->tid == measure->source->pid;
}

static struct sampled_thread *find_thread(struct measure *measure, const struct trace_lane *lane)
{
	uint64_t key[] = {(uintptr_t)measure->process, (uint64_t)lane->tid};
	uint32_t index = intern(&measure->sampling->thread_keys, key, sizeof key);
	if (index == measure->analysis->threads.count)
		*ARRAY_PUSH(&measure->analysis->threads) = xcalloc(1, sizeof(struct sampled_thread));
	struct sampled_thread *thread = measure->analysis->threads.items[index];
	thread->process = measure->process;
	thread->lane = lane;
	thread->leads |= leads(measure, lane);
	return thread;
}

static void add_to_sum(struct measure *measure, struct sample_sum like, double ns)
{
	if (ns == 0)
		return;
	if (measure->analysis->samples.count >= MAX_DETAILED_SUMS && like.span != TRACE_NAME_NONE)
		like.span = TRACE_NAME_EXCESS;
	uint64_t key[] = {
		(uintptr_t)like.thread,
		(uint64_t)like.stack->number << 32 | like.span,
		(uint64_t)like.state << 16 | (uint64_t)like.phase << 8 | (uint64_t)like.slow << 1 |
			like.steady,
	};
	uint32_t index = intern(&measure->sampling->sum_keys, key, sizeof key);
	struct sample_sum *sum = ARRAY_AT(&measure->analysis->samples, index);
	like.ns = sum->ns + ns;
	*sum = like;
}

static bool is_kept(unsigned kept_bits, unsigned bit)
{
	return kept_bits == 0 || (kept_bits >> bit & 1);
}

static void add_sample(struct measure *measure, const struct trace_event *event, bool selected)
{
	(void)selected; /* a long sample may lie in several steps */
	if (event->type != TRACE_EVENT_SAMPLE)
		return;
	struct selected_time time = split_by_steps(measure, event);
	double ns = time.usual_ns + time.slow_ns + time.unsteady_ns;
	if (ns == 0)
		return;
	struct sampled_thread *thread = find_thread(measure, event->lane);
	struct sample_sum like = {
		.thread = thread,
		.stack = event->sample.stack,
		.state = thread_state_named(event->text),
		.phase = phase_of(measure, event),
		.span = span_of(event),
	};
	if (thread->leads && !thread->runs_script)
		thread->runs_script = lies_in_script(like.stack);
	thread->state_ns[like.state] += ns;
	if (like.span != TRACE_NAME_NONE)
		thread->in_spans_ns += ns;
	const struct analysis_options *options = &measure->analysis->options;
	if (!is_kept(options->sample_phases, like.phase) || !is_kept(options->sample_states, like.state))
		return;
	add_to_sum(measure, like, time.unsteady_ns);
	like.steady = true;
	add_to_sum(measure, like, time.usual_ns);
	like.slow = true;
	add_to_sum(measure, like, time.slow_ns);
}

static void finish(struct measure *measure)
{
	struct sampling *sampling = measure->sampling;
	if (!sampling)
		return;
	intern_done(&sampling->thread_keys);
	intern_done(&sampling->sum_keys);
	free(sampling->phases.items);
	free(sampling->has_stepped.items);
	free(sampling);
}

const struct pass samples_pass = {
	.is_wanted = is_wanted,
	.begin_launch_order = begin,
	.enter = follow_phases,
	.other = add_sample,
	.finish = finish,
};
