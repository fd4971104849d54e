/* Plays the daemon inside the test's own process. It reads the region through the client's own mapping, so
 * that ThreadSanitizer sees both sides of every hand-over. */
#pragma once

#include "buffer.h"
#include "profd.h"
#include "shm_layout.h"
#include "unit.h"

#define EVENT(...) (&(struct profd_event){.struct_size = sizeof(struct profd_event), __VA_ARGS__})

extern struct observer {
	char dir[64];
	int listener, socket;
	struct shm_hello hello;
	struct shm_region *region;
	struct shm_control control;
	struct ring_cursor rings[SHM_MAX_RINGS];
} observer;

void observer_listen(void);
void observer_accept(void);

/* Listens, attaches the process with rings of that size, and asks for `sources`. */
void observer_start(uint32_t ring_bytes, uint32_t ring_count, uint32_t sources);

/* Each returns once the client has obeyed. The first publishes `observer.control`. */
void observer_publish(void);
void observer_want(uint32_t sources);

typedef void record_handler(uint32_t ring, uint64_t position, const struct shm_record *record);

/* Hands over every unread record, frees the rings of threads that have ended, and returns the count. */
size_t observer_drain(record_handler *handle);

/* Drains into text such as `<outer <inner{"n": 1} inner> !mark #loss[7] step[0,32] outer>`. The end of a
 * span that its thread left open is `name?>`. Valid until the next call. */
const char *observer_listing(void);

/* The metadata, as one JSON object for each entry. */
const char *observer_metadata(void);

uint64_t observer_losses(enum shm_loss cause);

/* A process attaches only once, so each test gets its own. Returns the exit status for main(). */
int run_each_in_a_process(const struct CMUnitTest *tests, size_t count);
