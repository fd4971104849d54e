#include "s3_sign.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "files.h"

enum {
	CHUNK_BYTES = 256 << 10
};

struct hashes {
	EVP_MD_CTX *sha256, *md5;
	bool has_md5;
};

static void write_hex(char *out, const unsigned char *digest)
{
	for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
		snprintf(out + 2 * i, 3, "%02x", digest[i]);
}

static struct hashes hashes_begin(void)
{
	struct hashes hashes = {EVP_MD_CTX_new(), EVP_MD_CTX_new(), false};
	EVP_DigestInit(hashes.sha256, EVP_sha256());
	hashes.has_md5 = EVP_DigestInit(hashes.md5, EVP_md5());
	return hashes;
}

static void hashes_add(struct hashes *hashes, const void *data, size_t bytes)
{
	EVP_DigestUpdate(hashes->sha256, data, bytes);
	if (hashes->has_md5)
		EVP_DigestUpdate(hashes->md5, data, bytes);
}

static struct s3_digests hashes_end(struct hashes *hashes)
{
	struct s3_digests digests = {0};
	unsigned char digest[EVP_MAX_MD_SIZE];
	unsigned bytes;
	EVP_DigestFinal(hashes->sha256, digest, &bytes);
	write_hex(digests.sha256, digest);
	if (hashes->has_md5 && EVP_DigestFinal(hashes->md5, digest, &bytes))
		EVP_EncodeBlock((unsigned char *)digests.md5, digest, (int)bytes);
	EVP_MD_CTX_free(hashes->sha256);
	EVP_MD_CTX_free(hashes->md5);
	return digests;
}

struct s3_digests s3_digest_bytes(const void *data, size_t bytes)
{
	struct hashes hashes = hashes_begin();
	hashes_add(&hashes, data, bytes);
	return hashes_end(&hashes);
}

int s3_digest_file(int fd, uint64_t offset, uint64_t bytes, struct s3_digests *ret_digests)
{
	AUTO_FREE char *chunk = xrealloc(NULL, CHUNK_BYTES);
	struct hashes hashes = hashes_begin();
	int result = 0;
	for (uint64_t done = 0; done < bytes && result == 0; done += CHUNK_BYTES) {
		size_t count = MIN(bytes - done, CHUNK_BYTES);
		if ((result = fd_read_at(fd, chunk, count, offset + done)) == 0)
			hashes_add(&hashes, chunk, count);
	}
	*ret_digests = hashes_end(&hashes);
	return result;
}

void s3_add_encoded(struct buffer *out, const char *text, bool keep_slashes)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (isalnum(*at) || strchr("-._~", *at) || (keep_slashes && *at == '/'))
			buffer_add_byte(out, *at);
		else
			buffer_printf(out, "%%%02X", *at);
}

/* Each part keys the HMAC of the next. */
static void write_signature(char *out, const char *secret, const char *const *parts, size_t count)
{
	AUTO_BUFFER struct buffer key = {0};
	unsigned char digest[SHA256_DIGEST_LENGTH];
	buffer_printf(&key, "AWS4%s", secret);
	for (size_t i = 0; i < count; i++) {
		HMAC(EVP_sha256(), key.data, (int)key.size, (const unsigned char *)parts[i], strlen(parts[i]),
		     digest, NULL);
		key.size = 0;
		buffer_add(&key, digest, sizeof digest);
	}
	write_hex(out, (const unsigned char *)key.data);
}

void s3_sign(const struct s3_settings *settings, const struct s3_message *message, struct buffer *headers)
{
	char stamp[32], signature[2 * SHA256_DIGEST_LENGTH + 1];
	strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&message->time, &(struct tm){0}));
	AUTO_FREE char *day = xmemdup(stamp, strlen("YYYYMMDD"));
	AUTO_FREE char *scope = xasprintf("%s/%s/s3/aws4_request", day, settings->region);
	const char *sorted[][2] = {
		{"content-md5", message->md5}, {"content-type", message->content_type},
		{"host", message->host},       {"x-amz-content-sha256", message->sha256},
		{"x-amz-date", stamp},         {"x-amz-security-token", settings->token},
	};
	AUTO_BUFFER struct buffer list = {0};
	size_t first = headers->size;
	for (size_t i = 0; i < COUNT_OF(sorted); i++)
		if (sorted[i][1]) {
			buffer_printf(&list, "%s%s", list.size ? ";" : "", sorted[i][0]);
			buffer_printf(headers, "%s:%s\n", sorted[i][0], sorted[i][1]);
		}
	const char *names = buffer_text(&list);

	AUTO_FREE char *canonical =
		xasprintf("%s\n%s\n%s\n%s\n%s\n%s", message->method, message->path, message->query,
	                  buffer_text(headers) + first, names, message->sha256);
	AUTO_FREE char *to_sign = xasprintf("AWS4-HMAC-SHA256\n%s\n%s\n%s", stamp, scope,
	                                    s3_digest_bytes(canonical, strlen(canonical)).sha256);
	const char *parts[] = {day, settings->region, "s3", "aws4_request", to_sign};
	write_signature(signature, settings->secret, parts, COUNT_OF(parts));
	buffer_printf(headers,
	              "authorization:AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s\n",
	              settings->key_id, scope, names, signature);
}
