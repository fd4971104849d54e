/* libFuzzer target: any .profd file is read or refused, and what is read can be used. Its mutator changes the
 * content of one block and packs it again, so that inputs pass the checksum and zstd, and stay real files. */
#include <zstd.h>

#include "files.h"
#include "fuzz.h"
#include "trace_packer.h"

enum {
	MAX_RAW_BYTES = 16 << 10
};

/* Picks one whole block, events rather than others. Returns its offset, or 0 if there is none. */
static size_t pick_block(const uint8_t *data, size_t size, unsigned *seed, struct trace_block_header *picked)
{
	struct trace_block_header header;
	size_t offset = 0, count = 0;
	for (size_t at = sizeof(struct trace_file_header); at + sizeof header <= size;
	     at += sizeof header + header.stored_bytes) {
		memcpy(&header, data + at, sizeof header);
		size_t weight = header.type == TRACE_BLOCK_EVENTS ? 6 : 1;
		if (at + sizeof header + header.stored_bytes <= size &&
		    rand_r(seed) % (count += weight) < weight) {
			offset = at;
			*picked = header;
		}
	}
	return offset;
}

static void add_mutated(struct buffer *out, struct trace_block_header header, const uint8_t *stored,
                        unsigned *seed)
{
	static uint8_t raw[MAX_RAW_BYTES];
	static struct trace_packer *packer;
	packer = packer ?: trace_packer_new();
	size_t bytes = ZSTD_decompress(raw, sizeof raw, stored, header.stored_bytes);
	bytes = ZSTD_isError(bytes) ? 0 : bytes;
	/* Mostly at the same size, which keeps the counts and columns in it valid. */
	size_t room = rand_r(seed) % 3 ? MAX(bytes, 1) : sizeof raw;
	if (rand_r(seed) % 16)
		bytes = LLVMFuzzerMutate(raw, bytes, room);
	else
		LLVMFuzzerMutate((uint8_t *)&header, sizeof header, sizeof header);
	struct trace_block block = {header.type, header.process, header.first_time, header.last_time,
	                            .payload = {(char *)raw, bytes, sizeof raw}};
	trace_pack_block(packer, &block, out, &(struct error){0});
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
	struct trace_block_header header;
	size_t at = pick_block(data, size, &seed, &header);
	if (at == 0 || rand_r(&seed) % 32 == 0)
		return LLVMFuzzerMutate(data, size, max_size);
	size_t end = at + sizeof header + header.stored_bytes;
	int change = rand_r(&seed) % 32; /* 0 keeps the block beside its mutant, and 1 only removes it */
	AUTO_BUFFER struct buffer out = {0};
	buffer_add(&out, data, change == 0 ? end : at);
	if (change != 1)
		add_mutated(&out, header, data + at + sizeof header, &seed);
	buffer_add(&out, data + end, size - end);
	memcpy(data, out.data, MIN(out.size, max_size));
	return MIN(out.size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_of(data, size);
	AUTO_TRACE struct trace *trace = NULL;
	struct error err;
	if (trace_open_fd(fd, "input", &trace, &err) == 0 &&
	    trace_walk(trace, &(struct trace_visitor){.order = TRACE_BY_TIME}, &err) == 0)
		use_trace(trace, size);
	return 0;
}
