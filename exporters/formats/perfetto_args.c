/* Gives a slice the arguments that it has in the JSON, as Perfetto's typed annotations. */
#include <ctype.h>

#include "perfetto.h"

enum {
	MAX_INTERNED_BYTES = 1 << 20, /* of keys, and of values; later ones are spelled out each time */
	CODE_DIGITS = 4,
};

/* Undoes json_string(), which escapes only quotes, backslashes, control characters and U+FFFD. */
static struct trace_bytes unquote(struct trace_bytes json, struct buffer *scratch)
{
	const char *next = json.data + 1, *end = json.data + json.size - 1;
	if (!memchr(next, '\\', end - next))
		return (struct trace_bytes){next, end - next};
	for (scratch->size = 0; next < end; next++) {
		if (*next != '\\' || *++next != 'u') {
			buffer_add_byte(scratch, *next);
			continue;
		}
		char digits[CODE_DIGITS + 1] = {0};
		unsigned long code = strtoul(memcpy(digits, next + 1, CODE_DIGITS), NULL, 16);
		next += CODE_DIGITS;
		if (code > UINT8_MAX)
			ADD_LITERAL(scratch, "\xef\xbf\xbd");
		else
			buffer_add(scratch, (char[]){'\xc2', (char)code} + (code < 0x80), 1 + (code >= 0x80));
	}
	return (struct trace_bytes){scratch->data, scratch->size};
}

/* Returns false if the text is new and the table is full. */
static bool intern_text(struct perfetto *perfetto, struct intern_table *known, uint32_t table,
                        struct trace_bytes text, uint32_t *ret_index)
{
	if (intern_find(known, text.data, text.size, ret_index))
		return true;
	if (known->held_bytes > MAX_INTERNED_BYTES)
		return false;
	*ret_index = intern(known, text.data, text.size);
	perfetto_intern(perfetto, table, *ret_index + 1, text.data, text.size);
	return true;
}

static bool is_key(const struct perfetto *perfetto, uint32_t index, struct trace_bytes key)
{
	if (index >= perfetto->keys.keys.count)
		return false;
	const struct interned *known = &perfetto->keys.keys.items[index];
	return known->size == key.size && memcmp(known->data, key.data, key.size) == 0;
}

static void add_key(struct perfetto *perfetto, uint32_t place, struct trace_bytes key)
{
	uint32_t *index = &perfetto->last_keys[place];
	if (is_key(perfetto, *index, key) ||
	    intern_text(perfetto, &perfetto->keys, INTERNED_KEYS, key, index))
		proto_number(&perfetto->packets, ARGUMENT_KEY_ID, *index + 1);
	else
		proto_bytes(&perfetto->packets, ARGUMENT_KEY, key.data, key.size);
}

/* Shapes and types would otherwise be most of what has to be compressed. */
static void add_text(struct perfetto *perfetto, struct trace_bytes text, bool repeats)
{
	uint32_t index;
	if (repeats && text.size && intern_text(perfetto, &perfetto->values, INTERNED_VALUES, text, &index))
		proto_number(&perfetto->packets, ARGUMENT_TEXT_ID, index + 1);
	else
		proto_bytes(&perfetto->packets, ARGUMENT_TEXT, text.data, text.size);
}

/* A comma or a brace follows the number. */
static void add_number(struct buffer *out, struct trace_bytes json)
{
	bool negative = json.data[0] == '-';
	uint64_t size = 0;
	size_t end = negative;
	for (; isdigit((unsigned char)json.data[end]); end++)
		size = size * 10 + (json.data[end] - '0');
	if (end < json.size)
		proto_fixed64(out, ARGUMENT_DOUBLE, &(double){strtod(json.data, NULL)});
	else if (negative)
		proto_number(out, ARGUMENT_INT, -size);
	else
		proto_number(out, size > INT64_MAX ? ARGUMENT_UINT : ARGUMENT_INT, size);
}

static void add_value(struct perfetto *perfetto, struct trace_bytes json, bool repeats)
{
	struct buffer *out = &perfetto->packets;
	if (json.data[0] == '"') {
		add_text(perfetto, unquote(json, &perfetto->label), repeats);
	} else if (json.data[0] == 't' || json.data[0] == 'f') {
		proto_number(out, ARGUMENT_BOOL, json.data[0] == 't');
	} else if (json.data[0] == '-' || isdigit((unsigned char)json.data[0])) {
		add_number(out, json);
	} else {
		/* A shape reads better, and loads faster, as one line than as a row for each side. */
		add_text(perfetto, json, repeats);
	}
}

static void encode_args(struct perfetto *perfetto, const struct trace_event *event)
{
	const struct chrome_args *args = &perfetto->args;
	perfetto->json.size = 0;
	chrome_args_write(&perfetto->args, event);
	const char *json = perfetto->json.data;
	for (uint32_t i = 0; i < args->count; i++) {
		struct chrome_quoted key = args->keys[i];
		size_t begin = key.at + key.bytes + 1;
		size_t end = (i + 1 < args->count ? args->keys[i + 1].at : perfetto->json.size) - 1;
		size_t argument = proto_open(&perfetto->packets, EVENT_ARGUMENT);
		add_key(perfetto, i,
		        unquote((struct trace_bytes){json + key.at, key.bytes}, &perfetto->label));
		add_value(perfetto, (struct trace_bytes){json + begin, end - begin}, event->pattern != 0);
		proto_close(&perfetto->packets, argument);
	}
}

/* Whether the writer adds no argument of its own, so that one pattern always gives the same bytes. */
static bool has_only_job_args(const struct trace_event *event)
{
	if (event->type != TRACE_EVENT_SPAN || event->state != TRACE_WHOLE)
		return false;
	if (event->track || !viewer_takes_id(event->lane->tid))
		return false;
	return event->kind <= TRACE_KIND_OPERATOR || event->kind == TRACE_KIND_FUNCTION;
}

static void add_pattern(struct perfetto *perfetto, const struct trace_event *event)
{
	struct buffer *out = &perfetto->packets;
	struct buffer *encoded = &perfetto->encoded_args;
	struct perfetto_encoding *encoding = ARRAY_AT(&perfetto->encodings, event->pattern);
	if (encoding->bytes) {
		buffer_add(out, encoded->data + encoding->begin, encoding->bytes);
		return;
	}
	size_t begin = out->size;
	encode_args(perfetto, event);
	*encoding = (struct perfetto_encoding){encoded->size, out->size - begin};
	buffer_add(encoded, out->data + begin, encoding->bytes);
}

void perfetto_add_args(struct perfetto *perfetto, const struct trace_event *event)
{
	bool is_plain = has_only_job_args(event);
	if (is_plain && event->pattern)
		add_pattern(perfetto, event);
	else if (!is_plain || event->args.size)
		encode_args(perfetto, event);
}
