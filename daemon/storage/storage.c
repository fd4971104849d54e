/* The exports and uploads of rules. One child of the lowest priority runs at a time, for one action of one
 * ticket. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "catalog.h"
#include "export_formats.h"
#include "files.h"
#include "log.h"
#include "marks.h"
#include "quota.h"
#include "recovery.h"
#include "storage.h"
#include "store.h"
#include "ticket.h"
#include "transfer.h"

#define FIRST_RETRY_NS NS_PER_S
#define LONGEST_RETRY_NS (300 * NS_PER_S)
#define REFUSED_RETRY_NS (900 * NS_PER_S) /* keys may be renewed with no word to the daemon */
#define LAST_WORK_NS (10 * NS_PER_S)      /* of a daemon that was told to stop */
#define LAST_TIDYING_NS (5 * NS_PER_S)

enum {
	LOWEST_PRIORITY = 19,
	READ_BYTES = 4096,
	MAX_DOUBLINGS = 16,
};

/* One export or one upload. */
struct action {
	struct ticket *ticket; /* NULL for none */
	const struct export_format *format;
	bool uploads;
};

struct storage {
	struct daemon *daemon;
	struct recovery *recovery;
	struct tickets tickets;
	struct action action; /* in the hands of `child` */
	struct child child;
	struct buffer messages;
	int64_t next_ns; /* when an action may next be due */
	int64_t give_up_ns, last_time_unix_ns;
	bool cancelled;
};

static format_set bit_of(const struct export_format *format)
{
	size_t place = 0;
	while (export_formats[place] != format)
		place++;
	return 1u << place;
}

static char *stem_of(const struct storage *storage, const struct ticket *ticket)
{
	return xasprintf("%s/%u/%s", store_traces_dir(storage->daemon->store), ticket->uid, ticket->name);
}

static const struct rule *rule_of(const struct storage *storage, const struct ticket *ticket)
{
	ARRAY_EACH (rule, &storage->daemon->config.rules)
		if (strcmp(rule->spec.name, ticket->rule) == 0)
			return rule;
	return NULL;
}

static void replace(char **text, char *with)
{
	free(*text);
	*text = with;
}

static struct ticket *find_ticket(const struct storage *storage, const char *name)
{
	for (size_t i = storage->tickets.count; i-- > 0;)
		if (strcmp(storage->tickets.items[i]->name, name) == 0)
			return storage->tickets.items[i];
	return NULL;
}

static void drop(struct storage *storage, struct ticket *ticket)
{
	ARRAY_DROP(&storage->tickets, ticket);
	ticket_free(ticket);
}

/* ---- Keeping tickets on disk ---- */

struct saving {
	struct storage *storage;
	char *stem;
	struct buffer bytes; /* empty if nothing is to be kept */
	bool is_last, trace_is_gone;
};

static void write_ticket(void *context)
{
	struct saving *saving = context;
	if ((saving->trace_is_gone = !catalog_has(saving->stem))) {
		catalog_remove_files(saving->stem); /* an export may have ended after `profctl rm` */
		return;
	}
	AUTO_FREE char *queued = xasprintf("%s" STORE_QUEUED_SUFFIX, saving->stem);
	AUTO_FREE char *uploaded = xasprintf("%s" STORE_UPLOADED_SUFFIX, saving->stem);
	const char *path = saving->is_last ? uploaded : queued;
	int result = saving->bytes.size ? store_replace_file(path, &saving->bytes) : 0;
	if (result < 0)
		log_error("cannot write %s: %s", path, strerror(-result));
	if (saving->is_last)
		unlink(queued);
}

static void end_saving(void *context)
{
	AUTO_FREE struct saving *saving = context;
	struct storage *storage = saving->storage;
	struct ticket *gone =
		saving->trace_is_gone ? find_ticket(storage, strrchr(saving->stem, '/') + 1) : NULL;
	if (gone && gone != storage->action.ticket && gone->is_whole)
		drop(storage, gone);
	buffer_done(&saving->bytes);
	free(saving->stem);
}

static void save(struct storage *storage, const struct ticket *ticket)
{
	struct saving *saving = xcalloc(1, sizeof *saving);
	*saving = (struct saving){
		.storage = storage,
		.stem = stem_of(storage, ticket),
		.is_last = ticket->state == UPLOAD_DONE,
	};
	if (ticket->url || !saving->is_last)
		ticket_pack(ticket, storage->daemon->id, &saving->bytes);
	store_add_task(storage->daemon->store, write_ticket, end_saving, saving);
}

/* ---- Actions ---- */

/* A server that is down is down for all of a rule's traces, so they wait together. A random part keeps the
 * nodes of a cluster from coming back at once. */
