#include "raw_client.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files.h"
#include "shm_socket.h"
#include "units.h"

static size_t region_bytes(const struct raw_client *client)
{
	size_t count = 0;
	while (count < SHM_MAX_RINGS && client->rings[count].shared)
		count++;
	return shm_total_bytes((client->rings[0].mask + 1) * SHM_CELL_BYTES, count);
}

void raw_client_init(struct raw_client *client, int socket, uint32_t ring_bytes, uint32_t ring_count)
{
	size_t bytes = shm_total_bytes(ring_bytes, ring_count);
	*client = (struct raw_client){
		.socket = socket,
		.memory = memfd_create("raw", MFD_CLOEXEC | MFD_ALLOW_SEALING),
		.hello = {SHM_MAGIC, SHM_VERSION, SHM_HELLO_EAGER, ring_bytes, ring_count, getpid(), 1,
	                  raw_now()},
	};
	client->region =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, client->memory, 0);
	if (socket < 0 || client->region == MAP_FAILED || ftruncate(client->memory, (off_t)bytes) < 0 ||
	    fcntl(client->memory, F_ADD_SEALS, F_SEAL_SHRINK) < 0)
		abort();
	for (uint32_t i = 0; i < ring_count; i++)
		client->rings[i] = shm_ring_cursor(client->region, ring_bytes, i);
	raw_claim(client, 0, getpid());
}

void raw_client_done(struct raw_client *client)
{
	munmap(client->region, region_bytes(client));
	fd_close(&client->socket);
	fd_close(&client->memory);
}

void raw_greet(const struct raw_client *client)
{
	shm_send(client->socket, &client->hello, sizeof client->hello, client->memory);
}

uint64_t raw_now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

void raw_claim(struct raw_client *client, uint32_t ring, uint32_t thread_id)
{
	client->rings[ring].shared->thread_id = thread_id;
	ring_announce(client->rings[ring].shared, SHM_RING_OWNED);
	client->region->status.rings_used = MAX(client->region->status.rings_used, ring + 1);
}

bool raw_write(struct raw_client *client, uint32_t ring, struct shm_record head, const void *payload)
{
	if (!ring_has_room(&client->rings[ring], 1 + head.payload_cells))
		return false;
	ring_write(&client->rings[ring], head, payload);
	return true;
}

struct shm_record raw_next_end(const struct raw_client *client, uint32_t ring)
{
	return (struct shm_record){SHM_END, .begin_ring = ring,
	                           .begin_position = client->rings[ring].position};
}

bool raw_span(struct raw_client *client, uint32_t ring, uint32_t name)
{
	struct shm_record end = raw_next_end(client, ring);
	if (!ring_has_room(&client->rings[ring], 2))
		return false;
	raw_write(client, ring, (struct shm_record){SHM_BEGIN, .name = name, .ticks = raw_now()}, NULL);
	end.ticks = raw_now();
	return raw_write(client, ring, end, NULL);
}

void raw_add_name(struct raw_client *client, const void *text, uint32_t bytes)
{
	uint64_t at = client->region->status.names_bytes;
	if (at > SHM_NAMES_BYTES - sizeof bytes - bytes)
		return;
	memcpy(mempcpy(client->region->names + at, &bytes, sizeof bytes), text, bytes);
	client->region->status.names_bytes = at + sizeof bytes + bytes;
}

void raw_add_metadata(struct raw_client *client, const void *packed, uint16_t bytes)
{
	static struct shm_metadata copy;
	struct shm_arg_group group = {.bytes = bytes};
	__auto_type shared = &client->region->metadata;
	uint64_t used = shared->words[0];
	if (used > sizeof copy.entries - sizeof group - bytes)
		return;
	shm_load(&shared->sequence, shared->words, &copy, sizeof used + used);
	memcpy(mempcpy(copy.entries + used, &group, sizeof group), packed, bytes);
	copy.bytes = used + sizeof group + bytes;
	shm_store(&shared->sequence, shared->words, &copy, sizeof used + copy.bytes);
}

void raw_add_edge(struct raw_client *client, struct shm_edge edge)
{
	uint64_t written = client->region->status.edges_written;
	client->region->edges[written % SHM_EDGES] = edge;
	client->region->status.edges_written = written + 1;
}

void raw_obey(struct raw_client *client)
{
	struct shm_control control;
	if (SHM_LOAD(client->region->control, &control) % 2 == 0)
		client->region->status.obeyed = control.revision;
}
