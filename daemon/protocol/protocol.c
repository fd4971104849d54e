#include "protocol.h"

#include <errno.h>

#include "files.h"
#include "shm_socket.h"

enum {
	FRAME_BYTES = sizeof(uint32_t),
	READ_BYTES = 64 << 10
};

void message_begin(struct buffer *out)
{
	out->size = 0;
	buffer_add(out, &(uint32_t){0}, FRAME_BYTES);
	pack_map(out, NULL);
}

void message_end(struct buffer *out)
{
	pack_close(out, FRAME_BYTES);
	memcpy(out->data, &(uint32_t){out->size - FRAME_BYTES}, FRAME_BYTES);
}

ssize_t message_parse(const struct buffer *in, size_t max_bytes, struct unpacked *out)
{
	uint32_t bytes;
	if (in->size < FRAME_BYTES)
		return 0;
	memcpy(&bytes, in->data, FRAME_BYTES);
	if (bytes > max_bytes)
		return -EBADMSG;
	if (in->size - FRAME_BYTES < bytes)
		return 0;
	if (unpack(out, in->data + FRAME_BYTES, bytes) != bytes || out->root.type != MSGPACK_OBJECT_MAP)
		return -EBADMSG;
	return FRAME_BYTES + (ssize_t)bytes;
}

void reply_done(struct reply *reply)
{
	buffer_done(&reply->bytes);
	unpacked_done(&reply->value);
	fd_close(&reply->fd);
}

static int lost_daemon(struct error *err, ssize_t result)
{
	if (result == -EAGAIN)
		return error_set(err, ETIMEDOUT,
		                 "the daemon does not answer; if it was stopped, continue or restart it");
	return error_set(err, ECONNRESET,
	                 "the daemon went away; start it again, and 'profctl ls' lists what it had written");
}

int protocol_send(int socket, struct buffer *request, struct error *err)
{
	message_end(request);
	for (size_t done = 0; done < request->size;) {
		ssize_t sent = shm_send(socket, request->data + done, request->size - done, -1);
		if (sent == -EPIPE) /* it may have said why, which the receiver will find */
			return 0;
		if (sent < 0 && sent != -EINTR)
			return lost_daemon(err, sent);
		done += MAX(sent, 0);
	}
	return 0;
}

int protocol_receive(int socket, struct reply *reply, struct error *err)
{
	reply_done(reply);
	ssize_t parsed;
	while (!(parsed = message_parse(&reply->bytes, PROTOCOL_MAX_REPLY_BYTES, &reply->value))) {
		ssize_t got =
			shm_receive(socket, buffer_room(&reply->bytes, READ_BYTES), READ_BYTES, &reply->fd);
		if (got <= 0 && got != -EINTR)
			return lost_daemon(err, got);
		reply->bytes.size += MAX(got, 0);
	}
	if (parsed < 0)
		return error_set(err, EBADMSG,
		                 "the daemon's reply is garbled; use the profctl that came with it");
	msgpack_object_str refusal = object_text(&reply->value.root, "error");
	return refusal.size ? error_set(err, EREMOTEIO, "%.*s", (int)refusal.size, refusal.ptr) : 0;
}
