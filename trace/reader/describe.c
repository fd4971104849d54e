/* Builds the model of a file, its processes and their lanes from the descriptions that were gathered. */
#include <errno.h>

#include "reader.h"
#include "text.h"

enum {
	MAX_DEVICES = 1024,
	MAX_CAUSES = 64,
};

#define MAX_LOSS (INT64_C(1) << 53) /* sums stop here, so that none overflows */

static size_t count_objects(const msgpack_object *object)
{
	size_t count = 1;
	msgpack_object_array list = object_array(object, NULL);
	msgpack_object_map map = object_map(object, NULL);
	for (uint32_t i = 0; i < list.size; i++)
		count += count_objects(&list.ptr[i]);
	for (uint32_t i = 0; i < map.size; i++)
		count += count_objects(&map.ptr[i].key) + count_objects(&map.ptr[i].val);
	return count;
}

/* Nil if the value nests too deeply to parse, or the memory limit is spent. */
static msgpack_object keep_value(struct trace_reader *reader, const char *packed, size_t bytes)
{
	msgpack_object value;
	bool has_room = reader_check_memory(reader, &(struct error){0}) == 0;
	char *copy = has_room ? msgpack_zone_malloc(reader->zone, bytes) : NULL;
	if (!copy)
		return (msgpack_object){.type = MSGPACK_OBJECT_NIL};
	bool parsed = msgpack_unpack(memcpy(copy, packed, bytes), bytes, NULL, reader->zone, &value) ==
	              MSGPACK_UNPACK_SUCCESS;
	reader->held_bytes += (parsed ? count_objects(&value) : bytes) * sizeof value;
	return parsed ? value : (msgpack_object){.type = MSGPACK_OBJECT_NIL};
}

/* Parses the map for the life of the trace, and empties it. */
static const msgpack_object *keep_map(struct trace_reader *reader, struct merged_map *map)
{
	size_t count = map->values.count;
	msgpack_object *root =
		msgpack_zone_malloc(reader->zone, sizeof *root + count * sizeof(msgpack_object_kv));
	if (!root)
		return NULL;
	*root = (msgpack_object){.type = MSGPACK_OBJECT_MAP,
	                         .via.map = {count, (msgpack_object_kv *)(root + 1)}};
	for (size_t i = 0; i < count; i++) {
		const struct interned *key = &map->keys.keys.items[i];
		root->via.map.ptr[i].key = keep_value(reader, key->data, key->size);
		root->via.map.ptr[i].val =
			keep_value(reader, map->values.items[i].data, map->values.items[i].size);
	}
	merged_map_done(map);
	return root;
}

static char *copy_text(const msgpack_object *object, const char *key)
{
	msgpack_object_str text = object_text(object, key);
	return xmemdup(text.ptr, text.size);
}

static void add_count(int64_t *total, int64_t count)
{
	*total = MIN(*total + count, MAX_LOSS);
}

static struct trace_loss *find_loss(struct trace_losses *losses, const msgpack_object *cause)
{
	AUTO_FREE char *text = losses->causes.count < MAX_CAUSES ? copy_text(cause, NULL) : xstrdup("other");
	for (size_t i = 0; i < losses->causes.count; i++)
		if (strcmp(losses->causes.items[i].cause, text) == 0)
			return &losses->causes.items[i];
	struct trace_loss *loss = ARRAY_PUSH(&losses->causes);
	loss->cause = xstrdup(text);
	return loss;
}

static void add_losses(struct trace_process *process, struct trace_losses *losses,
                       const msgpack_object *description)
{
	for (int damaged = 0; damaged < 2; damaged++) {
		msgpack_object_map causes = object_map(description, damaged ? "damaged" : "dropped");
		for (uint32_t i = 0; i < causes.size; i++) {
			int64_t count = MIN(object_int(&causes.ptr[i].val, NULL, 0), MAX_LOSS);
			if (count <= 0)
				continue;
			struct trace_loss *loss = find_loss(losses, &causes.ptr[i].key);
			add_count(damaged ? &loss->damaged : &loss->dropped, count);
			add_count(damaged ? &losses->damaged : &losses->dropped, count);
			add_count(damaged ? &process->damaged : &process->dropped, count);
		}
	}
}

static void describe_lane(struct trace_reader *reader, struct reader_process *process,
                          struct stored_lane *stored)
{
	const msgpack_object *description = keep_map(reader, &stored->description);
	struct trace_lane *lane = stored->lane =
		object_get(description, "tid")
			? reader_thread(reader, process, object_int(description, "tid", 0))
			: reader_unknown_thread(reader, process, stored->id);
	if (object_text(description, "name").size) {
		free(lane->name);
		lane->name = copy_text(description, "name");
	}
	add_losses(&process->model, &lane->losses, description);
}

