/* Fetching traces from the daemon into a folder or under a URL, with the caller's own rights. */
#pragma once

#include <stdio.h>

#include "cli.h"
#include "export.h"
#include "protocol.h"

extern const struct cli_option output_options[];

struct collection {
	const char *folder;
	ARRAY(const struct export_format *) formats;
	bool json, ran_command;
	FILE *out; /* for the report to people */
	/* If set, the daemon removes each trace once it is here, but for those that ended for this reason. */
	const char *leave_only;

	size_t count;
	ARRAY(char *) paths;   /* of the .profd files */
	ARRAY(char *) exports; /* of the other files */
	ARRAY(int)
	newest; /* for the last few `paths`: -1, or for a URL the trace, so findings need no download */
	struct buffer summaries; /* the daemon's, one map each */
	int64_t events;
	struct reply capture; /* its last status, if a capture was followed */
};

/* Reads the output options. Returns 0 or an exit status. */
int collection_init(struct collection *collection, const struct invocation *call);
void collection_done(struct collection *collection);
#define AUTO_COLLECTION __attribute__((cleanup(collection_done)))

/* Makes sure that the folder can be written. Call it before asking the daemon for anything that lasts. */
int collection_prepare(const struct collection *collection, struct error *err);

/* Fetches the traces that a reply names under "traces". */
int collect_traces(struct collection *collection, int socket, const msgpack_object *reply, struct error *err);

/* Fetches a capture's traces as they come, until it is done. If `interrupt` is not negative and becomes
 * readable first, returns 1 with a request in hand; call it again with `resumed` set. */
int collect_capture(struct collection *collection, int socket, int64_t id, int interrupt, bool resumed,
                    struct error *err);

/* collect_report.c. Says what was collected, and returns the exit status: failure if a capture was empty. */
int collection_report(struct collection *collection);

/* All of a verb that takes a capture's id, sends the request of its own name, and collects what `fetch` gets
 * from the reply. Returns the exit status. */
typedef int collect_after_reply(struct collection *collection, int socket, const msgpack_object *reply,
                                struct error *err);
int collect_for_verb(const struct invocation *call, collect_after_reply *fetch);
