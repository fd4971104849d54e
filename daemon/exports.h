/* Converts the traces of rules to their formats, one at a time, in a child of the lowest priority. */
#pragma once

#include "daemon.h"

void exports_queue(struct daemon *daemon, uid_t owner, const char *trace_name, const struct rule *rule);

/* Call it when a child has ended. */
void exports_reap(struct daemon *daemon);
