#include "open_spans.h"

static void keep(struct open_span *span)
{
	size_t bytes = (record_next(span->begin) - span->begin) * sizeof *span->begin;
	struct lane *lane = xrealloc(NULL, sizeof *lane + bytes);
	*lane = *span->lane;
	span->begin = memcpy(lane + 1, span->begin, bytes);
	span->lane = lane;
	span->kept = true;
}

void open_spans_keep(struct open_spans *spans)
{
	for (size_t i = spans->count; i-- > 0 && !spans->items[i].kept;)
		keep(&spans->items[i]);
}

void open_spans_copy(struct open_spans *spans, const struct open_spans *from, uint64_t since_ticks)
{
	ARRAY_EACH (span, from) {
		if (span->begin->ticks < since_ticks)
			continue;
		struct open_span *copy = ARRAY_PUSH(spans);
		*copy = *span;
		keep(copy);
	}
}

void open_spans_forget_before(struct open_spans *spans, uint64_t ticks)
{
	for (size_t i = spans->count; i-- > 0;)
		if (spans->items[i].begin->ticks < ticks)
			open_spans_remove(spans, &spans->items[i]);
}

void open_spans_done(struct open_spans *spans)
{
	while (spans->count)
		open_spans_remove(spans, &spans->items[spans->count - 1]);
	free(spans->items);
	*spans = (struct open_spans){0};
}
