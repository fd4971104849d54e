/* The second walk of a window: it gives each instant its scene, and hands the samples on with theirs. */
#include "books.h"
#include "gpu_leads.h"
#include "operator_uses.h"
#include "phase.h"
#include "stepper.h"

enum {
	TINY_STREAK = 8, /* so many calls in a row are a loop */
};

struct sweep {
	struct books *books;
	const struct window *window;
	struct stepper stepper;
	int64_t now_ns;
	struct moment moment;
	int64_t until_ns[SCENES]; /* for how long the spans seen so far make each scene possible */
	int64_t pageable_until_ns;
	int64_t overtaken_until_ns; /* the end of a send that a pass went on beside */
	ARRAY(uint8_t) phases;      /* by slot */

	/* These are of the stepping thread. */
	enum analysis_phase last_pass; /* forward, backward or the optimizer */
	ARRAY(uint8_t) tiny_calls;     /* by name: how many of an operator's last calls in a row were tiny */
	bool in_tiny_operator;         /* whether the last operator that the program called counts as tiny */
};

/* Lowers `limit_ns` to when the scene may next change. */
static enum scene scene_at(const struct sweep *sweep, int64_t time_ns, int64_t *limit_ns)
{
	enum scene scene = 0;
	while (scene < SCENE_BARE && sweep->until_ns[scene] <= time_ns)
		scene++;
	if (scene == SCENE_BARE && sweep->overtaken_until_ns > time_ns) {
		*limit_ns = MIN(*limit_ns, sweep->overtaken_until_ns);
		return SCENE_COLLECTIVE;
	}
	if (scene != SCENE_BARE)
		*limit_ns = MIN(*limit_ns, sweep->until_ns[scene]);
	if (scene != SCENE_OPERATOR || sweep->until_ns[SCENE_EXCHANGE] <= time_ns)
		return scene;
	*limit_ns = MIN(*limit_ns, sweep->until_ns[SCENE_EXCHANGE]);
	return SCENE_OPERATOR_IN_EXCHANGE;
}

static void advance(struct sweep *sweep, int64_t to_ns)
{
	to_ns = MIN(to_ns, sweep->window->end_ns);
	while (sweep->now_ns < to_ns) {
		if (sweep->now_ns >= sweep->moment.until_ns)
			sweep->moment = calendar_at(&sweep->books->calendar, sweep->now_ns);
		int64_t next_ns = MIN(to_ns, sweep->moment.until_ns);
		enum scene scene = scene_at(sweep, sweep->now_ns, &next_ns);
		books_add_time(sweep->books, sweep->moment, scene, (double)(next_ns - sweep->now_ns));
		sweep->now_ns = next_ns;
	}
}

static void open_scene(struct sweep *sweep, enum scene scene, const struct trace_event *event)
{
	if (scene == SCENE_BARE || event->end_ns <= sweep->until_ns[scene])
		return;
	advance(sweep, event->begin_ns);
	sweep->until_ns[scene] = event->end_ns;
}

/* What a collective or a prefetching thread calls is not the step's computation. */
static bool is_background(const struct trace_event *event)
{
	for (const struct trace_event *outer = event->parent; outer; outer = outer->parent)
		if (outer->kind == TRACE_KIND_COMMUNICATION || outer->kind == TRACE_KIND_LOADING)
			return true;
	return false;
}

static enum scene scene_of_operator(const struct sweep *sweep, const struct trace_event *event)
{
	if (event->lane == sweep->stepper.lane)
		return SCENE_OPERATOR;
	return is_background(event) ? SCENE_BARE : SCENE_HELPED;
}

static enum scene scene_of_collective(const struct sweep *sweep, const struct trace_event *span)
{
	struct books *books = sweep->books;
	bool on_host = traits_of(&books->traits, span) & TRAIT_HOST_BACKEND;
	if (books->ledger->process->has_communication_kernels && !on_host)
		return SCENE_BARE; /* it only launches a kernel */
	return span->lane == sweep->stepper.lane ? SCENE_COLLECTIVE : SCENE_EXCHANGE;
}

