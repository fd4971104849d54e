/* The life of a capture: its members, its rounds and its end. */
#include "capture.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "drain.h"
#include "driving.h"
#include "history.h"
#include "log.h"
#include "stepping.h"
#include "storage.h"
#include "store.h"
#include "triggers.h"
#include "window.h"

enum {
	MAX_DONE_PER_USER = 32,
	MAX_WARNINGS = 32,
	MAX_ENDED_PARTS = 8192, /* in one trace: a reader holds the descriptions of them all */
};

struct capture *capture_find(const struct daemon *daemon, int64_t id)
{
	ARRAY_EACH (capture, &daemon->captures)
		if ((*capture)->id == id)
			return *capture;
	return NULL;
}

struct member *capture_member(const struct capture *capture, const struct client *client)
{
	ARRAY_EACH (member, &capture->members)
		if ((*member)->client == client)
			return *member;
	return NULL;
}

void capture_warn(struct capture *capture, const char *format, ...)
{
	char text[512];
	va_list args;
	va_start(args, format);
	vsnprintf(text, sizeof text, format, args);
	va_end(args);
	ARRAY_EACH (warning, &capture->warnings)
		if (strcmp(*warning, text) == 0)
			return;
	if (capture->warnings.count < MAX_WARNINGS)
		*ARRAY_PUSH(&capture->warnings) = xstrdup(text);
}

bool capture_is_armed(const struct capture *capture)
{
	ARRAY_EACH (member, &capture->members)
		if ((*member)->slot && (*member)->client->obeyed < (*member)->armed_revision)
			return false;
	return true;
}

static struct job *job_of(struct capture *capture, const struct client *client)
{
	ARRAY_EACH (job, &capture->jobs)
		if ((*job)->uid == client->peer.uid && strcmp((*job)->name, client->job) == 0)
			return *job;
	struct job *job = xcalloc(1, sizeof *job);
	*job = (struct job){.uid = client->peer.uid, .name = xstrdup(client->job)};
	if (capture_is_stepped(capture))
		stepping_plan(capture, job);
	return *ARRAY_PUSH(&capture->jobs) = job;
}

static void job_free(struct job *job)
{
	free(job->name);
	free(job);
}

static struct window *continuous_window(const struct capture *capture)
{
	ARRAY_EACH (window, &capture->windows)
		if ((*window)->state == WINDOW_OPEN)
			return *window;
	return NULL;
}

/* The member of a capture that does not go by steps has recorded since `ticks`. */
static void member_started(struct capture *capture, struct member *member, uint64_t ticks,
                           uint64_t generation_ticks, struct shm_cpu_sample cpu)
{
	struct client *client = member->client;
	if (member->last_window++)
		return;
	struct window *window = continuous_window(capture);
	uint64_t earliest = moment_ticks(window ? window->opened : capture->round_began, client->cycles);
	/* A rule's capture is made once the daemon hears of the job, but is for all of it. */
	bool from_attach = capture->rule && capture->round_count == 1 && !capture->spec.delay_ns &&
	                   !capture->spec.at_unix_ns && (!window || window->number <= 1);
	uint64_t from = from_attach ? ticks : MAX(ticks, earliest);
	client->last_event_ns = MAX(client->last_event_ns, capture->daemon->now.ns);
	if (capture->spec.history_ns)
		member->history = history_new(client, capture->spec.sources, from, generation_ticks);
	else if (window)
		window_add(window, client, from, generation_ticks)->cpu_begin = cpu;
}

static struct shm_slot *free_slot(struct client *client)
{
	for (size_t i = 0; i < SHM_SLOTS; i++)
		if (client->control.slots[i].mode == SHM_SLOT_FREE)
			return &client->control.slots[i];
	return NULL;
}

