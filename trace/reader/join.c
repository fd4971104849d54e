/* Ties device activity to the call that caused it, and decides which of both belong to the window. */
#include "occupancy.h"
#include "reader.h"
#include "row.h"
#include "units.h"

enum {
	MAX_NAMESAKES = 256, /* calls that are held under one correlation */
	MAX_NAMESAKE_BYTES = 4 << 20,
};

/* A device's clock may run ahead of the host's. Little is allowed for when choosing among calls with one id,
 * which has then wrapped; much when there is no earlier call to choose. */
#define CLOSE_SKEW_NS (100 * NS_PER_US)
#define FAR_SKEW_NS (10 * NS_PER_S)

struct join {
	struct sorted_process *sorted;
	const struct call_range *range;
	uint64_t correlation;
	ARRAY(struct row *) calls; /* copies of those with that correlation, by time */
	size_t call_bytes;
};

static struct call_part *part_of(struct row *call)
{
	return (struct call_part *)(call + 1);
}

static bool in_window(const struct reader_process *process, int64_t time_ns)
{
	return (!process->has_begin || time_ns >= process->model.begin_ns) &&
	       (!process->has_end || time_ns <= process->model.end_ns);
}

static void *move_row(struct join *join, const struct row *row, struct sort_key key)
{
	void *part = row_add(join->sorted->rows, key, row->head, row_text(row).data, row_args(row));
	return memcpy(part, row_part(row), row_part_bytes(row->head.type));
}

static void release_call(struct join *join, const struct row *row)
{
	const struct call_part *part = row_part(row);
	if (!in_window(join->sorted->process, part->own.begin_ns))
		return;
	struct trace_call *call =
		&((struct call_part *)move_row(join, row, row_device_key(&part->own, 0)))->call;
	call->unfinished = (call->flags & TRACE_CALL_LAUNCHES) && call->correlation && call->activities == 0;
}

static void release_calls(struct join *join)
{
	for (size_t i = 0; i < join->calls.count; i++) {
		release_call(join, join->calls.items[i]);
		free(join->calls.items[i]);
	}
	join->calls.count = join->call_bytes = 0;
}

/* The runtime does its work through the driver, and both calls may be reported. The outer stands for both. */
static bool absorbs(struct row *outer_row, const struct row *inner_row)
{
	struct call_part *outer = part_of(outer_row);
	const struct call_part *inner = row_part(inner_row);
	if (outer_row->head.lane != inner_row->head.lane || (outer->call.flags & TRACE_CALL_DRIVER) ||
	    !(inner->call.flags & TRACE_CALL_DRIVER) || inner->own.begin_ns < outer->own.begin_ns ||
	    inner->own.end_ns > outer->own.end_ns)
		return false;
	outer->call.flags |= inner->call.flags & TRACE_CALL_LAUNCHES;
	return true;
}

static void add_call(struct join *join, const struct row *row)
{
	struct row **last = join->calls.count ? &join->calls.items[join->calls.count - 1] : NULL;
	if (last && absorbs(*last, row))
		return;
	if (join->correlation == 0 || join->calls.count == MAX_NAMESAKES ||
	    join->call_bytes > MAX_NAMESAKE_BYTES) {
		release_call(join, row);
		return;
	}
	struct row *copy = xmemdup(row, row->record.bytes);
	join->call_bytes += row->record.bytes;
	/* With equal begins, the inner call may come first. */
	if (last && absorbs(copy, *last)) {
		free(*last);
		*last = copy;
	} else {
		*ARRAY_PUSH(&join->calls) = copy;
	}
}

static struct call_part *find_call(const struct join *join, int64_t begin_ns)
{
	for (size_t i = join->calls.count; i-- > 0;) {
		struct call_part *call = part_of(join->calls.items[i]);
		if (call->own.begin_ns - begin_ns <= (i ? CLOSE_SKEW_NS : FAR_SKEW_NS))
			return call;
	}
	return NULL;
}

/* Ids are handed out in order, and may wrap at 32 bits. */
static bool id_precedes(uint64_t a, uint64_t b)
{
	return (int32_t)(uint32_t)(a - b) < 0;
}

/* Activity with no call was launched outside the window, or its call was lost. Its id tells which. */
static bool orphan_belongs(const struct join *join, const struct activity_part *part)
{
	const struct reader_process *process = join->sorted->process;
	const struct call_range *range = join->range;
	uint64_t id = part->activity.correlation;
	bool inside = in_window(process, part->own.begin_ns);
	if (process->trimmed)
		return true;
	if (!process->has_begin || !range->any || id == 0 || part->activity.type > TRACE_ACTIVITY_MEMSET)
		return inside;
	if (id_precedes(id, range->first_correlation))
		return inside && process->model.dropped > 0;
	return inside || (id_precedes(id, range->last_correlation) &&
	                  part->own.begin_ns > process->model.begin_ns && in_window(process, range->last_ns));
}

static bool precedes_calls(const struct join *join, uint64_t correlation)
{
	return correlation && join->range->any && id_precedes(correlation, join->range->first_correlation);
}

static void add_activity(struct join *join, const struct row *row)
{
	const struct reader_process *process = join->sorted->process;
	const struct activity_part *stored = row_part(row);
	struct call_part *call = find_call(join, stored->own.begin_ns);
	if (call ? !in_window(process, call->own.begin_ns) : !orphan_belongs(join, stored))
		return;
	struct sort_key key =
		call ? row_device_key(&call->own, ++call->call.activities) : row_device_key(&stored->own, 0);
	struct activity_part *part = move_row(join, row, key);
	part->parent_id = call ? call->own.id : 0;
	part->precedes_calls = !call && precedes_calls(join, join->correlation);
	if (call && part->activity.type <= TRACE_ACTIVITY_MEMSET)
		join->sorted->has_linked_work = true;
	uint32_t device = process->model.lanes.items[row->head.lane]->device;
	occupancy_estimate(&part->activity, trace_find_device(&process->model, device), row_args(row));
	join->sorted->has_activity = true;
}

int reader_join(struct sorted_process *sorted, struct sorter *device, const struct call_range *calls,
                struct error *err)
{
	struct join join = {.sorted = sorted, .range = calls};
	sorter_rewind(device);
	for (const struct row *row; (row = sorter_next(device));) {
		if (row->record.key.major != join.correlation)
			release_calls(&join);
		join.correlation = row->record.key.major;
		if (row->head.type == TRACE_EVENT_CALL)
			add_call(&join, row);
		else
			add_activity(&join, row);
	}
	release_calls(&join);
	free(join.calls.items);
	return sorter_result(device, err) ?: sorter_result(sorted->rows, err);
}