static void describe_device(struct trace_process *process, const msgpack_object_kv *entry)
{
	static const char prefix[] = "device.";
	AUTO_FREE char *key = copy_text(&entry->key, NULL);
	const msgpack_object *properties = &entry->val;
	if (!text_starts_with(key, prefix) || properties->type != MSGPACK_OBJECT_MAP)
		return;
	char *end, *digits = key + strlen(prefix);
	uint32_t id = strtoul(digits, &end, 10);
	if (end == digits || *end || process->devices.count == MAX_DEVICES || trace_find_device(process, id))
		return;
	*ARRAY_PUSH(&process->devices) = (struct trace_device){
		.id = id,
		.name = copy_text(properties, "name"),
		.memory_bytes = object_int(properties, "totalGlobalMem", 0),
		.compute_major = object_int(properties, "computeMajor", 0),
		.compute_minor = object_int(properties, "computeMinor", 0),
		.multiprocessors = object_int(properties, "numSms", 0),
		.warp_size = object_int(properties, "warpSize", 0),
		.threads_per_multiprocessor = object_int(properties, "maxThreadsPerMultiprocessor", 0),
		.blocks_per_multiprocessor = object_int(properties, "maxBlocksPerMultiprocessor", 0),
		.registers_per_multiprocessor = object_int(properties, "regsPerMultiprocessor", 0),
		.shared_bytes_per_multiprocessor = object_int(properties, "sharedMemPerMultiprocessor", 0),
		.properties = properties,
	};
}

static void describe_metadata(struct trace_process *process)
{
	const msgpack_object *metadata = object_get(process->description, "metadata");
	process->metadata = metadata && metadata->type == MSGPACK_OBJECT_MAP ? metadata : NULL;
	process->rank = MAX(object_int(metadata, "rank", -1), -1);
	process->world_size = MAX(object_int(metadata, "world_size", 0), 0);
	process->job = copy_text(metadata, "job");
	process->role = copy_text(metadata, "role");
	process->command = copy_text(metadata, "command");
	msgpack_object_map entries = object_map(metadata, NULL);
	for (uint32_t i = 0; i < entries.size; i++)
		describe_device(process, &entries.ptr[i]);
}

/* Leaves *time_ns as it is, and returns false, if the description lacks the key. */
static bool read_time(const struct reader_file *file, const msgpack_object *description, const char *key,
                      int64_t *time_ns)
{
	int64_t stored = object_int(description, key, INT64_MIN);
	if (stored != INT64_MIN)
		*time_ns = trace_clock_from_monotonic(&file->clock, stored);
	return stored != INT64_MIN;
}

/* Reads an edge of the process's window, which is given on its own clock or in monotonic time. */
static bool read_edge(struct reader_process *process, const char *own_key, const char *monotonic_key,
                      int64_t *time_ns)
{
	int64_t stored = object_int(process->model.description, own_key, INT64_MIN);
	if (stored == INT64_MIN)
		return read_time(process->file, process->model.description, monotonic_key, time_ns);
	*time_ns = reader_unix_ns(process, stored);
	return true;
}

static void describe_window(struct trace_reader *reader, struct reader_process *process)
{
	struct trace_process *model = &process->model;
	struct reader_file *file = process->file;
	process->in_cycles = object_text_is(model->description, "clock", "cycles");
	process->trimmed = object_bool(model->description, "trimmed");
	process->clock = file->clock;
	model->begin_ns = model->file->begin_ns;
	model->end_ns = model->file->end_ns;
	if (process->last_time && !object_get(model->file->info, "begin_ns"))
		model->begin_ns = reader_unix_ns(process, process->first_time);
	process->has_begin = read_edge(process, "begin_time", "begin_ns", &model->begin_ns);
	process->has_end = read_edge(process, "end_time", "end_ns", &model->end_ns);
	/* In a cut file, events may be newer than the last description. */
	int64_t last_ns = process->last_time ? reader_unix_ns(process, process->last_time) : model->end_ns;
	if ((model->file->cut || !process->has_end) && last_ns > model->end_ns) {
		model->end_ns = last_ns;
		process->has_end = false;
	}
	model->end_ns = MAX(model->end_ns, model->begin_ns);
	if (process->in_cycles && process->last_time && !trace_clock_has_rate(&file->clock))
		reader_warn(reader, file,
		            "the file lacks the rate of its clock, so its durations are not to scale");
}

