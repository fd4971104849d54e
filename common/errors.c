#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FORMAT_INTO(err, format)                                                                             \
	do {                                                                                                 \
		va_list args;                                                                                \
		va_start(args, format);                                                                      \
		vsnprintf((err)->text, sizeof(err)->text, format, args);                                     \
		va_end(args);                                                                                \
	} while (0)

static void append(struct error *err, const char *separator, const char *text)
{
	size_t used = strlen(err->text);
	if (snprintf(err->text + used, sizeof err->text - used, "%s%s", separator, text) < 0)
		err->text[used] = '\0';
}

int error_errno(struct error *err, int code, const char *format, ...)
{
	FORMAT_INTO(err, format);
	append(err, ": ", strerror(code));
	return -code;
}

int error_set(struct error *err, int code, const char *format, ...)
{
	FORMAT_INTO(err, format);
	return -code;
}

int error_wrap(struct error *err, int result, const char *format, ...)
{
	struct error cause = *err;
	FORMAT_INTO(err, format);
	append(err, ": ", cause.text);
	return result;
}

int error_hint(struct error *err, int result, const char *format, ...)
{
	struct error remedy;
	FORMAT_INTO(&remedy, format);
	append(err, "; ", remedy.text);
	return result;
}
