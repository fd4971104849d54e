/* LEB128 integers, and the zigzag mapping that keeps small negative numbers short. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define VARINT_MAX_BYTES 10

static inline char *varint_put(char *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (char)(value | 0x80);
	*out++ = (char)value;
	return out;
}

/* Advances *cursor. False if the number runs past `end` or is too long. */
static inline bool varint_get(const char **cursor, const char *end, uint64_t *ret_value)
{
	uint64_t value = 0;
	for (unsigned shift = 0; *cursor < end && shift < 64; shift += 7) {
		uint8_t byte = *(*cursor)++;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80) {
			*ret_value = value;
			return true;
		}
	}
	return false;
}

static inline uint64_t zigzag_encode(int64_t value)
{
	return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t zigzag_decode(uint64_t value)
{
	return (int64_t)((value >> 1) ^ -(value & 1));
}
