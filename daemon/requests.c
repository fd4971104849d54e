/* The operations of the control protocol. */
#include <errno.h>
#include <inttypes.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "catalog.h"
#include "connection.h"
#include "drain.h"
#include "files.h"
#include "history.h"
#include "refusals.h"
#include "reload.h"
#include "statistics.h"
#include "storage.h"
#include "store.h"
#include "window.h"

/* Long enough for a process to load CUPTI; a stopped one must not hold `start` up for ever. */
#define ARM_DEADLINE_NS (10 * NS_PER_S)
#define ARM_DEADLINE_WITHOUT_GPU_NS (2 * NS_PER_S)
/* Clients look for a daemon four times a second, so a new one does not know them all yet. */
#define SETTLE_NS (400 * NS_PER_MS)

enum {
	MAX_HELD_JOBS = 1024
};

static bool has_settled(struct daemon *daemon)
{
	return daemon_reached(daemon, daemon->timeline.origin.ns + SETTLE_NS);
}

static bool runs_the_daemon(const struct peer *peer)
{
	return peer->is_admin || peer->uid == geteuid();
}

static int say_hello(struct connection *connection, __attribute__((unused)) struct error *err)
{
	pack_text(&connection->reply, "version", PROFD_VERSION);
	pack_int(&connection->reply, "caller_pid", connection->peer.pid);
	return REPLY_NOW;
}

static int list_processes(struct connection *connection, __attribute__((unused)) struct error *err)
{
	struct daemon *daemon = connection->daemon;
	struct buffer *out = &connection->reply;
	if (!has_settled(daemon))
		return REPLY_LATER;
	size_t list = pack_array(out, "processes");
	ARRAY_EACH (each, &daemon->clients) {
		const struct client *client = *each;
		if (!client_is_live(client) || !peer_may_see(&connection->peer, client->peer.uid))
			continue;
		size_t map = pack_map(out, NULL);
		client_pack_identity(client, out);
		client_pack_prefixed(client, out, "devices", "device.");
		pack_int(out, "step", (int64_t)client->step.number);
		pack_int(out, "steps", (int64_t)client->step.count);
		pack_int(out, "dropped", (int64_t)client->dropped);
		pack_int(out, "damaged", (int64_t)client->damaged);
		size_t captures = pack_array(out, "captures");
		ARRAY_EACH (capture, &daemon->captures)
			if (peer_may_see(&connection->peer, (*capture)->owner.uid) &&
			    capture_member(*capture, client))
				pack_int(out, NULL, (*capture)->id);
		pack_close(out, captures);
		pack_close(out, map);
	}
	pack_close(out, list);
	refusals_pack(daemon, &connection->peer, out);
	return REPLY_NOW;
}

static int show_statistics(struct connection *connection, __attribute__((unused)) struct error *err)
{
	if (!has_settled(connection->daemon))
		return REPLY_LATER;
	AUTO_FREE char *job = object_strdup(&connection->request.root, "job");
	struct statistics statistics = statistics_take(connection->daemon, &connection->peer, job);
	pack_text(&connection->reply, "host", connection->daemon->host);
	statistics_pack(&statistics, &connection->reply);
	statistics_done(&statistics);
	return REPLY_NOW;
}

static int show_status(struct connection *connection, __attribute__((unused)) struct error *err)
{
	struct daemon *daemon = connection->daemon;
	struct buffer *out = &connection->reply;
	int64_t clients = 0;
	ARRAY_EACH (client, &daemon->clients)
		clients += client_is_live(*client) && peer_may_see(&connection->peer, (*client)->peer.uid);
	pack_text(out, "version", PROFD_VERSION);
	pack_int(out, "pid", getpid());
	pack_int(out, "uid", geteuid());
	pack_text(out, "runtime_dir", daemon->runtime_dir);
	pack_text(out, "state_dir", daemon->state_dir);
	pack_bool(out, "service", daemon->is_service);
	pack_text(out, "config", daemon->config_path);
	const char *failure = daemon->reloads.failure.text; /* it may quote the file */
	pack_text(out, "reload_failure", *failure && runs_the_daemon(&connection->peer) ? failure : NULL);
	pack_text(out, "io", io_loop_backend(daemon->loop));
	pack_int(out, "uptime_ns", daemon->now.ns - daemon->timeline.origin.ns);
	pack_int(out, "backlog_bytes", (int64_t)store_backlog(daemon->store));
	pack_int(out, "processes", clients);
	pack_bool(out, "sees_all", connection->peer.is_admin);
	size_t list = pack_array(out, "captures");
	ARRAY_EACH (capture, &daemon->captures) {
		if (!peer_may_see(&connection->peer, (*capture)->owner.uid))
			continue;
		size_t map = pack_map(out, NULL);
		capture_pack_status(*capture, (*capture)->traces.count - MIN((*capture)->traces.count, 100),
		                    out);
		pack_close(out, map);
	}
	pack_close(out, list);
	return REPLY_NOW;
}

