/* The activity buffers of the stand-in for libcupti: how they are requested, filled and handed back. */
#include <string.h>
#include <unistd.h>

#include "fake_cupti.h"

#define MAX_DEFERRED 4096

struct buffer_callbacks buffer_callbacks;
size_t dropped_records;
__thread bool in_buffer_callback;

struct entry {
	union fake_record record;
	int64_t ready_ns;
};

/* Records are kept aside and written at delivery, when it is known which of them have finished. */
static struct held {
	struct held *next;
	uint8_t *memory;
	size_t bytes, used, count;
	pid_t thread;
	bool full;
	int64_t ready_ns;
	struct entry *entries;
} * held_buffers;

static struct entry deferred[MAX_DEFERRED];
static size_t deferred_count;
static int64_t forwarding_ns, forwarded_records;

size_t record_bytes(CUpti_ActivityKind kind)
{
	size_t future = FAKE_VERSION > 130001 ? 32 : 0;
#define SINCE(version, newer, older) (FAKE_VERSION >= (version) ? sizeof(newer) + future : sizeof(older))
	switch (kind) {
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		return SINCE(130000, CUpti_ActivityKernel10, CUpti_ActivityKernel9);
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return SINCE(26, CUpti_ActivityMemcpy6, CUpti_ActivityMemcpy5);
	case CUPTI_ACTIVITY_KIND_MEMORY2:
		return SINCE(24, CUpti_ActivityMemory4, CUpti_ActivityMemory3);
	case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
		return SINCE(26, CUpti_ActivitySynchronization2, CUpti_ActivitySynchronization);
	case CUPTI_ACTIVITY_KIND_CONTEXT:
		return SINCE(24, CUpti_ActivityContext3, CUpti_ActivityContext2);
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return sizeof(CUpti_ActivityMemcpyPtoP4) + future;
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return sizeof(CUpti_ActivityMemset4) + future;
	case CUPTI_ACTIVITY_KIND_DEVICE:
		return sizeof(CUpti_ActivityDevice5) + future;
	case CUPTI_ACTIVITY_KIND_DRIVER:
	case CUPTI_ACTIVITY_KIND_RUNTIME:
		return sizeof(CUpti_ActivityAPI) + future;
	case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
		return sizeof(CUpti_ActivityExternalCorrelation);
	default:
		return future && kind == 150 ? 64 : 0;
	}
}

static void check_new_buffer(const uint8_t *memory, size_t bytes)
{
	REQUIRE((uintptr_t)memory % 8 == 0, "a misaligned buffer");
	REQUIRE(bytes >= 4096, "a buffer that is too small");
	for (const struct held *other = held_buffers; other; other = other->next)
		REQUIRE(memory >= other->memory + other->bytes || other->memory >= memory + bytes,
		        "a buffer that CUPTI already holds");
	REQUIRE(!buffer_callbacks.zeroed || (!memory[0] && memcmp(memory, memory + 1, bytes - 1) == 0),
	        "a buffer that was promised to be zeroed is not");
}

static struct held *request_buffer(pid_t thread)
{
	uint8_t *memory = (uint8_t *)1;
	size_t bytes = SIZE_MAX, max_records = SIZE_MAX;
	in_buffer_callback = true;
	buffer_callbacks.request(&memory, &bytes, &max_records);
	in_buffer_callback = false;
	REQUIRE(bytes != SIZE_MAX && max_records != SIZE_MAX, "the request callback left an output unset");
	REQUIRE(memory || FAKE_VERSION >= 27, "a declined buffer, which crashes CUPTI before 12.9");
	if (!memory)
		return NULL;
	check_new_buffer(memory, bytes);
	struct held *held = malloc(sizeof *held);
	struct entry *entries = malloc((quirks.tiny ? 1 : bytes / 24) * sizeof *entries);
	REQUIRE(held && entries, "out of memory");
	*held = (struct held){held_buffers, memory, bytes, .thread = thread, .entries = entries};
	return held_buffers = held;
}

static struct held *buffer_with_room(size_t bytes)
{
	pid_t thread = FAKE_VERSION >= 130000 ? gettid() : 0; /* older ones share a buffer */
	struct held *held = held_buffers;
	while (held && (held->thread != thread || held->full))
		held = held->next;
	if (held && held->used + bytes + 8 <= held->bytes && !(quirks.tiny && held->count))
		return held;
	if (held)
		held->full = true;
	return request_buffer(thread);
}

