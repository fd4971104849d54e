/* The verbs that ask the daemon one thing and show the answer. */
#pragma once

#include "cli.h"

/* Prints the reply to `op` as JSON if that was asked for, and otherwise through `show`. Returns the exit
 * status. */
int query(const struct invocation *call, const char *op, void (*show)(const msgpack_object *reply));