static enum scene scene_of_span(const struct sweep *sweep, const struct trace_event *span)
{
	bool is_own = span->lane == sweep->stepper.lane;
	switch (span->kind) {
	case TRACE_KIND_OPERATOR:
		return scene_of_operator(sweep, span);
	case TRACE_KIND_COMMUNICATION:
		return scene_of_collective(sweep, span);
	case TRACE_KIND_GC:
		return is_own ? SCENE_GC : SCENE_BARE;
	case TRACE_KIND_LOADING:
		return is_own ? SCENE_LOADING : SCENE_BARE;
	case TRACE_KIND_FORWARD:
	case TRACE_KIND_BACKWARD:
	case TRACE_KIND_OPTIMIZER:
		return is_own ? SCENE_PHASE : SCENE_BARE;
	default:
		return SCENE_BARE;
	}
}

static void add_call(struct sweep *sweep, const struct trace_event *call)
{
	struct traits *traits = &sweep->books->traits;
	if (is_watchdog_call(traits, call))
		return;
	if (call->lane != sweep->stepper.lane || !(traits_of(traits, call) & TRAIT_WAITS)) {
		open_scene(sweep, scene_of_operator(sweep, call), call);
		return;
	}
	open_scene(sweep, SCENE_SYNC, call);
}

static void add_work(struct sweep *sweep, const struct trace_event *work)
{
	open_scene(sweep, work->kind == TRACE_KIND_COMMUNICATION ? SCENE_GPU_COMMUNICATES : SCENE_GPU_WORKS,
	           work);
	if (work->activity->type == TRACE_ACTIVITY_COPY &&
	    (traits_of(&sweep->books->traits, work) & TRAIT_PAGEABLE))
		sweep->pageable_until_ns = MAX(sweep->pageable_until_ns, work->activity->launch.end_ns);
}

/* Until the GPU reaches a mark that the host has queued, it has work. */
static void add_lead(struct sweep *sweep, const struct trace_event *reading)
{
	const struct analysis_process *process = sweep->books->ledger->process;
	if (!(gpu_lead_of(reading) == LEAD_OF_RESULT ? process->has_results : process->has_gpu_steps))
		return;
	struct trace_event work = {.begin_ns = reading->end_ns, .end_ns = gpu_lead_end_ns(reading)};
	open_scene(sweep, SCENE_GPU_WORKS, &work);
}

static enum analysis_phase phase_around(const struct sweep *sweep, const struct trace_event *event)
{
	return event->parent ? sweep->phases.items[event->parent->slot] : PHASE_OTHER;
}

static void note_phase(struct sweep *sweep, const struct trace_event *event)
{
	enum analysis_phase phase = phase_around(sweep, event);
	if (event->type == TRACE_EVENT_SPAN)
		phase = span_phase(event, phase, &sweep->books->traits,
		                   sweep->books->ledger->process->declares_forward);
	*ARRAY_AT(&sweep->phases, event->slot) = (uint8_t)phase;
}

static bool is_operator(const struct trace_event *event)
{
	return event && event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_OPERATOR;
}

/* On a busy machine the sampler takes the thread's core, and so stretches just the call that it sees. The
 * calls before that one tell how long it would have taken. */
static void note_operator(struct sweep *sweep, const struct trace_event *span)
{
	bool is_tiny = span->end_ns - span->begin_ns < TINY_OPERATOR_NS;
	sweep->in_tiny_operator = is_tiny;
	if (span->name == TRACE_NAME_EXCESS)
		return;
	uint8_t *streak = ARRAY_AT(&sweep->tiny_calls, span->name);
	sweep->in_tiny_operator |= *streak == TINY_STREAK;
	*streak = is_tiny ? MIN(*streak + 1, TINY_STREAK) : 0;
	if (sweep->phases.items[span->slot] == PHASE_OTHER)
		books_add_outside_operator(sweep->books, span);
}

static void note_stepping_span(struct sweep *sweep, const struct trace_event *span)
{
	enum analysis_phase phase = sweep->phases.items[span->slot];
	sweep->books->ledger->phases |= ONLY(phase);
	if (phase != PHASE_OTHER && phase != PHASE_LOADING)
		sweep->last_pass = phase;
	if (span->kind == TRACE_KIND_GC)
		books_add_collection(sweep->books, span);
	if (is_operator(span) && !is_operator(span->parent))
		note_operator(sweep, span);
}

/* A send stays open while its thread goes on with the next pass. It then claims only what nothing else does.
 */
static void overtake_collective(struct sweep *sweep, const struct trace_event *pass)
{
	if (sweep->until_ns[SCENE_COLLECTIVE] <= pass->begin_ns)
		return;
	advance(sweep, pass->begin_ns);
	sweep->overtaken_until_ns = MAX(sweep->overtaken_until_ns, sweep->until_ns[SCENE_COLLECTIVE]);
	sweep->until_ns[SCENE_COLLECTIVE] = pass->begin_ns;
}

