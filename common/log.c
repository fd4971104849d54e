#include "log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "text.h"

void log_line(const char *label, const char *format, ...)
{
	char message[2048], safe[sizeof message * TEXT_ESCAPE_GROWTH];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);
	size_t bytes = text_escape(safe, message, strlen(message));
	fprintf(stderr, "%s: %s%.*s\n", program_invocation_short_name, label, (int)bytes, safe);
}
