/* When to sweep, and what follows if a sweep cannot make room: captures stop, and new ones are refused. */
#include <errno.h>
#include <inttypes.h>

#include "log.h"
#include "storage.h"
#include "storage_sweep.h"
#include "store.h"
#include "window.h"

#define WRITING_PERIOD_NS (NS_PER_S / 2)
#define FULL_PERIOD_NS (5 * NS_PER_S)
#define IDLE_PERIOD_NS (60 * NS_PER_S) /* other programs take free space too */
#define UNCOLLECTED_NS (600 * NS_PER_S)

enum {
	REST_FACTOR = 10 /* sweeps take about a tenth of the store's time at most */
};

struct quota {
	struct daemon *daemon;
	struct sweep last, next; /* the store's thread has `next` while `sweeping` */
	bool sweeping, wanted;
	int64_t last_began_ns, next_began_ns, took_ns;
	int64_t rested_ns, due_ns;
};

static bool has_limits(const struct storage_limits *limits)
{
	return limits->max_bytes || limits->max_user_bytes || limits->max_age_ns || limits->min_free_bytes;
}

static int explain(const struct usage *usage, int result, struct error *err)
{
	if (usage->queued)
		return error_hint(
			err, result,
			"%zu trace%s upload or export, and cannot be removed to make room; 'profctl ls' says why",
			usage->queued, usage->queued == 1 ? " awaits" : "s await");
	return error_hint(
		err, result,
		"only traces that are being written or await 'profctl stop' are left; collect them, or change "
		"[Storage] in the daemon's config");
}

static int check(const struct sweep *sweep, uid_t uid, struct error *err)
{
	const struct storage_limits *limits = &sweep->limits;
	ARRAY_EACH (user, &sweep->users)
		if (user->uid == uid && limits->max_user_bytes && user->bytes > limits->max_user_bytes)
			return explain(
				user,
				error_set(
					err, EDQUOT,
					"the quota is full: this user's traces take %s, and MaxSizePerUser is %s",
					format_size((double)user->bytes).text,
					format_size((double)limits->max_user_bytes).text),
				err);
	if (limits->max_bytes && sweep->all.bytes > limits->max_bytes)
		return explain(&sweep->all,
		               error_set(err, EDQUOT,
		                         "the quota is full: the daemon's traces take %s, and MaxSize is %s",
		                         format_size((double)sweep->all.bytes).text,
		                         format_size((double)limits->max_bytes).text),
		               err);
	if (sweep->free_bytes >= limits->min_free_bytes)
		return 0;
	error_set(err, ENOSPC, "the disk of %s has %s free, and MinFree is %s; free some space there",
	          sweep->traces_dir, format_size((double)sweep->free_bytes).text,
	          format_size((double)limits->min_free_bytes).text);
	return sweep->all.queued ? explain(&sweep->all, -ENOSPC, err) : -ENOSPC;
}

static bool is_full(const struct sweep *sweep, uid_t uid)
{
	return check(sweep, uid, &(struct error){0}) < 0;
}

static bool is_full_for_anyone(const struct sweep *sweep)
{
	ARRAY_EACH (user, &sweep->users)
		if (is_full(sweep, user->uid))
			return true;
	return is_full(sweep, 0);
}

int quota_check(const struct daemon *daemon, uid_t uid, struct error *err)
{
	return check(&daemon->quota->last, uid, err);
}

/* A rule's capture makes way for a new one, which starts once there is room. */
static void stop_if_full(struct capture *capture)
{
	struct error err;
	if (capture->state >= CAPTURE_STOPPING || quota_check(capture->daemon, capture->owner.uid, &err) == 0)
		return;
	log_warning("capture %" PRId64 " stops: %s", capture->id, err.text);
	capture_stop(capture, "the quota is full");
	capture->failure = capture->failure ?: xstrdup(err.text);
	capture->job_ended |= capture->rule != NULL;
}

