/* The table of names. It lives in private memory, which a fork inherits, and is mirrored into the region.
 * Looking a name up takes no lock; adding one does. */
#include "writer.h"

enum {
	HASH_SLOTS = 1 << 17, /* twice the names, so that probes stay short */
	MAX_NAME_BYTES = 64 << 10,
};

static const char overflow_text[] = "(too many names)";

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shm_region *mirror;
static _Atomic uint32_t count, used_bytes;

/* Untouched pages of these cost nothing. */
static _Atomic uint16_t slots[HASH_SLOTS];
static uint32_t offsets[SHM_MAX_NAMES + 1];
static char table[SHM_NAMES_BYTES];

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static uint64_t word_at(const char *text)
{
	uint64_t word;
	memcpy(&word, text, sizeof word);
	return word;
}

static uint32_t first_slot(const char *text, size_t bytes)
{
	uint64_t hash = bytes, tail = 0;
	for (size_t i = 0; i + sizeof hash < bytes; i += sizeof hash)
		hash = mix(hash, word_at(text + i));
	if (bytes >= sizeof tail)
		tail = word_at(text + bytes - sizeof tail);
	else
		for (size_t i = 0; i < bytes; i++)
			tail = tail << 8 | (uint8_t)text[i];
	return mix(mix(hash, tail), 0) % HASH_SLOTS;
}

/* Returns the name, or 0 with the free slot where it belongs. */
static profd_name_t find(const char *text, uint32_t bytes, uint32_t *ret_slot)
{
	for (uint32_t slot = first_slot(text, bytes);; slot = (slot + 1) % HASH_SLOTS) {
		/* [name] Acquire: the text is there before its slot is filled. */
		profd_name_t name = atomic_load_explicit(&slots[slot], memory_order_acquire);
		const char *entry = table + (name ? offsets[name] : 0);
		*ret_slot = slot;
		if (!name || (memcmp(entry, &bytes, sizeof bytes) == 0 &&
		              memcmp(entry + sizeof bytes, text, bytes) == 0))
			return name;
	}
}

static void mirror_from(uint32_t offset)
{
	memcpy(mirror->names + offset, table + offset, used_bytes - offset);
	/* [names] Release: the daemon reads only the bytes below this size. */
	atomic_store_explicit(&mirror->status.names_bytes, used_bytes, memory_order_release);
}

static profd_name_t append(const char *text, uint32_t bytes, uint32_t slot)
{
	uint32_t offset = used_bytes;
	memcpy(mempcpy(table + offset, &bytes, sizeof bytes), text, bytes);
	used_bytes += sizeof bytes + bytes;
	profd_name_t name = ++count;
	offsets[name] = offset;
	if (mirror)
		mirror_from(offset);
	/* [name] Release. */
	atomic_store_explicit(&slots[slot], name, memory_order_release);
	return name;
}

static bool fits(size_t bytes, uint32_t max_names, uint32_t max_bytes)
{
	return count < max_names && used_bytes + sizeof(uint32_t) + bytes <= max_bytes;
}

static profd_name_t intern(const char *text, size_t bytes, uint32_t max_names, uint32_t max_bytes)
{
	/* A signal handler that interrupted an addition on its own thread must not wait for the lock. */
	static _Thread_local bool adding FAST_TLS;
	uint32_t slot;
	bytes = bytes < MAX_NAME_BYTES ? bytes : MAX_NAME_BYTES;
	profd_name_t name = find(text, bytes, &slot);
	if (LIKELY(name) || !fits(bytes, max_names, max_bytes) || adding)
		return name;
	adding = true;
	pthread_mutex_lock(&lock);
	name = find(text, bytes, &slot);
	if (!name && fits(bytes, max_names, max_bytes))
		name = append(text, bytes, slot);
	pthread_mutex_unlock(&lock);
	adding = false;
	return name;
}

profd_name_t profd_name_try(const char *text, size_t bytes)
{
	return text ? intern(text, bytes, SHM_MAX_NAMES / 2, SHM_NAMES_BYTES / 2) : 0;
}

profd_name_t profd_name(const char *text)
{
	if (!text)
		return 0;
	/* The last place is kept for the name that stands in for all that did not fit. */
	size_t kept_bytes = sizeof(uint32_t) + sizeof overflow_text;
	profd_name_t name = intern(text, strlen(text), SHM_MAX_NAMES - 1, SHM_NAMES_BYTES - kept_bytes);
	if (LIKELY(name))
		return name;
	writer_count_loss(SHM_LOSS_NAME, 1);
	return intern(overflow_text, strlen(overflow_text), SHM_MAX_NAMES, SHM_NAMES_BYTES);
}

const char *names_text(profd_name_t name, size_t *ret_bytes)
{
	uint32_t bytes = 0, offset = 0;
	if (name && name <= count) {
		offset = offsets[name];
		memcpy(&bytes, table + offset, sizeof bytes);
	}
	*ret_bytes = bytes;
	return table + offset + sizeof bytes;
}

void names_attach(struct shm_region *region)
{
	pthread_mutex_lock(&lock);
	mirror = region;
	mirror_from(0);
	pthread_mutex_unlock(&lock);
}

void names_fork(enum fork_phase phase)
{
	if (phase == FORK_CHILD)
		mirror = NULL;
	lock_for_fork(&lock, phase);
}