static void store(const struct entry *entry)
{
	size_t bytes = record_bytes(entry->record.kind);
	struct held *held = buffer_callbacks.request ? buffer_with_room(bytes) : NULL;
	if (!held) {
		dropped_records++;
		return;
	}
	held->entries[held->count++] = *entry;
	held->used += bytes;
	if (entry->ready_ns > held->ready_ns)
		held->ready_ns = entry->ready_ns;
}

void buffers_add(const union fake_record *record, int64_t ready_ns)
{
	if (quirks.deferred && ready_ns && deferred_count < MAX_DEFERRED)
		deferred[deferred_count++] = (struct entry){*record, ready_ns};
	else
		store(&(struct entry){*record, ready_ns});
}

static void store_deferred(int64_t until_ns)
{
	size_t kept = 0;
	for (size_t i = 0; i < deferred_count; i++)
		if (deferred[i].ready_ns <= until_ns)
			store(&deferred[i]);
		else
			deferred[kept++] = deferred[i];
	deferred_count = kept;
}

static void release(struct held *held)
{
	free(held->entries);
	free(held);
}

void buffers_forget(void)
{
	while (held_buffers) {
		struct held *held = held_buffers;
		held_buffers = held->next;
		release(held);
	}
	deferred_count = 0;
	buffer_callbacks = (struct buffer_callbacks){0};
}

/* Returns the valid bytes. Work that is still running gets no times, and leaves a record of kind 0. */
static size_t write_records(struct held *held, int64_t now)
{
	unsigned seed = held->count;
	uint8_t *next = held->memory;
	for (size_t i = 0; i < held->count; i++) {
		struct entry *chosen =
			&held->entries[quirks.shuffle ? i + rand_r(&seed) % (held->count - i) : i];
		union fake_record record = chosen->record;
		if (chosen->ready_ns > now)
			record.kernel.start = record.kernel.end =
				0; /* where copies and memsets have them too */
		memcpy(next, &record, record_bytes(record.kind));
		next += record_bytes(record.kind);
		*chosen = held->entries[i];
	}
	memset(next, 0, 8);
	return held->used + (held->ready_ns > now ? 8 : 0);
}

static void complete(struct held *held, CUpti_BuffersCallbackCompleteFunc callback, int64_t now)
{
	size_t valid_bytes = write_records(held, now);
	int64_t before = now_on(CLOCK_THREAD_CPUTIME_ID);
	in_buffer_callback = true;
	callback(NULL, 0, held->memory, held->bytes, valid_bytes);
	in_buffer_callback = false;
	int64_t spent = now_on(CLOCK_THREAD_CPUTIME_ID) - before;
	cupti_lock();
	forwarding_ns += spent;
	forwarded_records += (int64_t)held->count;
	cupti_unlock();
	release(held);
}

/* Callbacks run with no lock held, so the worker's overlap with a flush's. */
void buffers_deliver(enum delivery delivery)
{
	struct held *due = NULL;
	cupti_lock();
	int64_t now = now_on(CLOCK_MONOTONIC);
	if (delivery != DELIVER_FULL)
		store_deferred(delivery == DELIVER_ALL ? INT64_MAX : now);
	if (delivery == DELIVER_ALL && buffer_callbacks.request)
		request_buffer(-1); /* one that stays empty */
	for (struct held **link = &held_buffers, *held; (held = *link);) {
		if (delivery == DELIVER_ALL ||
		    (held->ready_ns <= now && (held->full || delivery != DELIVER_FULL))) {
			*link = held->next;
			held->next = due;
			due = held;
		} else {
			link = &held->next;
		}
	}
	CUpti_BuffersCallbackCompleteFunc callback = buffer_callbacks.complete;
	cupti_unlock();
	while (due) {
		struct held *held = due;
		due = held->next;
		complete(held, callback, now);
	}
}

void buffers_report(void)
{
	cupti_lock();
	printf("forwarded %ld records in %ld ns\n", forwarded_records, forwarding_ns);
	cupti_unlock();
}
