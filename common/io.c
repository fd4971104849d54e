#include "io.h"

#include <errno.h>
#include <liburing.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "files.h"
#include "intern.h"
#include "units.h"

enum {
	QUEUE_ENTRIES = 256,
	EVENTS_PER_WAIT = 64
};

static bool uring_open(struct io_uring *uring, unsigned entries)
{
	const char *choice = getenv("PROFD_IO");
	struct io_uring_params params = {0};
	if ((choice && strcmp(choice, "epoll") == 0) ||
	    io_uring_queue_init_params(entries, uring, &params) < 0)
		return false;
	if (params.features & IORING_FEAT_EXT_ARG) /* Linux 5.11, which also has all else that is used */
		return true;
	io_uring_queue_exit(uring);
	return false;
}

struct watch {
	void (*ready)(void *context);
	void *context;
	uint32_t events;
	uint32_t serial; /* tells this watch's news from that of an earlier one on the same number */
};

struct io_loop {
	int epoll; /* negative with io_uring */
	struct io_uring uring;
	ARRAY(struct watch) watches; /* by descriptor */
};

int io_loop_new(struct io_loop **ret_loop, struct error *err)
{
	struct io_loop *loop = xcalloc(1, sizeof *loop);
	loop->epoll = -1;
	if (!uring_open(&loop->uring, QUEUE_ENTRIES) && (loop->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0) {
		free(loop);
		return error_errno(err, errno, "cannot create an event loop");
	}
	*ret_loop = loop;
	return 0;
}

void io_loop_free(struct io_loop *loop)
{
	if (!loop)
		return;
	if (loop->epoll < 0)
		io_uring_queue_exit(&loop->uring);
	fd_close(&loop->epoll);
	free(loop->watches.items);
	free(loop);
}

const char *io_loop_backend(const struct io_loop *loop)
{
	return loop->epoll < 0 ? "io_uring" : "epoll";
}

static uint64_t ticket_of(const struct io_loop *loop, int fd)
{
	return (uint64_t)loop->watches.items[fd].serial << 32 | (uint32_t)fd;
}

static struct io_uring_sqe *next_entry(struct io_loop *loop)
{
	struct io_uring_sqe *entry;
	while (!(entry = io_uring_get_sqe(&loop->uring)))
		io_uring_submit(&loop->uring);
	return entry;
}

/* A poll fires once, and is armed again after its call: so it is level-triggered, as epoll is. */
static void uring_arm(struct io_loop *loop, int fd)
{
	struct io_uring_sqe *entry = next_entry(loop);
	io_uring_prep_poll_add(entry, fd, loop->watches.items[fd].events);
	entry->user_data = ticket_of(loop, fd);
}

void io_watch(struct io_loop *loop, int fd, uint32_t events, void (*ready)(void *context), void *context)
{
	io_unwatch(loop, fd);
	struct watch *watch = ARRAY_AT(&loop->watches, fd);
	*watch = (struct watch){ready, context, events, watch->serial + 1};
	if (loop->epoll < 0)
		uring_arm(loop, fd);
	else
		epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd,
		          &(struct epoll_event){events, {.u64 = ticket_of(loop, fd)}});
}

void io_unwatch(struct io_loop *loop, int fd)
{
	if (fd < 0 || (size_t)fd >= loop->watches.count || !loop->watches.items[fd].ready)
		return;
	loop->watches.items[fd].ready = NULL;
	if (loop->epoll >= 0) {
		epoll_ctl(loop->epoll, EPOLL_CTL_DEL, fd, NULL);
		return;
	}
	/* By hand, because liburing's helper has changed its argument's type. */
	struct io_uring_sqe *entry = next_entry(loop);
	io_uring_prep_rw(IORING_OP_POLL_REMOVE, entry, -1, NULL, 0, 0);
	entry->addr = ticket_of(loop, fd);
	entry->user_data = 0;
	io_uring_submit(
		&loop->uring); /* now, while the number of a poll that is still queued means this file */
}

static bool is_watched(const struct io_loop *loop, uint64_t ticket)
{
	int fd = (int)(uint32_t)ticket;
	return ticket && loop->watches.items[fd].ready && ticket_of(loop, fd) == ticket;
}