static void add_span(struct sweep *sweep, const struct trace_event *span)
{
	enum scene scene = scene_of_span(sweep, span);
	if (scene == SCENE_PHASE)
		overtake_collective(sweep, span);
	open_scene(sweep, scene, span);
	if (span->lane == sweep->stepper.lane && span->begin_ns >= sweep->window->begin_ns)
		note_stepping_span(sweep, span);
}

static struct scene_view view_of(struct sweep *sweep, const struct trace_event *sample)
{
	int64_t time_ns = sample->begin_ns, limit_ns = INT64_MAX;
	struct scene_view view = {
		.scene = scene_at(sweep, time_ns, &limit_ns),
		.phase = phase_around(sweep, sample),
	};
	if (sweep->until_ns[SCENE_SYNC] > time_ns)
		view.inside |= INSIDE_SYNC;
	if (sweep->pageable_until_ns > time_ns)
		view.inside |= INSIDE_PAGEABLE_COPY;
	for (const struct trace_event *span = sample->parent; is_operator(span); span = span->parent) {
		if (traits_of(&sweep->books->traits, span) & TRAIT_ELIGIBLE)
			view.inside |= INSIDE_MATRIX_OPERATOR;
		if (operator_draws_random_numbers(span->text))
			view.inside |= INSIDE_RANDOM_OPERATOR;
		if (!is_operator(span->parent) && operator_fills_new_tensor(span->text))
			view.inside |= INSIDE_FILLING_OPERATOR;
	}
	if (is_operator(sample->parent) && sweep->in_tiny_operator)
		view.inside |= INSIDE_TINY_OPERATOR;
	if (view.phase == PHASE_OTHER && sweep->last_pass == PHASE_FORWARD)
		view.inside |= INSIDE_LOSS;
	/* A call to a device's runtime is no parent of a sample, and is native too. */
	view.in_native_operator = !is_operator(sample->parent) || is_native_operator(sample->parent->text);
	return view;
}

static void add_sample(struct sweep *sweep, const struct trace_event *sample)
{
	if (sample->lane != sweep->stepper.lane) {
		books_add_other_sample(sweep->books, sweep->window, sample, LEDGER_OTHER_THREAD);
		return;
	}
	struct scene_view view = view_of(sweep, sample);
	/* A long sample may reach back to when another thread stepped. */
	struct window own_time = *sweep->window;
	own_time.begin_ns = MAX(own_time.begin_ns, sweep->stepper.since_ns);
	books_add_stepping_sample(sweep->books, &own_time, sample, &view);
}

static int visit(void *context, const struct trace_event *event)
{
	struct sweep *sweep = context;
	if (!sweep->window->driving_lane)
		stepper_follow(&sweep->stepper, sweep->window->source, event);
	if (event->type <= TRACE_EVENT_CALL)
		note_phase(sweep, event);
	if (event->type == TRACE_EVENT_SPAN)
		add_span(sweep, event);
	else if (event->type == TRACE_EVENT_CALL)
		add_call(sweep, event);
	else if (is_device_work(event))
		add_work(sweep, event);
	else if (event->type == TRACE_EVENT_SAMPLE)
		add_sample(sweep, event);
	else if (gpu_lead_of(event) != LEAD_NONE)
		add_lead(sweep, event);
	else if (event->type == TRACE_EVENT_COUNTER && event->end_ns > sweep->window->begin_ns)
		books_add_reading(sweep->books, event);
	return 0;
}

int books_sweep(struct books *books, const struct window *window, struct error *err)
{
	struct sweep sweep = {.books = books,
	                      .window = window,
	                      .stepper.lane = window->driving_lane,
	                      .now_ns = window->begin_ns,
	                      .moment.until_ns = INT64_MIN,
	                      .last_pass = PHASE_OTHER};
	for (enum scene scene = 0; scene < SCENES; scene++)
		sweep.until_ns[scene] = INT64_MIN;
	struct trace_visitor visitor = {.order = TRACE_BY_TIME, .context = &sweep, .event = visit};
	int result = trace_walk_process(books->trace, window->source, &visitor, err);
	advance(&sweep, window->end_ns);
	free(sweep.phases.items);
	free(sweep.tiny_calls.items);
	return result;
}
