#include "matcher.h"

#include "sorter.h"
#include "units.h"

#define CLOCK_SKEW_NS NS_PER_MS

enum {
	ORDINAL_BITS = 24,
	SORTER_BYTES = 2 << 20,
	MAX_CALLERS_PER_PROCESS = 4096, /* past which groups are no longer told apart */
};

/* How a call is told from the others of its name and group. */
enum numbering {
	BY_PLACE, /* in its step */
	BY_SEQUENCE,
	NUMBERINGS,
};

/* The last call was the `ordinal`th of a series: of one step, or of one sequence number. */
struct position {
	const struct trace_process *window;
	int64_t first_series, series;
	uint64_t ordinal;
};

struct caller_state {
	struct caller caller;
	uint32_t rank;  /* as a number in `ranks` */
	uint32_t group; /* as a number in `groups` */
	struct position positions[NUMBERINGS];
	bool repeats_sequences; /* as the calls that were coalesced into one do */
};

/* The calls of one collective have equal major and minor keys, so they leave the sorter together. */
struct sorted_call {
	struct sort_record record;
	struct matched_call call;
	enum numbering numbering;
	bool is_alternative; /* it is also there under the other numbering */
	bool at_edge; /* its ordinal counts from an edge of the window, which may differ between ranks */
};

struct matcher {
	struct intern_table caller_keys, ranks, groups;
	ARRAY(struct caller_state) callers;
	ARRAY(bool) drifts; /* by group: sends or receives have moved its ranks' sequence numbers apart */
	struct sorter *calls;

	/* Where the stream is. */
	const struct sorted_call *next;   /* NULL at the end */
	ARRAY(struct matched_call) found; /* the calls of the current collective */
	bool found_unsure_ordinal;        /* among those */
	uint64_t collective_number;       /* of the current one, from 1 */
	ARRAY(uint64_t) last_found_in;    /* by rank: the number of a collective */
};

struct matcher *matcher_new(void)
{
	struct matcher *matcher = xcalloc(1, sizeof *matcher);
	matcher->calls = sorter_new(SORTER_BYTES);
	return matcher;
}

void matcher_free(struct matcher *matcher)
{
	intern_done(&matcher->caller_keys);
	intern_done(&matcher->ranks);
	intern_done(&matcher->groups);
	free(matcher->callers.items);
	free(matcher->drifts.items);
	sorter_free(matcher->calls);
	free(matcher->found.items);
	free(matcher->last_found_in.items);
	free(matcher);
}

const struct caller *matcher_caller(const struct matcher *matcher, uint32_t number)
{
	return &matcher->callers.items[number].caller;
}

/* ---- Taking calls ---- */

static uint32_t intern_text(struct measure *measure, struct trace_bytes text)
{
	return text.size ? intern(&measure->analysis->texts, text.data, text.size) : 0;
}

/* All jobs use the same names for their groups, so the key includes the launch. */
static uint32_t find_group(struct measure *measure, uint32_t name)
{
	AUTO_BUFFER struct buffer key = {0};
	pack_int(&key, NULL, name);
	if (measure->source->world_size > 1)
		trace_pack_launch(&key, measure->source);
	return intern(&measure->matcher->groups, key.data, key.size);
}

/* A process with no rank counts as a rank of its own. */
static uint32_t find_rank(struct matcher *matcher, const struct trace_process *process)
{
	int64_t rank = process->rank >= 0 ? process->rank : -1 - (int64_t)process->index;
	return intern(&matcher->ranks, &rank, sizeof rank);
}

static uint32_t find_name(struct measure *measure, const struct collective *collective)
{
	struct trace_bytes called = collective_called_name(collective);
	return intern_text(measure,
	                   called.size ? called : trace_name(measure->trace, collective->named_by->name));
}

static uint32_t find_caller(struct measure *measure, const struct collective *collective)
{
	struct matcher *matcher = measure->matcher;
	/* It has no padding, so it can be hashed as bytes. */
	struct caller caller = {.process = measure->process, .name = find_name(measure, collective)};
	if (matcher->callers.count / measure->analysis->processes.count < MAX_CALLERS_PER_PROCESS)
		caller.group = intern_text(measure, collective->key.group);
	uint32_t number = intern(&matcher->caller_keys, &caller, sizeof caller);
	if (number == matcher->callers.count) {
		*ARRAY_PUSH(&matcher->callers) = (struct caller_state){
			.caller = caller,
			.rank = find_rank(matcher, measure->source),
			.group = find_group(measure, caller.group),
		};
	}
	return number;
}

static void advance(struct position *position, const struct trace_process *window, int64_t series)
{
	if (position->window != window)
		*position = (struct position){.window = window, .first_series = series};
	else if (series != position->series)
		position->ordinal = 0;
	else
		position->ordinal++;
	position->series = series;
}

static void add_call(struct measure *measure, const struct trace_event *event,
                     const struct collective *collective, uint32_t caller, uint32_t tag,
                     enum numbering numbering)
{
	struct caller_state *state = &measure->matcher->callers.items[caller];
	struct position *position = &state->positions[numbering];
	int64_t series = numbering == BY_SEQUENCE ? collective->key.sequence : measure->step->number;
	advance(position, measure->source, series);
	if (numbering == BY_SEQUENCE && position->ordinal > 0)
		state->repeats_sequences = true;
	/* A call that was cut only takes its place in the count. */
	if (event->state != TRACE_WHOLE)
		return;

