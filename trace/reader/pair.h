/* The state in which the records of one process become rows. */
#pragma once

#include "decoder.h"
#include "deque.h"
#include "reader.h"
#include "row.h"

struct open_span {
	struct row_head head;
	int64_t begin_ns;
	uint64_t id;
	uint32_t pattern; /* if not 0, this has its arguments */
	char *copy;       /* its text, then any other arguments */
	size_t args_bytes;
};

/* What the samples of a thread say about its name. */
struct sampled_name {
	struct trace_bytes of_kernel;
	const struct trace_frame *target; /* the Python function that it was started to run */
	uint64_t looks;                   /* at stacks, for that function */
};

struct pairing {
	struct trace_reader *reader;
	struct reader_process *process;
	struct trace_clock *clock;
	struct sorter *rows, *device;
	struct patterns patterns;
	ARRAY(struct deque) open; /* the open spans of each stored lane, oldest first */
	struct deque *lane_open;  /* NULL until the block selects a lane */
	struct deque spare;       /* spans that have ended, to be used again */
	uint32_t lane;
	size_t open_bytes;
	uint64_t last_id;
	int64_t first_ns, last_ns;
	struct call_range calls;
	ARRAY(struct sampled_name) sampled_names; /* of threads, by lane */
	bool met_unknown;                         /* records of a later release */
};

static inline struct trace_bytes record_args(const struct trace_record *record)
{
	return (struct trace_bytes){record->args, record->args_bytes};
}

static inline struct row_head pairing_head(struct pairing *pairing, const struct trace_record *record,
                                           enum trace_event_type type)
{
	struct row_head head = {.lane = pairing->lane, .type = type};
	if (type == TRACE_EVENT_SPAN && record->kind < TRACE_KIND_COUNT)
		head.kind = record->kind;
	if (record->name && record->name <= pairing->process->names.count) {
		head.name = pairing->process->names.items[record->name - 1];
	} else if (record->text_bytes) {
		head.name = reader_inline_name(pairing->reader, record->text, record->text_bytes);
		head.text_bytes = head.name == TRACE_NAME_EXCESS ? record->text_bytes : 0;
	} else if (record->name) {
		head.name = reader_name(pairing->reader, "(unknown name)", strlen("(unknown name)"));
	}
	if (type == TRACE_EVENT_SPAN && head.kind == TRACE_KIND_USER)
		head.kind = reader_user_span_kind(pairing->reader, head.name);
	return head;
}

static inline void pairing_note_times(struct pairing *pairing, int64_t begin_ns, int64_t end_ns)
{
	pairing->first_ns = MIN(pairing->first_ns, begin_ns);
	pairing->last_ns = MAX(pairing->last_ns, end_ns);
}

static inline void pairing_skip_unknown(struct pairing *pairing)
{
	if (!pairing->met_unknown)
		reader_warn(
			pairing->reader, pairing->process->file,
			"it has records of a kind that this profd does not know, which were left out; upgrade profd");
	pairing->met_unknown = true;
}

void pairing_add_counter(struct pairing *pairing, const struct trace_record *record);
void pairing_add_sample(struct pairing *pairing, const struct trace_record *record);

/* A thread that has no name of its own gets the one that its samples give. */
void pairing_name_threads(struct pairing *pairing);

/* Both add to `device`, for the join. */
void pairing_add_call(struct pairing *pairing, const struct trace_record *record);
void pairing_add_activity(struct pairing *pairing, const struct trace_record *record);
