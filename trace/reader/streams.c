/* Walks a process in launch order, to sort its activity by device time with what is known of each launch, and
 * to draw each span over the work that it launched. */
#include "reader.h"
#include "row.h"

enum {
	MAX_EXTENTS = 256 /* streams that one span is drawn on */
};

struct extent {
	uint32_t lane;
	int64_t begin_ns, end_ns;
};

typedef ARRAY(struct extent) extents;

struct streams {
	struct sorter *rows;
	uint64_t last_id;
	ARRAY(extents) by_slot;
};

static struct activity_part *add_row(struct streams *streams, struct sort_key key,
                                     const struct trace_event *event, enum trace_event_type type,
                                     uint32_t lane)
{
	struct row_head head = {
		.lane = lane,
		.name = event->name,
		.text_bytes = event->name == TRACE_NAME_EXCESS ? event->text.size : 0,
		.type = type,
		.kind = event->kind,
	};
	struct trace_bytes args = type == TRACE_EVENT_ACTIVITY ? event->args : (struct trace_bytes){0};
	struct activity_part *part = row_add(streams->rows, key, head, event->text.data, args);
	memset(part, 0, sizeof *part);
	part->step = event->step;
	return part;
}

static void extend(extents *list, const struct trace_event *work)
{
	for (size_t i = 0; i < list->count; i++) {
		struct extent *extent = &list->items[i];
		if (extent->lane == work->lane->index) {
			extent->begin_ns = MIN(extent->begin_ns, work->begin_ns);
			extent->end_ns = MAX(extent->end_ns, work->end_ns);
			return;
		}
	}
	if (list->count < MAX_EXTENTS)
		*ARRAY_PUSH(list) = (struct extent){work->lane->index, work->begin_ns, work->end_ns};
}

static int add_activity(void *context, const struct trace_event *event)
{
	struct streams *streams = context;
	if (event->type != TRACE_EVENT_ACTIVITY)
		return 0;
	struct device_part own = {TRACE_LOCAL_ID(event->id), event->begin_ns, event->end_ns};
	struct activity_part *part =
		add_row(streams, row_device_key(&own, 0), event, event->type, event->lane->index);
	part->own = own;
	part->parent_id = TRACE_LOCAL_ID(event->parent_id);
	part->activity = *event->activity;

	const struct trace_event *span = event->parent;
	while (span && span->id != event->activity->launch.span_id)
		span = span->parent;
	if (span && event->activity->type <= TRACE_ACTIVITY_MEMSET)
		extend(ARRAY_AT(&streams->by_slot, span->slot), event);
	return 0;
}

static int add_annotations(void *context, const struct trace_event *span)
{
	struct streams *streams = context;
	extents *list = ARRAY_AT(&streams->by_slot, span->slot);
	for (size_t i = 0; i < list->count; i++) {
		const struct extent *extent = &list->items[i];
		struct device_part own = {++streams->last_id, extent->begin_ns, extent->end_ns};
		struct activity_part *part = add_row(streams, row_key(own.begin_ns, own.end_ns, own.id), span,
		                                     TRACE_EVENT_ANNOTATION, extent->lane);
		part->own = own;
		part->parent_id = TRACE_LOCAL_ID(span->id);
		part->of_step = span->type == TRACE_EVENT_STEP;
	}
	list->count = 0;
	return 0;
}

int reader_sort_streams(struct trace_reader *reader, double from_share, double to_share, struct error *err)
{
	struct streams streams = {.rows = sorter_new(SORTER_DEFAULT_BYTES),
	                          .last_id = reader->sorted.last_id};
	struct trace_visitor visitor = {.order = TRACE_BY_LAUNCH,
	                                .context = &streams,
	                                .event = add_activity,
	                                .leave = add_annotations};
	int result = reader_walk_sorted(reader, &visitor, from_share, to_share, err);
	for (size_t i = 0; i < streams.by_slot.count; i++)
		free(streams.by_slot.items[i].items);
	free(streams.by_slot.items);
	if (result == 0)
		reader->sorted.streams = streams.rows;
	else
		sorter_free(streams.rows);
	return result;
}
