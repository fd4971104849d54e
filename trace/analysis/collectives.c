/* Finds each collective on all its ranks. Its shortest duration is the transfer; the rest is waiting. */
#include "collectives.h"

#include "measure.h"
#include "shapes.h"
#include "sorter.h"
#include "trace_args.h"
#include "units.h"

#define CLOCK_SKEW_NS NS_PER_MS

enum {
	ORDINAL_BITS = 24,
	SORTER_BYTES = 2 << 20,
	MAX_TALLIES_PER_PROCESS = 4096, /* past which groups are no longer told apart */
};

/* It is hashed as bytes, so it has no padding. */
struct tally_key {
	struct analysis_process *process;
	uint32_t name, group;
};

struct tally {
	struct analysis_process *process;
	struct analysis_collective sums;
	uint32_t member; /* its rank, as a small number */
	/* Its last call was the `ordinal`th of this sequence number or step. */
	int64_t series;
	uint64_t ordinal;
};

struct call {
	struct sort_record record;
	uint32_t tally;
	bool unaligned; /* its ordinal counts from an edge of the window, which may differ between ranks */
	int64_t begin_ns, end_ns;
	int64_t host_ns; /* when it was launched */
};

struct collectives {
	struct intern_table keys, members;
	ARRAY(struct tally) tallies;
	struct sorter *calls;
	ARRAY(struct call) found; /* the calls of one collective */
	ARRAY(uint64_t) found_in; /* by member: the number of the last collective that it was found in */
};

struct collectives *collectives_new(void)
{
	struct collectives *collectives = xcalloc(1, sizeof *collectives);
	collectives->calls = sorter_new(SORTER_BYTES);
	return collectives;
}

void collectives_free(struct collectives *collectives)
{
	intern_done(&collectives->keys);
	intern_done(&collectives->members);
	sorter_free(collectives->calls);
	free(collectives->tallies.items);
	free(collectives->found.items);
	free(collectives->found_in.items);
	free(collectives);
}

static uint32_t intern_bytes(struct measure *measure, struct trace_bytes text)
{
	return text.size ? intern(&measure->analysis->texts, text.data, text.size) : 0;
}

static uint32_t find_tally(struct measure *measure, struct trace_bytes name, struct trace_bytes group)
{
	struct collectives *collectives = measure->collectives;
	bool full =
		collectives->tallies.count / measure->analysis->processes.count >= MAX_TALLIES_PER_PROCESS;
	struct tally_key key = {measure->process, intern_bytes(measure, name),
	                        full ? 0 : intern_bytes(measure, group)};
	uint32_t number = intern(&collectives->keys, &key, sizeof key);
	if (number == collectives->tallies.count) {
		int64_t member = measure->source->rank >= 0 ? measure->source->rank
		                                            : -1 - (int64_t)measure->source->index;
		*ARRAY_PUSH(&collectives->tallies) = (struct tally){
			.process = key.process,
			.sums = {.name = key.name, .group = key.group},
			.member = intern(&collectives->members, &member, sizeof member),
			.series = INT64_MIN,
		};
	}
	return number;
}

struct trace_bytes collective_args(const struct trace_event *event)
{
	for (const struct trace_event *outer = event; outer; outer = outer->parent)
		if (trace_arg_packed(outer->args, "Collective name").size)
			return outer->args;
	return event->args;
}

const struct trace_event *collective_named_by(const struct trace_event *event)
{
	for (const struct trace_event *outer = event; outer; outer = outer->parent)
		if (outer->type == TRACE_EVENT_SPAN && outer->kind == TRACE_KIND_COMMUNICATION)
			return outer;
	return event;
}

static void add_call(struct measure *measure, const struct trace_event *event, uint32_t number,
                     int64_t sequence)
{
	struct tally *tally = &measure->collectives->tallies.items[number];
	bool numbered = sequence >= 0;
	int64_t series = numbered ? sequence : measure->step->number;
	tally->ordinal = series == tally->series ? tally->ordinal + 1 : 0;
	tally->series = series;
	if (event->state != TRACE_WHOLE)
		return;
	struct sort_key key = {
		(uint64_t)tally->sums.group << 33 | (uint64_t)numbered << 32 | tally->sums.name,
		((uint64_t)series << ORDINAL_BITS) + tally->ordinal, sort_from_signed(event->begin_ns)};
	struct call *call = sorter_add(measure->collectives->calls, key, sizeof *call);
	call->tally = number;
	call->unaligned =
		!numbered && (measure->step == &measure->outside || measure->step->state != TRACE_WHOLE);
	call->begin_ns = event->begin_ns;
	call->end_ns = event->end_ns;
	call->host_ns = event->type == TRACE_EVENT_ACTIVITY && event->parent ? event->parent->begin_ns
	                                                                     : event->begin_ns;
}

