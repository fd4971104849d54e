/* The ring, records and guarded values, with the other side correct, concurrent or broken. */
#include <pthread.h>
#include <sched.h>

#include "shm_layout.h"
#include "unit.h"

enum {
	CELLS = 64,
	RECORDS = 100000,
};

static struct shm_ring ring;
static struct shm_record cells[CELLS];

static struct ring_cursor cursor_at(uint64_t position)
{
	ring.read_position = ring.write_position = position;
	return (struct ring_cursor){&ring, cells, CELLS - 1, position, position};
}

static void *write_records(void *writer)
{
	for (uint64_t i = 0; i < RECORDS; i++) {
		struct shm_record record = {.payload_cells = i % 5, .ticks = i}, payload[4];
		for (int cell = 0; cell < record.payload_cells; cell++)
			payload[cell] = record;
		while (!ring_has_room(writer, 1 + record.payload_cells))
			sched_yield();
		ring_write(writer, record, payload);
	}
	return NULL;
}

TEST(records_cross_the_rings_end_whole_and_in_order)
{
	struct ring_cursor writer = cursor_at(UINT32_MAX - 100), reader = writer;
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, write_records, &writer), 0);
	for (uint64_t next = 0; next < RECORDS; sched_yield()) {
		struct shm_record copy[CELLS];
		assert_true(ring_look(&reader));
		size_t count = ring_copy(&reader, copy, CELLS), at = 0;
		ring_consume(&reader, count);
		for (; at < count; next++)
			for (size_t end = at + 1 + next % 5; at < end; at++)
				assert_int_equal(copy[at].ticks, next);
		assert_int_equal(at, count);
	}
	pthread_join(thread, NULL);
}

TEST(an_impossible_write_position_is_refused)
{
	struct ring_cursor reader = cursor_at(1000);
	for (uint64_t position = 990; position < 1100; position++) {
		ring.write_position = position;
		assert_int_equal(ring_look(&reader), position >= 1000 && position <= 1000 + CELLS);
	}
}

TEST(only_a_free_ring_can_be_claimed)
{
	assert_true(ring_claim(&ring));
	assert_false(ring_claim(&ring));
	ring_announce(&ring, SHM_RING_RETIRED);
	assert_false(ring_claim(&ring));
	ring_free(&ring);
	assert_true(ring_claim(&ring));
}

TEST(parts_and_groups_that_overrun_their_record_are_refused)
{
	struct shm_record record[3] = {{.payload_cells = 2}};
	struct shm_parts parts;
	for (uint16_t args_bytes = 12; args_bytes <= 13; args_bytes++) {
		memcpy(&record[1], &(struct shm_payload){1, 4, args_bytes, 0}, sizeof(struct shm_payload));
		assert_int_equal(shm_record_parts(record, &parts), args_bytes == 12);
	}
	struct shm_arg_group groups[2] = {{0, 4}}, group;
	const char *start = (const char *)groups, *cursor = start;
	assert_null(shm_next_arg_group(&cursor, start + 3, &group));
	assert_null(shm_next_arg_group(&cursor, start + 7, &group));
	assert_ptr_equal(shm_next_arg_group(&cursor, start + 8, &group), start + 4);
}

static SHM_GUARDED(struct shm_cpu_sample) guarded;

static void *store_pairs(void *unused)
{
	for (uint64_t i = 1; i <= RECORDS; i++)
		SHM_STORE(guarded, (&(struct shm_cpu_sample){i, i}));
	return unused;
}

TEST(a_guarded_value_is_never_torn_unless_it_says_so)
{
	pthread_t thread;
	struct shm_cpu_sample sample = {0};
	assert_int_equal(pthread_create(&thread, NULL, store_pairs, NULL), 0);
	while (sample.cpu_ns < RECORDS)
		if (SHM_LOAD(guarded, &sample) % 2 == 0)
			assert_int_equal(sample.at_ns, sample.cpu_ns);
	pthread_join(thread, NULL);

	guarded.sequence++; /* as a writer that was killed leaves it */
	assert_int_equal(SHM_LOAD(guarded, &sample) % 2, 1);
	uint64_t sequence = SHM_STORE(guarded, &sample);
	assert_int_equal(SHM_LOAD(guarded, &sample), sequence);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_cross_the_rings_end_whole_and_in_order),
		cmocka_unit_test(an_impossible_write_position_is_refused),
		cmocka_unit_test(only_a_free_ring_can_be_claimed),
		cmocka_unit_test(parts_and_groups_that_overrun_their_record_are_refused),
		cmocka_unit_test(a_guarded_value_is_never_torn_unless_it_says_so),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
