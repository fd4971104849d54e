/* Turns sorted rows into events, and hands them to a visitor. */
#include <errno.h>

#include "collective_key.h"
#include "launch_delay.h"
#include "nest.h"
#include "reader.h"
#include "row.h"

enum {
	ROWS_PER_REPORT = 1 << 16
};

#define STREAMS_SORTED_SHARE 0.4

struct walk {
	struct trace_reader *reader;
	const struct trace_process *process;
	const struct trace_visitor *visitor;
	uint64_t id_base;
	struct nest nest;
	int64_t step, step_end_ns;
	const struct trace_event *call; /* the last event on a thread, if it was a call */
	struct buffer args;
};

static inline void fill_event(struct walk *walk, const struct row *row, struct trace_event *event)
{
	const struct interned *name = &walk->reader->names.keys.items[row->head.name];
	event->type = row->head.type;
	event->kind = row->head.kind;
	event->state = row->head.state;
	event->name = row->head.name;
	event->text = row->head.text_bytes ? row_text(row) : (struct trace_bytes){name->data, name->size};
	event->lane = walk->process->lanes.items[row->head.lane];
	event->begin_ns = row_begin_ns(row);
	event->end_ns = row_end_ns(row);
	event->id = walk->id_base | row_local_id(row);
	event->pattern = row_pattern(row);
	event->args =
		event->pattern ? pattern_args(&walk->reader->sorted.patterns, event->pattern) : row_args(row);
	event->step = event->begin_ns < walk->step_end_ns ? walk->step : TRACE_NO_STEP;
}

static int end_call(struct walk *walk)
{
	const struct trace_event *call = walk->call;
	walk->call = NULL;
	return call ? nest_leave_call(&walk->nest, call) : 0;
}

static inline int visit_on_thread(struct walk *walk, const struct row *row)
{
	int result = end_call(walk);
	if (result != 0)
		return result;
	struct open_event *taken = nest_take(&walk->nest);
	struct trace_event *event = &taken->event;
	fill_event(walk, row, event);
	if (event->type == TRACE_EVENT_STEP) {
		const struct step_part *step = row_part(row);
		event->step = walk->step = (int64_t)MIN(step->number, INT64_MAX);
		event->samples = step->samples;
		walk->step_end_ns = event->end_ns;
	} else if (event->type == TRACE_EVENT_CALL) {
		event->call = ((const struct call_part *)row_part(row))->call;
		walk->call = event;
	} else if (is_observation(event)) {
		memcpy(&event->sample, row_part(row), sizeof event->sample);
	} else if (event->type == TRACE_EVENT_MEMORY) {
		event->memory = *(const struct trace_memory *)row_part(row);
	}
	return nest_visit(&walk->nest, taken, row->head.aside);
}

static bool is_annotation(const struct trace_event *event)
{
	return event->kind != TRACE_KIND_OPERATOR && event->kind != TRACE_KIND_FUNCTION &&
	       event->kind != TRACE_KIND_MODULE;
}

static struct trace_launch launch_of(const struct trace_event *call)
{
	struct trace_launch launch = {
		.call_id = call->id,
		.lane = call->lane->index,
		.begin_ns = call->begin_ns,
		.end_ns = launch_end_ns(call),
		.track = call->track,
	};
	for (const struct trace_event *outer = call->parent; outer && !(launch.operator_id && launch.span_id);
	     outer = outer->parent) {
		if (!launch.operator_id && outer->kind == TRACE_KIND_OPERATOR) {
			launch.operator_id = outer->id;
			launch.operator_name = outer->name;
		}
		if (!launch.span_id && is_annotation(outer))
			launch.span_id = outer->id;
	}
	return launch;
}

/* Gives the kernel those of the collective's size and key that it lacks. */
static void inherit_args(struct walk *walk, struct trace_event *kernel, struct trace_bytes collective)
{
	walk->args.size = 0;
	for (const char *const *key = collective_args; *key; key++) {
		struct trace_bytes value = trace_arg_packed(collective, *key);
		if (value.size && !trace_arg_packed(kernel->args, *key).size) {
			pack_text(&walk->args, NULL, *key);
			buffer_add(&walk->args, value.data, value.size);
		}
	}
	buffer_add(&walk->args, kernel->args.data, kernel->args.size);
	if (walk->args.size)
		kernel->args = (struct trace_bytes){walk->args.data, walk->args.size};
}

static bool communicates(const struct trace_event *span)
{
	return span->kind == TRACE_KIND_COMMUNICATION;
}

static bool describes_collective(const struct trace_event *span)
{
	return args_describe_collective(span->args);
}

/* A collective often outlasts the operator that began it, so it need not be among the call's ancestors. In
 * PyTorch's own traces the arguments are on an operator around it. */
static void find_collective(struct walk *walk, struct trace_event *kernel, struct trace_launch *launch)
{
	const struct open_event *collective = nest_find_newest(&walk->nest, launch->lane, communicates);
	const struct open_event *described =
		nest_find_newest(&walk->nest, launch->lane, describes_collective);
	if (described && (!collective || described->serial > collective->serial))
		collective = described;
	if (collective)
		launch->collective_id = collective->event.id;
	if (described)
		inherit_args(walk, kernel, described->event.args);
}

