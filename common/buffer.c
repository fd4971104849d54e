#include "buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_done(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

void buffer_grow(struct buffer *buffer, size_t more)
{
	buffer->capacity = MAX(buffer->size + more, MAX(buffer->capacity * 2, 256));
	buffer->data = xrealloc(buffer->data, buffer->capacity);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t room = 128;;) {
		va_list args;
		va_start(args, format);
		int length = vsnprintf(buffer_room(buffer, room), room, format, args);
		va_end(args);
		if (length < 0)
			return;
		if ((size_t)length < room) {
			buffer->size += length;
			return;
		}
		room = (size_t)length + 1;
	}
}

void buffer_consume(struct buffer *buffer, size_t count)
{
	buffer->size -= count;
	if (buffer->size)
		memmove(buffer->data, buffer->data + count, buffer->size);
}

const char *buffer_text(struct buffer *buffer)
{
	*buffer_room(buffer, 1) = '\0';
	return buffer->data;
}
