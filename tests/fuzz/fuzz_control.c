/* libFuzzer target: any bytes on the control socket get whole replies, and harm no capture. Each line of the
 * input is a request as stage_send() takes it, or else raw bytes: after '=' in a true frame, after '!' as
 * they are. An empty line starts a new connection, as root and as a user in turn. */
#include <endian.h>

#include "files.h"
#include "shm_socket.h"
#include "stage.h"

enum {
	MAX_LINES = 24
};

static void send_line(int socket, const char *line, size_t bytes)
{
	AUTO_BUFFER struct buffer out = {0};
	if (*line == '=')
		buffer_add(&out, &(uint32_t){htole32(bytes - 1)}, sizeof(uint32_t));
	buffer_add(&out, line, bytes);
	if (*line != '=' && *line != '!') {
		stage_send(socket, buffer_text(&out));
		return;
	}
	out.size -= bytes;
	buffer_add(&out, line + 1, bytes - 1);
	shm_send(socket, out.data, out.size, -1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	stage_begin();
	uid_t uid = 0;
	int socket = stage_connect_control(uid);
	for (size_t at = 0, lines = 0, bytes; at < size && lines < MAX_LINES; at += bytes + 1, lines++) {
		const uint8_t *end = memchr(data + at, '\n', size - at);
		bytes = (end ?: data + size) - (data + at);
		if (bytes) {
			send_line(socket, (const char *)data + at, bytes);
		} else {
			fd_close(&socket);
			socket = stage_connect_control(uid ^= 3);
		}
		stage_work();
		stage_work();
		stage_take_replies(socket);
	}
	fd_close(&socket);
	stage_ask("status");
	stage_end(1);
	return 0;
}
