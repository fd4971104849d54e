#include "rings.h"

#include <sys/resource.h>
#include <unistd.h>

#include "memfile.h"

enum {
	/* Addresses that the rings take from a limited job may be missed later. */
	ADDRESS_SPACE_SHARE = 16,
	MAP_RETRY_NS = 100 * 1000 * 1000,
	/* The most that a thread can still write once the gate has shut: the record that it was in the middle
	 * of, one more from a signal handler, and the ends of its open spans. */
	LATE_CELLS = 2 * (1 + UINT8_MAX) + MAX_SPAN_DEPTH,
	LOOKS_AHEAD = 3,      /* for how many more looks the pages are to last, at the writer's pace */
	MOST_AHEAD_SHARE = 4, /* of a ring */
};

static struct mapping {
	_Atomic bool held; /* by the ring's owner, or for a moment by a thread that maps or unmaps it */
	struct view view;
	uint64_t returned_position; /* how far the daemon had read when its pages were last freed */
	/* The library's thread alone uses these. */
	uint64_t seen_position;
	uint64_t touched_from, touched_until; /* positions; the same if it has touched no page */
} mappings[SHM_MAX_RINGS];

static _Atomic uint32_t mapped_count; /* of those that are mapped whole */
static _Atomic uint64_t next_attempt_ns;

static bool hold(struct mapping *mapping)
{
	return !mapping->held && !atomic_exchange(&mapping->held, true);
}

static bool job_can_spare_a_ring(void)
{
	struct rlimit addresses;
	uint64_t bytes = (uint64_t)(mapped_count + 1) * client.ring_bytes;
	if (mapped_count == 0)
		return true;
	return getrlimit(RLIMIT_AS, &addresses) == 0 && bytes <= addresses.rlim_cur / ADDRESS_SPACE_SHARE;
}

static bool map(struct mapping *mapping, uint32_t index, size_t bytes)
{
	bool is_whole = bytes == client.ring_bytes;
	if (is_whole && !job_can_spare_a_ring())
		return false;
	if (view_map(&mapping->view, shm_total_bytes(client.ring_bytes, index), bytes) < 0)
		return false;
	if (is_whole)
		mapped_count++;
	return true;
}

static void unmap(struct mapping *mapping)
{
	if (mapping->view.bytes == client.ring_bytes)
		mapped_count--;
	view_unmap(&mapping->view);
}

/* A thread with no ring tries to claim one at each event, which must not cost it a call to the kernel. */
static void put_off_mapping(void)
{
	next_attempt_ns = shm_clock_ns(CLOCK_MONOTONIC) + MAP_RETRY_NS;
}

struct shm_record *rings_claim(struct shm_region *region, size_t bytes, uint32_t *ret_index)
{
	bool may_map = shm_clock_ns(CLOCK_MONOTONIC) >= next_attempt_ns;
	uint32_t end = may_map ? client.ring_count : region->status.rings_used;
	for (uint32_t index = 0; index < end && index < client.ring_count; index++) {
		struct mapping *mapping = &mappings[index];
		struct shm_ring *ring = &region->rings[index];
		if (ring_state(ring) != SHM_RING_FREE || !hold(mapping))
			continue;
		if (!mapping->view.data && may_map && !map(mapping, index, bytes)) {
			may_map = false;
			put_off_mapping();
		}
		if (mapping->view.data && mapping->view.bytes == bytes && ring_claim(ring)) {
			*ret_index = index;
			return (struct shm_record *)mapping->view.data;
		}
		mapping->held = false;
	}
	return NULL;
}

void rings_unclaim(struct shm_region *region, uint32_t index)
{
	struct mapping *mapping = &mappings[index];
	unmap(mapping);
	put_off_mapping();
	ring_free(&region->rings[index]);
	mapping->held = false;
}

void rings_retire(struct shm_region *region, uint32_t index)
{
	mappings[index].held = false;
	ring_announce(&region->rings[index], SHM_RING_RETIRED);
}

