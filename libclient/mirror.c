#include "mirror.h"

#include <stdlib.h>

enum {
	MAX_TEXT_BYTES = 1024
};

/* No token of libprofd's own is taken for a pair: all that are open were made while the mirror was on. */
struct pair {
	profd_span_t span;
	uint64_t range;
};

_Atomic(const struct mirror_sink *) mirror_sink;

static _Thread_local unsigned depth;

void mirror_start(void)
{
	const char *option = getenv("PROFD_NVTX");
	if (mirror_on() || !option || strcmp(option, "1") != 0)
		return;
	mirror_sink_open_fn *open_sink = modules_find("profd_module_mirror");
	if (open_sink)
		mirror_sink = open_sink();
	else
		profd_set_metadata_text("note.nvtx",
		                        "PROFD_NVTX needs the CUDA module, which this build lacks");
}

static const char *text_of(profd_name_t name, const struct profd_event *given, char out[MAX_TEXT_BYTES])
{
	struct profd_event event = {.name = name};
	if (given)
		import_struct(&event, sizeof event, given);
	if (event.name || !event.text)
		event.text = names_text(event.name, &event.text_bytes);
	else if (!event.text_bytes)
		return event.text;
	size_t bytes = event.text_bytes < MAX_TEXT_BYTES ? event.text_bytes : MAX_TEXT_BYTES - 1;
	*(char *)mempcpy(out, event.text, bytes) = '\0';
	return out;
}

void mirror_push(profd_name_t name, const struct profd_event *event)
{
	KEEP_ERRNO;
	char text[MAX_TEXT_BYTES];
	depth++;
	mirror_sink->push(text_of(name, event, text));
}

void mirror_pop(void)
{
	KEEP_ERRNO;
	if (depth > 0) {
		depth--;
		mirror_sink->pop();
	}
}

void mirror_mark(const struct profd_event *event)
{
	KEEP_ERRNO;
	char text[MAX_TEXT_BYTES];
	mirror_sink->mark(text_of(0, event, text));
}

profd_span_t mirror_span_begin(profd_span_t span, const struct profd_event *event)
{
	KEEP_ERRNO;
	char text[MAX_TEXT_BYTES];
	struct pair *pair = malloc(sizeof *pair);
	if (pair)
		*pair = (struct pair){span, mirror_sink->start(text_of(0, event, text))};
	return (uintptr_t)pair;
}

profd_span_t mirror_span_end(profd_span_t token)
{
	KEEP_ERRNO;
	struct pair *pair = (struct pair *)(uintptr_t)token;
	if (!pair)
		return 0;
	profd_span_t span = pair->span;
	mirror_sink->end(pair->range);
	free(pair);
	return span;
}