static void offer(struct capture *capture, struct client *client, bool greeting)
{
	if (capture->state != CAPTURE_RUNNING || !client_is_live(client) ||
	    !peer_may_see(&capture->owner, client->peer.uid) || capture_member(capture, client) ||
	    !selector_matches(&capture->spec.selector, client) ||
	    (capture_is_driven(capture) && !driving_wants(capture, client)))
		return;
	struct shm_slot *slot = free_slot(client);
	if (!slot) {
		capture_warn(capture, "%s is left out: it is already in %d captures; stop one of them",
		             client_label(client).text, SHM_SLOTS);
		return;
	}
	struct member *member = xcalloc(1, sizeof *member);
	*member = (struct member){
		client_ref(client), job_of(capture, client), slot, client_change_control(client), 0, NULL};
	*slot = (struct shm_slot){
		.id = ++client->last_slot_id,
		.mode = capture_is_stepped(capture) ? SHM_SLOT_STEPPED : SHM_SLOT_CONTINUOUS,
		.sources = capture->spec.sources,
		.schedule = member->job->schedule,
	};
	*ARRAY_PUSH(&capture->members) = member;
	capture->matched++;
	if (capture_is_driven(capture))
		driving_join(capture, member);
	else if (capture_is_stepped(capture))
		stepping_join(capture, member);
	/* An eager client has been recording, and may be gone before it could answer. */
	else if (greeting && client->hello.flags & SHM_HELLO_EAGER)
		member_started(capture, member, client->hello.attach_ticks, client->hello.attach_ticks,
		               client->cpu);
}

/* A driver's descendants can join only once it is known. */
static void offer_with_followers(struct capture *capture, struct client *client, bool greeting)
{
	const struct member *driver = capture->driver;
	offer(capture, client, greeting);
	if (capture->driver == driver)
		return;
	ARRAY_EACH (other, &capture->daemon->clients)
		offer(capture, *other, false);
}

static void release_slot(struct member *member)
{
	if (!member->slot)
		return;
	*member->slot = (struct shm_slot){0};
	member->slot = NULL;
	client_change_control(member->client);
}

static void remove_member(struct capture *capture, size_t index)
{
	struct member *member = capture->members.items[index];
	ARRAY_REMOVE(&capture->members, index);
	if (capture->driver && member == capture->driver)
		capture->driver = NULL;
	release_slot(member);
	history_free(member->history);
	client_unref(member->client);
	free(member);
}

static void begin_round(struct capture *capture)
{
	struct daemon *daemon = capture->daemon;
	capture->state = CAPTURE_RUNNING;
	capture->round_began = daemon->now;
	capture->round_count++;
	if (!capture_is_stepped(capture) && !capture_is_driven(capture) && !capture->spec.history_ns)
		window_open(capture, NULL, 0);
	ARRAY_EACH (client, &daemon->clients) /* one that has had no answer yet is still greeting */
		offer_with_followers(capture, *client, (*client)->control_sequence == 0);
}

static void end_round(struct capture *capture, const char *reason)
{
	if (capture_is_stepped(capture))
		stepping_end(capture);
	ARRAY_EACH (member, &capture->members)
		if (!capture_is_stepped(capture) && !capture_is_driven(capture) && !(*member)->last_window)
			capture_warn(capture, "%s never began to record: it was stopped, or still warming up",
			             client_label((*member)->client).text);
	ARRAY_EACH (window, &capture->windows) {
		window_close(*window, reason);
		(*window)->job = NULL;
	}
	while (capture->members.count)
		remove_member(capture, capture->members.count - 1);
	ARRAY_EACH (job, &capture->jobs)
		job_free(*job);
	capture->jobs.count = 0;
	daemon_wake_by(capture->daemon, 0);
}

static size_t count_like(const struct daemon *daemon, uid_t owner, bool by_rule, bool done)
{
	size_t count = 0;
	ARRAY_EACH (capture, &daemon->captures)
		count += (*capture)->owner.uid == owner && !(*capture)->rule == !by_rule &&
		         ((*capture)->state == CAPTURE_DONE) == done;
	return count;
}

static void capture_free(struct capture *capture)
{
	ARRAY_DROP(&capture->daemon->captures, capture);
	ARRAY_EACH (trace, &capture->traces)
		free(trace->name);
	ARRAY_EACH (text, &capture->warnings)
		free(*text);
	ARRAY_EACH (text, &capture->trigger_texts)
		free(*text);
	free(capture->traces.items);
	free(capture->warnings.items);
	free(capture->trigger_texts.items);
	free(capture->members.items);
	free(capture->jobs.items);
	free(capture->windows.items);
	free(capture->failure);
	free(capture);
}

/* Traces outlive the memory of their capture. One that was collected goes before one that was not. */
static void forget_surplus(struct daemon *daemon, uid_t owner)
{
	while (count_like(daemon, owner, false, true) > MAX_DONE_PER_USER) {
		struct capture *oldest = NULL;
		ARRAY_EACH (each, &daemon->captures) {
			struct capture *capture = *each;
			if (capture->owner.uid == owner && !capture->rule && capture->state == CAPTURE_DONE &&
			    (!oldest || capture->collected > oldest->collected))
				oldest = capture;
		}
		if (oldest)
			capture_free(oldest);
	}
}

