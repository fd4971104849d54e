/* The config file's word on storage: where a rule's traces go, and how much the daemon keeps. */
#pragma once

#include <stdint.h>

#include "errors.h"

/* Each is NULL unless it was given. */
struct destination {
	char *url, *key;
	char *endpoint, *region, *addressing, *profile, *ca_bundle; /* for S3 */
};

/* Each is 0 for no limit. */
struct storage_limits {
	int64_t max_bytes, max_user_bytes, max_age_ns, min_free_bytes;
};

struct ticket;

/* Returns 1 if `key` is not a destination's. */
int destination_set(struct destination *destination, const char *key, const char *value, struct error *err);
int destination_finish(const struct destination *destination, struct error *err);
void destination_done(struct destination *destination);

int destination_check_key(const char *key, struct error *err);

/* Where a trace goes, less the suffix. The caller frees it. */
char *destination_stem(const struct destination *destination, const struct ticket *ticket);

int storage_limits_set(struct storage_limits *limits, const char *key, const char *value, struct error *err);
