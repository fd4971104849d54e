#include "open_spans.h"

#include <sys/random.h>

#include "intern.h"

enum {
	FIRST_BUCKETS = 16
};

static size_t record_bytes(const struct shm_record *record)
{
	return (record_next(record) - record) * sizeof *record;
}

static struct ring_spans *ring_of(const struct open_spans *spans, const struct open_span *span)
{
	return &spans->rings.items[open_span_ring(span)];
}

/* Neighbouring keys get neighbouring buckets, which the cache then holds together. Each stretch of keys that
 * is as long as the table starts at a random bucket. */
static struct open_span **bucket_of(const struct open_spans *spans, uint64_t key)
{
	const uint64_t mixer = UINT64_C(0x9e3779b97f4a7c15);
	uint64_t mask = spans->bucket_count - 1;
	uint64_t start = ((key & ~mask) ^ spans->seed) * mixer;
	start = (start ^ start >> 32) * mixer >> 32;
	return &spans->buckets[(start + key) & mask];
}

/* Positions wrap, so two spans may have one key. The newer comes first, and is the one that is found. */
static void add_to_bucket(struct open_spans *spans, struct open_span *span)
{
	struct open_span **bucket = bucket_of(spans, span->key);
	span->next_in_bucket = *bucket;
	*bucket = span;
}

static void grow_table(struct open_spans *spans)
{
	if (getrandom(&spans->seed, sizeof spans->seed, GRND_NONBLOCK) < 0)
		spans->seed = (uintptr_t)spans; /* early in a boot */
	free(spans->buckets);
	spans->bucket_count = MAX(2 * spans->bucket_count, FIRST_BUCKETS);
	spans->buckets = xcalloc(spans->bucket_count, sizeof(struct open_span *));
	OPEN_SPANS_EACH (span, spans)
		add_to_bucket(spans, span);
}

static struct open_span *allocate(struct open_spans *spans, const struct shm_record *begin)
{
	struct open_span *spare = spans->spare;
	if (spare && !begin->payload_cells) {
		spans->spare = spare->older;
		return spare;
	}
	size_t bytes = sizeof(struct open_span) + record_bytes(begin);
	spans->bytes += bytes;
	return xrealloc(NULL, bytes);
}

static void release(struct open_spans *spans, struct open_span *span)
{
	if (span->begin->payload_cells) {
		spans->bytes -= sizeof *span + record_bytes(span->begin);
		free(span);
		return;
	}
	span->older = spans->spare;
	spans->spare = span;
}

static struct open_span *add(struct open_spans *spans, uint64_t key, const struct lane *lane,
                             const struct shm_record *begin)
{
	if (2 * spans->count >= spans->bucket_count)
		grow_table(spans);
	struct open_span *span = allocate(spans, begin);
	*span = (struct open_span){
		.older = spans->newest,
		.key = key,
		.serial = ++spans->last_serial,
		.lane = *lane,
	};
	memcpy(span->begin, begin, record_bytes(begin));
	add_to_bucket(spans, span);
	if (spans->newest)
		spans->newest->newer = span;
	else
		spans->oldest = span;
	spans->newest = span;
	spans->count++;
	spans->earliest_ticks = MIN(spans->earliest_ticks, begin->ticks);
	struct ring_spans *ring = ARRAY_AT(&spans->rings, open_span_ring(span));
	ring->unemitted_counts[begin->source_bit]++;
	ring->last_lane_id = lane->id;
	return span;
}

struct open_span *open_spans_push(struct open_spans *spans, const struct batch *batch,
                                  const struct shm_record *begin)
{
	return add(spans, span_key(batch->ring, batch->position + (begin - batch->first)), &batch->lane,
	           begin);
}

struct open_span *open_spans_find(const struct open_spans *spans, const struct shm_record *end)
{
	uint64_t key = span_key_of_end(end);
	struct open_span *span = spans->count ? *bucket_of(spans, key) : NULL;
	while (span && span->key != key)
		span = span->next_in_bucket;
	return span;
}

