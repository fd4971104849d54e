/* AWS Signature Version 4. libcurl can sign too, but its older releases leave the query unsorted and the
 * payload out. */
#pragma once

#include <time.h>

#include "s3_settings.h"

struct s3_digests {
	char sha256[65]; /* in hex */
	char md5[25];    /* in base64; empty where MD5 is forbidden */
};

struct s3_digests s3_digest_bytes(const void *data, size_t bytes);

/* Returns 0 or -errno. */
int s3_digest_file(int fd, uint64_t offset, uint64_t bytes, struct s3_digests *ret_digests);

/* Appends text with the percent-encoding that signing expects. */
void s3_add_encoded(struct buffer *out, const char *text, bool keep_slashes);

/* `path` and `query` are encoded already, and the query is sorted by name. */
struct s3_message {
	const char *method, *host, *path, *query, *sha256;
	const char *md5, *content_type; /* NULL if they are not to be sent */
	time_t time;
};

/* Appends the signed headers and the signature, each as "name:value" and a line break. */
void s3_sign(const struct s3_settings *settings, const struct s3_message *message, struct buffer *headers);
