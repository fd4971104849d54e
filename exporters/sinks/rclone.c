/* rclone:REMOTE:PATH, and gs:// and az://, which stand for the remotes named gs and az. The user's own rclone
 * config says how to log in, so nothing here reaches for a role that it was not told to use. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "child.h"
#include "files.h"
#include "sink.h"
#include "url.h"

enum {
	WATCH_MS = 100,
	READ_BYTES = 4096,
	/* Of rclone's exit statuses. */
	NO_FOLDER = 3,
	NO_FILE = 4,
	FATAL = 7,
};

static char *remote_path(const char *url)
{
	const char *place = url_place(url);
	return *url == 'r' ? xstrdup(place) : xasprintf("%.2s:%s", url, place);
}

static int open_rclone(__attribute__((unused)) const struct sink_options *options,
                       __attribute__((unused)) struct error *err)
{
	AUTO_FREE char *config = sink_credential("rclone.conf");
	if (config)
		setenv("RCLONE_CONFIG", config, 0);
	/* As variables, so that the user's own come first. Its defaults would go on trying for many minutes.
	 */
	setenv("RCLONE_RETRIES", "1", 0);
	setenv("RCLONE_LOW_LEVEL_RETRIES", "3", 0);
	setenv("RCLONE_CONTIMEOUT", "15s", 0);
	setenv("RCLONE_TIMEOUT", "60s", 0);
	setenv("RCLONE_ASK_PASSWORD", "false", 0);
	return 0;
}

/* Its status is the same for a refusal and for an outage, so its words have to tell. */
static bool is_refusal(const char *text)
{
	static const char *const signs[] = {
		"status code: 401",
		"status code: 403",
		"StatusCode: 401",
		"StatusCode: 403",
		"Error 401",
		"Error 403",
		"RESPONSE 401",
		"RESPONSE 403",
		"AuthenticationFailed",
		"NoSuchBucket",
		"ContainerNotFound",
		"permission denied",
		"x509:",
		"Failed to load config",
	};
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (strstr(text, signs[i]))
			return true;
	return false;
}

/* On one line, without the date, and without the query of any URL, where a signature would be. */
static void add_last_message(struct buffer *out, const char *messages)
{
	const char *last = messages;
	for (const char *at = messages; (at = strchr(at, '\n')) && at[1]; at++)
		last = at[1] == '\t' || at[1] == ' ' || strspn(at + 1, "0123456789/") != 10 ? last : at + 1;
	for (const char *at = last + strspn(last, "0123456789/: "); *at;) {
		size_t bytes = strcspn(at, " \t\n"), kept = strcspn(at, "? \t\n");
		buffer_printf(out, "%s%.*s", out->size ? " " : "", (int)kept, at);
		at += bytes + strspn(at + bytes, " \t\n");
	}
}

static int explain(const char *path, int status, const char *messages, struct error *err)
{
	if (status == NO_FOLDER || status == NO_FILE)
		return error_set(err, ENOENT, "rclone finds no such bucket, folder or file");
	int remote_bytes = (int)strcspn(path, ":");
	if (strstr(messages, "didn't find section in config file"))
		return error_set(err, EINVAL,
		                 "rclone has no remote named '%.*s'; make it with 'rclone config%s'",
		                 remote_bytes, path,
		                 strncmp(path, "gs:", 3) == 0   ? " create gs gcs"
		                 : strncmp(path, "az:", 3) == 0 ? " create az azureblob"
		                                                : "");
	AUTO_BUFFER struct buffer text = {0};
	add_last_message(&text, messages);
	return error_set(err, status == FATAL || is_refusal(messages) ? EACCES : EAGAIN,
	                 "rclone ended with status %d: %s", status, buffer_text(&text));
}

/* Returns once rclone has closed its standard error. */
static void watch(struct child *child, struct buffer *messages)
{
	for (ssize_t got = 1; got;) {
		if (sink_stopping)
			kill(child->pid, SIGTERM);
		if (poll(&(struct pollfd){.fd = child->messages, .events = POLLIN}, 1, WATCH_MS) <= 0)
			continue;
		got = read(child->messages, buffer_room(messages, READ_BYTES), READ_BYTES);
		messages->size += MAX(got, 0);
	}
}

static int run(const char *verb, const char *option, const char *url, int input, int output,
               struct error *err)
{
	AUTO_FREE char *path = remote_path(url);
	struct child child;
	int result = child_start(&child, "rclone", (const char *[]){verb, option, "--", path, NULL}, input,
	                         output);
	if (result == -ENOENT)
		return error_set(
			err, ENOEXEC,
			"it needs rclone, which is not in PATH; install it, as with 'apt-get install rclone'");
	if (result < 0)
		return error_errno(err, -result, "cannot run rclone");
	AUTO_BUFFER struct buffer messages = {0};
	watch(&child, &messages);
	int status = child_finish(&child, &messages);
	if (status == 0)
		return 0;
	return sink_stopping ? sink_stopped(err) : explain(path, status, buffer_text(&messages), err);
}

static int put(const char *url, int fd, __attribute__((unused)) uint64_t bytes, struct error *err)
{
	return run("rcat", "--quiet", url, fd, -1, err);
}

/* Given a file, rclone lists that file. */
static int list_files(const char *url, struct buffer *names, struct error *err)
{
	AUTO_CLOSE int lines = memfd_create("names", MFD_CLOEXEC);
	if (lines < 0)
		return error_errno(err, errno, "cannot run rclone");
	int result = run("lsf", "--files-only", url, -1, lines, err);
	lseek(lines, 0, SEEK_SET);
	child_read(lines, names);
	for (size_t i = 0; i < names->size; i++)
		if (names->data[i] == '\n')
			names->data[i] = '\0';
	return result;
}

static int list(const char *url, struct buffer *names, struct error *err)
{
	int result = list_files(url, names, err);
	return result == -ENOENT ? 0 : result;
}

/* Keys that may only write are not refused for that. */
static int check(const char *url, struct error *err)
{
	AUTO_BUFFER struct buffer names = {0};
	int result = list(url, &names, err);
	return result == -EACCES && strstr(err->text, "AccessDenied") ? 0 : result;
}

/* `rclone cat` of a folder joins all the files below it, and of a missing object succeeds. */
static int get(const char *url, int output, struct error *err)
{
	AUTO_BUFFER struct buffer names = {0};
	int result = list(url, &names, err);
	const char *name = url_name(url);
	if (result == 0 && (names.size != strlen(name) + 1 || strcmp(names.data, name) != 0))
		return error_set(err, ENOENT, "there is no such object");
	return result ?: run("cat", "--quiet", url, -1, output, err);
}

const struct sink sink_rclone = {.open = open_rclone, .check = check, .put = put, .get = get, .list = list};