static int visit_on_stream(struct walk *walk, const struct row *row)
{
	const struct activity_part *part = row_part(row);
	struct trace_activity activity = part->activity;
	struct open_event *taken = nest_take(&walk->nest);
	struct trace_event event = {.slot = taken->event.slot, .activity = &activity};
	fill_event(walk, row, &event);
	event.id = walk->id_base | part->own.id;
	event.begin_ns = part->own.begin_ns;
	event.end_ns = part->own.end_ns;
	event.parent_id = part->parent_id ? walk->id_base | part->parent_id : 0;
	if (event.type == TRACE_EVENT_ANNOTATION)
		event.of_step = part->of_step;
	if (walk->visitor->order != TRACE_BY_LAUNCH) {
		event.step = part->step;
		nest_place(&walk->nest, &event, false);
	} else if (part->parent_id && walk->call) {
		event.parent = walk->call;
		event.depth = walk->call->depth + 1;
		activity.launch = launch_of(walk->call);
		if (event.kind == TRACE_KIND_COMMUNICATION)
			find_collective(walk, &event, &activity.launch);
	} else if (part->precedes_calls && walk->reader->sorted.has_linked_work) {
		/* Launches were recorded, so one that is older than them all came before the trace. */
		event.step = TRACE_NO_STEP;
		activity.precedes_trace = true;
	}
	*ARRAY_PUSH(&walk->nest.spare) = taken;
	return walk->visitor->event ? walk->visitor->event(walk->visitor->context, &event) : 0;
}

/* Steps and calls are never skipped, as later events refer to them. */
static inline bool is_skipped(const struct row *row, int64_t from_ns)
{
	if (row_end_ns(row) >= from_ns)
		return false;
	return row->head.type == TRACE_EVENT_SPAN || row->head.type == TRACE_EVENT_MEMORY;
}

static const struct row *first_row(struct sorter *sorter, uint64_t *total)
{
	if (!sorter)
		return NULL;
	sorter_rewind(sorter);
	*total += sorter_count(sorter);
	return sorter_next(sorter);
}

int reader_walk_sorted(struct trace_reader *reader, const struct trace_visitor *visitor, double from_share,
                       double to_share, struct error *err)
{
	const struct sorted_process *sorted = &reader->sorted;
	struct walk walk = {
		.reader = reader,
		.process = &sorted->process->model,
		.visitor = visitor,
		.id_base = (uint64_t)sorted->process->model.index << TRACE_LOCAL_ID_BITS,
		.nest.visitor = visitor,
		.step_end_ns = INT64_MIN,
	};
	bool by_launch = visitor->order == TRACE_BY_LAUNCH;
	int64_t from_ns = visitor->from_ns ? *visitor->from_ns : INT64_MIN;
	uint64_t total = 0;
	const struct row *row =
		first_row(visitor->order == TRACE_STREAMS_BY_TIME ? NULL : sorted->rows, &total);
	const struct row *stream_row = first_row(by_launch ? NULL : sorted->streams, &total);
	int result = 0;
	for (uint64_t done = 1; (row || stream_row) && result == 0; done++) {
		if (!row || (stream_row && row_begin_ns(stream_row) < row_begin_ns(row))) {
			result = visit_on_stream(&walk, stream_row);
			stream_row = sorter_next(sorted->streams);
		} else {
			if (row->head.type == TRACE_EVENT_ACTIVITY)
				result = by_launch ? visit_on_stream(&walk, row) : 0;
			else if (!is_skipped(row, from_ns))
				result = visit_on_thread(&walk, row);
			row = sorter_next(sorted->rows);
		}
		if (done % ROWS_PER_REPORT == 0 && result == 0)
			result = reader_report(reader, sorted->process,
			                       from_share + (to_share - from_share) * (double)done /
			                                            (double)total);
	}
	result = result ?: sorter_result(sorted->rows, err);
	if (result == 0 && sorted->streams)
		result = sorter_result(sorted->streams, err);
	result = result ?: end_call(&walk) ?: nest_finish(&walk.nest);
	nest_done(&walk.nest);
	buffer_done(&walk.args);
	return result;
}

static int walk_process(struct trace_reader *reader, struct reader_process *process,
                        const struct trace_visitor *visitor, struct error *err)
{
	int result = reader_make_sorted(reader, process, err);
	double share = READER_SORTED_SHARE;
	if (result == 0 && visitor->order != TRACE_BY_LAUNCH && reader->sorted.has_activity &&
	    !reader->sorted.streams) {
		result = reader_sort_streams(reader, share, STREAMS_SORTED_SHARE, err);
		share = STREAMS_SORTED_SHARE;
	}
	if (result == 0 && visitor->process_begin)
		result = visitor->process_begin(visitor->context, &process->model);
	result = result ?: reader_walk_sorted(reader, visitor, share, 1, err);
	if (result == 0 && visitor->process_end)
		result = visitor->process_end(visitor->context, &process->model);
	return result ?: reader_report(reader, process, 1);
}

int trace_walk_process(struct trace *trace, const struct trace_process *process,
                       const struct trace_visitor *visitor, struct error *err)
{
	struct trace_reader *reader = trace->reader;
	if (reader->walking)
		return error_set(err, EBUSY, "a trace cannot be walked from inside a walk");
	reader->walking = true;
	int result = walk_process(reader, (struct reader_process *)trace->processes.items[process->index],
	                          visitor, err);
	reader->walking = false;
	return result;
}

int trace_walk(struct trace *trace, const struct trace_visitor *visitor, struct error *err)
{
	int result = 0;
	ARRAY_EACH (process, &trace->processes)
		trace_read_ahead(trace, *process);
	for (size_t i = 0; i < trace->processes.count && result == 0; i++)
		result = trace_walk_process(trace, trace->processes.items[i], visitor, err);
	trace_stop_reading_ahead(trace);
	return result;
}