/* For a span that is not emitted, this is where it would be. */
size_t open_spans_emitted_index(const struct open_spans *spans, const struct open_span *span)
{
	struct ring_spans *ring = ring_of(spans, span);
	const struct deque *emitted = &ring->emitted;
	const union deque_item *serials = emitted->items;
	if (emitted->count == 0 || span->serial <= serials[0].number)
		return 0;
	size_t last = emitted->count - 1;
	if (span->serial >= serials[last].number)
		return span->emitted ? last : emitted->count;
	/* Each tap asks for a span that ends, and then so does its removal. */
	if (ring->last_found < last && serials[ring->last_found].number == span->serial)
		return ring->last_found;
	/* The last older one is among `count` from `older` on. */
	size_t older = 0;
	for (size_t count = last; count > 1; count -= count / 2)
		older += serials[older + count / 2].number < span->serial ? count / 2 : 0;
	ring->last_found = older + 1;
	return ring->last_found;
}

void open_spans_mark_emitted(struct open_spans *spans, struct open_span *span)
{
	if (span->emitted)
		return;
	struct ring_spans *ring = ring_of(spans, span);
	deque_insert(&ring->emitted, open_spans_emitted_index(spans, span),
	             (union deque_item){.number = span->serial});
	ring->unemitted_counts[span->begin->source_bit]--;
	span->emitted = true;
}

bool open_spans_have_unemitted(const struct open_spans *spans, uint32_t ring, uint32_t sources)
{
	if (ring >= spans->rings.count)
		return false;
	for (uint32_t rest = sources; rest; rest &= rest - 1)
		if (spans->rings.items[ring].unemitted_counts[__builtin_ctz(rest)])
			return true;
	return false;
}

void open_spans_remove(struct open_spans *spans, struct open_span *span)
{
	struct ring_spans *ring = ring_of(spans, span);
	if (span->emitted)
		deque_remove(&ring->emitted, open_spans_emitted_index(spans, span));
	else
		ring->unemitted_counts[span->begin->source_bit]--;

	struct open_span **link = bucket_of(spans, span->key);
	while (*link != span)
		link = &(*link)->next_in_bucket;
	*link = span->next_in_bucket;

	if (span->older)
		span->older->newer = span->newer;
	else
		spans->oldest = span->newer;
	if (span->newer)
		span->newer->older = span->older;
	else
		spans->newest = span->older;
	spans->count--;
	release(spans, span);
}

void open_spans_copy(struct open_spans *spans, const struct open_spans *from, uint64_t since_ticks)
{
	OPEN_SPANS_EACH (span, from) {
		if (span->begin->ticks < since_ticks)
			continue;
		struct open_span *copy = add(spans, span->key, &span->lane, span->begin);
		if (span->emitted)
			open_spans_mark_emitted(spans, copy);
	}
}

void open_spans_forget_before(struct open_spans *spans, uint64_t ticks)
{
	if (ticks <= spans->earliest_ticks)
		return;
	for (struct open_span *span = spans->oldest, *next; span; span = next) {
		next = span->newer;
		if (span->begin->ticks < ticks)
			open_spans_remove(spans, span);
	}
	spans->earliest_ticks = ticks;
}

void open_spans_done(struct open_spans *spans)
{
	for (struct open_span *span = spans->oldest, *next; span; span = next) {
		next = span->newer;
		free(span);
	}
	for (struct open_span *span = spans->spare, *next; span; span = next) {
		next = span->older;
		free(span);
	}
	ARRAY_EACH (ring, &spans->rings)
		deque_done(&ring->emitted);
	free(spans->rings.items);
	free(spans->buckets);
	*spans = (struct open_spans){0};
}

size_t open_spans_bytes(const struct open_spans *spans)
{
	size_t bytes = spans->bytes + spans->bucket_count * sizeof(struct open_span *) +
	               spans->rings.capacity * sizeof *spans->rings.items;
	ARRAY_EACH (ring, &spans->rings)
		bytes += deque_bytes(&ring->emitted);
	return bytes;
}
