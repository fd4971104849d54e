/* Reads the blocks of a file, and gathers the descriptions in them. */
#include <errno.h>
#include <inttypes.h>
#include <zstd.h>

#include "files.h"
#include "reader.h"
#include "trace_packer.h"

enum {
	MAX_PROCESSES = 1 << (53 - TRACE_LOCAL_ID_BITS),
	MAX_VALUE_BYTES = 6 << 20, /* over what an import may write; parsing may take 24 times as much */
	PROCESS_BYTES = 2048,
	ENTRY_BYTES = 512, /* of a merged map: a buffer is no smaller than half of this */
};

int reader_damaged(const struct reader_file *file, uint64_t offset, const char *how, struct error *err)
{
	uint64_t at = offset - file->begin;
	return error_set(err, EBADMSG,
	                 "the block at byte %" PRIu64 " is damaged (%s); copy the file again, or read what "
	                 "comes before from a copy made with `head -c %" PRIu64 "`",
	                 at, how, at);
}

static bool is_zeroed(const struct trace_block_header *header)
{
	return header->checksum == 0 && header->type == 0 && header->stored_bytes == 0;
}

/* Reads and checks a block into `reader->stored`. -ENODATA, with no message, if the file ends inside it. */
static int read_block(struct trace_reader *reader, const struct reader_file *file, uint64_t offset,
                      struct trace_block_header *header, struct error *err)
{
	if (offset + sizeof *header > file->end)
		return -ENODATA;
	int result = fd_read_at(file->fd, header, sizeof *header, offset);
	if (result < 0)
		return error_errno(err, -result, "at byte %" PRIu64, offset - file->begin);
	/* After a power cut, a file may end in zeros. */
	if (is_zeroed(header))
		return -ENODATA;
	if (header->stored_bytes > TRACE_MAX_BLOCK_BYTES || header->raw_bytes > TRACE_MAX_BLOCK_BYTES)
		return reader_damaged(file, offset, "its size is over 16 MiB", err);
	size_t bytes = sizeof *header + header->stored_bytes;
	if (offset + bytes > file->end)
		return -ENODATA;
	char *block = buffer_room(&reader->stored, bytes);
	if ((result = fd_read_at(file->fd, block, bytes, offset)) < 0)
		return error_errno(err, -result, "at byte %" PRIu64, offset - file->begin);
	if (trace_block_checksum(block, header->stored_bytes) != header->checksum)
		return reader_damaged(file, offset, "its checksum is wrong", err);
	return 0;
}

static int decompress(struct trace_reader *reader, const struct reader_file *file, uint64_t offset,
                      const struct trace_block_header *header, struct error *err)
{
	if (!reader->zstd && !(reader->zstd = ZSTD_createDCtx()))
		return error_errno(err, ENOMEM, "cannot start decompression");
	reader->raw.size = 0;
	size_t bytes = ZSTD_decompressDCtx(reader->zstd, buffer_room(&reader->raw, header->raw_bytes),
	                                   header->raw_bytes, reader->stored.data + sizeof *header,
	                                   header->stored_bytes);
	if (bytes != header->raw_bytes)
		return reader_damaged(file, offset, "it does not decompress", err);
	reader->raw.size = bytes;
	return 0;
}

int reader_load_block(struct trace_reader *reader, const struct reader_file *file, uint64_t offset,
                      struct error *err)
{
	struct trace_block_header header;
	int result = read_block(reader, file, offset, &header, err);
	if (result == -ENODATA)
		return error_set(err, ENODATA, "it changed while it was being read; try again");
	return result < 0 ? result : decompress(reader, file, offset, &header, err);
}

void merged_map_done(struct merged_map *map)
{
	for (size_t i = 0; i < map->values.count; i++)
		buffer_done(&map->values.items[i]);
	free(map->values.items);
	intern_done(&map->keys);
	*map = (struct merged_map){0};
}

static bool has_room(const struct trace_reader *reader)
{
	return reader_check_memory(reader, &(struct error){0}) == 0;
}

static bool merge(struct trace_reader *reader, struct merged_map *map, struct trace_bytes packed)
{
	if (!trace_packed_enter(&packed, true))
		return false;
	for (struct trace_bytes key, value; trace_args_next(&packed, &key, &value) && has_room(reader);) {
		if (key.size + value.size > MAX_VALUE_BYTES)
			return false;
		struct buffer *held = ARRAY_AT(&map->values, intern(&map->keys, key.data, key.size));
		size_t before = held->capacity;
		held->size = 0;
		buffer_add(held, value.data, value.size);
		reader->held_bytes += held->capacity - before + (before ? 0 : key.size + ENTRY_BYTES / 2);
	}
	return true;
}

static bool add_clock_point(struct trace_reader *reader, struct reader_file *file, struct trace_bytes packed)
{
	AUTO_UNPACKED struct unpacked parsed = {0};
	if (packed.size > MAX_VALUE_BYTES || !unpack(&parsed, packed.data, packed.size))
		return false;
	msgpack_object_array parts = object_array(&parsed.root, NULL);
	if (parts.size < 3)
		return false;
	trace_clock_add(&file->clock, (struct clock_point){object_int(&parts.ptr[0], NULL, 0),
	                                                   object_int(&parts.ptr[1], NULL, 0),
	                                                   object_int(&parts.ptr[2], NULL, 0)});
	reader->held_bytes += 2 * sizeof(struct clock_point);
	return true;
}

