/* Records as the daemon passes them on, and the spans that they leave open. */
#pragma once

#include "deque.h"
#include "shm_record.h"

/* A thread, for as long as it owns a ring. */
struct lane {
	uint32_t id; /* from 1, per client; 0 for none */
	uint32_t thread_id;
	char name[24];
};

/* Whole, checked records of one ring, in private memory that lasts until the next batch. */
struct batch {
	uint32_t ring;
	struct lane lane;
	uint64_t position;
	const struct shm_record *first, *end;
	/* One number for each cell. A span is *paired* if it and all that it holds nest whole within this
	 * batch. Its begin and its end then have its source here, and it is never among the open spans. The
	 * rest are 0. */
	const uint32_t *paired;
	uint64_t earliest_ticks, latest_ticks; /* of the begins and ends */
};

static inline const struct shm_record *record_next(const struct shm_record *record)
{
	return record + 1 + record->payload_cells;
}

/* A span is known by the place of its begin: the ring, and the low bits of the position in it. */
static inline uint64_t span_key(uint32_t ring, uint64_t position)
{
	return (uint64_t)ring << 32 | (uint32_t)position;
}

static inline uint64_t span_key_of_end(const struct shm_record *end)
{
	return span_key(end->begin_ring & ~SHM_END_UNFINISHED, end->begin_position);
}

struct open_span {
	struct open_span *older, *newer;
	struct open_span *next_in_bucket;
	uint64_t key;
	uint64_t serial; /* a newer span has a higher one */
	struct lane lane;
	bool emitted; /* a tap has written its begin */
	struct shm_record begin[];
};

static inline uint32_t open_span_ring(const struct open_span *span)
{
	return span->key >> 32;
}

#define MAX_OPEN_SPANS 8192
#define SOURCE_BITS 32

/* The open spans that began in one ring. */
struct ring_spans {
	struct deque emitted;                   /* their serials, oldest first */
	size_t last_found;                      /* an index of those, which may be out of date */
	uint32_t last_lane_id;                  /* of the last one that was added */
	uint16_t unemitted_counts[SOURCE_BITS]; /* by source */
};

/* A job with thousands of coroutines has thousands of spans open, which end in any order. So nothing that is
 * done for each span or batch goes through them all. A zeroed list is empty. */
struct open_spans {
	struct open_span *oldest, *newest;
	size_t count, bytes;
	uint64_t last_serial;
	uint64_t earliest_ticks; /* none of them began before this */
	ARRAY(struct ring_spans) rings;
	struct open_span *spare; /* ended ones with no payload, linked by `older`, to be used again */

	/* A hash table by key. A client chooses the keys, and must not know the seed. */
	struct open_span **buckets;
	size_t bucket_count;
	uint64_t seed;
};

/* Loops from the oldest span to the newest. None may be removed meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `span` is declared */
#define OPEN_SPANS_EACH(span, spans) for (struct open_span *span = (spans)->oldest; span; span = span->newer)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Adds a copy of a begin of the batch. */
struct open_span *open_spans_push(struct open_spans *spans, const struct batch *batch,
                                  const struct shm_record *begin);

/* The span that an END closes, or NULL. */
struct open_span *open_spans_find(const struct open_spans *spans, const struct shm_record *end);

void open_spans_remove(struct open_spans *spans, struct open_span *span);

void open_spans_mark_emitted(struct open_spans *spans, struct open_span *span);

/* Where an emitted span is among those of its ring. */
size_t open_spans_emitted_index(const struct open_spans *spans, const struct open_span *span);

/* Whether the ring has a span of one of these sources that is not emitted. */
bool open_spans_have_unemitted(const struct open_spans *spans, uint32_t ring, uint32_t sources);

/* Fills an empty list with copies of the spans that began at or after `since_ticks`. */
void open_spans_copy(struct open_spans *spans, const struct open_spans *from, uint64_t since_ticks);

void open_spans_forget_before(struct open_spans *spans, uint64_t ticks);
void open_spans_done(struct open_spans *spans);
size_t open_spans_bytes(const struct open_spans *spans);
