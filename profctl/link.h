/* profctl's connection to the daemon. */
#pragma once

#include "protocol.h"

/* Returns a socket, or -errno with a message that says how to get a daemon. */
int link_open(struct error *err);

/* The same, but starts a daemon for this user if none answers. */
int link_open_or_start(struct error *err);

/* This process as the daemon numbers it, which differs in a container. 0 before a daemon has answered, or if
 * it cannot see this process. */
pid_t link_outer_pid(void);

/* Starts a request for the operation `op`, about the capture `id` unless that is 0. */
void link_request(struct buffer *request, const char *op, int64_t id);

/* Sends a request and waits for its reply. */
int link_call(int socket, struct buffer *request, struct reply *reply, struct error *err);

/* The same for a request that has at most an id or a trace's name. */
int link_ask(int socket, const char *op, int64_t id, const char *name, struct reply *reply,
             struct error *err);

/* The same on a connection of its own. */
int link_ask_once(const char *op, int64_t id, const char *name, struct reply *reply, struct error *err);
