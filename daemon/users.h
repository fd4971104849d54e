/* What each user has the daemon hold, against the quotas of the config, so that none can starve the others.
 */
#pragma once

#include "daemon.h"

/* It lasts while one of its clients does. */
struct user {
	uid_t uid;
	ARRAY(struct client *) clients; /* also those that are gone, but that a capture remembers */
	size_t busy_clients;            /* with records to drain, in this round */
	uint64_t backlog_share_bytes;   /* drained since the store last kept up */
};

void user_add_client(struct client *client);
void user_remove_client(struct client *client);

/* These return why the client is refused, or NULL. */
const char *user_check_processes(const struct daemon *daemon, uid_t uid);
const char *user_check_mapping(const struct client *client, uint64_t bytes);

/* Cuts off the largest processes of a user whose processes take too much of the daemon's memory. */
void users_check_memory(struct daemon *daemon);

/* What a history may hold: its size, or its share if its owner's add up to more than the quota. */
size_t user_history_budget(const struct capture *capture);

/* Over all the owner's captures. */
size_t user_windows(const struct daemon *daemon, uid_t owner);
