/* Makes rows of counters and samples. */
#include "pair.h"
#include "user_code.h"

enum {
	MAX_THREAD_NAME_BYTES = 15, /* as in the kernel */
	MAX_TARGET_NAME_BYTES = 100,
	MAX_LOOKS_FOR_TARGET = 8, /* the first samples of a thread may come before its target is called */
};

static void add_row(struct pairing *pairing, const struct trace_record *record, struct row_head head,
                    int64_t time_ns, const struct trace_sample *sample)
{
	pairing_note_times(pairing, time_ns, time_ns);
	struct sort_key key = row_key(time_ns, time_ns, ++pairing->last_id);
	void *part = row_add(pairing->rows, key, head, record->text, record_args(record));
	memcpy(part, sample, sizeof *sample);
}

static double value_of(uint64_t bits)
{
	double value;
	memcpy(&value, &bits, sizeof value);
	return value;
}

void pairing_add_counter(struct pairing *pairing, const struct trace_record *record)
{
	struct trace_sample sample = {.value = value_of(record_field(record, 0)), .unit = "", .is_own = true};
	add_row(pairing, record, pairing_head(pairing, record, TRACE_EVENT_COUNTER),
	        reader_unix_ns(pairing->process, record->time), &sample);
}

/* A thread with no Python has its name in brackets for a stack. */
static bool is_thread_label(const struct trace_frame *stack)
{
	struct trace_bytes label = stack->function;
	if (stack->caller || stack->file.size || label.size <= strlen("[]") || !label.data[1])
		return false;
	return label.data[0] == '[' && label.data[label.size - 1] == ']';
}

static void note_name(struct pairing *pairing, uint32_t lane, const struct trace_frame *stack)
{
	struct sampled_name *name = ARRAY_AT(&pairing->sampled_names, lane);
	if (is_thread_label(stack))
		name->of_kernel =
			(struct trace_bytes){stack->function.data + 1, stack->function.size - strlen("[]")};
	else if (!name->target && name->looks++ < MAX_LOOKS_FOR_TARGET)
		name->target = thread_target_of(stack);
}

/* A new thread has its parent's name, and Python before 3.14 never gives it another. */
static bool has_name_of_main_thread(const struct trace_process *process, const struct trace_lane *lane)
{
	ARRAY_EACH (other, &process->lanes)
		if (!(*other)->is_stream && (*other)->tid == process->inner_pid)
			return *other != lane && strcmp((*other)->name, lane->name) == 0;
	return false;
}

static void rename_lane(struct trace_lane *lane, struct trace_bytes name, size_t most_bytes)
{
	free(lane->name);
	lane->name = xmemdup(name.data, MIN(name.size, most_bytes));
}

void pairing_name_threads(struct pairing *pairing)
{
	const struct trace_process *process = &pairing->process->model;
	for (size_t i = 0; i < pairing->sampled_names.count; i++) {
		const struct sampled_name *name = &pairing->sampled_names.items[i];
		struct trace_lane *lane = process->lanes.items[i];
		if (name->of_kernel.size && !*lane->name)
			rename_lane(lane, name->of_kernel, MAX_THREAD_NAME_BYTES);
		if (name->target && (!*lane->name || has_name_of_main_thread(process, lane)))
			rename_lane(lane, name->target->function, MAX_TARGET_NAME_BYTES);
	}
	free(pairing->sampled_names.items);
}

void pairing_add_sample(struct pairing *pairing, const struct trace_record *record)
{
	struct trace_reader *reader = pairing->reader;
	struct reader_process *process = pairing->process;
	if (record->kind >= TRACE_TARGETS) {
		pairing_skip_unknown(pairing);
		return;
	}
	uint32_t unit = reader_stored_name(process, record_field(record, TRACE_SAMPLE_UNIT));
	struct trace_sample sample = {
		.value = value_of(record_field(record, TRACE_SAMPLE_VALUE)),
		.unit = trace_name(reader->trace, unit).data,
		.stack = reader_stored_stack(reader, process, record_field(record, TRACE_SAMPLE_STACK)),
		.duration_ns = (int64_t)MIN(record_field(record, TRACE_SAMPLE_DURATION), CLOCK_LIMIT_NS),
		.target = record->kind,
		.target_id = (uint32_t)record_field(record, TRACE_SAMPLE_TARGET_ID),
	};
	struct row_head head =
		pairing_head(pairing, record, sample.stack ? TRACE_EVENT_SAMPLE : TRACE_EVENT_COUNTER);
	/* What is about no thread lies on the main one. The thread that took the sample does not matter. */
	int64_t tid = sample.target == TRACE_TARGET_THREAD ? sample.target_id : process->model.inner_pid;
	head.lane = reader_thread(reader, process, tid)->index;
	if (sample.stack && sample.target == TRACE_TARGET_THREAD)
		note_name(pairing, head.lane, sample.stack);
	add_row(pairing, record, head, trace_clock_from_monotonic(pairing->clock, (int64_t)record->time),
	        &sample);
}

void trace_label_target(struct buffer *label, const struct trace_sample *sample)
{
	static const char *const names[TRACE_TARGETS] = {
		[TRACE_TARGET_PROCESS] = "process",
		[TRACE_TARGET_THREAD] = "thread",
		[TRACE_TARGET_DEVICE] = "GPU",
		[TRACE_TARGET_NODE] = "node",
	};
	buffer_add_text(label, names[sample->target]);
	if (sample->target == TRACE_TARGET_THREAD || sample->target == TRACE_TARGET_DEVICE)
		buffer_printf(label, " %u", sample->target_id);
}
