/* A daemon inside the fuzzer, which works only when told to. A well-behaved bystander is attached to it. */
#pragma once

#include "fuzz.h"
#include "raw_client.h"

/* Starts a capture of everything, and attaches the bystander. */
void stage_begin(void);

/* Ends all captures. Requires that every trace can be read, and that the bystander has lost nothing. The
 * caller must have closed its sockets. `choice` is for use_trace(). */
void stage_end(size_t choice);

/* The bystander records a span, and the daemon does what is due. */
void stage_work(void);

/* These return the far end of a new connection, which does not block. */
int stage_connect_client(void);
int stage_connect_control(uid_t uid);

/* Sends "OP KEY=VALUE ...". Keys that no operation takes become the options of `start`. */
void stage_send(int socket, const char *line);

/* The same on a new connection, and requires a reply that can be parsed. */
void stage_ask(const char *line);

/* Requires that what has arrived is whole replies. Returns whether there was any. */
bool stage_take_replies(int socket);