static void back_off(struct storage *storage, const struct ticket *failed)
{
	int64_t failures = 0, now_ns = storage->daemon->now.ns;
	ARRAY_EACH (other, &storage->tickets)
		if (strcmp((*other)->rule, failed->rule) == 0)
			failures = MAX(failures, (*other)->failures_in_a_row);
	int64_t pause_ns = MIN(FIRST_RETRY_NS << MIN(failures, MAX_DOUBLINGS), LONGEST_RETRY_NS);
	pause_ns -= clock_ns(CLOCK_MONOTONIC) % 256 * (pause_ns / 1024);
	ARRAY_EACH (other, &storage->tickets)
		if (strcmp((*other)->rule, failed->rule) == 0) {
			(*other)->failures_in_a_row = failures + 1;
			(*other)->due_ns = MAX((*other)->due_ns, now_ns + pause_ns);
		}
}

static void fail_upload(struct storage *storage, struct ticket *ticket, int result, const char *text)
{
	bool passing = result == -EAGAIN;
	enum upload_state state = passing ? UPLOAD_RETRYING : UPLOAD_REFUSED;
	if (!passing || ticket->failures_in_a_row == 0)
		log_warning("%s; the trace is kept, and will be tried again%s", text,
		            passing ? "" : " at a reload");
	replace(&ticket->error, xstrdup(text));
	ticket->state = state;
	if (passing)
		back_off(storage, ticket);
	else
		ticket->due_ns = storage->daemon->now.ns + REFUSED_RETRY_NS;
}

static void end_action(struct storage *storage, int result, const char *text)
{
	struct action action = storage->action;
	struct ticket *ticket = action.ticket;
	storage->action.ticket = NULL;
	storage->next_ns = 0;
	if (result < 0 && storage->cancelled) {
		ticket->state = UPLOAD_WAITING;
	} else if (result < 0 && action.uploads) {
		fail_upload(storage, ticket, result, text);
	} else if (result < 0) {
		log_error("cannot export %s as %s: %s; the trace itself is kept", ticket->name,
		          action.format->name, text);
		ticket->unexportable |= bit_of(action.format);
	} else if (action.uploads) {
		ticket->uploaded |= bit_of(action.format);
		ARRAY_EACH (other, &storage->tickets)
			if (strcmp((*other)->rule, ticket->rule) == 0)
				(*other)->failures_in_a_row = 0;
	} else {
		ticket->exported |= bit_of(action.format);
	}
	save(storage, ticket);
	quota_measure_soon(storage->daemon);
}

static void hear_child(void *context)
{
	struct storage *storage = context;
	struct buffer *messages = &storage->messages;
	ssize_t got = read(storage->child.messages, buffer_room(messages, READ_BYTES), READ_BYTES);
	messages->size += MAX(got, 0);
	if (got != 0)
		return;
	io_unwatch(storage->daemon->loop, storage->child.messages);
	storage->daemon->now = clocks_now(&storage->daemon->clocks);
	struct error err;
	int status = child_finish(&storage->child, messages);
	end_action(storage, transfer_outcome(status, messages, &err), err.text);
	buffer_done(messages);
}

static int start_export(struct storage *storage, const char *stem, const char *output, struct error *err)
{
	AUTO_FREE char *profctl = installed_file("profctl");
	AUTO_FREE char *input = xasprintf("%s" STORE_TRACE_SUFFIX, stem);
	const char *words[] = {"export", "--give-way", "--format", storage->action.format->name, "-o", output,
	                       "--",     input,        NULL};
	/* A killed daemon may have left this export. Replacing it takes a hidden name, which a kill would
	 * leave. */
	export_remove(output);
	int result = child_start(&storage->child, profctl ?: "profctl", words, -1, -1);
	if (result < 0)
		return error_errno(err, -result, "cannot run profctl");
	/* An export can be many times the size of its trace. One that would fill the disk fails instead. */
	rlim_t max_bytes = (rlim_t)quota_export_bytes(storage->daemon);
	prlimit(storage->child.pid, RLIMIT_FSIZE, &(struct rlimit){max_bytes, max_bytes}, NULL);
	return 0;
}

static int start_upload(struct storage *storage, const struct destination *to, const char *path,
                        struct error *err)
{
	struct ticket *ticket = storage->action.ticket;
	AUTO_FREE char *stem = destination_stem(to, ticket);
	AUTO_FREE char *url = xasprintf("%s%s", stem, storage->action.format->suffix);
	char *native_url = xasprintf("%s" STORE_TRACE_SUFFIX, stem);
	if (strcmp(native_url, ticket->url) != 0) /* a reload came between two of its files */
		ticket->uploaded = 0;
	replace(&ticket->url, native_url);
	if (ticket->state != UPLOAD_RUNNING)
		ticket->attempts++;
	ticket->state = UPLOAD_RUNNING;
	save(storage, ticket);

