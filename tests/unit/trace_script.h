/* Writes a trace in memory, one short call for each record. Unless a test adds a clock, times are Unix ns. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "pack.h"
#include "trace_writer.h"

struct script {
	int fd;
	struct trace_writer *writer;
	uint32_t process, lane;
	struct buffer packed; /* entries for the next description, or the arguments of the next record */
};

static inline struct script script_start(void)
{
	int fd = memfd_create("trace", MFD_CLOEXEC);
	return (struct script){.fd = fd, .writer = trace_writer_new(fd), .process = 1, .lane = 1};
}

/* Returns the descriptor, which the caller closes. */
static inline int script_finish(struct script *script)
{
	if (trace_writer_finish(script->writer, &(struct error){0}) < 0)
		abort();
	trace_writer_free(script->writer);
	buffer_done(&script->packed);
	return script->fd;
}

static inline void script_describe(struct script *script, enum trace_block_type type)
{
	AUTO_BUFFER struct buffer value = {0};
	size_t list = type == TRACE_BLOCK_LANES ? pack_array(&value, NULL) : 0, map = pack_map(&value, NULL);
	buffer_add(&value, script->packed.data, script->packed.size);
	pack_close(&value, map);
	if (type == TRACE_BLOCK_LANES)
		pack_close(&value, list);
	script->packed.size = 0;
	trace_write_description(script->writer, type, type == TRACE_BLOCK_INFO ? 0 : script->process, &value);
}

/* Describes the current lane, or process, with these keys and any in `packed`. */
static inline void script_thread(struct script *script, int64_t tid)
{
	pack_int(&script->packed, "id", script->lane);
	pack_int(&script->packed, "tid", tid);
	script_describe(script, TRACE_BLOCK_LANES);
}

static inline void script_process(struct script *script, int64_t pid, const char *state, int64_t begin,
                                  int64_t end)
{
	pack_int(&script->packed, "pid", pid);
	pack_text(&script->packed, "state", state);
	pack_int(&script->packed, "begin_time", begin);
	pack_int(&script->packed, "end_time", end);
	script_describe(script, TRACE_BLOCK_PROCESS);
	script_thread(script, pid);
}

/* Adds the entry `key: {inner_key: value}`. */
static inline void script_nested(struct script *script, const char *key, const char *inner_key, int64_t value)
{
	size_t map = pack_map(&script->packed, key);
	pack_int(&script->packed, inner_key, value);
	pack_close(&script->packed, map);
}

static inline void script_record(struct script *script, uint8_t type, uint8_t kind, const char *name,
                                 uint64_t time, const uint64_t fields[TRACE_ACTIVITY_FIELDS])
{
	struct trace_record record = {
		.type = type,
		.kind = kind,
		.name = name ? trace_write_name(script->writer, script->process, name, strlen(name)) : 0,
		.time = time,
		.fields = fields,
		.field_count = TRACE_ACTIVITY_FIELDS,
		.args = script->packed.data,
		.args_bytes = script->packed.size,
	};
	trace_write_record(script->writer, script->process, script->lane, &record);
	script->packed.size = 0;
}

#define RECORD(script, type, kind, name, time, ...)                                                          \
	script_record(script, TRACE_RECORD_##type, kind, name, time,                                         \
	              (uint64_t[TRACE_ACTIVITY_FIELDS]){__VA_ARGS__})
#define BEGIN(script, kind, name, time) RECORD(script, BEGIN, TRACE_KIND_##kind, name, time, 0)
#define END(script, time, skipped) RECORD(script, END, 0, NULL, time, skipped)
#define SPAN(script, kind, name, begin, end)                                                                 \
	RECORD(script, SPAN, TRACE_KIND_##kind, name, begin, (end) - (begin))
#define STEP(script, number, begin, end) RECORD(script, STEP, 0, NULL, end, (end) - (begin), number)
#define CALL(script, name, begin, end, id, tid, flags)                                                       \
	RECORD(script, CALL, 0, name, begin, (end) - (begin), id, tid, 0, flags)
#define KERNEL(script, name, begin, end, id, stream)                                                         \
	RECORD(script, ACTIVITY, TRACE_ACTIVITY_KERNEL, name, begin, (end) - (begin), id, 0, stream)
