/* What each user has the daemon hold, against the config's quotas, so that none can starve the others. */
#pragma once

#include "daemon.h"

/* It lasts while one of its clients does. */
struct user {
	uid_t uid;
	ARRAY(struct client *) clients; /* also those that are gone, but that a capture remembers */
	size_t busy_clients;            /* with records to drain, in this round */
	size_t unwritten_bytes;         /* about what they have added to the store's backlog */
	size_t unchecked_bytes;         /* of names, records and taps, since their memory was last added up */
};

void user_add_client(struct client *client);
void user_remove_client(struct client *client);

/* These return why the client is refused, or NULL. */
const char *user_check_processes(const struct daemon *daemon, uid_t uid);
const char *user_check_mapping(const struct client *client, uint64_t bytes);
const char *user_check_memory(const struct client *client);

/* Cuts off the largest processes of a user whose processes take too much of the daemon's memory. */
void users_check_memory(struct daemon *daemon);

/* Does so at once when enough has come in, as a burst could take any amount between two timed checks. */
void user_may_grow(struct client *client, size_t bytes);

/* Whether the user has added so little to the backlog that their rings are drained however long it is. */
bool user_has_reserve(const struct client *client);

/* Takes what a drain of the client has added to the backlog. */
void user_charge(struct client *client, size_t bytes);

/* What a history may hold: its size, or its share if its owner's add up to more than the quota. */
size_t user_history_budget(const struct capture *capture);

/* Over all the owner's captures. */
size_t user_windows(const struct daemon *daemon, uid_t owner);

/* Whether a copy of one of the owner's histories waits to be written. */
bool user_is_saving_history(const struct daemon *daemon, uid_t owner);
