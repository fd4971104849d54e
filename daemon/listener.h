/* The runtime directory: its lock, its two sockets, and who connects to them. */
#pragma once

#include "daemon.h"

struct listener {
	struct daemon *daemon;
	const char *name;
	int socket;
	void (*accept)(struct daemon *daemon, int socket, struct peer peer);
};

struct listeners {
	int lock;
	struct listener clients, control;
};

/* Fails if another daemon has the directory. */
int listeners_open(struct listeners *listeners, struct daemon *daemon, struct error *err);

/* Removes the sockets, and lets another daemon have the directory. */
void listeners_close(struct listeners *listeners);
