/* Reads one process's records, pairs begins with ends, and hands each whole event to a sorter as a row. */
#include <errno.h>
#include <fcntl.h>

#include "demangle.h"
#include "files.h"
#include "pair.h"
#include "turn.h"

enum {
	MAX_OPEN_BYTES = 16 << 20
};

static enum trace_span_state known_state(uint64_t stored)
{
	return stored <= TRACE_UNFINISHED ? stored : TRACE_CUT;
}

/* Cuts a span or a step at the start of the window, and gives its key. False if it was over by then. */
static inline bool place_in_window(struct pairing *pairing, struct open_span *span, int64_t end_ns,
                                   struct sort_key *ret_key)
{
	const struct reader_process *process = pairing->process;
	if (process->has_begin && span->begin_ns < process->model.begin_ns) {
		if (end_ns <= process->model.begin_ns)
			return false;
		span->begin_ns = process->model.begin_ns;
		span->head.state = MAX(span->head.state, TRACE_CUT);
	}
	end_ns = MAX(end_ns, span->begin_ns);
	pairing_note_times(pairing, span->begin_ns, end_ns);
	*ret_key = row_key(span->begin_ns, end_ns, span->id);
	return true;
}

static inline void add_span_row(struct pairing *pairing, struct open_span *span, int64_t end_ns,
                                const char *text, struct trace_bytes args)
{
	struct sort_key key;
	if (!place_in_window(pairing, span, end_ns, &key))
		return;
	if (span->pattern)
		row_add_by_pattern(pairing->rows, key, span->head, span->pattern);
	else
		row_add(pairing->rows, key, span->head, text, args);
}

/* The arguments of other spans seldom repeat: a collective has its number, for one. */
static inline uint32_t find_pattern(struct pairing *pairing, struct row_head head,
                                    const struct trace_record *record)
{
	if (!record->args_bytes || head.kind != TRACE_KIND_OPERATOR)
		return 0;
	return patterns_add(&pairing->patterns, head.name, record_args(record));
}

static size_t open_span_bytes(const struct open_span *span)
{
	return 2 * sizeof *span + span->head.text_bytes + span->args_bytes;
}

static inline void close_span(struct pairing *pairing, struct open_span *span, int64_t end_ns)
{
	const char *text = span->copy ?: "";
	struct trace_bytes args = {text + span->head.text_bytes, span->args_bytes};
	add_span_row(pairing, span, end_ns, text, args);
	pairing->open_bytes -= open_span_bytes(span);
	if (span->copy)
		free(span->copy);
	deque_push(&pairing->spare, (union deque_item){span});
}

static void close_all(struct pairing *pairing, enum trace_span_state state)
{
	const struct reader_process *process = pairing->process;
	int64_t end_ns =
		process->has_end ? process->model.end_ns : MAX(process->model.end_ns, pairing->last_ns);
	for (size_t i = 0; i < pairing->open.count; i++) {
		struct deque *open = &pairing->open.items[i];
		for (size_t j = 0; j < open->count; j++) {
			struct open_span *span = open->items[j].pointer;
			span->head.state = state;
			close_span(pairing, span, end_ns);
		}
		deque_done(open);
	}
	for (size_t i = 0; i < pairing->spare.count; i++)
		free(pairing->spare.items[i].pointer);
	deque_done(&pairing->spare);
}

static void keep_args(struct open_span *span, struct trace_bytes args)
{
	size_t held = span->head.text_bytes + span->args_bytes;
	span->copy = xrealloc(span->copy, held + args.size);
	memcpy(span->copy + held, args.data, args.size);
	span->args_bytes += args.size;
}

static void add_args_at_end(struct pairing *pairing, struct open_span *span, struct trace_bytes args)
{
	size_t before = span->args_bytes;
	if (span->pattern)
		keep_args(span, pattern_args(&pairing->patterns, span->pattern));
	span->pattern = 0;
	keep_args(span, args);
	pairing->open_bytes += span->args_bytes - before;
}

static inline void add_begin(struct pairing *pairing, const struct trace_record *record)
{
	if (pairing->open_bytes > MAX_OPEN_BYTES) {
		reader_warn(
			pairing->reader, pairing->process->file,
			"too many spans were open at once, so some are shown as unfinished; end every span that you begin");
		close_all(pairing, TRACE_UNFINISHED);
	}
	struct deque *spare = &pairing->spare;
	struct open_span *span =
		spare->count ? spare->items[--spare->count].pointer : xcalloc(1, sizeof *span);
	deque_push(pairing->lane_open, (union deque_item){span});
	span->copy = NULL;
	span->args_bytes = 0;
	span->head = pairing_head(pairing, record, TRACE_EVENT_SPAN);
	span->begin_ns = reader_unix_ns(pairing->process, record->time);
	span->id = ++pairing->last_id;
	if (span->head.text_bytes)
		span->copy = xmemdup(record->text, record->text_bytes);
	span->pattern = find_pattern(pairing, span->head, record);
	if (record->args_bytes && !span->pattern)
		keep_args(span, record_args(record));
	pairing->open_bytes += open_span_bytes(span);
}

