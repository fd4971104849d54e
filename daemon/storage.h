/* What becomes of traces once they are on disk: recovery after a crash, the exports and uploads of rules, and
 * retention. Call these from the event loop. docs/storage.md describes them. */
#pragma once

#include "daemon.h"

struct window;

/* ---- storage_queue.c ---- */

/* Recovers what an earlier daemon left, and takes up its queue. */
void storage_start(struct daemon *daemon);
void storage_free(struct daemon *daemon);

/* Does whatever is due. */
void storage_advance(struct daemon *daemon);

/* The config has changed: what failed is tried again, and the new limits apply. */
void storage_reload(struct daemon *daemon);

/* Whether an export or upload is under way. Those that wait for another attempt outlive the daemon. */
bool storage_is_busy(const struct daemon *daemon);

/* The traces whose exports or uploads are not done. */
size_t storage_queued(const struct daemon *daemon);

/* A window has got its file, for a process of that rank; and later, that file is closed. */
void storage_see_begin(const struct window *window, int64_t rank);
void storage_see_end(const struct window *window);

/* The store has been asked to remove that trace. */
void storage_see_removal(struct daemon *daemon, const char *name);

/* ---- storage_quota.c ---- */

void quota_start(struct daemon *daemon);
void quota_free(struct daemon *daemon);
void quota_advance(struct daemon *daemon);

/* A file has begun to grow. */
void quota_see_begin(struct daemon *daemon);

/* What the traces take, or which may be removed, has changed. */
void quota_measure_soon(struct daemon *daemon);

/* Whether quota_check() is up to date for a request that came at `since_ns`. If not, it soon will be. */
bool quota_is_current(struct daemon *daemon, int64_t since_ns);

/* Fails, with the reason, if that user has no room for a new capture. */
int quota_check(const struct daemon *daemon, uid_t uid, struct error *err);

/* ---- storage_recovery.c: on the store's thread ---- */

/* Gives the partial files in a user's folder that no daemon is writing their final names. */
void storage_recover(const char *folder, const char *host);