static int64_t period_ns(const struct quota *quota)
{
	ARRAY_EACH (capture, &quota->daemon->captures)
		ARRAY_EACH (window, &(*capture)->windows)
			if ((*window)->file)
				return WRITING_PERIOD_NS;
	const struct sweep *sweep = &quota->last;
	int64_t longest_ns = is_full_for_anyone(sweep) ? FULL_PERIOD_NS : IDLE_PERIOD_NS;
	if (!sweep->limits.max_age_ns || sweep->oldest_unix_ns == INT64_MAX)
		return longest_ns;
	return MIN(longest_ns,
	           sweep->limits.max_age_ns - MAX(quota->daemon->now.unix_ns - sweep->oldest_unix_ns, 0));
}

static void run_sweep(void *context)
{
	struct quota *quota = context;
	int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
	if (has_limits(&quota->next.limits))
		sweep_run(&quota->next);
	quota->took_ns = clock_ns(CLOCK_MONOTONIC) - began_ns;
}

static void end_sweep(void *context)
{
	struct quota *quota = context;
	struct daemon *daemon = quota->daemon;
	struct sweep before = quota->last;
	quota->last = quota->next;
	quota->sweeping = false;
	quota->last_began_ns = quota->next_began_ns;
	daemon->now = timeline_now(&daemon->timeline);
	ARRAY_EACH (capture, &daemon->captures)
		stop_if_full(*capture);
	ARRAY_EACH (client, &daemon->clients)
		if (client_is_live(*client) && is_full(&before, (*client)->peer.uid) &&
		    !is_full(&quota->last, (*client)->peer.uid))
			rules_apply(*client);
	sweep_done(&before);
	quota->rested_ns = daemon->now.ns + MIN(REST_FACTOR * quota->took_ns, FULL_PERIOD_NS);
	quota->due_ns = has_limits(&quota->last.limits) ? daemon->now.ns + period_ns(quota) : INT64_MAX;
}

/* Whoever started a capture gets some time to fetch its last trace, even if that alone is over a limit. */
static void spare_uncollected(struct sweep *sweep, const struct daemon *daemon)
{
	ARRAY_EACH (each, &daemon->captures) {
		const struct capture *capture = *each;
		if (capture->rule || capture->collected ||
		    (capture->state == CAPTURE_DONE && daemon->now.ns - capture->done_ns > UNCOLLECTED_NS))
			continue;
		ARRAY_EACH (window, &capture->windows)
			if ((*window)->name)
				*ARRAY_PUSH(&sweep->spared) = xstrdup((*window)->name);
		if (capture->traces.count)
			*ARRAY_PUSH(&sweep->spared) =
				xstrdup(capture->traces.items[capture->traces.count - 1].name);
	}
}

void quota_advance(struct daemon *daemon)
{
	struct quota *quota = daemon->quota;
	if (quota->sweeping || daemon->stopping ||
	    !daemon_reached(daemon, MAX(quota->wanted ? 0 : quota->due_ns, quota->rested_ns)))
		return;
	quota->next = (struct sweep){.traces_dir = store_traces_dir(daemon->store),
	                             .limits = daemon->config.storage};
	spare_uncollected(&quota->next, daemon);
	quota->sweeping = true;
	quota->wanted = false;
	quota->next_began_ns = daemon->now.ns;
	store_errand(daemon->store, run_sweep, end_sweep, quota);
}

void quota_measure_soon(struct daemon *daemon)
{
	daemon->quota->wanted |=
		has_limits(&daemon->config.storage) || has_limits(&daemon->quota->last.limits);
}

void quota_see_begin(struct daemon *daemon)
{
	if (has_limits(&daemon->config.storage))
		daemon->quota->due_ns = MIN(daemon->quota->due_ns, daemon->now.ns + WRITING_PERIOD_NS);
}

bool quota_is_current(struct daemon *daemon, int64_t since_ns)
{
	struct quota *quota = daemon->quota;
	if (quota->last_began_ns >= since_ns || daemon->stopping ||
	    !(quota->wanted || quota->sweeping || is_full_for_anyone(&quota->last)))
		return true;
	quota->wanted |= !quota->sweeping || quota->next_began_ns < since_ns;
	return false;
}

void quota_start(struct daemon *daemon)
{
	daemon->quota = xmemdup(&(struct quota){.daemon = daemon, .due_ns = INT64_MAX}, sizeof(struct quota));
	quota_measure_soon(daemon);
}

void quota_free(struct daemon *daemon)
{
	sweep_done(&daemon->quota->last);
	free(daemon->quota);
}
