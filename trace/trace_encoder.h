/* Packs the records of one process into the payload of an events block. */
#pragma once

#include "buffer.h"
#include "trace_format.h"
#include "varint.h"

/* Time deltas are noise and the rest repeats, so each has a column of its own: they compress far better
 * apart. A zeroed encoder is empty. */
struct trace_encoder {
	struct buffer times, body;
	uint64_t previous_time, previous_device_time;
	uint64_t first_time, last_time;
	uint32_t lane; /* lanes count from 1, so a new block has none */
};

/* A block that has not been compressed yet. */
struct trace_block {
	uint32_t type, process;
	uint64_t first_time, last_time;
	struct buffer payload;
};

/* Blocks of about this size compress well and are quick to read one at a time. */
#define TRACE_BLOCK_TARGET_BYTES (256u << 10)

void trace_encoder_done(struct trace_encoder *encoder);

/* Says which lane the next records are on. Call it again after trace_encoder_take(). */
void trace_encode_lane(struct trace_encoder *encoder, uint32_t lane);

void trace_encode(struct trace_encoder *encoder, const struct trace_record *record);

static inline size_t trace_encoder_bytes(const struct trace_encoder *encoder)
{
	return encoder->times.size + encoder->body.size;
}

/* Moves the records into a block, whose payload the caller frees, and leaves the encoder empty. */
struct trace_block trace_encoder_take(struct trace_encoder *encoder, uint32_t process);

static inline void trace_encode_time(struct trace_encoder *encoder, uint64_t time)
{
	char *out = buffer_room(&encoder->times, VARINT_MAX_BYTES);
	out = varint_put(out, zigzag_encode((int64_t)(time - encoder->previous_time)));
	encoder->times.size = out - encoder->times.data;
	encoder->previous_time = time;
	encoder->first_time = MIN(encoder->first_time - 1, time - 1) + 1; /* 0 is "none yet" */
	encoder->last_time = MAX(encoder->last_time, time);
}

/* Fast forms of trace_encode() for the two records that make up nearly every trace. */
static inline void trace_encode_begin(struct trace_encoder *encoder, uint8_t kind, uint32_t name,
                                      uint64_t time)
{
	trace_encode_time(encoder, time);
	char *out = buffer_room(&encoder->body, 2 + VARINT_MAX_BYTES);
	*out++ = TRACE_RECORD_BEGIN | TRACE_TAG_NAME;
	*out++ = (char)kind;
	encoder->body.size = varint_put(out, name) - encoder->body.data;
}

static inline void trace_encode_end(struct trace_encoder *encoder, uint64_t time)
{
	trace_encode_time(encoder, time);
	buffer_add_byte(&encoder->body, TRACE_RECORD_END);
}