static int find_capture(const struct connection *connection, struct capture **ret_capture, struct error *err)
{
	*ret_capture = capture_find(connection->daemon, connection->capture_id);
	if (*ret_capture && peer_may_see(&connection->peer, (*ret_capture)->owner.uid))
		return 0;
	error_set(err, ESRCH,
	          "there is no capture %" PRId64 " that you may see; 'profctl status' lists captures, "
	          "and 'profctl ls' their traces",
	          connection->capture_id);
	return -ESRCH;
}

static int reply_when_armed(struct connection *connection, struct error *err)
{
	struct capture *capture;
	if (find_capture(connection, &capture, err) < 0)
		return -ESRCH;
	if (!*capture->spec.selector.record && !capture_is_driven(capture) &&
	    !has_settled(connection->daemon))
		return REPLY_LATER;
	if (!capture_is_armed(capture) && !daemon_reached(connection->daemon, connection->deadline_ns))
		return REPLY_LATER;
	pack_bool(&connection->reply, "armed", capture_is_armed(capture));
	capture_pack_status(capture, 0, &connection->reply);
	return REPLY_NOW;
}

static int read_spec(const msgpack_object *options, struct capture_spec *spec, struct error *err)
{
	msgpack_object_map map = object_map(options, NULL);
	for (uint32_t i = 0; i < map.size; i++) {
		AUTO_FREE char *key = object_strdup(&map.ptr[i].key, NULL),
			       *value = object_strdup(&map.ptr[i].val, NULL);
		if (!key || !value)
			return error_set(err, EINVAL, "options and their values must be text");
		int result = capture_spec_set(spec, key, value, err);
		if (result < 0)
			return error_wrap(err, result, "%s", key);
	}
	return capture_spec_finish(spec, err);
}

/* Only a process that has loaded CUDA has a reason to be slow. The service's sandbox hides the devices. */
static bool may_be_warming_up(const struct capture *capture)
{
	return capture->spec.sources & SOURCE_GPU &&
	       (access("/dev/nvidiactl", F_OK) == 0 || access("/proc/driver/nvidia", F_OK) == 0);
}

static int start_capture(struct connection *connection, struct error *err)
{
	const msgpack_object *request = &connection->request.root;
	if (!quota_is_current(connection->daemon, connection->asked_ns))
		return REPLY_LATER;
	struct capture_spec spec = {0};
	int result = read_spec(object_get(request, "options"), &spec, err);
	if (result < 0)
		return result;
	if (spec.selector.has_user && !peer_may_see(&connection->peer, spec.selector.user))
		return error_set(err, EPERM,
		                 "only root and the profd group may capture another user's processes");
	struct capture *capture;
	if ((result = capture_start(connection->daemon, &connection->peer, &spec, NULL, &capture, err)) < 0)
		return result;
	connection->capture_id = capture->id;
	connection->deadline_ns =
		connection->daemon->now.ns +
		(may_be_warming_up(capture) ? ARM_DEADLINE_NS : ARM_DEADLINE_WITHOUT_GPU_NS);
	if (object_bool(request, "hold"))
		connection->held_capture_id = capture->id;
	return connection_defer(connection, reply_when_armed);
}

/* Replies once the capture has a trace beyond the first "after", or is done. */
static int wait_for_trace(struct connection *connection, struct error *err)
{
	struct capture *capture;
	if (find_capture(connection, &capture, err) < 0)
		return -ESRCH;
	size_t after = object_int(&connection->request.root, "after", 0);
	if (capture->traces.count <= after && capture->state != CAPTURE_DONE)
		return REPLY_LATER;
	capture_pack_status(capture, after, &connection->reply);
	return REPLY_NOW;
}

