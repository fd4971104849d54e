/* The first walk of a window: it finds the stepping thread, the marks, and the stints for the calendar. */
#include "annotations.h"
#include "books.h"
#include "gpu_leads.h"
#include "marks.h"
#include "phase.h"
#include "shm_steps.h"
#include "stepper.h"
#include "system_counters.h"
#include "trace_args.h"
#include "units.h"

#define MAX_STARTUP_GAP_NS (500 * NS_PER_MS)
#define LONGEST_THREAD_START_NS (100 * NS_PER_MS)

enum {
	MAX_MARKS = 4096, /* distinct ones; further ones still make stints */
};

struct survey {
	struct books *books;
	struct window *window;
	struct stepper stepper;
	bool has_watchdog;
	int64_t last_event_ns; /* other than the watchdog's */
	int64_t device_until_ns;
	int64_t idle_from_ns;      /* when the idle time began that the window ends in */
	int64_t stint_opened_ns;   /* when the newest stint began on the host */
	int64_t first_backward_ns; /* when a device's thread of autograd was first seen to run, or 0 */

	/* For a process with no steps. */
	int64_t first_phase_ns, last_phase_ns;
	int64_t last_user_ns; /* when the user's code was last on the stepping thread's stack */
	int64_t importing_ns;
	int64_t starts_until_ns, starting_clock_ns; /* the same time, and by the calendar's clock */
};

static enum ledger_activity activity_of_mark(enum mark mark)
{
	switch (mark) {
	case MARK_COMPILATION:
		return ACTIVITY_COMPILATION;
	case MARK_CHECKPOINT:
		return ACTIVITY_CHECKPOINT;
	case MARK_EVALUATION:
		return ACTIVITY_EVALUATION;
	case MARK_EPOCH_START:
		return ACTIVITY_EPOCH_START;
	default:
		return ACTIVITY_TRAINING;
	}
}

static char *text_of(struct trace_bytes bytes)
{
	return xmemdup(bytes.size ? bytes.data : "", bytes.size);
}

static struct ledger_mark *find_mark(struct books *books, const struct trace_event *event, enum mark mark)
{
	struct mark_place place;
	mark_place(event, &place);
	struct trace_bytes subject = mark_subject(event), reason = trace_arg_text(event->args, MARK_REASON);
	AUTO_BUFFER struct buffer key = {0};
	buffer_printf(&key, "%d %lld %zu %zu ", mark, (long long)place.line, subject.size, reason.size);
	buffer_add(&key, subject.data, subject.size);
	buffer_add(&key, reason.data, reason.size);
	buffer_add(&key, place.file.data, place.file.size);
	uint32_t index;
	if (intern_find(&books->mark_keys, key.data, key.size, &index))
		return &books->ledger->marks.items[index];
	if (books->ledger->marks.count == MAX_MARKS)
		return NULL;
	intern(&books->mark_keys, key.data, key.size);
	struct ledger_mark *added = ARRAY_PUSH(&books->ledger->marks);
	*added = (struct ledger_mark){
		.mark = mark,
		.subject = text_of(subject),
		.reason = text_of(reason),
		.file = text_of(place.file),
		.function = text_of(place.function),
		.line = (uint32_t)place.line,
		.is_gpu_only = trace_arg_int(event->args, MARK_GPU_ONLY, 0) != 0,
	};
	return added;
}

static void extend_start(struct survey *survey, int64_t until_ns)
{
	survey->starts_until_ns = until_ns;
	survey->starting_clock_ns = calendar_clock_ns(&survey->books->calendar, until_ns);
}

static void count_mark(struct survey *survey, const struct trace_event *event, enum mark mark)
{
	struct books *books = survey->books;
	struct ledger_mark *sum = find_mark(books, event, mark);
	if (!sum)
		return;
	sum->last_ns = calendar_clock_ns(&books->calendar, event->begin_ns);
	if (sum->count == 0) {
		sum->first_ns = sum->last_ns;
		/* A program is still starting while it compiles one new function after another. */
		int64_t since_ns = sum->last_ns - survey->starting_clock_ns;
		if (mark == MARK_COMPILATION && survey->starts_until_ns != INT64_MIN &&
		    since_ns < MAX_STARTUP_GAP_NS)
			extend_start(survey, event->begin_ns);
	}
	struct moment moment = calendar_at(&books->calendar, event->begin_ns);
	if (sum->count == 0 || moment.step != sum->last_step)
		sum->steps++;
	sum->last_step = moment.step;
	sum->count++;
	sum->ns += event_ns(event);
	if (moment.period == PERIOD_STEADY) {
		sum->steady_count++;
		sum->steady_ns += event_ns(event);
	}
}

