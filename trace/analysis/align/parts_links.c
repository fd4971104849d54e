/* Finds the collectives that parts have in common, and from them the offsets between their clocks. */
#include <math.h>

#include "collective.h"
#include "intern.h"
#include "order.h"
#include "parts.h"
#include "roles.h"
#include "sorter.h"
#include "trace_args.h"
#include "traits.h"

enum {
	ORDINAL_BITS = 24,
	MAX_KINDS = 1 << 16,
	MAX_NAME_BYTES = 256,
	MAX_LINKS_PER_PART = 16, /* on average */
};

/* How a call is told from the others of its name and group. */
enum numbering {
	BY_SEQUENCE,
	BY_STEP,
	BY_ORDER, /* in an imported file with no steps, whose ranks began to record at one line of code */
};

/* Where the current process is in the calls of one name and group. */
struct counter {
	const struct trace_process *process;
	int64_t series;
	uint64_t ordinal;
};

struct call {
	struct sort_record record;
	uint32_t process;
	uint32_t unsure_group; /* if not 0, the call is there under two numberings, of which one counts */
	enum numbering numbering;
	bool may_only_launch; /* it stands for nothing if the process has communication kernels */
	int64_t begin_ns, end_ns;
};

struct process_facts {
	bool has_kernels, has_steps;
	uint64_t calls_by_order;
};

struct linker {
	struct trace *trace;
	struct traits traits;
	struct buffer key;
	struct intern_table kinds;
	ARRAY(struct counter) counters; /* by kind */
	struct intern_table unsure_groups;
	ARRAY(bool) drifts; /* by unsure group: sends or receives have moved its sequence numbers apart */
	struct sorter *calls;
	struct process_facts *facts; /* by process */
	const struct trace_process *process;
	bool step_is_whole;

	ARRAY(struct call) found; /* the calls under one key, by time */
	struct intern_table pairs;
	ARRAY(struct clock_link) links; /* by pair */
};

bool parts_is_rank(const struct trace_process *process)
{
	return process->rank >= 0 && !has_helper_role(process);
}

/* ---- Gathering ---- */

/* All jobs use the same names for their groups. */
static void pack_group(struct linker *linker, const struct collective *collective)
{
	linker->key.size = 0;
	trace_pack_launch(&linker->key, linker->process);
	pack_bytes(&linker->key, NULL, collective->key.group.data ?: "",
	           MIN(collective->key.group.size, MAX_NAME_BYTES));
}

static struct counter *counter_of(struct linker *linker, enum numbering numbering,
                                  const struct collective *collective)
{
	struct buffer *key = &linker->key;
	struct trace_bytes name =
		collective->key.name.size ? collective->key.name : collective->named_by->text;
	pack_group(linker, collective);
	pack_int(key, NULL, numbering);
	pack_bytes(key, NULL, name.data, MIN(name.size, MAX_NAME_BYTES));
	uint32_t kind;
	if (intern_find(&linker->kinds, key->data, key->size, &kind))
		return &linker->counters.items[kind];
	if (linker->counters.count == MAX_KINDS || !collective_waits_for_all(name))
		return NULL;
	return ARRAY_AT(&linker->counters, intern(&linker->kinds, key->data, key->size));
}

/* Returns the number of a group whose sequence numbers also count sends and receives, from 1, or else 0. */
static uint32_t unsure_group_of(struct linker *linker, const struct collective *collective)
{
	if (!collective->sequence_counts_sends || linker->unsure_groups.keys.count == MAX_KINDS)
		return 0;
	pack_group(linker, collective);
	return 1 + intern(&linker->unsure_groups, linker->key.data, linker->key.size);
}

static void add_call(struct linker *linker, const struct trace_event *event,
                     const struct collective *collective, enum numbering numbering)
{
	const struct trace_process *process = linker->process;
	if ((numbering == BY_STEP && !linker->step_is_whole) ||
	    (numbering == BY_ORDER && object_get(process->file->info, "capture")))
		return;
	struct counter *counter = counter_of(linker, numbering, collective);
	if (!counter)
		return;
	int64_t series = numbering == BY_SEQUENCE ? collective->key.sequence : event->step;
	bool repeats = counter->process == process && counter->series == series;
	*counter = (struct counter){process, series, repeats ? counter->ordinal + 1 : 0};
	linker->facts[process->index].calls_by_order += numbering == BY_ORDER;
	if (event->state != TRACE_WHOLE)
		return;
	struct sort_key key = {counter - linker->counters.items,
	                       ((uint64_t)series << ORDINAL_BITS) + counter->ordinal,
	                       sort_from_signed(event->end_ns)};
	struct call *call = sorter_add(linker->calls, key, sizeof *call);
	*call = (struct call){
		.record = call->record,
		.process = process->index,
		.unsure_group = unsure_group_of(linker, collective),
		.numbering = numbering,
		.may_only_launch =
			event->type == TRACE_EVENT_SPAN && !(collective->traits & TRAIT_HOST_BACKEND),
		.begin_ns = event->begin_ns,
		.end_ns = event->end_ns,
	};
}

