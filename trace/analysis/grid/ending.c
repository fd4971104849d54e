#include "ending.h"

#include <math.h>

#include "collective.h"
#include "roles.h"
#include "trace_args.h"
#include "units.h"
#include "waits.h"

/* An exception is seen only once it has closed the spans that it passed through. */
#define UNWINDING_NS (500 * NS_PER_MS)

enum {
	MAX_OPEN_SPANS = 256,
	MAX_GROUPS = 256,
};

/* NULL if it is new and cannot be added. A new entry has the sequence number -1. */
static struct last_collective *find_group(struct ending *ending, struct trace_bytes name, bool may_add)
{
	AUTO_FREE char *group = xmemdup(name.data ?: "", name.size);
	ARRAY_EACH (last, &ending->collectives)
		if (strcmp(last->group, group) == 0)
			return last;
	if (!may_add || ending->collectives.count == MAX_GROUPS)
		return NULL;
	struct last_collective *added = ARRAY_PUSH(&ending->collectives);
	*added = (struct last_collective){.group = xstrdup(group), .sequence = -1};
	return added;
}

/* Ranks may give other collectives different sizes, as in an uneven all-to-all. */
static double agreed_bytes(const struct collective *collective, const struct trace_event *span)
{
	AUTO_FREE char *name = xmemdup(span->text.data, span->text.size);
	if (!strcasestr(name, "all_reduce") && !strcasestr(name, "allreduce"))
		return 0;
	return trace_arg_double(collective->args, "Bytes", 0);
}

static void add_collective(struct ending *ending, struct traits *traits, const struct trace_event *span)
{
	struct collective_key key = collective_key_of(span->args);
	if (key.sequence < 0)
		return;
	struct collective collective = collective_of(span, traits);
	if (collective.is_unmatchable)
		return;
	bool is_in_time = span->begin_ns <= ending->until_ns;
	struct last_collective *last = find_group(ending, key.group, is_in_time);
	if (!last)
		return;
	if (!collective.sequence_counts_sends) {
		last->recent[key.sequence % RECENT_COLLECTIVES] =
			(struct entered_collective){.sequence = key.sequence,
		                                    .name = span->name,
		                                    .bytes = agreed_bytes(&collective, span)};
		last->newest_recent = MAX(last->newest_recent, key.sequence);
	}
	if (is_in_time && key.sequence > last->sequence) {
		last->sequence = key.sequence;
		last->name = span->name;
	}
}

static int64_t leading_tid(const struct ending *ending)
{
	return ending->step_lane ? ending->step_lane->tid : ending->process->inner_pid;
}

bool ending_follows_thread(const struct ending *ending, const struct trace_lane *lane)
{
	return lane->tid == leading_tid(ending) || is_autograd_thread(lane->name);
}

static void add_open_span(struct ending *ending, const struct trace_event *span)
{
	/* Every Python thread is always in some function, however idle it is. */
	if (span->kind == TRACE_KIND_FUNCTION && !ending_follows_thread(ending, span->lane))
		return;
	if (ending->open.count == MAX_OPEN_SPANS)
		ARRAY_REMOVE(&ending->open, 0);
	*ARRAY_PUSH(&ending->open) = (struct unfinished_span){
		.lane = span->lane,
		.name = span->name,
		.kind = span->kind,
		.mark = mark_of(span),
		.begin_ns = span->begin_ns,
	};
}

/* Other threads of a hung process go on asking the device how far it is, logging and collecting garbage. */
static bool shows_progress(const struct ending *ending, struct traits *traits,
                           const struct trace_event *event)
{
	if (event->type == TRACE_EVENT_ACTIVITY)
		return is_device_work(event);
	if (event->type == TRACE_EVENT_MEMORY || event->kind == TRACE_KIND_GC)
		return false;
	if (is_observation(event) && !event->sample.is_own)
		return false;
	if (event->type == TRACE_EVENT_CALL && (traits_of(traits, event) & TRAIT_POLLS))
		return false;
	if (!ending->step_lane || event->type == TRACE_EVENT_STEP)
		return true;
	if (event->kind == TRACE_KIND_FUNCTION)
		return false; /* a loop that polls calls functions too */
	return event->lane == ending->step_lane || is_autograd_thread(event->lane->name);
}

