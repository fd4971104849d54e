/* Writes a small .profd file with true checksums that expands to 1 GiB of distinct names. With the argument
 * `understated`, its blocks claim to be small. */
#include <stdio.h>
#include <unistd.h>

#include "files.h"
#include "pack.h"
#include "trace_packer.h"

enum {
	BLOCKS = 128,
	NAME_BYTES = 8 << 20
};

static void understate(char *block)
{
	struct trace_block_header header;
	memcpy(&header, block, sizeof header);
	header.raw_bytes = 100;
	header.checksum = trace_block_checksum(memcpy(block, &header, sizeof header), header.stored_bytes);
	memcpy(block, &header, sizeof header);
}

int main(int count, char **arguments)
{
	static char name[NAME_BYTES];
	bool understated = count == 2 && strcmp(arguments[1], "understated") == 0;
	struct trace_packer *packer = trace_packer_new();
	struct trace_block block = {.type = TRACE_BLOCK_NAMES, .process = 1};
	AUTO_BUFFER struct buffer out = {0};
	trace_pack_file_header(&out);
	for (int i = 0; i < (understated ? 1 : BLOCKS); i++) {
		snprintf(name, sizeof name, "%d", i);
		block.payload.size = 0;
		size_t list = pack_array(&block.payload, NULL), start = out.size;
		pack_bytes(&block.payload, NULL, name, sizeof name);
		pack_close(&block.payload, list);
		if (trace_pack_block(packer, &block, &out, &(struct error){0}) < 0)
			abort();
		if (understated)
			understate(out.data + start);
	}
	buffer_done(&block.payload);
	trace_packer_free(packer);
	return fd_write_all(STDOUT_FILENO, out.data, out.size) < 0;
}
