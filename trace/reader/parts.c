/* Makes one trace of the inputs, which may come from many nodes and may repeat each other. */
#include "order.h"
#include "reader.h"
#include "text.h"

enum {
	UNIX_MICROSECONDS_DIGITS = 16,
};

/* What every copy of one window of a process shares, whatever its format and however it was shifted. */
static void add_identity(struct buffer *key, const struct trace_process *process)
{
	const struct trace_file *part = process->file;
	int64_t numbers[] = {process->pid, process->rank, process->begin_ns - part->shift_ns,
	                     object_int(part->info, "capture", 0), object_int(part->info, "window", 0)};
	buffer_add(key, numbers, sizeof numbers);
	pack_text(key, NULL, process->host);
	pack_text(key, NULL, process->job);
	pack_object(key, NULL, object_get(part->info, "daemon"));
}

static int64_t length_ns(const struct reader_process *process)
{
	return process->model.end_ns - process->model.begin_ns;
}

/* Whether it has all that `other`, of the same identity, has. */
static bool covers(const struct reader_process *process, const struct reader_process *other)
{
	bool cut = process->model.file->cut, other_cut = other->model.file->cut;
	if (process->file == other->file)
		return false;
	if (cut != other_cut)
		return other_cut;
	if (cut)
		return length_ns(process) >= length_ns(other);
	/* One that was written again has other records for the same events. */
	return length_ns(process) == length_ns(other) &&
	       (process->trimmed || other->trimmed ||
	        (process->bytes == other->bytes && process->last_time == other->last_time));
}

static void drop_copies(struct trace_reader *reader)
{
	struct trace *trace = reader->trace;
	struct reader_process **processes = (struct reader_process **)trace->processes.items;
	struct intern_table identities = {0};
	AUTO_FREE size_t *places = xcalloc(trace->processes.count + 1, sizeof *places);
	AUTO_BUFFER struct buffer key = {0};
	const struct reader_file *original = NULL, *copy = NULL;
	size_t kept = 0;
	for (size_t i = 0; i < trace->processes.count; i++) {
		struct reader_process *process = processes[i];
		key.size = 0;
		add_identity(&key, &process->model);
		size_t *place = &places[intern(&identities, key.data, key.size)]; /* counts from 1 */
		struct reader_process *earlier = *place ? processes[*place - 1] : NULL;
		bool replaces = earlier && covers(process, earlier);
		/* Of equals the original wins, so a merged trace can be rewritten beside its parts. */
		if (earlier && covers(earlier, process) &&
		    !(replaces && earlier->trimmed > process->trimmed)) {
			original = earlier->file;
			copy = process->file;
		} else if (replaces) {
			processes[*place - 1] = process;
			original = process->file;
			copy = earlier->file;
		} else {
			processes[kept] = process;
			*place = ++kept;
		}
	}
	size_t copies = trace->processes.count - kept;
	if (copy && original)
		reader_warn(reader, copy, "it repeats %s; %zu process%s given twice, and read once",
		            original->model.path, copies, copies == 1 ? " was" : "es were");
	trace->processes.count = kept;
	intern_done(&identities);
}

static void measure_extent(struct trace *trace)
{
	bool any = false;
	trace->begin_ns = trace->end_ns = 0;
	ARRAY_EACH (each, &trace->files) {
		const struct trace_file *part = *each;
		if (part->begin_ns == 0 && part->end_ns == 0)
			continue;
		trace->begin_ns = any ? MIN(trace->begin_ns, part->begin_ns) : part->begin_ns;
		trace->end_ns = any ? MAX(trace->end_ns, part->end_ns) : part->end_ns;
		any = true;
	}
}

static void remove_parts(struct trace *trace, const bool *removed)
{
	size_t kept = 0;
	for (size_t i = 0; i < trace->files.count; i++) {
		struct trace_file *part = trace->files.items[i];
		if (!removed[i]) {
			part->index = kept;
			trace->files.items[kept++] = part;
		}
	}
	trace->files.count = kept;
}

/* A part that only repeats others is left out. */
static void list_parts(struct trace_reader *reader)
{
	struct trace *trace = reader->trace;
	ARRAY_EACH (input, &reader->inputs) {
		ARRAY_EACH (part, &(*input)->parts)
			*ARRAY_PUSH(&trace->files) = part;
		if (!(*input)->parts.count)
			*ARRAY_PUSH(&trace->files) = &(*input)->model;
	}
	for (size_t i = 0; i < trace->files.count; i++)
		trace->files.items[i]->index = i;
	AUTO_FREE bool *repeats = xcalloc(trace->files.count + 1, sizeof *repeats);
	ARRAY_EACH (process, &trace->processes)
		repeats[(*process)->file->index] = true;
	drop_copies(reader);
	ARRAY_EACH (process, &trace->processes)
		repeats[(*process)->file->index] = false;
	remove_parts(trace, repeats);
}

static int compare_processes(const void *left, const void *right)
{
	const struct trace_process *a = *(struct trace_process *const *)left,
				   *b = *(struct trace_process *const *)right;
	if (a->rank != b->rank)
		return (uint64_t)a->rank < (uint64_t)b->rank ? -1 : 1;
	return COMPARE(a->index, b->index);
}

static void number_processes(struct trace_reader *reader)
{
	struct trace *trace = reader->trace;
	reader->event_bytes = 0;
	for (size_t i = 0; i < trace->processes.count; i++) {
		struct reader_process *process = (struct reader_process *)trace->processes.items[i];
		process->model.index = i;
		process->bytes_before = reader->event_bytes;
		reader->event_bytes += process->bytes;
	}
}

