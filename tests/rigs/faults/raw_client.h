/* The client's side of the contract without libprofd, and so with nothing to keep it from breaking the rules.
 * Its ticks are monotonic nanoseconds. */
#pragma once

#include "buffer.h"
#include "shm_layout.h"

struct raw_client {
	int socket, memory;
	struct shm_hello hello;
	struct shm_region *region;
	struct ring_cursor rings[SHM_MAX_RINGS];
};

/* Makes a sealed region and a true greeting, which the caller may spoil. Takes the socket. */
void raw_client_init(struct raw_client *client, int socket, uint32_t ring_bytes, uint32_t ring_count);
void raw_client_done(struct raw_client *client);

void raw_greet(const struct raw_client *client);
uint64_t raw_now(void);

/* Gives the ring to a new thread. */
void raw_claim(struct raw_client *client, uint32_t ring, uint32_t thread_id);

/* False if the ring has no room. `payload` is whole cells. */
bool raw_write(struct raw_client *client, uint32_t ring, struct shm_record head, const void *payload);

/* The END of what will be written to that ring next. */
struct shm_record raw_next_end(const struct raw_client *client, uint32_t ring);
bool raw_span(struct raw_client *client, uint32_t ring, uint32_t name);

void raw_add_name(struct raw_client *client, const void *text, uint32_t bytes);

/* Adds one entry: a packed key and value. */
void raw_add_metadata(struct raw_client *client, const void *packed, uint16_t bytes);
void raw_add_edge(struct raw_client *client, struct shm_edge edge);

/* Claims to have carried out the control page. */
void raw_obey(struct raw_client *client);
