#include "storage_config.h"

#include <errno.h>
#include <inttypes.h>

#include "keys.h"
#include "storage_ticket.h"
#include "text.h"
#include "units.h"
#include "url.h"

#define DEFAULT_KEY "{job}/{name}"

enum {
	MAX_FIELD_BYTES = 128
};

/* A job chooses its own id, which must not lead to another folder or make the key invalid. */
static void add_text(struct buffer *out, const char *text)
{
	size_t bytes = utf8_prefix(text, strlen(text), MAX_FIELD_BYTES);
	for (size_t at = 0, length; at < bytes; at += length ?: 1) {
		uint32_t character = 0;
		length = utf8_sequence(text + at, bytes - at, &character);
		if (!length || character < ' ' || character == 0x7f || character == '/' ||
		    character == '\\' || (at == 0 && character == '.'))
			buffer_add_byte(out, '_');
		else
			buffer_add(out, text + at, length);
	}
	if (bytes == 0)
		buffer_add_text(out, "none");
}

static void add_time(struct buffer *out, const char *format, int64_t unix_ns)
{
	struct tm parts;
	gmtime_r(&(time_t){unix_ns / NS_PER_S}, &parts);
	out->size += strcmp(format, "date") == 0
	                     ? strftime(buffer_room(out, 32), 32, "%Y-%m-%d", &parts)
	                     : strftime(buffer_room(out, 32), 32, "%Y%m%d-%H%M%S", &parts);
	if (strcmp(format, "time") == 0)
		buffer_printf(out, "-%06" PRId64, unix_ns % NS_PER_S / NS_PER_US);
}

static bool add_field(struct buffer *out, const char *field, const struct ticket *ticket)
{
	if (strcmp(field, "job") == 0)
		add_text(out, ticket->job);
	else if (strcmp(field, "host") == 0)
		add_text(out, ticket->host);
	else if (strcmp(field, "rule") == 0)
		add_text(out, ticket->rule);
	else if (strcmp(field, "name") == 0)
		buffer_add_text(out, ticket->name);
	else if (strcmp(field, "uid") == 0)
		buffer_printf(out, "%u", ticket->uid);
	else if (strcmp(field, "rank") == 0 && ticket->rank < 0)
		add_text(out, "");
	else if (strcmp(field, "rank") == 0)
		buffer_printf(out, "%" PRId64, ticket->rank);
	else if (strcmp(field, "time") == 0 || strcmp(field, "date") == 0)
		add_time(out, field, ticket->time_unix_ns);
	else
		return false;
	return true;
}

static int expand(const char *key, const struct ticket *ticket, struct buffer *out, struct error *err)
{
	for (const char *at = key; *at;) {
		size_t plain = strcspn(at, "{}");
		buffer_add(out, at, plain);
		if (!*(at += plain))
			break;
		const char *end = *at == '{' ? strchr(at, '}') : NULL;
		AUTO_FREE char *field = end ? xmemdup(at + 1, end - at - 1) : NULL;
		if (!field || !add_field(out, field, ticket))
			return error_set(
				err, EINVAL,
				"'%.*s' is no field: use {job}, {host}, {rank}, {time}, {date}, {rule}, "
				"{uid} or {name}",
				end ? (int)(end + 1 - at) : (int)strlen(at), at);
		at = end + 1;
	}
	return 0;
}

char *destination_stem(const struct destination *destination, const struct ticket *ticket)
{
	AUTO_BUFFER struct buffer key = {0};
	expand(destination->key ?: DEFAULT_KEY, ticket, &key, &(struct error){0});
	return url_join(destination->url, buffer_text(&key));
}

static int check_key(const char *key, struct error *err)
{
	AUTO_BUFFER struct buffer sample = {0};
	buffer_add_text(&sample, "s3://BUCKET/");
	struct ticket ticket = {.name = "NAME", .rule = "RULE", .job = "JOB", .host = "HOST"};
	int result = expand(key, &ticket, &sample, err) ?: url_check(buffer_text(&sample), err);
	if (result == 0 && !strstr(key, "{name}") && !strstr(key, "{time}"))
		return error_set(err, EINVAL,
		                 "it needs {time} or {name}, or each trace would replace the last");
	if (result == 0 && !*url_name(sample.data))
		return error_set(err, EINVAL, "it names a file, so it cannot end in a slash; add {name}");
	return result;
}

static int check_value(const char *key, const char *value, struct error *err)
{
	if (!*value)
		return error_set(err, EINVAL, "it needs a value");
	if (key_is(key, "destination") && strchr(value, '{'))
		return error_set(err, EINVAL, "fields such as {job} go in Key");
	if (key_is(key, "destination"))
		return *value == '/' ? 0
		       : is_url(value)
		               ? url_check(value, err)
		               : error_set(err, EINVAL,
		                           "give a URL such as s3://BUCKET/PREFIX, or an absolute path");
	if (key_is(key, "key"))
		return check_key(value, err);
	if (key_is(key, "endpoint"))
		return url_check_endpoint(value, err);
	return key_is(key, "addressing") ? url_check_addressing(value, err) : 0;
}

int destination_set(struct destination *destination, const char *key, const char *value, struct error *err)
{
	const struct {
		const char *key;
		char **value;
	} keys[] = {
		{"destination", &destination->url},       {"key", &destination->key},
		{"endpoint", &destination->endpoint},     {"region", &destination->region},
		{"addressing", &destination->addressing}, {"profile", &destination->profile},
		{"cabundle", &destination->ca_bundle},    {"ca-bundle", &destination->ca_bundle},
	};
	for (size_t i = 0; i < COUNT_OF(keys); i++) {
		if (!key_is(key, keys[i].key))
			continue;
		if (*keys[i].value)
			return error_set(err, EINVAL, "a rule takes it only once");
		int result = check_value(key, value, err);
		if (result == 0)
			*keys[i].value = xasprintf("%s%s", i == 0 && *value == '/' ? "file://" : "", value);
		return result;
	}
	return 1;
}

int destination_finish(const struct destination *destination, struct error *err)
{
	bool for_s3 = destination->endpoint || destination->region || destination->addressing ||
	              destination->profile || destination->ca_bundle;
	if (for_s3 && (!destination->url || strncmp(destination->url, "s3:", 3) != 0))
		return error_set(
			err, EINVAL,
			"Endpoint, Region, Addressing, Profile and CABundle need Destination=s3://...");
	if (destination->key && !destination->url)
		return error_set(err, EINVAL, "Key needs a Destination");
	return 0;
}

void destination_done(struct destination *destination)
{
	char *texts[] = {destination->url,      destination->key,        destination->endpoint,
	                 destination->region,   destination->addressing, destination->profile,
	                 destination->ca_bundle};
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		free(texts[i]);
}

int storage_limits_set(struct storage_limits *limits, const char *key, const char *value, struct error *err)
{
	if (key_is(key, "max-size"))
		return parse_size(value, &limits->max_bytes, err);
	if (key_is(key, "max-size-per-user"))
		return parse_size(value, &limits->max_user_bytes, err);
	if (key_is(key, "min-free"))
		return parse_size(value, &limits->min_free_bytes, err);
	if (key_is(key, "max-age"))
		return parse_duration(value, &limits->max_age_ns, err);
	return error_set(err, EINVAL,
	                 "there is no such setting; use MaxSize, MaxSizePerUser, MaxAge or MinFree");
}