/* Of two spans that cross, the one less bound to its thread leaves the lane: a collective runs in the
 * background, and a frame ends inside the span that its function opened. Of equals, the later does. */
static int hold_on_lane(const struct open_span *span)
{
	return span->head.kind == TRACE_KIND_COMMUNICATION ? 0
	       : span->head.kind == TRACE_KIND_FUNCTION    ? 1
	                                                   : 2;
}

static inline void add_end(struct pairing *pairing, const struct trace_record *record)
{
	struct deque *open = pairing->lane_open;
	uint64_t skipped = record_field(record, 0);
	if (skipped >= open->count)
		return;
	size_t index = open->count - 1 - skipped;
	struct open_span *span = open->items[index].pointer;
	for (size_t i = index + 1; i < open->count && hold_on_lane(span) < 2 && !span->head.aside; i++)
		span->head.aside = hold_on_lane(span) < hold_on_lane(open->items[i].pointer);
	/* Writing a byte of the head would stall the copy of it that follows. */
	if (record_field(record, 1) != TRACE_WHOLE)
		span->head.state = known_state(record_field(record, 1));
	if (record->args_bytes)
		add_args_at_end(pairing, span, record_args(record));
	close_span(pairing, span, reader_unix_ns(pairing->process, record->time));
	deque_remove(open, index);
}

static void add_span(struct pairing *pairing, const struct trace_record *record)
{
	struct open_span span = {.head = pairing_head(pairing, record, TRACE_EVENT_SPAN),
	                         .begin_ns = reader_unix_ns(pairing->process, record->time),
	                         .id = ++pairing->last_id};
	span.head.state = known_state(record_field(record, 1));
	span.head.aside = record_field(record, 2) != 0;
	span.pattern = find_pattern(pairing, span.head, record);
	add_span_row(pairing, &span, reader_unix_ns(pairing->process, record->time + record_field(record, 0)),
	             record->text, record_args(record));
}

static void add_step(struct pairing *pairing, const struct trace_record *record)
{
	struct open_span step = {
		.head = {.lane = pairing->lane,
	                 .name = TRACE_NAME_STEP,
	                 .type = TRACE_EVENT_STEP,
	                 .state = known_state(record_field(record, 3)),
	                 .aside = record_field(record, 4) != 0},
		.begin_ns = reader_unix_ns(pairing->process, record->time - record_field(record, 0)),
		.id = ++pairing->last_id,
	};
	int64_t end_ns = reader_unix_ns(pairing->process, record->time);
	/* A step that ends inside a span of its own gives way to it. One that is cut ends with them. */
	const struct deque *open = pairing->lane_open;
	bool ends_early = step.head.state == TRACE_WHOLE || end_ns < pairing->process->model.end_ns;
	for (size_t i = open->count; ends_early && !step.head.aside && i-- > 0;) {
		const struct open_span *span = open->items[i].pointer;
		if (span->begin_ns <= step.begin_ns)
			break;
		step.head.aside = hold_on_lane(span) > 0 && span->begin_ns < end_ns;
	}
	struct sort_key key;
	if (!place_in_window(pairing, &step, end_ns, &key))
		return;
	struct step_part *part = row_add(pairing->rows, key, step.head, "", record_args(record));
	*part = (struct step_part){record_field(record, 1), record_field(record, 2)};
}

static void *add_point(struct pairing *pairing, const struct trace_record *record, enum trace_event_type type)
{
	int64_t time_ns = reader_unix_ns(pairing->process, record->time);
	struct row_head head = pairing_head(pairing, record, type);
	if (type == TRACE_EVENT_MEMORY)
		head.name = TRACE_NAME_MEMORY;
	pairing_note_times(pairing, time_ns, time_ns);
	return row_add(pairing->rows, row_key(time_ns, time_ns, ++pairing->last_id), head, record->text,
	               record_args(record));
}

static void add_memory(struct pairing *pairing, const struct trace_record *record)
{
	*(struct trace_memory *)add_point(pairing, record, TRACE_EVENT_MEMORY) = (struct trace_memory){
		.address = record_field(record, 0),
		.bytes = zigzag_decode(record_field(record, 1)),
		.device = (int64_t)(record_field(record, 2) - 1),
		.total_allocated = record_field(record, 3),
		.total_reserved = record_field(record, 4),
	};
}

static void select_lane(struct pairing *pairing, uint64_t id)
{
	struct stored_lane *stored = reader_stored_lane(pairing->reader, pairing->process, id);
	if (!stored->lane)
		stored->lane = reader_unknown_thread(pairing->reader, pairing->process, id);
	pairing->lane = stored->lane->index;
	pairing->lane_open = ARRAY_AT(&pairing->open, stored - pairing->process->stored_lanes.items);
}

