#include "refusals.h"

#include "log.h"
#include "protocol.h"
#include "shm_socket.h"

enum {
	LINES_A_MINUTE = 100
};

void refusal_log(struct daemon *daemon, const struct peer *peer, const char *reason)
{
	static struct {
		int64_t end_ns;
		int lines;
		pid_t last_pid;
		const char *last_reason;
	} minute;
	if (daemon->now.ns >= minute.end_ns)
		minute = (__typeof__(minute)){.end_ns = daemon->now.ns + 60 * NS_PER_S};
	if (minute.lines == LINES_A_MINUTE || (peer->pid == minute.last_pid && reason == minute.last_reason))
		return;
	minute.last_pid = peer->pid;
	minute.last_reason = reason;
	log_warning("cut off pid %d of uid %u: %s%s", peer->pid, peer->uid, reason,
	            ++minute.lines == LINES_A_MINUTE ? "; no more of these are logged for up to a minute"
	                                             : "");
}

void refusal_send(struct daemon *daemon, const struct peer *peer, int socket, const char *reason)
{
	AUTO_BUFFER struct buffer reply = {0};
	AUTO_FREE char *text = xasprintf("the daemon cut this connection off: %s", reason);
	refusal_log(daemon, peer, reason);
	message_begin(&reply);
	pack_text(&reply, "error", text);
	message_end(&reply);
	shm_send(socket, reply.data, reply.size, -1);
}

bool peer_is_silent(int socket)
{
	return poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 0) == 0;
}
