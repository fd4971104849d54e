/* The trace's stacks: one tree of frames for all its processes, in which equal stacks are one node. */
#include "reader.h"
#include "turn.h"

enum {
	FRAME_BYTES = 160, /* a frame, with its key and its place in each table */
	STORED_FIELDS = 4,
};

static const struct trace_frame *find_frame(struct trace_reader *reader, const struct trace_frame *caller,
                                            uint32_t function, uint32_t file, uint32_t line)
{
	/* Whoever shows a stack goes through all of it, so a damaged file must not make one without end. */
	if (caller && caller->depth == TRACE_MAX_STACK_DEPTH)
		caller = caller->caller;
	uint32_t key[] = {caller ? caller->number : 0, function, file, line};
	uint32_t index = intern(&reader->frame_keys, key, sizeof key);
	if (index == reader->frames.count) {
		struct trace_frame frame = {
			.caller = caller,
			.number = index + 1,
			.depth = caller ? caller->depth + 1 : 1,
			.function = trace_name(reader->trace, function),
			.file = trace_name(reader->trace, file),
			.line = line,
		};
		*ARRAY_PUSH(&reader->frames) = xmemdup(&frame, sizeof frame);
		reader->held_bytes += FRAME_BYTES;
	}
	return reader->frames.items[index];
}

uint32_t reader_stored_name(const struct reader_process *process, uint64_t name)
{
	return name >= 1 && name <= process->names.count ? process->names.items[name - 1] : TRACE_NAME_NONE;
}

const struct trace_frame *reader_stored_stack(struct trace_reader *reader,
                                              const struct reader_process *process, uint64_t stack)
{
	static const char unknown[] = "(unknown stack)";
	if (stack == 0)
		return NULL;
	if (stack <= process->stacks.count)
		return process->stacks.items[stack - 1];
	turn_wait();
	return find_frame(reader, NULL, reader_name(reader, unknown, strlen(unknown)), TRACE_NAME_NONE, 0);
}

bool reader_add_stack(struct trace_reader *reader, struct reader_process *process, struct trace_bytes packed)
{
	if (!trace_packed_enter(&packed, false))
		return false;
	int64_t fields[STORED_FIELDS];
	for (size_t i = 0; i < STORED_FIELDS; i++) {
		struct trace_bytes field;
		if (!trace_packed_next(&packed, &field) || !trace_packed_int(field, &fields[i]))
			return false;
	}
	const struct trace_frame *caller = reader_stored_stack(reader, process, fields[0]);
	const struct trace_frame *frame = find_frame(reader, caller, reader_stored_name(process, fields[1]),
	                                             reader_stored_name(process, fields[2]), fields[3]);
	*ARRAY_PUSH(&process->stacks) = frame;
	reader->held_bytes += 2 * sizeof(void *);
	return true;
}

void reader_free_stacks(struct trace_reader *reader)
{
	ARRAY_EACH (frame, &reader->frames)
		free(*frame);
	free(reader->frames.items);
	intern_done(&reader->frame_keys);
}

void trace_list_frames(const struct trace_frame *stack, const struct trace_frame **frames)
{
	for (; stack; stack = stack->caller)
		frames[stack->depth - 1] = stack;
}
