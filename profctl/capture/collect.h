/* Fetching traces from the daemon into a folder or under a URL, with the caller's own rights. */
#pragma once

#include <stdio.h>

#include "cli.h"
#include "export.h"
#include "links.h"

extern const struct cli_option output_options[];

/* A trace that is here, but has yet to be exported. */
struct owed_export {
	int fd;
	char *stem;
	int64_t events;
};

/* The end of a trace, which was exported in place of all of it. */
struct exported_tail {
	char *stem; /* of the trace */
	int64_t ns, whole_ns;
};

struct collection {
	const char *folder;
	ARRAY(const struct export_format *) formats;
	bool formats_were_named, json, ran_command;
	bool job_waits; /* for what is collected, so that work keeps its priority */
	FILE *out;      /* for the report to people */
	/* If set, the daemon removes each trace once it is here, but for those that ended for this reason. */
	const char *leave_only;

	size_t count;
	ARRAY(char *) paths;   /* of the .profd files */
	ARRAY(char *) exports; /* of the other files */
	int64_t written_bytes; /* of both kinds */
	ARRAY(struct owed_export) owed;
	bool replaced_json; /* by Perfetto's format, as it would have been too large for viewers */
	ARRAY(struct exported_tail) tails;
	pid_t diagnosing_pid; /* the child that makes the findings, or 0 */
	int findings_fd;      /* on which it sends them */
	/* One for each of the last few `paths`. For a URL it is the open trace, so that findings need no
	 * download. Otherwise it is -1. */
	ARRAY(int) newest;
	struct trace *opened;    /* the only trace, if the findings and its export share it */
	struct buffer summaries; /* the daemon's, one map each */
	int64_t events;
	struct reply capture;                /* its last status, if a capture was followed */
	msgpack_object_array shown_warnings; /* of the capture; the report leaves these out */
};

/* Reads the output options. Returns 0 or an exit status. */
int collection_init(struct collection *collection, const struct invocation *call);
void collection_done(struct collection *collection);
#define AUTO_COLLECTION __attribute__((cleanup(collection_done)))

/* Makes sure that the folder can be written. Call it before asking the daemon for anything that lasts. */
int collection_prepare(const struct collection *collection, struct error *err);

/* Fetches the traces that a reply names under "traces". Slow exports of a capture's last traces are left to
 * collection_report(). */
int collect_traces(struct collection *collection, int socket, const msgpack_object *reply, struct error *err);