void collectives_add(struct measure *measure, const struct trace_event *event)
{
	const struct trace_event *span = collective_named_by(event);
	unsigned traits = event_traits(measure, span);
	if (event->type == TRACE_EVENT_SPAN && measure->process->has_communication_kernels &&
	    !(traits & TRAIT_HOST_BACKEND))
		return; /* its kernel stands for it */
	struct trace_bytes args = collective_args(event),
			   given_name = trace_arg_text(args, "Collective name");
	bool unnamed = span->type == TRACE_EVENT_ACTIVITY && given_name.size;
	uint32_t number = find_tally(measure, unnamed ? given_name : trace_name(measure->trace, span->name),
	                             trace_arg_text(args, "Process Group Name"));
	struct analysis_collective *sums = &measure->collectives->tallies.items[number].sums;
	if (event->state == TRACE_WHOLE) {
		double bytes = trace_arg_packed(args, "dtype").size
		                       ? shapes_message_bytes(args, &measure->unpacked)
		                       : 0;
		sums->bytes += bytes != 0 ? bytes : shapes_message_bytes(span->args, &measure->unpacked);
		sums->calls++;
		stat_add(&sums->duration_ns, event_ns(event), sums->calls);
	}
	if (!(traits & TRAIT_POINT_TO_POINT))
		add_call(measure, event, number, trace_arg_int(args, "Seq", -1));
}

static double *values_at(struct analysis_process *process, int64_t time_ns)
{
	struct analysis_step *step = step_at(process->steps.items, process->steps.count, time_ns);
	return step ? step->values : process->totals;
}

static void settle(struct collectives *collectives)
{
	const struct call *calls = collectives->found.items, *last = calls;
	size_t count = collectives->found.count;
	int64_t longest_ns = 0, first_end_ns = INT64_MAX;
	bool unaligned = false;
	collectives->found.count = 0;
	for (const struct call *call = calls; count && call < calls + count; call++) {
		if (call->end_ns - call->begin_ns < last->end_ns - last->begin_ns)
			last = call;
		longest_ns = MAX(longest_ns, call->end_ns - call->begin_ns);
		first_end_ns = MIN(first_end_ns, call->end_ns);
		unaligned |= call->unaligned;
	}
	if (count < 2 || (unaligned && calls[count - 1].begin_ns - CLOCK_SKEW_NS > first_end_ns))
		return;
	int64_t transfer_ns = last->end_ns - last->begin_ns;
	for (const struct call *call = calls; call < calls + count; call++) {
		struct tally *tally = &collectives->tallies.items[call->tally];
		double *values = values_at(tally->process, call->host_ns);
		double waiting_ns = (double)(call->end_ns - call->begin_ns - transfer_ns);
		tally->sums.matched++;
		tally->sums.transfer_ns += (double)transfer_ns;
		tally->sums.waiting_ns += waiting_ns;
		tally->sums.arrived_last += call == last;
		values[STEP_WAITING] += waiting_ns;
		values[STEP_KEPT_WAITING] += call == last ? (double)(longest_ns - transfer_ns) : 0;
	}
}

int collectives_match(struct measure *measure, struct error *err)
{
	struct collectives *collectives = measure->collectives;
	uint64_t number = 1;
	struct sort_key key = {0};
	sorter_rewind(collectives->calls);
	for (const struct call *call; (call = sorter_next(collectives->calls));) {
		uint64_t *found_in =
			ARRAY_AT(&collectives->found_in, collectives->tallies.items[call->tally].member);
		/* A rank that comes twice is of another run. */
		if (key.major != call->record.key.major || key.minor != call->record.key.minor ||
		    *found_in == number) {
			settle(collectives);
			number++;
		}
		key = call->record.key;
		*found_in = number;
		*ARRAY_PUSH(&collectives->found) = *call;
	}
	settle(collectives);
	for (size_t i = 0; i < collectives->tallies.count; i++) {
		const struct tally *tally = &collectives->tallies.items[i];
		if (tally->sums.calls > 0)
			*ARRAY_PUSH(&tally->process->collectives) = tally->sums;
	}
	return sorter_result(collectives->calls, err);
}
