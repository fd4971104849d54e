/* What the stages of the reader share: limits, warnings, names and lanes. */
#include "reader.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "annotations.h"
#include "demangle.h"
#include "kernel_names.h"
#include "turn.h"

enum {
	MAX_INLINE_NAME_BYTES = 8 << 20,
	MAX_WARNINGS = 4096,
	LANE_BYTES = 512, /* with what a walk keeps for it */
};

int reader_check_memory(const struct trace_reader *reader, struct error *err)
{
	if (reader->held_bytes + reader->names.held_bytes <= READER_MAX_HELD_BYTES)
		return 0;
	return error_set(err, EFBIG,
	                 "its names, lanes and descriptions need more than %d MiB of memory; "
	                 "read fewer files at a time, or record a shorter window",
	                 (int)(READER_MAX_HELD_BYTES >> 20));
}

void reader_warn(struct trace_reader *reader, const struct reader_file *file, const char *format, ...)
{
	struct error message;
	va_list args;
	va_start(args, format);
	vsnprintf(message.text, sizeof message.text, format, args);
	va_end(args);
	AUTO_FREE char *text = xasprintf("%s: %s", file->model.path, message.text);
	struct trace *trace = reader->trace;
	turn_wait();
	if (trace->warnings.count == MAX_WARNINGS)
		return;
	for (size_t i = 0; i < trace->warnings.count; i++)
		if (strcmp(trace->warnings.items[i], text) == 0)
			return;
	*ARRAY_PUSH(&trace->warnings) = xstrdup(text);
}

void trace_watch_progress(struct trace *trace, int (*report)(void *context, double fraction), void *context)
{
	trace->reader->report = report;
	trace->reader->report_context = context;
}

int reader_report(const struct trace_reader *reader, const struct reader_process *process, double share)
{
	if (!reader->report)
		return 0;
	double done = (double)process->bytes_before + (double)process->bytes * share;
	return reader->report(reader->report_context, done / (double)MAX(reader->event_bytes, 1));
}

struct trace_bytes trace_name(const struct trace *trace, uint32_t name)
{
	const struct interned *text = &trace->reader->names.keys.items[name];
	return (struct trace_bytes){text->data, text->size};
}

uint32_t reader_name(struct trace_reader *reader, const char *text, size_t bytes)
{
	uint32_t name;
	if (intern_find(&reader->names, text, bytes, &name))
		return name;
	turn_wait();
	return intern(&reader->names, text, bytes);
}

uint32_t reader_inline_name(struct trace_reader *reader, const char *text, size_t bytes)
{
	uint32_t name;
	if (reader->inline_name_bytes >= MAX_INLINE_NAME_BYTES)
		return intern_find(&reader->names, text, bytes, &name) ? name : TRACE_NAME_EXCESS;
	size_t before = reader->names.held_bytes;
	name = reader_name(reader, text, bytes);
	reader->inline_name_bytes += reader->names.held_bytes - before;
	return name;
}

enum trace_kind reader_user_span_kind(struct trace_reader *reader, uint32_t name)
{
	struct span_name *span = ARRAY_AT(&reader->span_names, name);
	if (!span->known) {
		span->known = true;
		span->kind = annotation_kind(trace_name(reader->trace, name), TRACE_KIND_USER);
	}
	return span->kind;
}

struct kernel_name reader_kernel_name(struct trace_reader *reader, uint32_t name)
{
	struct kernel_name *kernel = ARRAY_AT(&reader->kernel_names, name);
	if (kernel->known)
		return *kernel;
	struct trace_bytes text = trace_name(reader->trace, name);
	AUTO_BUFFER struct buffer plain = {0};
	if (demangle(reader->demangler, text.data, text.size, &plain))
		name = reader_name(reader, plain.data, plain.size);
	*kernel =
		(struct kernel_name){true, names_communication_kernel(trace_name(reader->trace, name)), name};
	return *kernel;
}

enum lane_class {
	THREAD,
	UNKNOWN_THREAD,
	STREAM,
};

static struct trace_lane *find_lane(struct trace_reader *reader, struct reader_process *process,
                                    enum lane_class class, uint64_t number, struct trace_lane fresh)
{
	uint64_t key[] = {class, number};
	fresh.index = intern(&process->lane_keys, key, sizeof key);
	if (fresh.index == process->model.lanes.count) {
		fresh.name = xstrdup("");
		*ARRAY_PUSH(&process->model.lanes) = xmemdup(&fresh, sizeof fresh);
		reader->held_bytes += LANE_BYTES;
	}
	return process->model.lanes.items[fresh.index];
}

struct trace_lane *reader_thread(struct trace_reader *reader, struct reader_process *process, int64_t tid)
{
	return find_lane(reader, process, THREAD, tid, (struct trace_lane){.tid = tid});
}

struct trace_lane *reader_unknown_thread(struct trace_reader *reader, struct reader_process *process,
                                         uint64_t id)
{
	return find_lane(reader, process, UNKNOWN_THREAD, id, (struct trace_lane){0});
}

struct trace_lane *reader_stream(struct trace_reader *reader, struct reader_process *process, uint32_t device,
                                 uint32_t stream)
{
	return find_lane(reader, process, STREAM, (uint64_t)device << 32 | stream,
	                 (struct trace_lane){.is_stream = true, .device = device, .stream = stream});
}

struct stored_lane *reader_stored_lane(struct trace_reader *reader, struct reader_process *process,
                                       uint64_t id)
{
	uint32_t index = intern(&process->stored_lane_ids, &id, sizeof id);
	if (index == process->stored_lanes.count) {
		ARRAY_PUSH(&process->stored_lanes)->id = id;
		reader->held_bytes += LANE_BYTES;
	}
	return &process->stored_lanes.items[index];
}

void sorted_process_done(struct sorted_process *sorted)
{
	sorter_free(sorted->rows);
	sorter_free(sorted->streams);
	patterns_done(&sorted->patterns);
	*sorted = (struct sorted_process){0};
}

const struct trace_device *trace_find_device(const struct trace_process *process, uint32_t id)
{
	for (size_t i = 0; i < process->devices.count; i++)
		if (process->devices.items[i].id == id)
			return &process->devices.items[i];
	return NULL;
}
