#include "drain.h"

#include "capture.h"
#include "store.h"
#include "tap.h"
#include "users.h"

/* A batch stays in the cache while it is checked and then packed for each tap. */
enum {
	BATCH_CELLS = 1024,
	SOURCE_BITS = 32
};

/* Beyond this the rings are left to fill, and the clients count what they drop. */
#define MAX_BACKLOG_BYTES (32u << 20)
/* And beyond this even a window that is closing, or a client that has left, has to wait. */
#define MAX_CLOSING_BACKLOG_BYTES (128u << 20)
/* A user's clients share this. Then others have their turn, however much is left and whatever it costs. */
#define TURN_NS (2 * NS_PER_MS)
#define STORE_POLL_NS (5 * NS_PER_MS)
/* More than a thread could drop in a month. Sums of such counts cannot overflow. */
#define MAX_LOSSES (UINT64_C(1) << 50)

bool drain_awaits_store(struct daemon *daemon)
{
	bool full = store_backlog(daemon->store) >= MAX_CLOSING_BACKLOG_BYTES;
	if (full)
		daemon_wake_by(daemon, daemon->now.ns + STORE_POLL_NS);
	return full;
}

/* Device records come late, so a tap that has closed can still lose them. */
static bool feels_loss(const struct tap *tap, int cause, bool from_device)
{
	from_device |= cause == SHM_LOSS_DEVICE_DROPPED || cause == SHM_LOSS_DEVICE_UNTIMED;
	return !tap->caught_up || (from_device && tap->sources & SOURCE_GPU);
}

static void count_losses(struct client *client, const struct lane *lane, bool from_device,
                         const _Atomic uint64_t *shared, uint64_t *seen)
{
	for (int cause = 0; cause < SHM_LOSSES; cause++) {
		uint64_t total =
			atomic_load_explicit(&shared[cause], memory_order_relaxed); /* a plain total */
		uint64_t fresh = total - seen[cause];
		if (total <= seen[cause])
			continue;
		if (fresh >= MAX_LOSSES - client->dropped - client->damaged) {
			client_reject(client, "its counts of lost events are impossible");
			return;
		}
		seen[cause] = total;
		bool damage = cause >= SHM_FIRST_DAMAGE;
		*(damage ? &client->damaged : &client->dropped) += fresh;
		*(damage ? &client->daemon->totals.damaged : &client->daemon->totals.dropped) += fresh;
		ARRAY_EACH (tap, &client->taps)
			if (feels_loss(*tap, cause, from_device))
				tap_lose(*tap, lane, cause, fresh);
	}
}

static void look_at_ring(struct client *client, struct client_ring *ring)
{
	const struct shm_ring *shared = ring->cursor.shared;
	enum shm_ring_state state = ring_state(shared);
	ring->retired = state == SHM_RING_RETIRED;
	if (state != SHM_RING_OWNED && !ring->retired)
		return;
	if (!ring->lane.id) {
		ring->lane = (struct lane){.id = ++client->lane_count, .thread_id = shared->thread_id};
		memcpy(ring->lane.name, shared->thread_name, sizeof shared->thread_name);
	}
	if (!ring_look(&ring->cursor))
		client_reject(client, "a ring's write position is impossible");
}

/* Fixes how far this pass reads. Whatever is read after this is at least as new as those records. */
static void begin_pass(struct client *client)
{
	struct shm_region *region = client->region;
	client->pass = (struct drain_pass){client_now(client), client->obeyed,
	                                   client->state == CLIENT_LEAVING, false};
	uint32_t used = region->status.rings_used;
	while (client->rings.count < MIN(used, client->hello.ring_count)) {
		struct ring_cursor cursor =
			shm_ring_cursor(region, client->hello.ring_bytes, client->rings.count);
		cursor.position = cursor.limit = cursor.shared->read_position;
		ARRAY_PUSH(&client->rings)->cursor = cursor;
	}
	ARRAY_EACH (ring, &client->rings)
		look_at_ring(client, ring);
}