/* The owner may be writing the byte, whose value is of no interest. */
__attribute__((no_sanitize("thread"))) static void touch(const struct view *view, uint64_t position)
{
	(void)*(const volatile char *)(view->data + position * SHM_CELL_BYTES % view->bytes);
}

static bool touch_ahead(struct mapping *mapping, uint64_t position)
{
	uint64_t lap = mapping->view.bytes / SHM_CELL_BYTES;
	uint64_t page = (uint64_t)getpagesize() / SHM_CELL_BYTES;
	uint64_t pace = position - mapping->seen_position;
	mapping->seen_position = position;
	if (pace < page || mapping->touched_until - mapping->touched_from >= lap)
		return false;
	if (mapping->touched_until == mapping->touched_from)
		mapping->touched_from = position;
	uint64_t most = lap / MOST_AHEAD_SHARE;
	uint64_t until = position + (pace < most / LOOKS_AHEAD ? LOOKS_AHEAD * pace : most);
	if (mapping->touched_until < position)
		mapping->touched_until = position;
	for (; mapping->touched_until < until; mapping->touched_until += page)
		touch(&mapping->view, mapping->touched_until);
	return true;
}

bool rings_touch_ahead(struct shm_region *region)
{
	bool has_touched = false;
	uint32_t used = region->status.rings_used;
	for (uint32_t index = 0; index < used && index < client.ring_count; index++) {
		const struct shm_ring *ring = &region->rings[index];
		if (ring_state(ring) == SHM_RING_OWNED && mappings[index].view.data)
			has_touched |= touch_ahead(&mappings[index], ring_published(ring));
	}
	return has_touched;
}

/* Frees the pages between two positions, which are at most one lap apart. */
static void discard_cells(const struct view *view, uint64_t from, uint64_t until)
{
	if (from >= until)
		return;
	size_t start = from * SHM_CELL_BYTES % view->bytes;
	size_t end = start + (until - from) * SHM_CELL_BYTES;
	view_discard(view, start, end < view->bytes ? end : view->bytes);
	if (end > view->bytes)
		view_discard(view, 0, end - view->bytes);
}

/* Keeps the cells that the daemon has not read, and those that a late record could go into. */
static void discard_unneeded(struct mapping *mapping, const struct shm_ring *ring)
{
	uint64_t read = ring->read_position;
	if (read == mapping->returned_position)
		return;
	mapping->returned_position = read;
	uint64_t lap = mapping->view.bytes / SHM_CELL_BYTES;
	discard_cells(&mapping->view, ring_published(ring) + LATE_CELLS, read + lap);
}

static void give_back_unowned(struct mapping *mapping, const struct shm_ring *ring)
{
	if (!mapping->view.data)
		return;
	if (ring->read_position != ring_published(ring)) {
		discard_unneeded(mapping, ring);
		return;
	}
	view_discard(&mapping->view, 0, mapping->view.bytes);
	unmap(mapping);
}

void rings_give_back(struct shm_region *region, uint32_t index)
{
	struct mapping *mapping = &mappings[index];
	const struct shm_ring *ring = &region->rings[index];
	mapping->seen_position = ring_published(ring);
	mapping->touched_from = 0;
	mapping->touched_until = 0;
	if (hold(mapping)) {
		give_back_unowned(mapping, ring);
		mapping->held = false;
	} else if (ring_state(ring) == SHM_RING_OWNED) {
		discard_unneeded(mapping, ring);
	}
}

int rings_renew(void)
{
	for (uint32_t index = 0; index < client.ring_count; index++) {
		const struct view *view = &mappings[index].view;
		int result = view->data ? view_renew(view) : 0;
		if (result < 0)
			return result;
	}
	return 0;
}

void rings_forget(void)
{
	for (uint32_t index = 0; index < client.ring_count; index++) {
		struct mapping *mapping = &mappings[index];
		if (mapping->held || mapping->view.bytes) { /* a needless write would copy a page */
			view_unmap(&mapping->view);
			*mapping = (struct mapping){0};
		}
	}
	mapped_count = 0;
	next_attempt_ns = 0;
}
