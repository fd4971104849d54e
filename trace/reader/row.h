/* A row is an event as it lies in a sorter: this header, its type's own part, the text of a name that has no
 * number, then its arguments. */
#pragma once

#include "sorter.h"
#include "trace.h"

struct row_head {
	uint32_t lane, name, text_bytes;
	uint8_t type, kind, state;
	bool aside; /* it crosses another event, and is the one to leave the lane */
};

struct row {
	struct sort_record record;
	struct row_head head;
};

struct step_part {
	uint64_t number, samples;
};

/* Calls and what follows from them are sorted under several keys in turn, so they carry their own times. */
struct device_part {
	uint64_t id;
	int64_t begin_ns, end_ns;
};

struct call_part {
	struct device_part own;
	struct trace_call call;
};

/* Also serves for an annotation, which leaves `activity` empty. */
struct activity_part {
	struct device_part own;
	uint64_t parent_id;
	int64_t step;
	bool of_step;
	bool precedes_calls; /* it has no call, and its correlation is older than that of every call */
	struct trace_activity activity;
};

static inline size_t row_part_bytes(enum trace_event_type type)
{
	static const uint16_t bytes[] = {
		[TRACE_EVENT_STEP] = sizeof(struct step_part),
		[TRACE_EVENT_CALL] = sizeof(struct call_part),
		[TRACE_EVENT_COUNTER] = sizeof(struct trace_sample),
		[TRACE_EVENT_SAMPLE] = sizeof(struct trace_sample),
		[TRACE_EVENT_MEMORY] = sizeof(struct trace_memory),
		[TRACE_EVENT_ACTIVITY] = sizeof(struct activity_part),
		[TRACE_EVENT_ANNOTATION] = sizeof(struct activity_part),
	};
	return bytes[type];
}

static inline const void *row_part(const struct row *row)
{
	return row + 1;
}

static inline struct trace_bytes row_text(const struct row *row)
{
	return (struct trace_bytes){(const char *)(row + 1) + row_part_bytes(row->head.type),
	                            row->head.text_bytes};
}

static inline struct trace_bytes row_args(const struct row *row)
{
	const char *args = row_text(row).data + row->head.text_bytes;
	return (struct trace_bytes){args, (const char *)row + row->record.bytes - args};
}

/* A span with a pattern has no arguments in its row. */
static inline uint32_t row_pattern(const struct row *row)
{
	return row->record.spare;
}

static inline void row_add_by_pattern(struct sorter *sorter, struct sort_key key, struct row_head head,
                                      uint32_t pattern)
{
	struct row *row = sorter_add(sorter, key, sizeof *row);
	row->record.spare = pattern;
	row->head = head;
}

/* Returns the row's own part, for the caller to fill in. */
static inline void *row_add(struct sorter *sorter, struct sort_key key, struct row_head head,
                            const char *text, struct trace_bytes args)
{
	size_t part_bytes = row_part_bytes(head.type);
	struct row *row = sorter_add(sorter, key, sizeof *row + part_bytes + head.text_bytes + args.size);
	row->head = head;
	char *part = (char *)(row + 1);
	if (head.text_bytes)
		memcpy(part + part_bytes, text, head.text_bytes);
	if (args.size)
		memcpy(part + part_bytes + head.text_bytes, args.data, args.size);
	return part;
}

/* Among rows with equal times, spans keep the file's order. Calls follow them, each with its activity. */
enum {
	ROW_FOLLOWER_BITS = 63 - TRACE_LOCAL_ID_BITS,
	ROW_MAX_FOLLOWER = (1 << ROW_FOLLOWER_BITS) - 1,
};

static inline struct sort_key row_key(int64_t begin_ns, int64_t end_ns, uint64_t id)
{
	return (struct sort_key){sort_from_signed(begin_ns), ~sort_from_signed(end_ns),
	                         TRACE_LOCAL_ID(id) << ROW_FOLLOWER_BITS};
}

/* `follower` is 0 for the call or activity itself, and counts a call's activities from 1. */
static inline struct sort_key row_device_key(const struct device_part *own, uint32_t follower)
{
	struct sort_key key = row_key(own->begin_ns, own->end_ns, own->id);
	key.tie |= UINT64_C(1) << 63 | MIN(follower, ROW_MAX_FOLLOWER);
	return key;
}

static inline int64_t row_begin_ns(const struct row *row)
{
	return sort_to_signed(row->record.key.major);
}

static inline int64_t row_end_ns(const struct row *row)
{
	return sort_to_signed(~row->record.key.minor);
}

static inline uint64_t row_local_id(const struct row *row)
{
	return TRACE_LOCAL_ID(row->record.key.tie >> ROW_FOLLOWER_BITS);
}
