/* Waiting for descriptors and writing files: on io_uring, or on epoll and plain writes where the kernel or
 * a container forbids it. PROFD_IO=epoll chooses the latter. Each object serves one thread. */
#pragma once

#include <poll.h>
#include <stdint.h>

#include "buffer.h"

struct io_loop;

int io_loop_new(struct io_loop **ret_loop, struct error *err);
void io_loop_free(struct io_loop *loop);

/* "io_uring" or "epoll" */
const char *io_loop_backend(const struct io_loop *loop);

/* Calls `ready` for as long as `fd` has any of `events` (POLLIN, POLLOUT) or has hung up. Replaces an
 * earlier watch of it. */
void io_watch(struct io_loop *loop, int fd, uint32_t events, void (*ready)(void *context), void *context);

/* Call it before closing a watched descriptor. */
void io_unwatch(struct io_loop *loop, int fd);

/* Waits once, until CLOCK_MONOTONIC reaches `deadline_ns` at the latest, and makes the calls that are due.
 * INT64_MAX is no deadline. */
void io_loop_wait(struct io_loop *loop, int64_t deadline_ns);

/* Has one write under way while its thread prepares the next. */
struct io_writer;

struct io_writer *io_writer_new(void);
void io_writer_free(struct io_writer *writer);

/* Takes the bytes of `data`, and leaves an empty buffer there. The last write must have been finished. */
void io_write_start(struct io_writer *writer, int fd, struct buffer *data, uint64_t offset);

/* Waits until all of it is written. Returns 0 or -errno. */
int io_write_finish(struct io_writer *writer);
