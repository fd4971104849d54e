/* Unpacks the records of an events block: the inverse of trace_encoder.h. */
#pragma once

#include <string.h>

#include "trace_format.h"
#include "varint.h"

#define DECODER_MAX_PART_BYTES (4u << 20) /* of one record's text, and of its arguments */

struct decoder {
	const char *times, *times_end, *body, *body_end;
	uint64_t previous[2]; /* on the process's clock, and for device records */
	uint64_t fields[TRACE_ACTIVITY_FIELDS];
};

static inline bool decoder_init(struct decoder *decoder, const char *block, size_t bytes)
{
	*decoder = (struct decoder){.times = block, .body_end = block + bytes};
	uint64_t time_bytes;
	if (!varint_get(&decoder->times, decoder->body_end, &time_bytes) ||
	    time_bytes > (size_t)(decoder->body_end - decoder->times))
		return false;
	decoder->body = decoder->times_end = decoder->times + time_bytes;
	return true;
}

static inline bool decode_counted(struct decoder *decoder, const char **ret_data, uint32_t *ret_bytes)
{
	uint64_t bytes;
	if (!varint_get(&decoder->body, decoder->body_end, &bytes) || bytes > DECODER_MAX_PART_BYTES ||
	    bytes > (size_t)(decoder->body_end - decoder->body))
		return false;
	*ret_data = decoder->body;
	*ret_bytes = bytes;
	decoder->body += bytes;
	return true;
}

static inline bool decode_fields(struct decoder *decoder, struct trace_record *record)
{
	uint64_t count, field;
	if (!varint_get(&decoder->body, decoder->body_end, &count))
		return false;
	for (uint64_t i = 0; i < count; i++) {
		if (!varint_get(&decoder->body, decoder->body_end, &field))
			return false;
		if (i < TRACE_ACTIVITY_FIELDS)
			decoder->fields[record->field_count++] = field;
	}
	return true;
}

/* Call while `body` is before `body_end`. False if the record is malformed. */
static inline bool decode_record(struct decoder *decoder, struct trace_record *record)
{
	uint8_t tag = *decoder->body++;
	*record = (struct trace_record){.type = tag & TRACE_TAG_TYPE, .fields = decoder->fields};
	uint64_t value;
	if (record->type != TRACE_RECORD_LANE) {
		if (!varint_get(&decoder->times, decoder->times_end, &value))
			return false;
		record->time = decoder->previous[record->type >= TRACE_RECORD_CALL] += zigzag_decode(value);
	}
	if (tag & TRACE_TAG_NAME) {
		if (decoder->body == decoder->body_end)
			return false;
		record->kind = *decoder->body++;
		if (!varint_get(&decoder->body, decoder->body_end, &value) || value > UINT32_MAX)
			return false;
		record->name = value;
	}
	return (!(tag & TRACE_TAG_FIELDS) || decode_fields(decoder, record)) &&
	       (!(tag & TRACE_TAG_TEXT) || decode_counted(decoder, &record->text, &record->text_bytes)) &&
	       (!(tag & TRACE_TAG_ARGS) || decode_counted(decoder, &record->args, &record->args_bytes));
}

static inline uint64_t record_field(const struct trace_record *record, uint32_t index)
{
	return index < record->field_count ? record->fields[index] : 0;
}