	struct sort_key key = {(uint64_t)state->group << 33 | (uint64_t)numbering << 32 | state->caller.name,
	                       ((uint64_t)series << ORDINAL_BITS) + position->ordinal,
	                       sort_from_signed(event->begin_ns)};
	struct sorted_call *sorted = sorter_add(measure->matcher->calls, key, sizeof *sorted);
	bool in_whole_step = measure->step != &measure->outside && measure->step->state == TRACE_WHOLE;
	bool is_launched = event->type == TRACE_EVENT_ACTIVITY && event->parent;
	*sorted = (struct sorted_call){
		.record = sorted->record,
		.call.caller = caller,
		.call.tag = tag,
		.call.begin_ns = event->begin_ns,
		.call.end_ns = event->end_ns,
		.call.launch_ns = is_launched ? event->parent->begin_ns : event->begin_ns,
		.numbering = numbering,
		.is_alternative = collective->sequence_counts_sends,
		.at_edge = !in_whole_step && (numbering == BY_PLACE || series == position->first_series),
	};
}

uint32_t matcher_add(struct measure *measure, const struct trace_event *event,
                     const struct collective *collective, uint32_t tag)
{
	struct matcher *matcher = measure->matcher;
	uint32_t caller = find_caller(measure, collective);
	if (collective->is_unmatchable) {
		if (collective->sequence_counts_sends)
			*ARRAY_AT(&matcher->drifts, matcher->callers.items[caller].group) = true;
		return caller;
	}
	/* Whether a sequence number can be trusted may show only on another rank. Then both ways are kept. */
	bool has_sequence = collective->key.sequence >= 0;
	if (has_sequence)
		add_call(measure, event, collective, caller, tag, BY_SEQUENCE);
	if (!has_sequence || collective->sequence_counts_sends)
		add_call(measure, event, collective, caller, tag, BY_PLACE);
	return caller;
}

/* ---- The stream ---- */

static const struct caller_state *state_of(const struct matcher *matcher, const struct sorted_call *sorted)
{
	return &matcher->callers.items[sorted->call.caller];
}

static bool is_wrong_alternative(struct matcher *matcher, const struct sorted_call *sorted)
{
	bool drifts = *ARRAY_AT(&matcher->drifts, state_of(matcher, sorted)->group);
	return sorted->is_alternative && sorted->numbering != (drifts ? BY_PLACE : BY_SEQUENCE);
}

static bool has_unsure_ordinal(const struct matcher *matcher, const struct sorted_call *sorted)
{
	if (!sorted->at_edge)
		return false;
	return sorted->numbering == BY_PLACE || state_of(matcher, sorted)->repeats_sequences;
}

static void read_next_call(struct matcher *matcher)
{
	do
		matcher->next = sorter_next(matcher->calls);
	while (matcher->next && is_wrong_alternative(matcher, matcher->next));
}

void matcher_rewind(struct matcher *matcher)
{
	sorter_rewind(matcher->calls);
	read_next_call(matcher);
}

/* Moves the calls of the next collective to `found`. */
static void gather_calls(struct matcher *matcher)
{
	struct sort_key key = matcher->next->record.key;
	matcher->found.count = 0;
	matcher->found_unsure_ordinal = false;
	matcher->collective_number++;
	for (; matcher->next; read_next_call(matcher)) {
		const struct sorted_call *sorted = matcher->next;
		if (sorted->record.key.major != key.major || sorted->record.key.minor != key.minor)
			return;
		/* A rank that comes twice is of another run. */
		uint64_t *last_found_in = ARRAY_AT(&matcher->last_found_in, state_of(matcher, sorted)->rank);
		if (*last_found_in == matcher->collective_number)
			return;
		*last_found_in = matcher->collective_number;
		*ARRAY_PUSH(&matcher->found) = sorted->call;
		matcher->found_unsure_ordinal |= has_unsure_ordinal(matcher, sorted);
	}
}

/* No rank leaves a collective before the last has entered it. */
static bool found_calls_overlap(const struct matcher *matcher)
{
	int64_t last_begin_ns = matcher->found.items[matcher->found.count - 1].begin_ns;
	ARRAY_EACH (call, &matcher->found)
		if (call->end_ns < last_begin_ns - CLOCK_SKEW_NS)
			return false;
	return true;
}

static struct matched_collective describe_found(const struct matcher *matcher)
{
	struct matched_collective collective = {.calls = matcher->found.items,
	                                        .call_count = matcher->found.count};
	ARRAY_EACH (call, &matcher->found) {
		int64_t duration_ns = call->end_ns - call->begin_ns;
		if (!collective.last_to_arrive || duration_ns < collective.transfer_ns) {
			collective.last_to_arrive = call;
			collective.transfer_ns = duration_ns;
		}
		collective.longest_ns = MAX(collective.longest_ns, duration_ns);
	}
	return collective;
}

bool matcher_next(struct matcher *matcher, struct matched_collective *ret_collective)
{
	while (matcher->next) {
		gather_calls(matcher);
		if (matcher->found.count < 2)
			continue;
		if (matcher->found_unsure_ordinal && !found_calls_overlap(matcher))
			continue;
		*ret_collective = describe_found(matcher);
		return true;
	}
	return false;
}

int matcher_result(struct matcher *matcher, struct error *err)
{
	return sorter_result(matcher->calls, err);
}