int capture_start(struct daemon *daemon, const struct peer *owner, const struct capture_spec *spec,
                  const struct rule *rule, struct capture **ret_capture, struct error *err)
{
	size_t limit = rule ? daemon->config.quotas.rule_captures : daemon->config.quotas.captures;
	if (daemon->stopping)
		return error_set(err, ESHUTDOWN,
		                 "the daemon is shutting down; try again once it has restarted");
	if (count_like(daemon, owner->uid, rule, false) >= limit)
		return error_set(err, EUSERS, "this user already has %zu captures, which is all that %s",
		                 limit,
		                 rule ? "RuleCapturesPerUser allows"
		                      : "CapturesPerUser allows; stop some with 'profctl stop'");
	int result = quota_check(daemon, owner->uid, err);
	if (result < 0)
		return result;
	if (!rule)
		forget_surplus(daemon, owner->uid);
	struct capture *capture = xcalloc(1, sizeof *capture);
	*capture = (struct capture){
		.daemon = daemon,
		.id = daemon->next_capture_id++,
		.owner = *owner,
		.spec = *spec,
		.rule = rule,
		.started_unix_ns = daemon->now.unix_ns,
		.next_round_ns =
			daemon->now.ns +
			(spec->at_unix_ns ? MAX(spec->at_unix_ns - daemon->now.unix_ns, 0) : spec->delay_ns),
	};
	*ret_capture = *ARRAY_PUSH(&daemon->captures) = capture;
	if (!rule && owner->is_admin && daemon->is_service) /* it may record other users */
		log_about(LEVEL_INFO, &(struct log_subject){owner->uid, owner->pid, capture->id},
		          "capture %" PRId64 " started by uid %u", capture->id, owner->uid);
	if (daemon_reached(daemon, capture->next_round_ns))
		begin_round(capture);
	return 0;
}

void capture_stop(struct capture *capture, const char *reason)
{
	if (capture->state == CAPTURE_RUNNING)
		end_round(capture, reason);
	capture->state = MAX(capture->state, CAPTURE_STOPPING);
}

void captures_offer(struct client *client, bool greeting)
{
	ARRAY_EACH (capture, &client->daemon->captures)
		offer_with_followers(*capture, client, greeting);
	rules_apply(client);
}

void captures_follow_edge(struct client *client, const struct shm_edge *edge)
{
	uint64_t latest = moment_ticks(timeline_now(&client->daemon->timeline), client->cycles);
	struct shm_edge checked = *edge;
	checked.ticks = MIN(edge->ticks, latest);
	ARRAY_EACH (capture, &client->daemon->captures) {
		struct member *member = capture_member(*capture, client);
		if (member && edge->type == SHM_EDGE_TRIGGER)
			triggers_see_call(*capture, member, edge->reason);
		else if (!member || !member->slot || member->slot->id != edge->slot_id)
			continue;
		else if (capture_is_driven(*capture))
			driving_follow_edge(*capture, member, &checked);
		else if (capture_is_stepped(*capture))
			stepping_follow_edge(*capture, member, &checked);
		else if (edge->type == SHM_EDGE_OPEN)
			member_started(*capture, member, checked.ticks, edge->generation_ticks, edge->cpu);
	}
}

void captures_lose(struct client *client)
{
	ARRAY_EACH (capture, &client->daemon->captures) {
		struct member *member = capture_member(*capture, client);
		if (!member)
			continue;
		if (client->rejection)
			capture_warn(*capture, "%s was cut off: %s", client_label(client).text,
			             client->rejection);
		release_slot(member);
		triggers_see_end(*capture, member);
	}
}

/* Each window that is still being fed makes the drain slower, so more of them would only add to the lag. */
static bool lags(const struct capture *capture)
{
	ARRAY_EACH (window, &capture->windows)
		ARRAY_EACH (part, &(*window)->parts)
			if (tap_is_closed(&(*part)->tap) && !(*part)->tap.caught_up)
				return true;
	return drain_awaits_store(capture->daemon);
}

static bool is_due_to_rotate(const struct window *window)
{
	const struct capture_spec *spec = &window->capture->spec;
	return (spec->rotate_ns &&
	        daemon_reached(window->capture->daemon, window->opened.ns + spec->rotate_ns)) ||
	       (spec->rotate_bytes && window->file &&
	        store_file_bytes(window->file) >= (uint64_t)spec->rotate_bytes) ||
	       window->part_count - window->parts.count >= MAX_ENDED_PARTS;
}

