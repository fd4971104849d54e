/* A client that misbehaves in the way that its argument names, towards the daemon in $PROFD_RUNTIME_DIR. It
 * prints a line when it has done so, and then stays until the end of its input. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "files.h"
#include "pack.h"
#include "raw_client.h"
#include "shm_socket.h"

#define IS(word) (strcmp(fault, word) == 0)

enum {
	RING_BYTES = 1 << 20,
	LARGE_RING_BYTES = 64 << 20,
	MAX_OPEN_SPANS = 8192
};

static struct raw_client client, other;

static int connect_to_daemon(void)
{
	return shm_chosen_dir() ? shm_connect(shm_chosen_dir(), SHM_CLIENT_SOCKET, SOCK_SEQPACKET) : -1;
}

static bool is_cut_off(int socket, int wait_ms)
{
	return poll(&(struct pollfd){.fd = socket, .events = POLLRDHUP}, 1, wait_ms) > 0;
}

/* Returns whether the daemon answered. */
static bool attach(struct raw_client *raw, uint32_t ring_bytes, uint32_t ring_count)
{
	raw_client_init(raw, connect_to_daemon(), ring_bytes, ring_count);
	raw_add_name(raw, "faulty", strlen("faulty"));
	raw_greet(raw);
	return recv(raw->socket, &(char){0}, 1, 0) > 0;
}