static void look(struct client *client)
{
	struct shm_region *region = client->region;
	/* [obeyed] Acquire. A pass that begins after this takes what a flush has handed over. */
	client->obeyed = atomic_load_explicit(&region->status.obeyed, memory_order_acquire);
	if (!client->pass.interrupted)
		begin_pass(client);
	/* Already here, as an edge can close a window before these records are drained. */
	ARRAY_EACH (ring, &client->rings)
		if (ring->cursor.limit != ring->cursor.position)
			client->last_event_ns = client->daemon->now.ns;
	struct shm_step step;
	struct shm_cpu_sample cpu;
	if (SHM_LOAD(region->status.step, &step) % 2 == 0)
		client->step = step;
	if (SHM_LOAD(region->status.cpu, &cpu) % 2 == 0)
		client->cpu = cpu;
	client->vitals.slowest.factor = 0;
}

static uint64_t edges_written(const struct client *client)
{
	/* [edge] Acquire. */
	return atomic_load_explicit(&client->region->status.edges_written, memory_order_acquire);
}

static void mark_edges_read(struct client *client, uint64_t count)
{
	client->edges_read = count;
	/* [edge-read] Release. */
	atomic_store_explicit(&client->region->edges_read, count, memory_order_release);
}

void drain_prepare(struct client *client)
{
	look(client);
	if (client->hello.connection == 1)
		return;
	ARRAY_EACH (ring, &client->rings) {
		if (!(client->hello.flags & SHM_HELLO_EAGER))
			ring_consume(&ring->cursor, ring->cursor.limit - ring->cursor.position);
		for (int cause = 0; cause < SHM_LOSSES; cause++)
			ring->lost_seen[cause] = ring->cursor.shared->lost[cause];
	}
	for (int cause = 0; cause < SHM_LOSSES; cause++)
		client->lost_seen[cause] = client->region->status.lost[cause];
	mark_edges_read(client, edges_written(client));
}

static void read_edges(struct client *client)
{
	uint64_t written = edges_written(client);
	if (written == client->edges_read)
		return;
	if (written - client->edges_read > SHM_EDGES) {
		client_reject(client, "its queue of window edges is garbled");
		return;
	}
	for (uint64_t next = client->edges_read; next != written; next++) {
		struct shm_edge edge = client->region->edges[next % SHM_EDGES];
		edge.reason[sizeof edge.reason - 1] = '\0';
		client->generation_ticks = MAX(client->generation_ticks, edge.generation_ticks);
		if (edge.type == SHM_EDGE_CLOSE) /* the step may be newer than the look at its ring */
			client->last_event_ns = client->daemon->now.ns;
		captures_follow_edge(client, &edge);
	}
	mark_edges_read(client, written);
}

/* An end on another thread must wait until its begin has been drained from that thread's ring. */
static bool end_is_early(const struct client *client, const struct shm_record *end)
{
	uint32_t index = end->begin_ring & ~SHM_END_UNFINISHED;
	if (index >= client->rings.count)
		return index < client->hello.ring_count && client->state == CLIENT_ATTACHED &&
		       ring_published(&client->region->rings[index]) != 0;
	const struct ring_cursor *cursor = &client->rings.items[index].cursor;
	return (uint32_t)(end->begin_position - cursor->position) <
	       ring_published(cursor->shared) - cursor->position;
}

static bool check_payload(struct client *client, uint32_t ring, const struct shm_record *record)
{
	struct shm_parts parts;
	if (record->type == SHM_END || !shm_record_parts(record, &parts))
		return false;
	client->rings.items[ring].from_device |= record->type == SHM_CALL || record->type == SHM_ACTIVITY;
	if (record->type == SHM_BEGIN && record->kind == TRACE_KIND_COMMUNICATION)
		vitals_see_collective(&client->vitals, record, &parts);
	if (record->type == SHM_STEP && parts.sizes.field_count >= SHM_STEP_FIELDS) {
		uint64_t begin_ticks = record->ticks - parts.fields[SHM_STEP_DURATION];
		vitals_see_step(&client->vitals, parts.fields[SHM_STEP_NUMBER],
		                client_ns(client, record->ticks) - client_ns(client, begin_ticks));
	}
	return true;
}