static void add_event(struct linker *linker, const struct trace_event *event)
{
	struct collective collective = collective_of(event, &linker->traits);
	if (event->type == TRACE_EVENT_SPAN && collective_only_launches(&collective))
		return;
	if (collective.is_unmatchable) {
		uint32_t group = unsure_group_of(linker, &collective);
		*ARRAY_AT(&linker->drifts, group) = group != 0;
		return;
	}
	/* A batch does not say what it held, and a broadcast lets ranks leave early. */
	if (collective.traits & TRAIT_BATCH)
		return;
	/* Whether a sequence number can be trusted may show only on another rank, so keep both ways. */
	if (collective.key.sequence >= 0)
		add_call(linker, event, &collective, BY_SEQUENCE);
	if (collective.key.sequence < 0 || collective.sequence_counts_sends)
		add_call(linker, event, &collective, event->step == TRACE_NO_STEP ? BY_ORDER : BY_STEP);
}

static int visit(void *context, const struct trace_event *event)
{
	struct linker *linker = context;
	struct process_facts *facts = &linker->facts[linker->process->index];
	if (event->type == TRACE_EVENT_STEP) {
		facts->has_steps = true;
		linker->step_is_whole = event->state == TRACE_WHOLE;
	}
	if (event->kind != TRACE_KIND_COMMUNICATION)
		return 0;
	facts->has_kernels |= event->type == TRACE_EVENT_ACTIVITY;
	if (event->type == TRACE_EVENT_ACTIVITY || event->type == TRACE_EVENT_SPAN)
		add_event(linker, event);
	return 0;
}

/* ---- Matching ---- */

static const struct trace_process *process_of(const struct linker *linker, const struct call *call)
{
	return linker->trace->processes.items[call->process];
}

static bool counts(struct linker *linker, const struct call *call)
{
	const struct process_facts *facts = &linker->facts[call->process];
	if (call->may_only_launch && facts->has_kernels)
		return false;
	if (call->numbering == BY_ORDER && facts->has_steps)
		return false;
	if (!call->unsure_group)
		return true;
	bool drifts = *ARRAY_AT(&linker->drifts, call->unsure_group);
	return drifts == (call->numbering != BY_SEQUENCE);
}

/* Order tells calls apart only between ranks that made equally many. */
static bool are_comparable(const struct linker *linker, const struct call *a, const struct call *b)
{
	return a->numbering != BY_ORDER ||
	       linker->facts[a->process].calls_by_order == linker->facts[b->process].calls_by_order;
}

static int compare_by_part(const void *left, const void *right, void *linker)
{
	uint32_t a = process_of(linker, left)->file->index, b = process_of(linker, right)->file->index;
	return COMPARE(a, b);
}

/* Leaves one call for each part, and returns how many. It has the part's lowest rank. */
static size_t join_by_part(struct linker *linker, struct call *calls, size_t count)
{
	qsort_r(calls, count, sizeof *calls, compare_by_part, linker);
	size_t kept = 1;
	for (const struct call *call = calls + 1; call < calls + count; call++) {
		struct call *joined = &calls[kept - 1];
		if (compare_by_part(joined, call, linker) != 0) {
			calls[kept++] = *call;
			continue;
		}
		joined->process = MIN(joined->process, call->process);
		joined->begin_ns = MAX(joined->begin_ns, call->begin_ns);
		joined->end_ns = MIN(joined->end_ns, call->end_ns);
	}
	return kept;
}

static float duration_ns(const struct call *call)
{
	return (float)MAX(call->end_ns - call->begin_ns, 0);
}

