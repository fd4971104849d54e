#include "nest.h"

#include "collective.h"
#include "intern.h"
#include "order.h"

/* Past these limits an event has no children, or shares the last side track. */
enum {
	MAX_OPEN = 8192, /* on a lane; as many as the daemon keeps open */
	FREE_ENDS = 8,
	MAX_ENDS = 1 << 18,
	MAX_HELD_BYTES = 16 << 20,
};

/* The first slots serve nearly all events, so they keep room for the usual arguments. */
enum {
	ROOMY_SLOTS = 256,
	ROOM_BYTES = 1024,
};

void nest_done(struct nest *nest)
{
	for (size_t i = 0; i < nest->lanes.count; i++) {
		struct lane_nest *lane = &nest->lanes.items[i];
		free(lane->holders.items);
		free(lane->crossed.items);
		free(lane->nested_ends.items);
		free(lane->busy_tracks.items);
		free(lane->free_tracks.items);
	}
	for (size_t i = 0; i < nest->all.count; i++) {
		free(nest->all.items[i]->copy);
		free(nest->all.items[i]->room);
		free(nest->all.items[i]);
	}
	free(nest->lanes.items);
	free(nest->all.items);
	free(nest->spare.items);
	free(nest->ended.items);
}

/* Whether a lane's list of ends may grow past `count`. Beyond a few each, all lanes share one allowance. */
static bool may_grow(struct nest *nest, size_t count, size_t capacity)
{
	if (count < MAX(capacity, FREE_ENDS))
		return true;
	if (count >= MAX_OPEN || nest->ends > MAX_ENDS)
		return false;
	nest->ends += count;
	return true;
}

/* The lowest side track that is free. */
static uint32_t find_track(struct nest *nest, struct lane_nest *lane, const struct trace_event *event)
{
	min_heap *busy = &lane->busy_tracks;
	while (busy->count && busy->items[0].key <= event->begin_ns) {
		size_t freed = heap_pop(busy).value;
		heap_push(&lane->free_tracks, (int64_t)freed, freed);
	}
	size_t track;
	if (lane->free_tracks.count)
		track = heap_pop(&lane->free_tracks).value;
	else if (may_grow(nest, busy->count, busy->capacity))
		track = busy->count + 1;
	else
		return busy->count;
	heap_push(busy, event->end_ns, track);
	return track;
}

static inline void place(struct nest *nest, struct lane_nest *lane, struct trace_event *event, bool aside)
{
	event->track = 0;
	if (event->begin_ns == event->end_ns)
		return;
	const int64_t *ends = lane->nested_ends.items;
	size_t depth = lane->nested_ends.count;
	while (depth && ends[depth - 1] <= event->begin_ns)
		depth--;
	lane->nested_ends.count = depth;
	if (aside || (depth && ends[depth - 1] < event->end_ns))
		event->track = find_track(nest, lane, event);
	else if (may_grow(nest, depth, lane->nested_ends.capacity))
		*ARRAY_PUSH(&lane->nested_ends) = event->end_ns;
}

void nest_place(struct nest *nest, struct trace_event *event, bool aside)
{
	place(nest, ARRAY_AT(&nest->lanes, event->lane->index), event, aside);
}

struct open_event *nest_take(struct nest *nest)
{
	if (nest->spare.count)
		return nest->spare.items[--nest->spare.count];
	struct open_event *taken = xcalloc(1, sizeof *taken);
	taken->event.slot = nest->all.count;
	if (nest->all.count < ROOMY_SLOTS)
		taken->room = xrealloc(NULL, ROOM_BYTES);
	*ARRAY_PUSH(&nest->all) = taken;
	return taken;
}

static size_t copied_bytes(const struct trace_event *event)
{
	if (event->pattern)
		return 0;
	return (event->name == TRACE_NAME_EXCESS ? event->text.size : 0) + event->args.size;
}

/* The row that the event points into is about to be replaced. */
static void copy_bytes(struct open_event *open)
{
	struct trace_event *event = &open->event;
	char *next = open->room;
	if (!next || copied_bytes(event) >= ROOM_BYTES)
		next = open->copy = xrealloc(NULL, copied_bytes(event) + 1);
	event->args.data = memcpy(next, event->args.data, event->args.size);
	if (event->name != TRACE_NAME_EXCESS)
		return;
	next += event->args.size;
	event->text.data = memcpy(next, event->text.data, event->text.size);
	next[event->text.size] = '\0';
}

static inline int leave(struct nest *nest, struct open_event *open)
{
	const struct trace_visitor *visitor = nest->visitor;
	int result = visitor->leave ? visitor->leave(visitor->context, &open->event) : 0;
	nest->held_bytes -= sizeof *open + copied_bytes(&open->event);
	if (open->copy) {
		free(open->copy);
		open->copy = NULL;
	}
	*ARRAY_PUSH(&nest->spare) = open;
	return result;
}

static inline bool holder_has_ended(const struct lane_nest *lane, int64_t before_ns)
{
	return lane->holders.count && lane->holders.items[lane->holders.count - 1]->event.end_ns < before_ns;
}

static int compare_newest_first(const void *left, const void *right)
{
	const struct open_event *const *a = left, *const *b = right;
	return COMPARE((*b)->serial, (*a)->serial);
}

