/* Finding the span that an END closes. */
#include "chance.h"
#include "open_spans.h"
#include "unit.h"

static const struct shm_record begin = {.type = SHM_BEGIN};

static void open_at(struct open_spans *spans, uint32_t ring, uint64_t position)
{
	static struct batch batch;
	batch = (struct batch){.ring = ring, .position = position, .first = &begin};
	open_spans_push(spans, &batch, &begin);
}

static struct open_span *find(const struct open_spans *spans, uint32_t ring, uint32_t position)
{
	return open_spans_find(spans,
	                       &(struct shm_record){SHM_END, .begin_ring = ring, .begin_position = position});
}

/* Few keys, so that they repeat as they do when positions wrap. */
TEST(an_end_finds_the_newest_span_with_its_key)
{
	struct open_spans spans = {0};
	for (int i = 0; i < 20000; i++) {
		uint32_t ring = chance_below(3), position = chance_below(50);
		struct open_span *expected = NULL;
		ARRAY_EACH (span, &spans)
			expected = span->key == span_key(ring, position) ? span : expected;
		assert_ptr_equal(find(&spans, ring, position), expected);
		if (chance_below(5) < 2)
			open_at(&spans, ring, position);
		else if (expected)
			open_spans_remove(&spans, expected);
		if (chance_below(10) == 0)
			open_spans_keep(&spans);
	}
	open_spans_done(&spans);
}

TEST(an_end_that_closes_nothing_does_not_go_through_the_spans)
{
	struct open_spans spans = {0};
	for (uint32_t position = 0; position < MAX_OPEN_SPANS; position++)
		open_at(&spans, 0, position);
	open_spans_keep(&spans);
	spans.items[MAX_OPEN_SPANS - 2].key = span_key(1, 0); /* bait, which only a walk would find */
	assert_null(find(&spans, 1, 0));
	open_spans_done(&spans);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_end_finds_the_newest_span_with_its_key),
		cmocka_unit_test(an_end_that_closes_nothing_does_not_go_through_the_spans),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