static bool add_lane(struct trace_reader *reader, struct reader_process *process, struct trace_bytes packed)
{
	struct trace_bytes entries = packed;
	if (!trace_packed_enter(&entries, true))
		return false;
	struct stored_lane *lane = reader_stored_lane(reader, process, trace_arg_int(entries, "id", 0));
	return merge(reader, &lane->description, packed);
}

static bool add_name(struct trace_reader *reader, struct reader_process *process, struct trace_bytes packed)
{
	struct trace_bytes text = trace_packed_text(packed);
	if (!text.data)
		return false;
	*ARRAY_PUSH(&process->names) = reader_name(reader, text.data, text.size);
	reader->held_bytes += 2 * sizeof(uint32_t);
	return true;
}

/* Takes in the description in `reader->raw`. False if it is not of the shape that its type calls for. */
static bool add_description(struct trace_reader *reader, struct reader_file *file,
                            struct reader_process *process, enum trace_block_type type)
{
	struct trace_bytes rest = {reader->raw.data, pack_value_bytes(reader->raw.data, reader->raw.size)};
	if (rest.size == 0)
		return false;
	if (type == TRACE_BLOCK_INFO || type == TRACE_BLOCK_PROCESS)
		return merge(reader, process ? &process->description : &file->info, rest);
	bool good = trace_packed_enter(&rest, false);
	for (struct trace_bytes item; good && trace_packed_next(&rest, &item) && has_room(reader);) {
		if (!process)
			good = add_clock_point(reader, file, item);
		else if (type == TRACE_BLOCK_LANES)
			good = add_lane(reader, process, item);
		else if (type == TRACE_BLOCK_STACKS)
			good = reader_add_stack(reader, process, item);
		else
			good = add_name(reader, process, item);
	}
	return good;
}

static struct reader_process *find_process(struct trace_reader *reader, struct reader_file *file, uint32_t id)
{
	struct reader_process **slot = ARRAY_AT(&file->processes, intern(&file->process_ids, &id, sizeof id));
	if (!*slot) {
		*slot = xcalloc(1, sizeof **slot);
		(*slot)->file = file;
		(*slot)->model.file = &file->model;
		(*slot)->model.index = reader->trace->processes.count;
		*ARRAY_PUSH(&reader->trace->processes) = &(*slot)->model;
		reader->held_bytes += PROCESS_BYTES;
	}
	return *slot;
}

static void add_events(struct trace_reader *reader, struct reader_process *process, uint64_t offset,
                       const struct trace_block_header *header)
{
	*ARRAY_PUSH(&process->blocks) = (struct stored_block){offset, header->last_time, header->raw_bytes};
	reader->held_bytes += 2 * sizeof(struct stored_block);
	process->bytes += header->raw_bytes;
	process->first_time = MIN(process->first_time - 1, header->first_time - 1) + 1; /* 0 is "none" */
	process->last_time = MAX(process->last_time, header->last_time);
}

static int add_block(struct trace_reader *reader, struct reader_file *file, uint64_t offset,
                     const struct trace_block_header *header, struct error *err)
{
	if (header->type < TRACE_BLOCK_INFO || header->type > TRACE_BLOCK_STACKS)
		return 0;
	struct reader_process *process =
		header->type >= TRACE_BLOCK_PROCESS ? find_process(reader, file, header->process) : NULL;
	if (reader->trace->processes.count > MAX_PROCESSES)
		return error_set(err, EFBIG, "a trace can have %d processes; read fewer files at a time",
		                 MAX_PROCESSES);
	if (header->type == TRACE_BLOCK_EVENTS) {
		add_events(reader, process, offset, header);
	} else {
		int result = decompress(reader, file, offset, header, err);
		if (result < 0)
			return result;
		if (!add_description(reader, file, process, header->type))
			return reader_damaged(file, offset, "its description is malformed or too large", err);
	}
	return reader_check_memory(reader, err);
}

static int check_version(const struct reader_file *file, struct error *err)
{
	struct trace_file_header header;
	if (file->end - file->begin < sizeof header)
		return 0;
	int result = fd_read_at(file->fd, &header, sizeof header, file->begin);
	if (result < 0)
		return error_errno(err, -result, "at byte 0");
	if (header.version != TRACE_VERSION)
		return error_set(err, ENOTSUP,
		                 "it has format version %u, and this profd reads version %d; upgrade profd",
		                 header.version, TRACE_VERSION);
	return 0;
}

int reader_scan(struct trace_reader *reader, struct reader_file *file, struct error *err)
{
	int result = check_version(file, err);
	uint64_t offset = file->begin + sizeof(struct trace_file_header);
	struct trace_block_header header;
	while (result == 0 && (result = read_block(reader, file, offset, &header, err)) == 0) {
		uint64_t next = offset + sizeof header + header.stored_bytes;
		if (header.type == TRACE_BLOCK_END) {
			file->has_end_block = true;
			if (next < file->end)
				reader_warn(reader, file,
				            "%" PRIu64 " bytes after the end of the trace were ignored",
				            file->end - next);
			return 0;
		}
		result = add_block(reader, file, offset, &header, err);
		offset = next;
	}
	if (result != -ENODATA)
		return result;
	file->model.cut = true;
	reader_warn(reader, file,
	            "the file is cut short, so its last events are missing; it was read up to its last whole "
	            "block, at byte %" PRIu64,
	            MIN(offset, file->end) - file->begin);
	return 0;
}