static void add_mark(struct survey *survey, const struct trace_event *event, enum mark mark)
{
	struct books *books = survey->books;
	if (event->type == TRACE_EVENT_INSTANT) {
		count_mark(survey, event, mark);
		return;
	}
	enum ledger_activity activity = activity_of_mark(mark);
	if (activity == ACTIVITY_TRAINING || event->lane != survey->stepper.lane)
		return;
	books->ledger->has_framework |= mark == MARK_COMPILATION;
	size_t count = books->calendar.stints.count;
	if (count && event->end_ns <= books->calendar.stints.items[count - 1].end_ns)
		return; /* it lies in another */
	count_mark(survey, event, mark);
	/* While the GPU still trains, the host's other work costs nothing. */
	calendar_add_stint(&books->calendar,
	                   (struct stint){
				   .begin_ns = MAX(event->begin_ns, survey->device_until_ns),
				   .end_ns = event->end_ns,
				   .activity = activity,
			   });
	if (books->calendar.stints.count > count)
		survey->stint_opened_ns = event->begin_ns;
}

static void add_work(struct survey *survey, const struct trace_event *work)
{
	survey->device_until_ns = MAX(survey->device_until_ns, work->end_ns);
	struct calendar *calendar = &survey->books->calendar;
	const struct trace_launch *launch = &work->activity->launch;
	if (!calendar->stints.count || !launch->call_id || launch->begin_ns >= survey->stint_opened_ns)
		return;
	struct stint *stint = &calendar->stints.items[calendar->stints.count - 1];
	stint->begin_ns = MIN(MAX(stint->begin_ns, work->end_ns), stint->end_ns);
}

static void add_sampled_save(struct survey *survey, const struct trace_event *sample)
{
	struct calendar *calendar = &survey->books->calendar;
	struct stint stint = {
		.begin_ns = MAX(sample_begin_ns(sample), survey->device_until_ns),
		.end_ns = sample->end_ns,
		.activity = ACTIVITY_CHECKPOINT,
	};
	/* A sample may reach back into the step before, which saved nothing. */
	size_t step = calendar_at(calendar, sample->end_ns - 1).step;
	if (step != NO_STEP_INDEX)
		stint.begin_ns = MAX(stint.begin_ns, calendar->process->steps.items[step].begin_ns);
	calendar_add_stint(calendar, stint);
}

/* Fake tensors, which DTensor and torch.compile use, make autograd start threads for eight GPUs on a machine
 * with none. Those run only as they start. */
static bool shows_a_gpu(struct survey *survey, const struct trace_event *sample, unsigned traits)
{
	if (traits & STACK_GPU_THREAD)
		return true;
	if (!(traits & STACK_DEVICE_BACKWARD) || thread_state_named(sample->text) != THREAD_RUNNING)
		return false;
	if (!survey->first_backward_ns)
		survey->first_backward_ns = sample->end_ns;
	return sample->end_ns - survey->first_backward_ns > LONGEST_THREAD_START_NS;
}

static void add_sample(struct survey *survey, const struct trace_event *sample)
{
	struct books *books = survey->books;
	unsigned traits = stack_traits_of(&books->stack_traits, sample->sample.stack);
	if (!books->ledger->process->has_device_work && shows_a_gpu(survey, sample, traits))
		books->ledger->has_unseen_gpu = true;
	if (traits & STACK_PINS_MEMORY)
		books->ledger->pins_memory = true;
	if (sample->lane != survey->stepper.lane)
		return;
	bool may_wait_for_work = (traits & STACK_PROMPT) || sample->end_ns > survey->idle_from_ns;
	if (may_wait_for_work && thread_is_blocked(thread_state_named(sample->text)))
		calendar_add_stint(&books->calendar, (struct stint){.begin_ns = sample_begin_ns(sample),
		                                                    .end_ns = sample->end_ns,
		                                                    .activity = ACTIVITY_PROMPT});
	if (traits & STACK_SAVES)
		add_sampled_save(survey, sample);
	if (traits & STACK_HAS_USER)
		survey->last_user_ns = sample->end_ns;
	if (!(traits & STACK_IMPORTS))
		return;
	/* A late import is no sign that the program is still starting. */
	survey->importing_ns += sample->sample.duration_ns;
	if (2 * survey->importing_ns >= sample->end_ns - survey->window->begin_ns)
		extend_start(survey, sample->end_ns);
}

/* The instant says how long the process had been idle. */
static void add_idle(struct survey *survey, const struct trace_event *instant)
{
	int64_t idle_ns = trace_arg_int(instant->args, IDLE_LENGTH, 0);
	idle_ns = MIN(MAX(idle_ns, 0), instant->begin_ns - survey->window->begin_ns);
	calendar_add_stint(&survey->books->calendar, (struct stint){.begin_ns = instant->begin_ns - idle_ns,
	                                                            .end_ns = instant->begin_ns,
	                                                            .activity = ACTIVITY_PROMPT});
}