static size_t uring_wait(struct io_loop *loop, int64_t timeout_ns, uint64_t *tickets)
{
	struct __kernel_timespec timeout = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
	struct io_uring_cqe *completion;
	io_uring_submit(&loop->uring);
	io_uring_wait_cqe_timeout(&loop->uring, &completion, timeout_ns < 0 ? NULL : &timeout);
	size_t count = 0;
	while (count < EVENTS_PER_WAIT && io_uring_peek_cqe(&loop->uring, &completion) == 0) {
		tickets[count++] = completion->user_data;
		io_uring_cqe_seen(&loop->uring, completion);
	}
	return count;
}

static size_t epoll_collect(struct io_loop *loop, int64_t timeout_ns, uint64_t *tickets)
{
	struct epoll_event events[EVENTS_PER_WAIT];
	int timeout_ms = timeout_ns < 0 ? -1 : (int)MIN((timeout_ns + NS_PER_MS - 1) / NS_PER_MS, INT32_MAX);
	int count = epoll_wait(loop->epoll, events, EVENTS_PER_WAIT, timeout_ms);
	for (int i = 0; i < count; i++)
		tickets[i] = events[i].data.u64;
	return MAX(count, 0);
}

void io_loop_wait(struct io_loop *loop, int64_t deadline_ns)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);
	int64_t timeout_ns = deadline_ns == INT64_MAX ? -1 : MAX(deadline_ns, now) - now;
	uint64_t tickets[EVENTS_PER_WAIT];
	size_t count = loop->epoll < 0 ? uring_wait(loop, timeout_ns, tickets)
	                               : epoll_collect(loop, timeout_ns, tickets);
	for (size_t i = 0; i < count; i++) {
		if (!is_watched(loop, tickets[i]))
			continue;
		int fd = (int)(uint32_t)tickets[i];
		loop->watches.items[fd].ready(loop->watches.items[fd].context);
		if (loop->epoll < 0 && is_watched(loop, tickets[i]))
			uring_arm(loop, fd);
	}
}

struct io_writer {
	bool has_uring, submitted;
	struct io_uring uring;
	int fd;
	uint64_t offset;
	struct buffer data;
};

struct io_writer *io_writer_new(void)
{
	struct io_writer *writer = xcalloc(1, sizeof *writer);
	writer->has_uring = uring_open(&writer->uring, 2);
	return writer;
}

void io_writer_free(struct io_writer *writer)
{
	if (!writer)
		return;
	if (writer->has_uring)
		io_uring_queue_exit(&writer->uring);
	buffer_done(&writer->data);
	free(writer);
}

void io_write_start(struct io_writer *writer, int fd, struct buffer *data, uint64_t offset)
{
	struct buffer empty = writer->data;
	writer->data = *data;
	*data = empty;
	writer->fd = fd;
	writer->offset = offset;
	if (!writer->has_uring)
		return;
	io_uring_prep_write(io_uring_get_sqe(&writer->uring), fd, writer->data.data, writer->data.size,
	                    offset);
	writer->submitted = io_uring_submit(&writer->uring) == 1;
	if (!writer->submitted) {
		io_uring_queue_exit(&writer->uring); /* or the entry would go out with a later one */
		writer->has_uring = false;
	}
}

int io_write_finish(struct io_writer *writer)
{
	size_t done = 0, size = writer->data.size;
	writer->data.size = 0;
	if (writer->submitted) {
		struct io_uring_cqe *completion;
		while (io_uring_wait_cqe(&writer->uring, &completion) < 0)
			continue;
		done = MAX(completion->res, 0);
		io_uring_cqe_seen(&writer->uring, completion);
		writer->submitted = false;
	}
	/* The rest of a short write, or a failed one again for its errno. */
	while (done < size) {
		ssize_t written = pwrite(writer->fd, writer->data.data + done, size - done,
		                         (off_t)(writer->offset + done));
		if (written < 0 && errno != EINTR)
			return -errno;
		done += MAX(written, 0);
	}
	return 0;
}
