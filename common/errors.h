/* Failure is -errno plus a sentence for the user. Lower layers add context; the top prints once. */
#pragma once

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct error {
	char text[1024];
};

/* Stores "<message>: <strerror(code)>" and returns -code. */
int error_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3);

/* Stores the message as it is and returns -code. */
int error_set(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3);

/* Puts "<context>: " before the stored message and returns `result`. */
int error_wrap(struct error *err, int result, const char *format, ...) PRINTF_LIKE(3);

/* Appends "; <remedy>" to the stored message and returns `result`. */
int error_hint(struct error *err, int result, const char *format, ...) PRINTF_LIKE(3);