static void ring_bell(const struct raw_client *raw)
{
	send(raw->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void await_drain(const struct raw_client *raw)
{
	for (uint32_t i = 0; i < raw->hello.ring_count; i++)
		while (raw->rings[i].shared->read_position != raw->rings[i].position &&
		       !is_cut_off(raw->socket, 1))
			ring_bell(raw);
}

static void write_large(uint8_t type, uint64_t ticks)
{
	static union {
		struct shm_payload sizes;
		char bytes[SHM_MAX_PAYLOAD_BYTES];
	} payload = {{.text_bytes = SHM_MAX_PAYLOAD_BYTES - sizeof payload.sizes}};
	memset(payload.bytes + sizeof payload.sizes, 'x', payload.sizes.text_bytes);
	if (!raw_write(&client, 0, (struct shm_record){type, UINT8_MAX, .ticks = ticks}, &payload))
		abort();
}

static bool spoil_greeting(const char *fault)
{
	struct shm_hello hello = client.hello;
	size_t bytes = sizeof hello;
	int fd = client.memory, ends[2];
	if (IS("magic"))
		hello.magic++;
	else if (IS("version"))
		hello.version++;
	else if (IS("odd-rings"))
		hello.ring_bytes++;
	else if (IS("small-file"))
		hello.ring_count++;
	else if (IS("half-greeting"))
		bytes /= 2;
	else if (IS("no-descriptor"))
		fd = -1;
	else if (IS("pipe") && pipe(ends) == 0)
		fd = ends[0];
	else if (IS("disk-file"))
		fd = scratch_file_open(&(struct error){0});
	else if (IS("unsealed"))
		fd = memfd_create("unsealed", 0);
	else if (IS("read-only"))
		fd = open(xasprintf("/proc/self/fd/%d", fd), O_RDONLY);
	else
		return IS("silent");
	if (IS("disk-file") || IS("unsealed"))
		return ftruncate(fd, (off_t)shm_total_bytes(RING_BYTES, 1)) == 0 &&
		       shm_send(client.socket, &hello, bytes, fd) > 0;
	return shm_send(client.socket, &hello, bytes, fd) > 0;
}

/* It keeps writing spans, and changes cells that the daemon may be copying at that moment. */
static void scribble(void)
{
	struct ring_cursor *ring = &client.rings[0];
	for (unsigned seed = 1; !is_cut_off(client.socket, 0);) {
		for (int i = 0; i < 1000; i++)
			raw_span(&client, 0, 1);
		uint64_t cell = ring->shared->read_position + rand_r(&seed) % 2048;
		((volatile char *)&ring->cells[cell & ring->mask])[rand_r(&seed) % SHM_CELL_BYTES] =
			(char)rand_r(&seed);
	}
}

static bool spoil_region(const char *fault)
{
	struct shm_status *status = &client.region->status;
	struct shm_record begin = {SHM_BEGIN, 1, .ticks = raw_now()};
	if (IS("scribble")) {
		scribble();
	} else if (IS("position")) {
		client.rings[0].shared->write_position += RING_BYTES;
	} else if (IS("half-record")) {
		client.rings[0].cells[client.rings[0].position] = begin;
		client.rings[0].shared->write_position++;
	} else if (IS("payload-size")) {
		raw_write(&client, 0, begin, (struct shm_payload[2]){{.text_bytes = 9}});
	} else if (IS("names-size")) {
		status->names_bytes = SHM_NAMES_BYTES + 1;
	} else if (IS("name-size")) {
		client.region->names[status->names_bytes] = 1;
		status->names_bytes += sizeof(uint32_t);
	} else if (IS("names")) {
		for (uint32_t i = 0; i < SHM_MAX_NAMES; i++)
			raw_add_name(&client, &i, sizeof i);
	} else if (IS("edges")) {
		status->edges_written = SHM_EDGES + 1;
	} else if (IS("losses")) {
		status->lost[SHM_LOSS_NO_RING] = UINT64_MAX;
	} else {
		return false;
	}
	return true;
}

/* Each thread records one span, and ends. */
static void flood_threads(uint32_t count)
{
	attach(&client, SHM_MIN_RING_BYTES, SHM_MAX_RINGS);
	for (uint32_t thread = 0; thread < count; thread++) {
		uint32_t ring = thread % SHM_MAX_RINGS;
		while (thread >= SHM_MAX_RINGS && ring_state(client.rings[ring].shared) != SHM_RING_FREE)
			poll(NULL, 0, 1);
		raw_claim(&client, ring, thread + 1);
		raw_span(&client, ring, 1);
		ring_announce(client.rings[ring].shared, SHM_RING_RETIRED);
	}
}

static void nest_metadata(void)
{
	for (int levels = 20; levels <= 33; levels++) {
		AUTO_BUFFER struct buffer entry = {0};
		AUTO_FREE char *key = xasprintf("note.%d", levels);
		pack_text(&entry, NULL, key);
		for (int i = 0; i < levels; i++)
			buffer_add_byte(&entry, 0x91); /* a list of one */
		pack_nil(&entry, NULL);
		raw_add_metadata(&client, entry.data, entry.size);
	}
}

/* Publishes at once a minute's work for the daemon: each end is of the oldest of many open spans. Returns
 * whether a client that comes after it is served meanwhile. */
static bool hog(void)
{
	attach(&client, LARGE_RING_BYTES, 1);
	attach(&other, RING_BYTES, 1);
	struct ring_cursor *ring = &client.rings[0];
	for (uint32_t cell = 0; cell <= ring->mask; cell++)
		ring->cells[cell] =
			cell % 2 ? (struct shm_record){SHM_END,
		                                       .begin_position = cell - 2 * MAX_OPEN_SPANS + 3}
				 : (struct shm_record){SHM_BEGIN, .name = 1};
	ring->shared->write_position = ring->mask + 1;
	while (ring->shared->read_position == 0 && !is_cut_off(client.socket, 1))
		ring_bell(&client);
	raw_span(&other, 0, 1);
	await_drain(&other);
	bool served = ring->shared->read_position != ring->shared->write_position;
	client.region->status.names_bytes = 0; /* has it cut off, which spares the test the rest */
	return served;
}

/* Returns how many were taken before one was refused. They stay open. */
static int flood_connections(uint32_t ring_bytes, uint32_t ring_count)
{
	int taken = 0;
	for (; attach(&client, ring_bytes, ring_count); taken++) {
		munmap(client.region, shm_total_bytes(ring_bytes, ring_count));
		fd_close(&client.memory);
	}
	return taken;
}

static void come_and_go(int count)
{
	while (count--) {
		attach(&client, SHM_MIN_RING_BYTES, 1);
		raw_span(&client, 0, 1);
		raw_client_done(&client);
	}
}

/* Within the contract, but at its edge. Returns a number to print, or -1. */
static int strain(const char *fault)
{
	int result = 0;
	if (IS("threads")) {
		flood_threads(result = 20000);
	} else if (IS("processes")) {
		come_and_go(result = 8200);
	} else if (IS("hog")) {
		result = hog();
	} else if (IS("connections")) {
		result = flood_connections(SHM_MIN_RING_BYTES, 1);
	} else if (IS("address-space")) {
		result = flood_connections(SHM_MAX_RING_BYTES, SHM_MAX_RINGS);
	} else if (IS("deep-metadata") && attach(&client, RING_BYTES, 1)) {
		nest_metadata();
		raw_span(&client, 0, 1);
		await_drain(&client);
	} else if (IS("large-open-spans") && attach(&client, LARGE_RING_BYTES, 1)) {
		for (; result < 5000; result++)
			write_large(SHM_BEGIN, raw_now());
		await_drain(&client);
	} else if (IS("pour") && attach(&client, LARGE_RING_BYTES, 1)) {
		for (; result < 12000; result++)
			write_large(SHM_INSTANT, raw_now());
	} else {
		return -1;
	}
	return result;
}

static int misbehave(const char *fault)
{
	int result = strain(fault);
	if (result >= 0)
		return result;
	raw_client_init(&client, connect_to_daemon(), RING_BYTES, 1);
	if (!spoil_greeting(fault)) {
		raw_greet(&client);
		raw_span(&client, 0, 0);
		await_drain(&client);
		raw_add_name(&client, "faulty", strlen("faulty"));
		if (!spoil_region(fault))
			return -1;
	}
	return is_cut_off(client.socket, -1) ? 0 : -1;
}

int main(int count, char **arguments)
{
	int result = count == 2 ? misbehave(arguments[1]) : -1;
	if (result < 0)
		return EXIT_FAILURE;
	dprintf(STDOUT_FILENO, "%d\n", result);
	while (poll(&(struct pollfd){.events = POLLIN}, 1, 5) == 0)
		if (client.socket >= 0)
			raw_obey(&client);
	return 0;
}