/* A process that exits after its last request was never idle. */
static int64_t last_idle_begin_ns(const struct window *window)
{
	int64_t idle_ns = object_int(window->source->description, IDLE_LENGTH, 0);
	if (idle_ns <= 0 || window->source->state == TRACE_PROCESS_EXITED)
		return INT64_MAX;
	return window->end_ns - MIN(idle_ns, window->end_ns - window->begin_ns);
}

static void add_span(struct survey *survey, const struct trace_event *span)
{
	if (span->kind == TRACE_KIND_OPERATOR) {
		survey->books->ledger->has_framework = true;
		return;
	}
	if (declared_phase(span->kind) == PHASE_OTHER)
		return;
	survey->books->ledger->has_framework |= is_hook_span(span) || is_pytorch_name(span->text);
	survey->first_phase_ns = MIN(survey->first_phase_ns, span->begin_ns);
	survey->last_phase_ns = MAX(survey->last_phase_ns, span->end_ns);
}

static int visit(void *context, const struct trace_event *event)
{
	struct survey *survey = context;
	if (is_watchdog_call(&survey->books->traits, event)) {
		survey->has_watchdog = true;
		return 0;
	}
	if (event->type <= TRACE_EVENT_CALL || event->type == TRACE_EVENT_SAMPLE || is_device_work(event))
		survey->last_event_ns = MAX(survey->last_event_ns, event->end_ns);
	stepper_follow(&survey->stepper, survey->window->source, event);
	if (event->type == TRACE_EVENT_SAMPLE) {
		add_sample(survey, event);
	} else if (gpu_lead_of(event) != LEAD_NONE) {
		/* What an evaluation queues is no training, and comes after the step's mark. */
		if (gpu_lead_of(event) == LEAD_AT_STEP && survey->books->ledger->process->has_gpu_steps)
			survey->device_until_ns = MAX(survey->device_until_ns, gpu_lead_end_ns(event));
	} else if (event->type == TRACE_EVENT_COUNTER) {
		survey->books->counts_core_wait |= system_counter_of(event) == SYSTEM_THREAD_RUN_QUEUE_NS;
	} else if (event->type == TRACE_EVENT_INSTANT && TEXT_IS(event->text, IDLE_ENDED)) {
		add_idle(survey, event);
	} else if (is_device_work(event)) {
		add_work(survey, event);
	} else {
		if (event->type == TRACE_EVENT_SPAN)
			add_span(survey, event);
		enum mark mark = mark_of(event);
		if (mark != MARK_NONE)
			add_mark(survey, event, mark);
	}
	return 0;
}

/* With no steps, a program that was seen to import has started once it first loads or runs a model. */
static void find_steady_period(const struct survey *survey)
{
	struct calendar *calendar = &survey->books->calendar;
	bool has_phases = survey->first_phase_ns != INT64_MAX;
	if (calendar->process->steps.count)
		return;
	if (survey->starts_until_ns != INT64_MIN) {
		calendar->steady_begin_ns = has_phases ? survey->first_phase_ns : survey->starts_until_ns;
		/* What was marked during start-up came at its end, as far as the steady period goes. */
		ARRAY_EACH (mark, &survey->books->ledger->marks) {
			mark->first_ns = MAX(mark->first_ns, survey->starting_clock_ns);
			mark->last_ns = MAX(mark->last_ns, survey->starting_clock_ns);
		}
	}
	const struct window *window = survey->window;
	if (window->source->state != TRACE_PROCESS_EXITED)
		return;
	/* A tail that is longer than the work is no mere shutting down. */
	if (has_phases &&
	    window->end_ns - survey->last_phase_ns < survey->last_phase_ns - survey->first_phase_ns)
		calendar->steady_end_ns = survey->last_phase_ns;
	else if (window->end_ns - survey->last_user_ns < survey->last_user_ns - window->begin_ns)
		calendar->steady_end_ns = survey->last_user_ns;
}

int books_survey(struct books *books, struct window *window, struct error *err)
{
	struct survey survey = {
		.books = books,
		.window = window,
		.last_event_ns = window->begin_ns,
		.device_until_ns = INT64_MIN,
		.stint_opened_ns = INT64_MIN,
		.idle_from_ns = last_idle_begin_ns(window),
		.first_phase_ns = INT64_MAX,
		.last_phase_ns = INT64_MIN,
		.last_user_ns = window->begin_ns,
		.starts_until_ns = INT64_MIN,
	};
	struct trace_visitor visitor = {.order = TRACE_BY_TIME, .context = &survey, .event = visit};
	int result = trace_walk_process(books->trace, window->source, &visitor, err);
	/* A watchdog goes on asking after the job has done its last, which lengthens an imported trace. */
	if (survey.has_watchdog)
		window->end_ns = MIN(window->end_ns, survey.last_event_ns);
	if (survey.stepper.claim != CLAIM_STEPS)
		window->driving_lane = survey.stepper.lane;
	find_steady_period(&survey);
	return result;
}