/* With no id: the caller's own newest capture that has not been collected, a history only if there is no
 * other. */
static struct capture *default_capture(const struct connection *connection)
{
	struct capture *chosen = NULL;
	ARRAY_EACH (capture, &connection->daemon->captures)
		if ((*capture)->owner.uid == connection->peer.uid && !(*capture)->rule &&
		    !(*capture)->collected && !*(*capture)->spec.selector.record &&
		    !capture_is_driven(*capture) &&
		    (!chosen || chosen->spec.history_ns || !(*capture)->spec.history_ns))
			chosen = *capture;
	return chosen;
}

static int stop_capture(struct connection *connection, struct error *err)
{
	struct capture *capture = connection->capture_id ? NULL : default_capture(connection);
	if (!capture && !connection->capture_id)
		return error_set(err, ESRCH, "you have no capture to stop; begin one with 'profctl start'");
	if (!capture && find_capture(connection, &capture, err) < 0)
		return -ESRCH;
	if (capture->rule && !runs_the_daemon(&connection->peer))
		return error_set(err, EPERM,
		                 "capture %" PRId64
		                 " comes from the rule '%s'; only root and the profd group may stop it",
		                 capture->id, capture->spec.name);
	if (*capture->spec.selector.record &&
	    (connection->peer.pid != capture->owner.pid || !capture->owner.pid))
		capture->has_second_collector = true;
	capture_stop(capture, "stopped");
	pack_int(&connection->reply, "id", capture->id);
	return REPLY_NOW;
}

static int mark_collected(struct connection *connection, struct error *err)
{
	struct capture *capture;
	if (find_capture(connection, &capture, err) < 0)
		return -ESRCH;
	capture->collected = capture->state == CAPTURE_DONE;
	quota_measure_soon(connection->daemon);
	return REPLY_NOW;
}

static int reply_when_saved(struct connection *connection, __attribute__((unused)) struct error *err)
{
	ARRAY_EACH (capture, &connection->daemon->captures)
		ARRAY_EACH (window, &(*capture)->windows)
			if ((*window)->snapshot == connection->snapshot)
				return REPLY_LATER;
	size_t list = pack_array(&connection->reply, "traces");
	ARRAY_EACH (capture, &connection->daemon->captures)
		ARRAY_EACH (trace, &(*capture)->traces)
			if (trace->snapshot == connection->snapshot)
				pack_text(&connection->reply, NULL, trace->name);
	pack_close(&connection->reply, list);
	return REPLY_NOW;
}

static int take_snapshot(struct connection *connection, struct error *err)
{
	struct daemon *daemon = connection->daemon;
	if (drain_awaits_store(daemon))
		return REPLY_LATER;
	connection->snapshot = ++daemon->snapshot_count;
	bool found = false;
	ARRAY_EACH (each, &daemon->captures) {
		struct capture *capture = *each;
		bool chosen = connection->capture_id
		                      ? capture->id == connection->capture_id
		                      : capture->rule || capture->owner.uid == connection->peer.uid;
		if (!chosen || !capture->spec.history_ns || capture->state != CAPTURE_RUNNING ||
		    !peer_may_see(&connection->peer, capture->owner.uid))
			continue;
		struct window *window = histories_save(capture, NULL);
		window->snapshot = connection->snapshot;
		window_close(window, "snapshot");
		found = true;
	}
	if (!found)
		return error_set(err, ESRCH, "%s keeps history; begin one with 'profctl start --history 30s'",
		                 connection->capture_id ? "no running capture with that id"
		                                        : "no capture of yours");
	return connection_defer(connection, reply_when_saved);
}

static int list_on_errand(struct connection *connection, __attribute__((unused)) struct error *err)
{
	catalog_list(store_traces_dir(connection->daemon->store), &connection->peer, &connection->reply);
	return REPLY_NOW;
}

static int open_on_errand(struct connection *connection, struct error *err)
{
	AUTO_FREE char *name = object_strdup(&connection->request.root, "name");
	int fd = catalog_open(store_traces_dir(connection->daemon->store), &connection->peer,
	                      name ? name : "", &connection->reply, err);
	connection->reply_fd = MAX(fd, -1);
	return MIN(fd, REPLY_NOW);
}

