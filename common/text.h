/* Users' text is arbitrary bytes. These helpers look into it, and make it safe to show. */
#pragma once

#include <stdbool.h>

#include "buffer.h"

#define TEXT_ESCAPE_GROWTH 4

/* The length of the well-formed UTF-8 sequence at `text`, or 0 if there is none. `bytes` is at least 1. */
size_t utf8_sequence(const char *text, size_t bytes, uint32_t *ret_code_point);

/* How much of `text` fits in `max_bytes` without splitting a character. */
size_t utf8_prefix(const char *text, size_t bytes, size_t max_bytes);

/* Copies text, spelling as \xNN whatever could drive a terminal or is not UTF-8. `out` needs
 * TEXT_ESCAPE_GROWTH times `bytes`. Returns the bytes written; adds no NUL. */
size_t text_escape(char *out, const char *text, size_t bytes);

/* Appends text, escaped as above. */
void text_add_escaped(struct buffer *out, const char *text, size_t bytes);

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool text_ends_with(const char *text, const char *suffix)
{
	size_t bytes = strlen(text), suffix_bytes = strlen(suffix);
	return bytes >= suffix_bytes && strcmp(text + bytes - suffix_bytes, suffix) == 0;
}

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* The same, after cutting an INI comment off. That starts a line or follows white space, so that a URL keeps
 * its # and its ;. */
char *text_cut_comment(char *text, bool starts_line);

/* Appends a cell of CSV, escaped as above since CSV often lands on a terminal too. A spreadsheet would run a
 * cell that starts like a formula, even in quotes or after spaces; an apostrophe makes it text. */
void text_add_csv(struct buffer *out, const char *text, size_t bytes);