/* Moves the begins that are waiting for their ends to the client's open spans. */
static void leave_open(struct client *client, const struct batch *batch, const uint16_t *cells, size_t count)
{
	struct open_spans *open = &client->open;
	for (size_t i = 0; i < count; i++) {
		if (open->count == MAX_OPEN_SPANS)
			open_spans_remove(open, open->items);
		open_spans_push(open, batch, batch->first + cells[i]);
	}
}

/* For an end that is out of order, or whose begin is not in the batch. False if it has to wait. */
static bool close_open(struct client *client, const struct batch *batch, const struct shm_record *end)
{
	if ((end->begin_ring & ~SHM_END_UNFINISHED) != batch->ring && end_is_early(client, end))
		return false;
	struct open_span *span = open_spans_find(&client->open, end);
	if (span)
		open_spans_remove(&client->open, span);
	return true;
}

static inline bool check_record(struct client *client, uint32_t ring, struct shm_record *record)
{
	if (!record->type || record->source_bit >= SOURCE_BITS ||
	    (record->payload_cells && !check_payload(client, ring, record))) {
		client_reject(client, "a ring holds a garbled record");
		return false;
	}
	if (record->name > client->name_offsets.count)
		record->name = 0; /* a handle that profd_name() never gave */
	return true;
}

/* Checks the copied records, pairs them, and keeps the client's open spans. Cuts the batch to what may be
 * passed on. */
static void check(struct client *client, struct batch *batch, struct shm_record *cells)
{
	static uint32_t paired[BATCH_CELLS];
	uint16_t waiting[BATCH_CELLS];
	uint32_t ring = batch->ring, position = (uint32_t)batch->position;
	uint64_t earliest = UINT64_MAX, latest = 0;
	size_t cell = 0, depth = 0, count = batch->end - cells;
	for (; cell < count && cell + cells[cell].payload_cells < count;
	     cell += 1 + cells[cell].payload_cells) {
		struct shm_record *record = &cells[cell];
		paired[cell] = 0;
		if (record->type != SHM_END || record->payload_cells) {
			if (!check_record(client, ring, record))
				break;
			if (record->type != SHM_BEGIN)
				continue;
			waiting[depth++] = cell;
		} else if (depth && record->begin_ring == ring &&
		           record->begin_position == position + waiting[depth - 1]) {
			size_t begin = waiting[--depth];
			paired[cell] = paired[begin] = 1u << cells[begin].source_bit;
		} else {
			leave_open(client, batch, waiting, depth);
			depth = 0;
			if (!close_open(client, batch, record))
				break;
		}
		earliest = MIN(earliest, record->ticks);
		latest = MAX(latest, record->ticks);
	}
	leave_open(client, batch, waiting, depth);
	open_spans_keep(&client->open);
	*batch = (struct batch){ring,         batch->lane, batch->position, cells,
	                        cells + cell, paired,      earliest,        latest};
}

/* Returns whether it got anywhere. */
static bool drain_batch(struct client *client, uint32_t index)
{
	static struct shm_record cells[BATCH_CELLS + UINT8_MAX]; /* room for record_next() to point into */
	struct client_ring *ring = &client->rings.items[index];
	size_t copied = ring_copy(&ring->cursor, cells, BATCH_CELLS);
	struct batch batch = {index, ring->lane, ring->cursor.position, cells, .end = cells + copied};
	if (copied && record_next(cells) > batch.end)
		client_reject(client, "a ring ends in the middle of a record");
	check(client, &batch, cells);
	if (batch.end == cells)
		return false;
	ring_consume(&ring->cursor, batch.end - cells);
	client->daemon->totals.drained_bytes += (batch.end - cells) * sizeof *cells;
	ARRAY_EACH (tap, &client->taps)
		tap_feed(*tap, &batch);
	return true;
}