void reader_list_parts(struct trace_reader *reader)
{
	struct trace *trace = reader->trace;
	list_parts(reader);
	if (trace->processes.count)
		qsort(trace->processes.items, trace->processes.count, sizeof *trace->processes.items,
		      compare_processes);
	number_processes(reader);
	measure_extent(trace);
}

/* The warnings about a file start with its path. */
static void remove_warnings(struct trace *trace, const char *path)
{
	AUTO_FREE char *start = xasprintf("%s: ", path);
	for (size_t i = trace->warnings.count; i-- > 0;) {
		if (text_starts_with(trace->warnings.items[i], start)) {
			free(trace->warnings.items[i]);
			ARRAY_REMOVE(&trace->warnings, i);
		}
	}
}

/* It holds the first `count` of its processes from now on. */
static void shorten_processes(struct trace *trace, size_t count)
{
	if (count < trace->processes.count)
		reader_forget_sorted(trace->reader);
	trace->processes.count = count;
}

void trace_keep_parts(struct trace *trace, const bool *kept)
{
	size_t count = 0;
	ARRAY_EACH (process, &trace->processes)
		if (kept[(*process)->file->index])
			trace->processes.items[count++] = *process;
	shorten_processes(trace, count);
	number_processes(trace->reader);

	AUTO_FREE bool *removed = xcalloc(trace->files.count + 1, sizeof *removed);
	for (size_t i = 0; i < trace->files.count; i++) {
		removed[i] = !kept[i];
		if (removed[i])
			remove_warnings(trace, trace->files.items[i]->path);
	}
	remove_parts(trace, removed);
	measure_extent(trace);
}

void trace_keep_processes(struct trace *trace, const bool *kept)
{
	AUTO_FREE bool *kept_parts = xcalloc(trace->files.count + 1, sizeof *kept_parts);
	ARRAY_EACH (part, &trace->files)
		kept_parts[(*part)->index] = true;
	ARRAY_EACH (process, &trace->processes)
		kept_parts[(*process)->file->index] = false;
	size_t count = 0;
	ARRAY_EACH (process, &trace->processes) {
		if (!kept[(*process)->index])
			continue;
		kept_parts[(*process)->file->index] = true;
		trace->processes.items[count++] = *process;
	}
	shorten_processes(trace, count);
	trace_keep_parts(trace, kept_parts);
}

static void shift(int64_t *time_ns, int64_t by_ns)
{
	*time_ns = clock_clamp(*time_ns + clock_clamp(by_ns));
}

void trace_shift(struct trace *trace, const int64_t *shifts_ns)
{
	reader_forget_sorted(trace->reader);
	ARRAY_EACH (part, &trace->files) {
		int64_t by_ns = shifts_ns[(*part)->index];
		shift(&(*part)->begin_ns, by_ns);
		shift(&(*part)->end_ns, by_ns);
		shift(&(*part)->shift_ns, by_ns);
		trace->reader->shifted |= by_ns != 0;
	}
	ARRAY_EACH (process, &trace->processes) {
		int64_t by_ns = shifts_ns[(*process)->file->index];
		shift(&(*process)->begin_ns, by_ns);
		shift(&(*process)->end_ns, by_ns);
		shift(&((struct reader_process *)*process)->clock.offset_ns, by_ns);
	}
	measure_extent(trace);
}

/* A node's daemon may be restarted between two windows, but two do not record one process at once. */
bool trace_same_node(const struct trace_process *a, const struct trace_process *b)
{
	if (strcmp(a->host, b->host) != 0)
		return false;
	if (a->file == b->file || a->file->end_ns <= b->file->begin_ns ||
	    b->file->end_ns <= a->file->begin_ns)
		return true;
	msgpack_object_str own = object_text(a->file->info, "daemon"),
			   other = object_text(b->file->info, "daemon");
	return !own.size || !other.size ||
	       (own.size == other.size && memcmp(own.ptr, other.ptr, own.size) == 0);
}

bool trace_same_process(const struct trace_process *a, const struct trace_process *b)
{
	return a->pid == b->pid && a->rank == b->rank && strcmp(a->job, b->job) == 0 && trace_same_node(a, b);
}

/* With no launcher's id to go by, `profctl run` and `record` call a job "run-PID", or in a container
 * "run-PID-MICROSECONDS". */
static bool is_made_up(const char *job)
{
	static const char prefix[] = "run-", digits[] = "0123456789";
	if (!text_starts_with(job, prefix))
		return false;
	const char *pid = job + strlen(prefix), *rest = pid + strspn(pid, digits);
	if (rest == pid)
		return false;
	if (*rest == '-' && strspn(rest + 1, digits) == UNIX_MICROSECONDS_DIGITS)
		rest += 1 + UNIX_MICROSECONDS_DIGITS;
	return !*rest;
}

const char *trace_shared_job(const struct trace_process *process)
{
	return process->world_size > 1 && is_made_up(process->job) ? "" : process->job;
}

void trace_pack_launch(struct buffer *key, const struct trace_process *process)
{
	pack_text(key, NULL, trace_shared_job(process));
	pack_int(key, NULL, process->world_size);
	pack_int(key, NULL, object_int(process->metadata, "launch.restart", 0));
	pack_int(key, NULL, object_int(process->metadata, "launch.port", 0));
}

bool trace_same_launch(const struct trace_process *a, const struct trace_process *b)
{
	AUTO_BUFFER struct buffer own = {0}, other = {0};
	trace_pack_launch(&own, a);
	trace_pack_launch(&other, b);
	return own.size == other.size && memcmp(own.data, other.data, own.size) == 0;
}