/* The next window takes over at the instant at which this one ends. */
static void rotate_if_due(struct capture *capture)
{
	struct window *window = continuous_window(capture);
	if (!window || capture_is_stepped(capture) || capture_is_driven(capture) ||
	    !is_due_to_rotate(window) || lags(capture))
		return;
	window_close(window, "rotated");
	struct window *next = window_open(capture, NULL, 0);
	ARRAY_EACH (part, &window->parts) {
		struct tap *tap = &(*part)->tap;
		if (client_is_live(tap->client))
			window_add(next, tap->client, tap->until, tap->stale_before);
	}
}

/* A job that comes back must still be cooling down. */
static bool job_is_needed(const struct capture *capture, const struct job *job)
{
	ARRAY_EACH (member, &capture->members)
		if ((*member)->job == job)
			return true;
	ARRAY_EACH (window, &capture->windows)
		if ((*window)->job == job)
			return true;
	for (int type = 0; type < TRIGGER_TYPES; type++)
		if (job->next_trigger_ns[type] > capture->daemon->now.ns)
			return true;
	return false;
}

static void forget_ended_jobs(struct capture *capture)
{
	for (size_t i = capture->jobs.count; i-- > 0;)
		if (!job_is_needed(capture, capture->jobs.items[i])) {
			job_free(capture->jobs.items[i]);
			ARRAY_REMOVE(&capture->jobs, i);
		}
}

/* A history outlives its process by its own length. A stepped member says how far its job got. */
static void forget_the_gone(struct capture *capture)
{
	int64_t keep_ns = capture_is_stepped(capture) ? 60 * NS_PER_S : capture->spec.history_ns;
	size_t before = capture->members.count;
	for (size_t i = before; i-- > 0;) {
		const struct client *client = capture->members.items[i]->client;
		if (!client_is_live(client) &&
		    (client->is_surplus || daemon_reached(capture->daemon, client->gone.ns + keep_ns)))
			remove_member(capture, i);
	}
	if (capture->members.count < before)
		forget_ended_jobs(capture);
}

static void run_round(struct capture *capture)
{
	const struct capture_spec *spec = &capture->spec;
	if (capture->driver && !client_is_live(capture->driver->client)) {
		capture_stop(capture, "the job ended");
		return;
	}
	bool finished = capture_is_stepped(capture) && stepping_advance(capture);
	bool timed_out = spec->duration_ns &&
	                 daemon_reached(capture->daemon, capture->round_began.ns + spec->duration_ns);
	if (spec->history_ns) {
		triggers_check(capture);
		histories_advance(capture);
	} else if (!timed_out) {
		rotate_if_due(capture);
	}
	forget_the_gone(capture);
	if (!finished && !timed_out)
		return;
	end_round(capture, timed_out ? "duration" : "schedule");
	capture->state = spec->every_ns ? CAPTURE_WAITING : CAPTURE_STOPPING;
	/* Rounds keep their rhythm; one that overran skips a beat only if it ran past two. */
	if (spec->every_ns)
		capture->next_round_ns =
			MAX(capture->next_round_ns + spec->every_ns, capture->daemon->now.ns);
}

static void advance(struct capture *capture)
{
	struct daemon *daemon = capture->daemon;
	capture->job_ended |= capture->rule && !rule_job_is_attached(capture);
	if (capture->job_ended)
		capture_stop(capture, "the job ended");
	if (capture->state == CAPTURE_RUNNING)
		run_round(capture);
	if (capture->state == CAPTURE_WAITING && !drain_awaits_store(daemon) &&
	    daemon_reached(daemon, capture->next_round_ns))
		begin_round(capture);
	for (size_t i = capture->windows.count; i-- > 0;)
		window_advance(capture->windows.items[i]);
	if (capture->failure)
		capture_stop(capture, "a write failed");
	if (capture->state == CAPTURE_STOPPING && capture->windows.count == 0) {
		capture->state = CAPTURE_DONE;
		capture->done_ns = daemon->now.ns;
	}
}

void captures_advance(struct daemon *daemon)
{
	for (size_t i = daemon->captures.count; i-- > 0;) {
		struct capture *capture = daemon->captures.items[i];
		advance(capture);
		/* A rule's capture stays while its job does, or the rule would fire again. */
		if (capture->job_ended && capture->state == CAPTURE_DONE)
			capture_free(capture);
	}
}

void captures_free(struct daemon *daemon)
{
	while (daemon->captures.count)
		capture_free(daemon->captures.items[0]);
	free(daemon->captures.items);
}
