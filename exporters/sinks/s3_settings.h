/* Which S3 server to use and as whom: from a rule, the AWS variables, a systemd credential or ~/.aws. There
 * is no default server and no search for a role, so nothing is sent to a host that the user did not name. */
#pragma once

#include "sink.h"

struct s3_settings {
	char *scheme, *host; /* "https://", and the host with any port */
	char *region;
	char *addressing; /* "path", "virtual" or "auto" */
	char *ca_bundle;  /* NULL for the system's */
	char *key_id, *secret, *token;
	int64_t attempts;
};

/* Call s3_settings_done() whatever the result. */
int s3_settings_load(struct s3_settings *settings, const struct sink_options *options, struct error *err);
void s3_settings_done(struct s3_settings *settings);