	const char *options[][2] = {{"--endpoint", to->endpoint},
	                            {"--region", to->region},
	                            {"--addressing", to->addressing},
	                            {"--profile", to->profile},
	                            {"--ca-bundle", to->ca_bundle}};
	const char *last[] = {"--queued", "put", url, path, NULL},
		   *words[2 * COUNT_OF(options) + COUNT_OF(last)];
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (options[i][1]) {
			words[count++] = options[i][0];
			words[count++] = options[i][1];
		}
	memcpy(words + count, last, sizeof last);
	return transfer_start(&storage->child, words, -1, -1, err);
}

static void start_action(struct storage *storage, struct action action)
{
	const struct rule *rule = rule_of(storage, action.ticket);
	AUTO_FREE char *stem = stem_of(storage, action.ticket);
	AUTO_FREE char *path = xasprintf("%s%s", stem, action.format->suffix);
	struct error err;
	storage->action = action;
	int result =
		!action.uploads ? start_export(storage, stem, path, &err)
		: rule && rule->destination.url
			? start_upload(storage, &rule->destination, path, &err)
			: error_set(
				  &err, ENOENT,
				  "cannot upload %s: the config has no rule '%s' with a Destination any more; "
				  "put it back, or remove the trace with 'profctl rm'",
				  action.ticket->name, action.ticket->rule);
	if (result < 0) {
		end_action(storage, result, err.text);
		return;
	}
	setpriority(PRIO_PROCESS, storage->child.pid, LOWEST_PRIORITY);
	io_watch(storage->daemon->loop, storage->child.messages, POLLIN, hear_child, storage);
}

/* The exports come first, so that they do not wait for a server. Has no format if nothing is left. */
static struct action next_action(const struct storage *storage, struct ticket *ticket)
{
	const struct rule *rule = rule_of(storage, ticket);
	for (size_t i = 0; rule && i < rule->formats.count; i++)
		if (!((ticket->exported | ticket->unexportable) & bit_of(rule->formats.items[i])))
			return (struct action){.ticket = ticket, .format = rule->formats.items[i]};
	const struct export_format *native = export_format_of_path(STORE_TRACE_SUFFIX);
	if (ticket->url && !(ticket->uploaded & bit_of(native)))
		return (struct action){.ticket = ticket, .format = native, .uploads = true};
	for (size_t i = 0; ticket->url && export_formats[i]; i++)
		if ((ticket->exported & ~ticket->uploaded) >> i & 1)
			return (struct action){
				.ticket = ticket, .format = export_formats[i], .uploads = true};
	return (struct action){0};
}

static void conclude(struct storage *storage, struct ticket *ticket)
{
	ticket->state = UPLOAD_DONE;
	replace(&ticket->error,
	        ticket->unexportable ? xstrdup("an export failed; the daemon's log says why") : NULL);
	save(storage, ticket);
	drop(storage, ticket);
	quota_measure_soon(storage->daemon);
}

/* An upload that is half done goes on. Otherwise the least tried is next, so that one which always fails
 * holds up no other. */
static bool comes_before(const struct ticket *a, const struct ticket *b)
{
	if ((a->state == UPLOAD_RUNNING) != (b->state == UPLOAD_RUNNING))
		return a->state == UPLOAD_RUNNING;
	return a->attempts != b->attempts ? a->attempts < b->attempts : a->time_unix_ns < b->time_unix_ns;
}

static void start_next(struct storage *storage)
{
	struct action chosen = {0};
	storage->next_ns = INT64_MAX;
	for (size_t i = storage->tickets.count; i-- > 0;) {
		struct ticket *ticket = storage->tickets.items[i];
		if (!ticket->is_whole)
			continue;
		struct action action = next_action(storage, ticket);
		if (!action.format)
			conclude(storage, ticket);
		else if (action.uploads && ticket->due_ns > storage->daemon->now.ns)
			storage->next_ns = MIN(storage->next_ns, ticket->due_ns);
		else if (!chosen.ticket || comes_before(ticket, chosen.ticket))
			chosen = action;
	}
	if (chosen.ticket && !storage->cancelled)
		start_action(storage, chosen);
}

/* What is not done soon after the daemon was told to stop is left to its successor. */
static void wind_down(struct storage *storage)
{
	struct daemon *daemon = storage->daemon;
	storage->give_up_ns = storage->give_up_ns ?: daemon->now.ns + LAST_WORK_NS;
	if (!daemon_reached(daemon, storage->give_up_ns))
		return;
	if (storage->action.ticket)
		kill(storage->child.pid, storage->cancelled ? SIGKILL : SIGTERM);
	storage->cancelled = true;
	storage->give_up_ns = daemon->now.ns + LAST_TIDYING_NS;
	daemon_wake_by(daemon, storage->give_up_ns);
}

