/* One line on stderr, after the program's name. Control bytes are escaped, so a message may quote users'
 * text. Safe from any thread. */
#pragma once

#include "errors.h"

void log_line(const char *label, const char *format, ...) PRINTF_LIKE(2);

#define log_info(...) log_line("", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
#define log_error(...) log_line("error: ", __VA_ARGS__)
