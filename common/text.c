#include "text.h"

#include <ctype.h>
#include <stdbool.h>

size_t utf8_sequence(const char *text, size_t bytes, uint32_t *ret_code_point)
{
	static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
	const uint8_t *in = (const uint8_t *)text;
	size_t length = in[0] < 0x80 ? 1 : in[0] < 0xc0 ? 0 : in[0] < 0xe0 ? 2 : in[0] < 0xf0 ? 3 : 4;
	if (length == 0 || length > bytes || in[0] > 0xf4)
		return 0;
	uint32_t code = length == 1 ? in[0] : in[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((in[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (in[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*ret_code_point = code;
	return length;
}

size_t utf8_prefix(const char *text, size_t bytes, size_t max_bytes)
{
	size_t at = 0;
	for (size_t length; at < bytes; at += length) {
		length = utf8_sequence(text + at, bytes - at, &(uint32_t){0});
		length += !length;
		if (at + length > max_bytes)
			break;
	}
	return at;
}

static bool drives_terminal(uint32_t code)
{
	bool reorders_text = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders_text;
}

size_t text_escape(char *out, const char *text, size_t bytes)
{
	static const char hex[] = "0123456789abcdef";
	char *next = out;
	for (size_t i = 0; i < bytes;) {
		uint32_t code;
		size_t length = utf8_sequence(text + i, bytes - i, &code);
		if (length && !drives_terminal(code)) {
			next = mempcpy(next, text + i, length);
			i += length;
			continue;
		}
		uint8_t byte = text[i++];
		next = mempcpy(next, (char[]){'\\', 'x', hex[byte >> 4], hex[byte & 15]}, 4);
	}
	return next - out;
}

void text_add_escaped(struct buffer *out, const char *text, size_t bytes)
{
	char *room = buffer_room(out, bytes * TEXT_ESCAPE_GROWTH);
	out->size += text_escape(room, text, bytes);
}

char *text_trim(char *text)
{
	text += strspn(text, " \t");
	for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text;
}

char *text_cut_comment(char *text, bool starts_line)
{
	for (char *mark = text; (mark = strpbrk(mark, "#;")); mark++)
		if (mark == text ? starts_line : isspace((unsigned char)mark[-1])) {
			*mark = '\0';
			break;
		}
	return text_trim(text);
}

void text_add_csv(struct buffer *out, const char *text, size_t bytes)
{
	AUTO_BUFFER struct buffer escaped = {0};
	text_add_escaped(&escaped, text, bytes);
	const char *next = buffer_text(&escaped), *first = next + strspn(next, " ");
	const char *quote = strpbrk(next, "\",;") ? "\"" : "";
	buffer_add_text(out, quote);
	buffer_add_text(out, *first && strchr("=+-@", *first) ? "'" : "");
	for (; *next; next++) {
		if (*next == '"')
			buffer_add_byte(out, '"');
		buffer_add_byte(out, *next);
	}
	buffer_add_text(out, quote);
}
