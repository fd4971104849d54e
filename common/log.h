/* One line on stderr, after the program's name. Control bytes are escaped, so a message may quote users'
 * text. Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "errors.h"

/* With syslog's numbers. */
enum log_level {
	LEVEL_ERROR = 3,
	LEVEL_WARNING = 4,
	LEVEL_INFO = 6,
};

/* Whom a line is about, for logs that have fields. */
struct log_subject {
	uid_t uid;
	pid_t pid;       /* or 0 */
	int64_t capture; /* or 0 */
};

/* `subject` may be NULL. */
void log_about(enum log_level level, const struct log_subject *subject, const char *format, ...)
	PRINTF_LIKE(3);

#define log_info(...) log_about(LEVEL_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_about(LEVEL_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_about(LEVEL_ERROR, NULL, __VA_ARGS__)

/* Returns whether it took the line; if not, the line goes to stderr. */
typedef bool log_sink(int priority, const struct log_subject *subject, const char *message);

/* Call it before any thread starts. */
void log_divert(log_sink *sink);