static bool must_drain(const struct client *client, size_t backlog)
{
	ARRAY_EACH (tap, &client->taps)
		if (tap_is_closed(*tap))
			return true;
	return client->state == CLIENT_LEAVING || backlog < MAX_BACKLOG_BYTES || user_has_reserve(client);
}

/* Returns false if the pass has to go on in a later turn. */
static bool drain_rings(struct client *client)
{
	int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + TURN_NS / (int64_t)MAX(client->user->busy_clients, 1);
	for (bool progress = true; progress;) {
		progress = false;
		for (uint32_t i = 0; i < client->rings.count; i++) {
			const struct ring_cursor *cursor = &client->rings.items[i].cursor;
			while (cursor->position != cursor->limit && !client->rejection) {
				if (client->taps.count && !user_has_reserve(client) &&
				    drain_awaits_store(client->daemon))
					return false;
				if (!drain_batch(client, i))
					break;
				progress = true;
				if (clock_ns(CLOCK_MONOTONIC) >= until_ns) {
					daemon_wake_by(client->daemon, 0);
					return false;
				}
			}
		}
	}
	return true;
}

static void drain(struct client *client)
{
	client_read_names(client);
	size_t backlog = store_backlog(client->daemon->store);
	client->pass.interrupted = !drain_rings(client);
	size_t grown = store_backlog(client->daemon->store);
	user_charge(client, grown - MIN(backlog, grown));
	if (client->pass.interrupted)
		return;
	ARRAY_EACH (ring, &client->rings) {
		count_losses(client, &ring->lane, ring->from_device, ring->cursor.shared->lost,
		             ring->lost_seen);
		if (ring->retired && ring->cursor.position == ring->cursor.limit) {
			ring->lane.id = 0;
			ring->retired = ring->from_device = false;
			ring_free(ring->cursor.shared);
		}
	}
	count_losses(client, &(struct lane){0}, false, client->region->status.lost, client->lost_seen);
	open_spans_forget_before(&client->open, client->generation_ticks);
	ARRAY_EACH (tap, &client->taps)
		(*tap)->caught_up = (*tap)->until <= client->pass.ticks;
	client->flushed = client->pass.obeyed;
	if (client->state == CLIENT_LEAVING)
		daemon_wake_by(client->daemon, 0);
}

static bool is_finished(struct client *client)
{
	return client_greeting_is_overdue(client) || client->rejection ||
	       (client->pass.is_last && !client->pass.interrupted);
}

static double fullest_ring(const struct client *client)
{
	double fullest = 0;
	ARRAY_EACH (ring, &client->rings)
		fullest = MAX(fullest, (double)(ring->cursor.limit - ring->cursor.position) /
		                               (double)ring->cursor.mask);
	return fullest;
}

/* Every client's edges are read before any record, because one client's steps can cut another's window. */
double drain_clients(struct daemon *daemon)
{
	double fullest = 0;
	size_t backlog = store_backlog(daemon->store);
	ARRAY_EACH (user, &daemon->users)
		(*user)->busy_clients = 0;
	ARRAY_EACH (client, &daemon->clients)
		if (client_is_live(*client)) {
			look(*client);
			(*client)->user->busy_clients += fullest_ring(*client) > 0;
		}
	ARRAY_EACH (client, &daemon->clients)
		if (client_is_live(*client) && client_read_metadata(*client))
			captures_offer(*client, false);
	ARRAY_EACH (client, &daemon->clients)
		if (client_is_live(*client))
			read_edges(*client);
	ARRAY_EACH (client, &daemon->clients) {
		if (!client_is_live(*client))
			continue;
		fullest = MAX(fullest, fullest_ring(*client));
		if (must_drain(*client, backlog))
			drain(*client);
	}
	for (size_t i = daemon->clients.count; i-- > 0;)
		if (is_finished(daemon->clients.items[i]))
			client_remove(daemon->clients.items[i]);
	return fullest;
}
