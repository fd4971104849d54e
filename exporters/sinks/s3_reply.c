#include "s3_reply.h"

#include <errno.h>

/* Returns how much of `text` it took. Servers write only ASCII characters as references. */
static size_t add_reference(struct buffer *out, const char *text)
{
	static const char *const names[] = {"&amp;&", "&lt;<", "&gt;>", "&quot;\"", "&apos;'"};
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		size_t bytes = strlen(names[i]) - 1;
		if (strncmp(text, names[i], bytes) == 0) {
			buffer_add_byte(out, names[i][bytes]);
			return bytes;
		}
	}
	char *end = NULL;
	long code = text[1] != '#'   ? 0
	            : text[2] == 'x' ? strtol(text + 3, &end, 16)
	                             : strtol(text + 2, &end, 10);
	bool valid = code > 0 && code < 0x80 && *end == ';';
	buffer_add_byte(out, valid ? code : '&');
	return valid ? (size_t)(end + 1 - text) : 1;
}

char *s3_next_element(const char **cursor, const char *name)
{
	AUTO_FREE char *tag = xasprintf("<%s>", name);
	const char *at = strstr(*cursor, tag);
	if (!at)
		return NULL;
	struct buffer text = {0};
	for (at += strlen(tag); *at && *at != '<';)
		if (*at == '&')
			at += add_reference(&text, at);
		else
			buffer_add_byte(&text, *at++);
	*cursor = at;
	buffer_text(&text);
	return text.data;
}

char *s3_element(const char *xml, const char *name)
{
	return s3_next_element(&xml, name);
}

static const struct {
	const char *code;
	int failure;
	const char *remedy;
} known[] = {
	{"AccessDenied", EACCES, "check what these keys may do in that bucket"},
	{"AuthorizationHeaderMalformed", EINVAL, "check the region"},
	{"BadDigest", EAGAIN, NULL},
	{"ExpiredToken", EINVAL, "renew the session token"},
	{"IncompleteBody", EAGAIN, NULL},
	{"InternalError", EAGAIN, NULL},
	{"InvalidAccessKeyId", EINVAL, "check the access key id, and the session token if it needs one"},
	{"NoSuchBucket", EINVAL, "create the bucket, or correct its name"},
	{"NoSuchKey", ENOENT, NULL},
	{"NoSuchUpload", EAGAIN, NULL},
	{"OperationAborted", EAGAIN, NULL},
	{"PermanentRedirect", EINVAL, "give the bucket's region, in AWS_REGION or the rule's Region"},
	{"PreconditionFailed", EINVAL, "the object changed while it was being read"},
	{"RequestTimeTooSkewed", EINVAL, "set this machine's clock"},
	{"RequestTimeout", EAGAIN, NULL},
	{"SignatureDoesNotMatch", EINVAL, "check the secret access key"},
	{"SlowDown", EAGAIN, NULL},
	{"XAmzContentSHA256Mismatch", EAGAIN, NULL},
};

/* A server may quote the request. */
static void blot_out(char *text, const char *secret)
{
	for (char *at = text; secret && (at = strstr(at, secret)); at += strlen(secret))
		memset(at, '*', strlen(secret));
}

int s3_explain(const struct s3_settings *settings, long status, const char *xml, struct error *err)
{
	AUTO_FREE char *code = s3_element(xml, "Code") ?: xstrdup("");
	AUTO_FREE char *message = s3_element(xml, "Message") ?: xstrdup("it gave no reason");
	blot_out(message, settings->token);
	blot_out(message, settings->secret);
	size_t bytes = strlen(message);
	bytes -= bytes && message[bytes - 1] == '.';
	error_set(err, EINVAL, "%s answered %ld%s%.60s: %.*s", settings->host, status, *code ? " " : "", code,
	          (int)MIN(bytes, 300), message);
	for (size_t i = 0; i < COUNT_OF(known); i++)
		if (strcmp(code, known[i].code) == 0)
			return known[i].remedy ? error_hint(err, -known[i].failure, "%s", known[i].remedy)
			                       : -known[i].failure;
	return (status >= 500 && status != 501) || status == 408 || status == 429 ? -EAGAIN : -EINVAL;
}
