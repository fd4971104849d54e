/* Which S3 server to use and as whom: from a rule, the AWS variables, a systemd credential or ~/.aws. The
 * default server is AWS's for the region. There is no search for a role, and nothing here connects. */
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

/* Whether the bucket goes before the host's name, and not in the path. */
bool s3_has_virtual_host(const struct s3_settings *settings, const char *bucket);