static int remove_on_errand(struct connection *connection, struct error *err)
{
	AUTO_FREE char *name = object_strdup(&connection->request.root, "name");
	return catalog_remove(store_traces_dir(connection->daemon->store), &connection->peer,
	                      name ? name : "", err);
}

static int remove_trace(struct connection *connection, struct error *err)
{
	const struct capture *held = capture_find(connection->daemon, connection->held_capture_id);
	if (held && held->has_second_collector) /* `record` only tidies up after itself */
		return REPLY_NOW;
	ARRAY_EACH (capture, &connection->daemon->captures)
		ARRAY_EACH (window, &(*capture)->windows)
			if ((*window)->name &&
			    object_text_is(&connection->request.root, "name", (*window)->name))
				return error_set(err, EBUSY,
				                 "that trace is still being written; stop its capture first");
	AUTO_FREE char *name = object_strdup(&connection->request.root, "name");
	int result = connection_send_on_errand(connection, remove_on_errand);
	storage_see_removal(connection->daemon, name ? name : "");
	return result;
}

static int reply_when_reloaded(struct connection *connection, struct error *err)
{
	const struct daemon *daemon = connection->daemon;
	if (daemon->stopping)
		return error_set(err, ESHUTDOWN, "the daemon is shutting down; the next one reads the file");
	if (daemon->reloads.finished < connection->reload)
		return REPLY_LATER;
	if (*daemon->reloads.failure.text)
		return error_set(err, EINVAL, "%s", daemon->reloads.failure.text);
	pack_text(&connection->reply, "config", daemon->config_path);
	pack_int(&connection->reply, "rules", (int64_t)daemon->config.rules.count);
	return REPLY_NOW;
}

static int reload_config(struct connection *connection, struct error *err)
{
	if (!runs_the_daemon(&connection->peer))
		return error_set(err, EPERM, "only root and the profd group may reload the daemon");
	if (!connection->daemon->config_path)
		return error_set(err, ENOENT, "this daemon has no config file; start it with --config FILE");
	connection->reload = reload_request(connection->daemon);
	return connection_defer(connection, reply_when_reloaded);
}

struct held_job {
	struct daemon *daemon;
	int pidfd;
};

static void release_job(void *context)
{
	struct held_job *job = context;
	job->daemon->held_jobs--;
	io_unwatch(job->daemon->loop, job->pidfd);
	fd_close(&job->pidfd);
	free(job);
}

/* The caller is about to become a job, which may take long to attach. A daemon that exits when idle stays. */
static int stay_for_caller(struct connection *connection, __attribute__((unused)) struct error *err)
{
	struct daemon *daemon = connection->daemon;
	bool needed = daemon->exits_when_idle && daemon->held_jobs < MAX_HELD_JOBS;
	int pidfd = needed ? (int)syscall(SYS_pidfd_open, connection->peer.pid, 0) : -1;
	if (pidfd >= 0) {
		daemon->held_jobs++;
		io_watch(daemon->loop, pidfd, POLLIN, release_job,
		         xmemdup(&(struct held_job){daemon, pidfd}, sizeof(struct held_job)));
	}
	return REPLY_NOW;
}

static const struct {
	const char *name;
	request_handler *handler;
	bool on_errand;
} operations[] = {
	{"hello", say_hello, false},          {"ps", list_processes, false},
	{"status", show_status, false},       {"start", start_capture, false},
	{"wait", wait_for_trace, false},      {"stop", stop_capture, false},
	{"collected", mark_collected, false}, {"snapshot", take_snapshot, false},
	{"ls", list_on_errand, true},         {"open", open_on_errand, true},
	{"remove", remove_trace, false},      {"reload", reload_config, false},
	{"stay", stay_for_caller, false},     {"statistics", show_statistics, false},
};

int request_dispatch(struct connection *connection, struct error *err)
{
	const msgpack_object *request = &connection->request.root;
	connection->capture_id = object_int(request, "id", 0);
	for (size_t i = 0; i < COUNT_OF(operations); i++)
		if (object_text_is(request, "op", operations[i].name))
			return operations[i].on_errand
			               ? connection_send_on_errand(connection, operations[i].handler)
			               : operations[i].handler(connection, err);
	return error_set(err, ENOSYS,
	                 "this daemon (version " PROFD_VERSION ") does not know that request; upgrade it");
}