static int leave_ended_with_crossed(struct nest *nest, struct lane_nest *lane, int64_t before_ns)
{
	nest->ended.count = 0;
	while (holder_has_ended(lane, before_ns))
		*ARRAY_PUSH(&nest->ended) = lane->holders.items[--lane->holders.count];
	while (heap_has_below(&lane->crossed, before_ns))
		*ARRAY_PUSH(&nest->ended) = nest->all.items[heap_pop(&lane->crossed).value];
	if (nest->ended.count > 1)
		qsort(nest->ended.items, nest->ended.count, sizeof *nest->ended.items, compare_newest_first);
	int result = 0;
	for (size_t i = 0; i < nest->ended.count && result == 0; i++)
		result = leave(nest, nest->ended.items[i]);
	return result;
}

/* Newest first, which puts children before their parents. */
static inline int leave_ended(struct nest *nest, struct lane_nest *lane, int64_t before_ns)
{
	if (heap_has_below(&lane->crossed, before_ns))
		return leave_ended_with_crossed(nest, lane, before_ns);
	int result = 0;
	while (result == 0 && holder_has_ended(lane, before_ns))
		result = leave(nest, lane->holders.items[--lane->holders.count]);
	return result;
}

/* A collective that crosses its neighbours runs beside them, and a step that does has its own clock. */
static bool can_be_parent(const struct trace_event *event)
{
	return event->track == 0 ||
	       (event->type != TRACE_EVENT_STEP && event->kind != TRACE_KIND_COMMUNICATION);
}

/* Returns how many of the lane's holders hold the event. */
static inline size_t find_parent(const struct lane_nest *lane, struct trace_event *event)
{
	size_t count = lane->holders.count;
	while (count && lane->holders.items[count - 1]->event.end_ns < event->end_ns)
		count--;
	const struct trace_event *parent = count ? &lane->holders.items[count - 1]->event : NULL;
	event->parent = parent;
	event->parent_id = parent ? parent->id : 0;
	event->depth = parent ? parent->depth + 1 : 0;
	return count;
}

static void add_crossed(struct lane_nest *lane, const struct open_event *open)
{
	heap_push(&lane->crossed, open->event.end_ns, open->event.slot);
}

/* The holders that end before the event does can be no parent any more: whatever one of them would hold, the
 * event holds too, and is further in. A call is left at once, so it changes nothing. */
static inline void keep_open(struct nest *nest, struct lane_nest *lane, struct open_event *open,
                             size_t holder_count)
{
	open->serial = ++nest->last_serial;
	if (open->event.type != TRACE_EVENT_CALL) {
		if (!can_be_parent(&open->event)) {
			add_crossed(lane, open);
			return;
		}
		while (lane->holders.count > holder_count)
			add_crossed(lane, lane->holders.items[--lane->holders.count]);
	}
	*ARRAY_PUSH(&lane->holders) = open;
}

/* From 2.15, PyTorch's NCCL backend gives its spans bare names, such as "all_reduce" or "send". They are told
 * from a user's spans by the operator that the backend opens around each. */
static void recognize_collective(struct trace_event *event)
{
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_USER &&
	    is_in_collective_operator(event))
		event->kind = TRACE_KIND_COMMUNICATION;
}

int nest_visit(struct nest *nest, struct open_event *taken, bool aside)
{
	struct trace_event *event = &taken->event;
	struct lane_nest *lane = ARRAY_AT(&nest->lanes, event->lane->index);
	/* With a coarse clock, a point or a call often falls on the very end of the span that it is in. */
	bool clings = event->begin_ns == event->end_ns && event->type >= TRACE_EVENT_CALL;
	int result = leave_ended(nest, lane, event->begin_ns + !clings);
	if (result != 0)
		return result;
	place(nest, lane, event, aside);
	size_t holder_count = find_parent(lane, event);
	recognize_collective(event);
	bool lasts = event->type <= TRACE_EVENT_CALL;
	bool has_room =
		lane->holders.count + lane->crossed.count < MAX_OPEN && nest->held_bytes < MAX_HELD_BYTES;
	bool stays = event->type == TRACE_EVENT_CALL || (lasts && has_room);
	if (stays && copied_bytes(event))
		copy_bytes(taken);
	if (nest->visitor->event && (result = nest->visitor->event(nest->visitor->context, event)) != 0)
		return result;
	if (!lasts) {
		*ARRAY_PUSH(&nest->spare) = taken;
		return 0;
	}
	nest->held_bytes += sizeof *taken + copied_bytes(event);
	if (!stays)
		return leave(nest, taken);
	keep_open(nest, lane, taken, holder_count);
	return 0;
}

int nest_leave_call(struct nest *nest, const struct trace_event *call)
{
	struct lane_nest *lane = &nest->lanes.items[call->lane->index];
	return leave(nest, lane->holders.items[--lane->holders.count]);
}

const struct open_event *nest_find_newest(const struct nest *nest, uint32_t lane_index,
                                          bool (*passes)(const struct trace_event *event))
{
	const struct lane_nest *lane = &nest->lanes.items[lane_index];
	const struct open_event *newest = NULL;
	for (size_t i = lane->holders.count; i-- > 0 && !newest;)
		if (passes(&lane->holders.items[i]->event))
			newest = lane->holders.items[i];
	ARRAY_EACH (entry, &lane->crossed) {
		const struct open_event *open = nest->all.items[entry->value];
		if ((!newest || open->serial > newest->serial) && passes(&open->event))
			newest = open;
	}
	return newest;
}

int nest_finish(struct nest *nest)
{
	int result = 0;
	for (size_t i = 0; i < nest->lanes.count && result == 0; i++)
		result = leave_ended(nest, &nest->lanes.items[i], INT64_MAX);
	return result;
}