static void describe_process(struct trace_reader *reader, struct reader_process *process)
{
	struct trace_process *model = &process->model;
	const msgpack_object *description = model->description = keep_map(reader, &process->description);
	uint64_t part = object_int(description, "part", 0);
	if (process->file->parts.count)
		model->file = &process->file->parts.items[part < process->file->parts.count ? part : 0];
	model->pid = object_int(description, "pid", 0);
	model->inner_pid = object_int(description, "inner_pid", model->pid);
	model->parent_pid = object_int(description, "parent_pid", 0);
	model->host = copy_text(object_get(description, "host") ? description : model->file->info, "host");
	model->flushed = !object_get(description, "flushed") || object_bool(description, "flushed");
	model->cpu_ns = object_int(description, "cpu_ns", 0);
	model->cpu_wall_ns = object_int(description, "cpu_wall_ns", 0);
	while (model->state < TRACE_PROCESS_UNKNOWN &&
	       !object_text_is(description, "state", trace_process_state_name(model->state)))
		model->state++;
	if (model->state == TRACE_PROCESS_RUNNING && model->file->cut)
		model->state = TRACE_PROCESS_UNKNOWN;
	describe_metadata(model);
	describe_window(reader, process);
	add_losses(model, &model->losses, description);
	for (size_t i = 0; i < process->stored_lanes.count; i++)
		describe_lane(reader, process, &process->stored_lanes.items[i]);
}

/* The edges that the file does not give are those of its processes. */
static void widen_window(struct reader_file *file, bool has_begin, bool has_end)
{
	struct trace_file *model = &file->model;
	bool any = false;
	for (size_t i = 0; i < file->processes.count; i++) {
		const struct trace_process *process = &file->processes.items[i]->model;
		if (process->begin_ns == 0 && process->end_ns == 0)
			continue;
		if (!has_begin)
			model->begin_ns = any ? MIN(model->begin_ns, process->begin_ns) : process->begin_ns;
		if (!has_end || model->cut)
			model->end_ns = MAX(model->end_ns, process->end_ns);
		any = true;
	}
	model->end_ns = MAX(model->end_ns, model->begin_ns);
}

static void describe_part(struct trace_file *part, const msgpack_object *info)
{
	part->info = info;
	part->host = copy_text(info, "host");
	part->name = copy_text(info, "name");
	part->cut |= object_bool(info, "cut");
	part->shift_ns = clock_clamp(object_int(info, "shift_ns", 0));
}

/* The keys "part.0", "part.1" and so on come in that order. */
static void describe_parts(struct trace_reader *reader, struct reader_file *file)
{
	msgpack_object_map entries = object_map(file->model.info, NULL);
	for (const msgpack_object_kv *entry = entries.ptr; entries.size--; entry++) {
		AUTO_FREE char *key = xasprintf(TRACE_PART_KEY, file->parts.count);
		if (!object_text_is(&entry->key, NULL, key))
			continue;
		struct trace_file *part = ARRAY_PUSH(&file->parts);
		*part = file->model;
		describe_part(part, &entry->val);
		read_time(file, part->info, "begin_ns", &part->begin_ns);
		read_time(file, part->info, "end_ns", &part->end_ns);
		part->end_ns = MAX(part->end_ns, part->begin_ns);
		reader->held_bytes += 2 * sizeof *part + strlen(part->host) + strlen(part->name);
	}
}

int reader_describe(struct trace_reader *reader, struct reader_file *file, struct error *err)
{
	if (!reader->zone && !(reader->zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)))
		return error_errno(err, ENOMEM, "cannot hold its descriptions");
	struct trace_file *model = &file->model;
	const msgpack_object *info = keep_map(reader, &file->info);
	describe_part(model, info);
	msgpack_object_array warnings = object_array(info, "warnings");
	for (uint32_t i = 0; i < warnings.size; i++) {
		msgpack_object_str text = object_text(&warnings.ptr[i], NULL);
		reader_warn(reader, file, "%.*s", (int)text.size, text.ptr);
	}
	trace_clock_anchor(&file->clock, object_int(info, "begin_ns", INT64_MIN));
	bool has_begin = read_time(file, info, "begin_ns", &model->begin_ns);
	bool has_end = read_time(file, info, "end_ns", &model->end_ns);
	describe_parts(reader, file);
	for (size_t i = 0; i < file->processes.count; i++) {
		describe_process(reader, file->processes.items[i]);
		reader->held_bytes += strlen(file->processes.items[i]->model.host);
		int result = reader_check_memory(reader, err);
		if (result < 0)
			return result;
	}
	widen_window(file, has_begin, has_end);
	return reader_check_memory(reader, err);
}
