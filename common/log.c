#include "log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "text.h"

static log_sink *diverted;

void log_divert(log_sink *sink)
{
	diverted = sink;
}

void log_about(enum log_level level, const struct log_subject *subject, const char *format, ...)
{
	char message[2048], safe[sizeof message * TEXT_ESCAPE_GROWTH + 1];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);
	safe[text_escape(safe, message, strlen(message))] = '\0';
	const char *label = level == LEVEL_ERROR ? "error: " : level == LEVEL_WARNING ? "warning: " : "";
	if (!diverted || !diverted(level, subject, safe))
		fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, label, safe);
}