/* Links the part with the lowest rank to each of the others. */
static void add_collective(struct linker *linker, struct call *calls, size_t count)
{
	count = join_by_part(linker, calls, count);
	const struct call *hub = calls;
	float quickest_ns = INFINITY;
	for (const struct call *call = calls; call < calls + count; call++) {
		hub = call->process < hub->process ? call : hub;
		quickest_ns = fminf(quickest_ns, duration_ns(call));
	}
	for (const struct call *call = calls; call < calls + count; call++) {
		uint32_t pair[] = {process_of(linker, hub)->file->index,
		                   process_of(linker, call)->file->index};
		uint32_t link;
		if (call == hub || !are_comparable(linker, hub, call) ||
		    (linker->links.count >= MAX_LINKS_PER_PART * linker->trace->files.count &&
		     !intern_find(&linker->pairs, pair, sizeof pair, &link)))
			continue;
		clock_link_add(ARRAY_AT(&linker->links, intern(&linker->pairs, pair, sizeof pair)),
		               (struct clock_sample){(double)(hub->end_ns - call->end_ns), duration_ns(hub),
		                                     duration_ns(call), quickest_ns});
	}
}

/* The index of the call after the longest pause between `from` and `to`. */
static size_t after_longest_pause(const struct call *calls, size_t from, size_t to)
{
	size_t found = to;
	for (size_t i = from + 1; i < to; i++)
		if (calls[i].end_ns - calls[i - 1].end_ns > calls[found].end_ns - calls[found - 1].end_ns)
			found = i;
	return found;
}

/* Runs of a program repeat their keys. A rank that returns as another process shows that one has begun. */
static void add_runs(struct linker *linker)
{
	struct call *calls = linker->found.items;
	size_t count = linker->found.count, first = 0;
	struct intern_table ranks = {0};
	AUTO_FREE size_t *seen_at = xcalloc(count + 1, sizeof *seen_at); /* counts from 1 */
	for (size_t i = 0; i < count; i++) {
		const struct trace_process *process = process_of(linker, &calls[i]);
		size_t *seen = &seen_at[intern(&ranks, &process->rank, sizeof process->rank)];
		if (*seen > first && !trace_same_process(process_of(linker, &calls[*seen - 1]), process)) {
			size_t next = after_longest_pause(calls, *seen - 1, i);
			add_collective(linker, calls + first, next - first);
			first = next;
		}
		*seen = i + 1;
	}
	if (count)
		add_collective(linker, calls + first, count - first);
	intern_done(&ranks);
	linker->found.count = 0;
}

static int match_calls(struct linker *linker, struct error *err)
{
	struct sort_key key = {0};
	sorter_rewind(linker->calls);
	for (const struct call *call; (call = sorter_next(linker->calls)); key = call->record.key) {
		if (key.major != call->record.key.major || key.minor != call->record.key.minor)
			add_runs(linker);
		if (counts(linker, call))
			*ARRAY_PUSH(&linker->found) = *call;
	}
	add_runs(linker);
	return sorter_result(linker->calls, err);
}

static void list_links(struct linker *linker, part_links *links)
{
	for (size_t i = 0; i < linker->links.count; i++) {
		uint32_t pair[2];
		memcpy(pair, linker->pairs.keys.items[i].data, sizeof pair);
		const struct trace_file *part = linker->trace->files.items[pair[1]];
		struct clock_link *link = &linker->links.items[i];
		struct clock_offset offset = clock_link_offset(link, (double)(part->end_ns - part->begin_ns));
		if (!isnan(offset.ns))
			*ARRAY_PUSH(links) = (struct part_link){pair[0], pair[1], link->collectives, offset};
		free(link->samples.items);
	}
}

int parts_find_links(struct trace *trace, part_links *links, struct error *err)
{
	struct linker linker = {.trace = trace,
	                        .calls = sorter_new(SORTER_DEFAULT_BYTES),
	                        .facts = xcalloc(trace->processes.count + 1, sizeof *linker.facts)};
	struct trace_visitor visitor = {.order = TRACE_BY_LAUNCH, .context = &linker, .event = visit};
	int result = 0;
	ARRAY_EACH (process, &trace->processes)
		if (parts_is_rank(*process))
			trace_read_ahead(trace, *process);
	for (size_t i = 0; i < trace->processes.count && result == 0; i++)
		if (parts_is_rank(linker.process = trace->processes.items[i]))
			result = trace_walk_process(trace, linker.process, &visitor, err);
	trace_stop_reading_ahead(trace);
	result = result ?: match_calls(&linker, err);
	list_links(&linker, links);
	sorter_free(linker.calls);
	buffer_done(&linker.key);
	intern_done(&linker.kinds);
	intern_done(&linker.pairs);
	intern_done(&linker.unsure_groups);
	free(linker.drifts.items);
	free(linker.traits.by_name.items);
	free(linker.counters.items);
	free(linker.facts);
	free(linker.found.items);
	free(linker.links.items);
	return result;
}
