/* Saying why a connection was cut off or turned away. */
#pragma once

#include "daemon.h"

/* Leaves out repeats, and writes at most 100 lines a minute. `reason` must be a constant. */
void refusal_log(struct daemon *daemon, const struct peer *peer, const char *reason);

/* The same for a control connection, which is also sent the reason as a reply. */
void refusal_send(struct daemon *daemon, const struct peer *peer, int socket, const char *reason);

/* Whether nothing waits to be read: a deadline may also have passed because the daemon was stopped. */
bool peer_is_silent(int socket);
