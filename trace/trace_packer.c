#include "trace_packer.h"

#include <errno.h>
#include <xxhash.h>
#include <zstd.h>

enum {
	ZSTD_LEVEL = 1
};

struct trace_packer {
	ZSTD_CCtx *zstd;
};

struct trace_packer *trace_packer_new(void)
{
	return xcalloc(1, sizeof(struct trace_packer));
}

void trace_packer_free(struct trace_packer *packer)
{
	if (packer)
		ZSTD_freeCCtx(packer->zstd);
	free(packer);
}

void trace_pack_file_header(struct buffer *out)
{
	struct trace_file_header header = {.version = TRACE_VERSION};
	memcpy(header.magic, TRACE_MAGIC, sizeof header.magic);
	buffer_add(out, &header, sizeof header);
}

uint64_t trace_block_checksum(const char *block, uint32_t stored_bytes)
{
	size_t skipped = offsetof(struct trace_block_header, type);
	return XXH3_64bits(block + skipped, sizeof(struct trace_block_header) - skipped + stored_bytes);
}

int trace_pack_block(struct trace_packer *packer, const struct trace_block *block, struct buffer *out,
                     struct error *err)
{
	const struct buffer *raw = &block->payload;
	size_t bound = ZSTD_compressBound(raw->size);
	if (bound > TRACE_MAX_BLOCK_BYTES)
		return error_set(err, EFBIG, "a block of %zu bytes is too large for a trace", raw->size);
	if (!packer->zstd && !(packer->zstd = ZSTD_createCCtx()))
		return error_errno(err, ENOMEM, "cannot start compression");

	struct trace_block_header header = {
		.type = block->type,
		.process = block->process,
		.raw_bytes = raw->size,
		.first_time = block->first_time,
		.last_time = block->last_time,
	};
	char *start = buffer_room(out, sizeof header + bound);
	size_t stored = ZSTD_compressCCtx(packer->zstd, start + sizeof header, bound, raw->data, raw->size,
	                                  ZSTD_LEVEL);
	if (ZSTD_isError(stored))
		return error_set(err, EIO, "cannot compress a block: %s", ZSTD_getErrorName(stored));
	header.stored_bytes = stored;
	memcpy(start, &header, sizeof header);
	header.checksum = trace_block_checksum(start, stored);
	memcpy(start, &header, sizeof header);
	out->size += sizeof header + stored;
	return 0;
}
