#include "alloc.h"

#include <stdarg.h>
#include <stdio.h>

#include "log.h"

void *allocated(void *memory)
{
	if (!memory) {
		log_error("out of memory");
		exit(EXIT_FAILURE);
	}
	return memory;
}

void *xrealloc(void *memory, size_t bytes)
{
	return allocated(realloc(memory, MAX(bytes, 1)));
}

void *xcalloc(size_t count, size_t bytes)
{
	return allocated(calloc(MAX(count, 1), bytes));
}

void *xmemdup(const void *memory, size_t bytes)
{
	char *copy = xrealloc(NULL, bytes + 1);
	if (bytes)
		memcpy(copy, memory, bytes);
	copy[bytes] = '\0';
	return copy;
}

char *xstrdup(const char *text)
{
	return xmemdup(text, strlen(text));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text;
	return allocated(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *text = xvasprintf(format, args);
	va_end(args);
	return text;
}

void *array_grow(void *items, size_t *capacity, size_t item_bytes)
{
	*capacity = MAX(*capacity * 2, 8);
	return xrealloc(items, *capacity * item_bytes);
}