void ending_init(struct ending *ending, const struct trace_process *last_window,
                 const struct trace_process *trainer)
{
	*ending = (struct ending){
		.process = last_window,
		.until_ns = last_window->end_ns,
		.last_event_ns = last_window->begin_ns,
		.last_step = TRACE_NO_STEP,
		.lost_peer_ns = INT64_MIN,
	};
	struct job_exception exception;
	if (exception_find(trainer, EXCEPTION_OF_PROCESS, &exception) &&
	    exception_kind_of(&exception) != EXCEPTION_OWN) {
		ending->until_ns = MIN(ending->until_ns, exception.time_ns - UNWINDING_NS);
		if (exception_kind_of(&exception) == EXCEPTION_LOST_PEER)
			ending->lost_peer_ns = exception.time_ns;
	}
	/* An interpreter may take seconds to shut down, which is no silence of the job's. */
	if (last_window->state == TRACE_PROCESS_DIED &&
	    exception_find(last_window, EXCEPTION_OF_EXIT, &exception))
		ending->until_ns = MIN(ending->until_ns, exception.time_ns);
	/* Samples replace these, thread by thread. */
	if (last_window->state != TRACE_PROCESS_EXITED)
		positions_add_report(&ending->positions, last_window);
}

void ending_done(struct ending *ending)
{
	free(ending->open.items);
	ARRAY_EACH (last, &ending->collectives)
		free(last->group);
	free(ending->collectives.items);
	positions_done(&ending->positions);
}

static void add_step(struct ending *ending, const struct trace_process *window,
                     const struct trace_event *step)
{
	if (step->state == TRACE_WHOLE && step->step > 1)
		ending->longest_step_ns = fmax(ending->longest_step_ns, event_ns(step));
	if (step->state == TRACE_WHOLE || (window == ending->process && step->end_ns < window->end_ns))
		ending->last_step = step->step;
	else if (window == ending->process && step->step > 0)
		ending->last_step = step->step - 1; /* which may lie before the window */
	if (window == ending->process)
		ending->step_lane = step->lane;
}

static bool is_open(const struct ending *ending, const struct trace_event *event)
{
	if (event->end_ns > ending->until_ns)
		return true;
	return event->state != TRACE_WHOLE && event->end_ns == ending->until_ns;
}

void ending_add(struct ending *ending, struct traits *traits, const struct trace_process *window,
                const struct trace_event *event)
{
	if (event->type == TRACE_EVENT_STEP)
		add_step(ending, window, event);
	if (window != ending->process)
		return;
	if (event->type == TRACE_EVENT_SAMPLE && sample_begin_ns(event) < ending->until_ns)
		positions_add(&ending->positions, event, event->lane->tid == leading_tid(ending),
		              ending->last_event_ns);
	/* A call that does not match may end its peer at once, and then this process. */
	bool is_collective = event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_COMMUNICATION;
	if (is_collective && event->begin_ns <= MAX(ending->until_ns, ending->lost_peer_ns))
		add_collective(ending, traits, event);
	if (event->begin_ns > ending->until_ns)
		return;
	if (shows_progress(ending, traits, event))
		ending->last_event_ns =
			MAX(ending->last_event_ns, is_open(ending, event) ? event->begin_ns : event->end_ns);
	if (event->type == TRACE_EVENT_CALL && event->call.unfinished)
		ending->unfinished_launches++;
	if (event->type == TRACE_EVENT_SPAN && is_open(ending, event))
		add_open_span(ending, event);
}

const struct position *ending_last_position(const struct ending *ending)
{
	return positions_find(&ending->positions, leading_tid(ending));
}

const struct position *ending_position(const struct ending *ending)
{
	const struct stay *stay = positions_longest_stay(&ending->positions, ending->last_event_ns);
	return stay ? &stay->position : ending_last_position(ending);
}

const struct unfinished_span *ending_open_span(const struct ending *ending, enum trace_kind kind)
{
	for (size_t i = ending->open.count; i-- > 0;)
		if (ending->open.items[i].kind == kind)
			return &ending->open.items[i];
	return NULL;
}

double ending_silence_ns(const struct ending *ending, int64_t until_ns)
{
	const struct trace_process *process = ending->process;
	double since_ns = (double)ending->last_event_ns - (double)process->begin_ns;
	double window_ns = (double)process->end_ns - (double)process->begin_ns;
	/* With no progress in the whole window, the last that is known is the start of its step. */
	if (ending->last_event_ns == process->begin_ns)
		since_ns = fmin(window_ns - object_double(process->description, "step_age_ns", 0), 0);
	return (double)MIN(ending->until_ns, until_ns) - (double)process->begin_ns - since_ns;
}
