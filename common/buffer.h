/* A growable run of bytes. A zeroed buffer is empty. */
#pragma once

#include <stdint.h>

#include "alloc.h"

struct buffer {
	char *data;
	size_t size, capacity;
};

void buffer_done(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_done)))

void buffer_grow(struct buffer *buffer, size_t more);

/* Returns room for `more` bytes at the end. The caller adds what it used to `size`. */
static inline char *buffer_room(struct buffer *buffer, size_t more)
{
	if (!buffer->data || buffer->capacity - buffer->size < more)
		buffer_grow(buffer, more);
	return buffer->data + buffer->size;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t count)
{
	if (count)
		memcpy(buffer_room(buffer, count), bytes, count);
	buffer->size += count;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

static inline void buffer_add_byte(struct buffer *buffer, uint8_t byte)
{
	*buffer_room(buffer, 1) = (char)byte;
	buffer->size++;
}

void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Drops the first `count` bytes. */
void buffer_consume(struct buffer *buffer, size_t count);

/* The content as a C string, valid until the buffer changes. */
const char *buffer_text(struct buffer *buffer);
