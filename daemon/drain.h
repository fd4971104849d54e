/* Empties the clients' rings into their taps. */
#pragma once

#include "client.h"

/* For a client that has just greeted: passes over what an earlier connection left behind. */
void drain_prepare(struct client *client);

/* One pass over all clients. Removes those that have left. Returns the largest share of a ring that was in
 * use. */
double drain_clients(struct daemon *daemon);

/* Whether so much waits to be written that nothing may be added. If so, the daemon wakes to look again. */
bool drain_awaits_store(struct daemon *daemon);

/* drain_batch.c. Takes one batch from the ring of that index. Returns whether it got anywhere. */
bool drain_batch(struct client *client, uint32_t index);