void storage_advance(struct daemon *daemon)
{
	struct storage *storage = daemon->storage;
	if (daemon->stopping)
		wind_down(storage);
	bool is_measured = quota_export_bytes(daemon) >= 0;
	while (is_measured && !storage->action.ticket && daemon_reached(daemon, storage->next_ns))
		start_next(storage);
	if (storage->tickets.count || quota_has_open_traces(daemon))
		recovery_show_life(storage->recovery);
	recovery_advance(storage->recovery);
}

/* ---- What the rest of the daemon tells it ---- */

void storage_see_begin(struct daemon *daemon, const struct new_trace *trace)
{
	struct storage *storage = daemon->storage;
	const struct rule *rule = trace->rule;
	marks_add_confined(daemon, &trace->owner, trace->name);
	recovery_show_life(storage->recovery);
	quota_see_begin(daemon);
	if (!rule || (!rule->formats.count && !rule->destination.url))
		return;
	/* No two have one time, so that {time} alone makes a key unique. */
	storage->last_time_unix_ns = MAX(trace->opened_unix_ns, storage->last_time_unix_ns + NS_PER_US);
	struct ticket ticket = {
		.uid = trace->owner.uid,
		.name = xstrdup(trace->name),
		.rule = xstrdup(rule->spec.name),
		.job = xstrdup(trace->job),
		.host = xstrdup(daemon->host),
		.rank = trace->lowest_rank,
		.time_unix_ns = storage->last_time_unix_ns,
	};
	AUTO_FREE char *stem = rule->destination.url ? destination_stem(&rule->destination, &ticket) : NULL;
	ticket.url = stem ? xasprintf("%s" STORE_TRACE_SUFFIX, stem) : NULL;
	save(storage, *ARRAY_PUSH(&storage->tickets) = xmemdup(&ticket, sizeof ticket));
}

void storage_see_end(struct daemon *daemon, const struct new_trace *trace)
{
	struct storage *storage = daemon->storage;
	quota_see_end(daemon);
	struct ticket *ticket = trace->rule ? find_ticket(storage, trace->name) : NULL;
	if (!ticket)
		return;
	if (trace->write_failed) {
		drop(storage, ticket); /* it stays on disk, for the daemon that recovers the file */
		return;
	}
	ticket->is_whole = true;
	ticket->rank = trace->lowest_rank;
	storage->next_ns = 0;
	save(storage, ticket);
}

/* Saving finds out whether it is gone. */
void storage_see_removal(struct daemon *daemon, const char *name)
{
	const struct ticket *ticket = find_ticket(daemon->storage, name);
	if (ticket)
		save(daemon->storage, ticket);
	quota_measure_soon(daemon);
}

void storage_reload(struct daemon *daemon)
{
	ARRAY_EACH (each, &daemon->storage->tickets) {
		struct ticket *ticket = *each;
		ticket->due_ns = ticket->failures_in_a_row = 0;
		/* Its destination may be another now. */
		ticket->uploaded = ticket == daemon->storage->action.ticket ? ticket->uploaded : 0;
	}
	daemon->storage->next_ns = 0;
	recovery_look_soon(daemon->storage->recovery);
	quota_apply_config(daemon);
}

bool storage_is_busy(const struct daemon *daemon)
{
	return daemon->storage->action.ticket;
}

size_t storage_queued(const struct daemon *daemon)
{
	size_t count = 0;
	ARRAY_EACH (ticket, &daemon->storage->tickets)
		count += (*ticket)->is_whole;
	return count;
}

/* Takes a ticket that an earlier daemon left. */
static void take_ticket(struct daemon *daemon, struct ticket *ticket)
{
	/* On a full disk a ticket cannot be given its new daemon's id, and is found again. */
	if (find_ticket(daemon->storage, ticket->name)) {
		ticket_free(ticket);
		return;
	}
	*ARRAY_PUSH(&daemon->storage->tickets) = ticket;
	daemon->storage->next_ns = 0;
}

void storage_start(struct daemon *daemon)
{
	daemon->storage = xcalloc(1, sizeof *daemon->storage);
	daemon->storage->daemon = daemon;
	marks_make_private(daemon);
	daemon->storage->recovery = recovery_start(daemon, take_ticket);
	quota_start(daemon);
}

void storage_free(struct daemon *daemon)
{
	if (!daemon->storage)
		return;
	ARRAY_EACH (ticket, &daemon->storage->tickets)
		ticket_free(*ticket);
	free(daemon->storage->tickets.items);
	recovery_free(daemon->storage->recovery);
	free(daemon->storage);
	quota_free(daemon);
}