/* Only records that can add a lane or a name need their memory checked. */
static inline int add_record(struct pairing *pairing, const struct trace_record *record, struct error *err)
{
	if (!pairing->lane_open && record->type > TRACE_RECORD_LANE && record->type < TRACE_RECORD_CALL)
		select_lane(pairing, 0);
	switch (record->type) {
	case TRACE_RECORD_BEGIN:
		add_begin(pairing, record);
		return 0;
	case TRACE_RECORD_END:
		add_end(pairing, record);
		return 0;
	case TRACE_RECORD_SPAN:
		add_span(pairing, record);
		return 0;
	case TRACE_RECORD_STEP:
		add_step(pairing, record);
		return 0;
	case TRACE_RECORD_INSTANT:
		add_point(pairing, record, TRACE_EVENT_INSTANT);
		return 0;
	case TRACE_RECORD_COUNTER:
		pairing_add_counter(pairing, record);
		return 0;
	case TRACE_RECORD_MEMORY:
		add_memory(pairing, record);
		return 0;
	case TRACE_RECORD_LANE:
		select_lane(pairing, record_field(record, 0));
		break;
	case TRACE_RECORD_CALL:
		pairing_add_call(pairing, record);
		break;
	case TRACE_RECORD_ACTIVITY:
		pairing_add_activity(pairing, record);
		break;
	case TRACE_RECORD_SAMPLE:
		pairing_add_sample(pairing, record);
		break;
	default:
		pairing_skip_unknown(pairing);
		break;
	}
	return reader_check_memory(pairing->reader, err);
}

static int add_block(struct pairing *pairing, uint64_t offset, struct error *err)
{
	struct trace_reader *reader = pairing->reader;
	const struct reader_file *file = pairing->process->file;
	int result = reader_load_block(reader, file, offset, err);
	if (result < 0)
		return result;
	struct decoder decoder;
	if (!decoder_init(&decoder, reader->raw.data, reader->raw.size))
		return reader_damaged(file, offset, "its columns are malformed", err);
	while (decoder.body < decoder.body_end && result == 0) {
		struct trace_record record;
		if (!decode_record(&decoder, &record))
			return reader_damaged(file, offset, "a record is malformed or too large", err);
		result = add_record(pairing, &record, err);
	}
	return result ?: sorter_result(pairing->rows, err) ?: sorter_result(pairing->device, err);
}

static int report_blocks(const struct pairing *pairing, size_t done)
{
	enum turn_state state = turn_state();
	if (state == TURN_ABANDONED)
		return -ECANCELED;
	if (state == TURN_AHEAD)
		return 0;
	double share = (double)done / (double)pairing->process->blocks.count;
	return reader_report(pairing->reader, pairing->process, READER_SORTED_SHARE * share);
}

static int add_blocks(struct pairing *pairing, struct error *err)
{
	const struct reader_process *process = pairing->process;
	struct reader_file *file = process->file;
	bool reopen = file->fd < 0;
	if (reopen && (file->fd = open(file->model.path, O_RDONLY | O_CLOEXEC)) < 0)
		return error_errno(err, errno, "cannot open %s", file->model.path);
	int result = 0;
	for (size_t i = 0; i < process->blocks.count && result == 0; i++) {
		result = add_block(pairing, process->blocks.items[i].offset, err);
		if (result < 0)
			error_wrap(err, result, "cannot read %s", file->model.path);
		else
			result = report_blocks(pairing, i);
	}
	if (reopen)
		fd_close(&file->fd);
	return result;
}

int reader_sort_process(struct trace_reader *reader, struct reader_process *process,
                        struct sorted_process *ret_sorted, struct error *err)
{
	struct pairing pairing = {
		.reader = reader,
		.process = process,
		.clock = &process->clock,
		.rows = sorter_new(SORTER_DEFAULT_BYTES),
		.device = sorter_new(SORTER_DEFAULT_BYTES),
		.first_ns = INT64_MAX,
		.last_ns = INT64_MIN,
	};
	int result = add_blocks(&pairing, err);
	demangler_rest(reader->demangler);
	struct trace_process *model = &process->model;
	close_all(&pairing, model->state == TRACE_PROCESS_RUNNING ? TRACE_CUT : TRACE_UNFINISHED);
	free(pairing.open.items);
	pairing_name_threads(&pairing);
	/* A later sort of the process writes nothing here, since a walk on another thread may be reading. */
	if (!process->has_begin && pairing.first_ns < model->begin_ns)
		model->begin_ns = pairing.first_ns;
	if (!process->has_end && pairing.last_ns > model->end_ns)
		model->end_ns = pairing.last_ns;

	*ret_sorted = (struct sorted_process){
		.process = process,
		.rows = pairing.rows,
		.patterns = pairing.patterns,
		.last_id = pairing.last_id,
	};
	if (result == 0)
		result = reader_join(ret_sorted, pairing.device, &pairing.calls, err);
	sorter_free(pairing.device);
	if (result != 0)
		sorted_process_done(ret_sorted);
	return result;
}
