/* The reader's own state, and the stages that share it:
 *
 *   open.c -> scan.c -> describe.c    when a trace is opened: inputs, their blocks, the model
 *   parts.c                           then: the inputs become the trace's parts and processes
 *   pair.c -> join.c                  once for a process: records become rows, sorted by time
 *   patterns.c                        holds the arguments that those rows repeat
 *   ahead.c                           does that for the next processes during a walk
 *   walk.c, nest.c, streams.c         for each walk: rows become events */
#pragma once

#include "clock.h"
#include "intern.h"
#include "patterns.h"
#include "sorter.h"
#include "trace.h"
#include "trace_args.h"

/* What descriptions, names and lanes may take in all, so that a hostile file cannot exhaust memory. */
#define READER_MAX_HELD_BYTES (UINT64_C(512) << 20)

/* A description whose keys may be given again. */
struct merged_map {
	struct intern_table keys;    /* packed */
	ARRAY(struct buffer) values; /* packed */
};

/* A lane as the file numbers it. Those that have one tid are one lane of the model. */
struct stored_lane {
	uint64_t id;
	struct merged_map description;
	struct trace_lane *lane;
};

struct reader_file {
	struct trace_file model;
	ARRAY(struct trace_file) parts; /* stand in for `model` if the file was written from several */
	int fd;                         /* -1 while it is closed to save descriptors */
	bool in_scratch;                /* `fd` is the reader's scratch file */
	bool has_end_block;
	uint64_t begin, end;
	struct merged_map info;
	struct trace_clock clock;
	struct intern_table process_ids;
	ARRAY(struct reader_process *) processes;
};

/* A block of events in the file. */
struct stored_block {
	uint64_t offset;
	uint64_t last_time; /* on the process's clock; 0 if it has only calls, activity and samples */
	uint32_t raw_bytes;
};

struct reader_process {
	struct trace_process model;
	struct reader_file *file;
	struct trace_clock clock; /* the file's, whose points it borrows, with the shift of its part */
	struct merged_map description;
	bool in_cycles, trimmed;
	bool has_begin, has_end;                  /* the file gives that edge of its window */
	uint64_t first_time, last_time;           /* of its records, on its own clock */
	ARRAY(uint32_t) names;                    /* from the file's numbers, less 1, to the trace's */
	ARRAY(const struct trace_frame *) stacks; /* likewise */
	ARRAY(struct stored_block) blocks;
	uint64_t bytes, bytes_before; /* of its events, and of those of earlier processes */
	struct intern_table stored_lane_ids, lane_keys;
	ARRAY(struct stored_lane) stored_lanes;
};

/* What is known of a name that a kernel has. */
struct kernel_name {
	bool known, communicates;
	uint32_t plain;
};

/* What is known of a name that a user's span has. */
struct span_name {
	bool known;
	uint8_t kind; /* enum trace_kind */
};

/* A process whose events are sorted. */
struct sorted_process {
	struct reader_process *process;
	struct sorter *rows;    /* in launch order */
	struct sorter *streams; /* activity and annotations by time; made when first needed */
	struct patterns patterns;
	uint64_t last_id; /* without the process's part */
	bool has_activity;
	bool has_linked_work; /* some kernel, copy or memset has its call */
};

struct trace_reader {
	struct trace *trace;
	ARRAY(struct reader_file *) inputs;
	bool shifted;
	uint64_t held_bytes, event_bytes;
	msgpack_zone *zone; /* holds the parsed descriptions */
	int scratch_fd;     /* imported and piped inputs, one after another */
	struct ZSTD_DCtx_s *zstd;
	struct buffer stored, raw; /* the block last read */

	struct intern_table names;
	size_t inline_name_bytes;
	struct intern_table frame_keys;
	ARRAY(struct trace_frame *) frames;
	ARRAY(struct kernel_name) kernel_names;
	ARRAY(struct span_name) span_names;
	struct demangler *demangler;

	struct sorted_process sorted; /* the one that was walked last */
	struct sorted_process spared; /* an earlier one, if it has most of the events */
	struct sort_ahead *ahead;
	bool reads_ahead; /* its thread has been started */
	bool walking;
	trace_import_progress *import_progress;
	void *import_context;
	int (*report)(void *context, double fraction);
	void *report_context;
};

/* Converts a time on the process's own clock. */
static inline int64_t reader_unix_ns(struct reader_process *process, uint64_t time)
{
	struct trace_clock *clock = &process->clock;
	return process->in_cycles ? trace_clock_from_cycles(clock, (int64_t)time)
	                          : trace_clock_from_monotonic(clock, (int64_t)time);
}

/* ---- reader.c ---- */

