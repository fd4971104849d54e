/* Turns blocks into the bytes of a .profd file. Writing them is the caller's job. */
#pragma once

#include "trace_encoder.h"

struct trace_packer; /* compression state, for one thread and any number of files */

struct trace_packer *trace_packer_new(void);
void trace_packer_free(struct trace_packer *packer);

/* Both append to `out`. */
void trace_pack_file_header(struct buffer *out);
int trace_pack_block(struct trace_packer *packer, const struct trace_block *block, struct buffer *out,
                     struct error *err);

/* The checksum of a block that lies in memory as it does in the file, header first. */
uint64_t trace_block_checksum(const char *block, uint32_t stored_bytes);