/* Fails once `held_bytes` is past the limit. */
int reader_check_memory(const struct trace_reader *reader, struct error *err);

/* Adds "PATH: <message>" to the trace's warnings, unless it is there. */
void reader_warn(struct trace_reader *reader, const struct reader_file *file, const char *format, ...)
	PRINTF_LIKE(3);

/* `share` is how much of the work on this process is done. */
int reader_report(const struct trace_reader *reader, const struct reader_process *process, double share);

uint32_t reader_name(struct trace_reader *reader, const char *text, size_t bytes);

/* The same for text that may never repeat: TRACE_NAME_EXCESS once such names have used up their budget. */
uint32_t reader_inline_name(struct trace_reader *reader, const char *text, size_t bytes);

struct kernel_name reader_kernel_name(struct trace_reader *reader, uint32_t name);

/* The kind of a span that was stored as the user's: a framework's own annotation has a better one. */
enum trace_kind reader_user_span_kind(struct trace_reader *reader, uint32_t name);

/* These find a lane, or add it. */
struct trace_lane *reader_thread(struct trace_reader *reader, struct reader_process *process, int64_t tid);
struct trace_lane *reader_stream(struct trace_reader *reader, struct reader_process *process, uint32_t device,
                                 uint32_t stream);
struct stored_lane *reader_stored_lane(struct trace_reader *reader, struct reader_process *process,
                                       uint64_t id);

/* For a stored lane that has no tid. */
struct trace_lane *reader_unknown_thread(struct trace_reader *reader, struct reader_process *process,
                                         uint64_t id);

void sorted_process_done(struct sorted_process *sorted);

/* ---- scan.c ---- */

/* Checks every block of the file, gathers its descriptions and notes where its events are. */
int reader_scan(struct trace_reader *reader, struct reader_file *file, struct error *err);

/* Decompresses the block at `offset` into `reader->raw`. */
int reader_load_block(struct trace_reader *reader, const struct reader_file *file, uint64_t offset,
                      struct error *err);

/* Returns -EBADMSG, with a message that says where and how the file is damaged. */
int reader_damaged(const struct reader_file *file, uint64_t offset, const char *how, struct error *err);

void merged_map_done(struct merged_map *map);

/* ---- stacks.c ---- */

/* Takes in an entry of a STACKS block. False if it is malformed. */
bool reader_add_stack(struct trace_reader *reader, struct reader_process *process, struct trace_bytes packed);

/* From the file's numbers to the trace's name and stack. */
uint32_t reader_stored_name(const struct reader_process *process, uint64_t name);
const struct trace_frame *reader_stored_stack(struct trace_reader *reader,
                                              const struct reader_process *process, uint64_t stack);

void reader_free_stacks(struct trace_reader *reader);

/* ---- describe.c ---- */

/* Fills in the model of a file that has been scanned, and of its processes. */
int reader_describe(struct trace_reader *reader, struct reader_file *file, struct error *err);

/* ---- parts.c ---- */

/* Lists the parts and processes of all the inputs, each once and in order. */
void reader_list_parts(struct trace_reader *reader);

/* ---- pair.c ---- */

int reader_sort_process(struct trace_reader *reader, struct reader_process *process,
                        struct sorted_process *ret_sorted, struct error *err);

/* ---- ahead.c ---- */

/* Fills `reader->sorted` with the rows of the process, which may have been sorted ahead. */
int reader_make_sorted(struct trace_reader *reader, struct reader_process *process, struct error *err);

void reader_forget_sorted(struct trace_reader *reader);

/* ---- join.c ---- */

/* The first and last call of a window, by which activity with no call is placed in it or not. */
struct call_range {
	bool any;
	int64_t first_ns, last_ns;
	uint64_t first_correlation, last_correlation;
};

/* Moves calls and activity from `device`, where they lie by correlation, to `sorted`. */
int reader_join(struct sorted_process *sorted, struct sorter *device, const struct call_range *calls,
                struct error *err);

/* ---- walk.c and streams.c ---- */

/* Walks the sorted process. It calls only the visitor's `event` and `leave`, and reports progress between
 * the two shares. */
int reader_walk_sorted(struct trace_reader *reader, const struct trace_visitor *visitor, double from_share,
                       double to_share, struct error *err);

/* Fills `reader->sorted.streams`. */
int reader_sort_streams(struct trace_reader *reader, double from_share, double to_share, struct error *err);

#define READER_SORTED_SHARE 0.25 /* of the work on a process, once its rows are sorted */

/* The two halves of trace_add_path(). */
int reader_add_file(struct trace *trace, const char *path, struct error *err);
int reader_add_folder(struct trace *trace, const char *path, struct error *err);
