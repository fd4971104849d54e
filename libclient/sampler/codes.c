#include "codes.h"

#include <string.h>

enum {
	BATCH_CODES = 32,
	TAIL_BYTES = 64,
	/* The rounds between two checks are this part of the code's age, up to a limit. */
	AGE_PER_CHECK = 8,
	MOST_ROUNDS_UNCHECKED = 64,
	ROUNDS_OF_SUSPICION = 500, /* after an address has been reused */
};

struct batch {
	size_t count, range_count;
	struct item {
		struct known_code *entry;
		size_t range_end;
		bool has_tails;
		char code[PYSTACK_CODE_BYTES];
		char tails[2][TAIL_BYTES];
	} items[BATCH_CODES];
	struct pystack_range ranges[3 * BATCH_CODES];
};

_Static_assert(3 * BATCH_CODES <= PYSTACK_MAX_RANGES, "a batch is read with one call");

static struct known_code *set_of(struct codes *codes, uint64_t address)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	return codes->entries[(address * golden_ratio >> 32) % CODE_SETS];
}

static struct known_code *find(struct codes *codes, uint64_t address)
{
	struct known_code *set = set_of(codes, address);
	for (size_t way = 0; address && way < CODE_WAYS; way++)
		if (set[way].address == address)
			return &set[way];
	return NULL;
}

/* FNV-1a. */
static uint32_t hash_of(const char *bytes, size_t count)
{
	uint32_t hash = 2166136261;
	for (size_t i = 0; i < count; i++)
		hash = (hash ^ (uint8_t)bytes[i]) * 16777619;
	return hash;
}

static bool is_unchanged(const struct pystack *python, const struct item *item)
{
	const struct known_code *entry = item->entry;
	struct pystack_code code;
	if (!pystack_parse_code(python, item->code, &code) || memcmp(&code, &entry->code, sizeof code) != 0)
		return false;
	for (size_t i = 0; item->has_tails && i < 2; i++)
		if (hash_of(item->tails[i], entry->tails[i].bytes) != entry->tails[i].hash)
			return false;
	return true;
}

/* It is too large to be zeroed each time. */
static void empty_batch(struct batch *batch)
{
	batch->count = 0;
	batch->range_count = 0;
}

static void check_batch(const struct pystack *python, struct batch *batch)
{
	if (batch->count == 0)
		return;
	size_t copied = python->memory.read(python->memory.context, batch->ranges, batch->range_count);
	for (const struct item *item = batch->items; item < batch->items + batch->count; item++)
		if (item->range_end > copied || !is_unchanged(python, item))
			item->entry->is_stale = true;
	empty_batch(batch);
}

static bool is_due(const struct codes *codes, const struct known_code *entry)
{
	uint32_t age = codes->round - entry->loaded_round;
	uint32_t unchecked = codes->round - entry->checked_round;
	if (unchecked == 0 || entry->is_stale)
		return false;
	if (entry->has_replaced && age < ROUNDS_OF_SUSPICION)
		return true;
	return unchecked >= age / AGE_PER_CHECK || unchecked >= MOST_ROUNDS_UNCHECKED;
}

static void add_to_batch(struct codes *codes, const struct pystack *python, struct batch *batch,
                         struct known_code *entry)
{
	struct item *item = &batch->items[batch->count++];
	item->entry = entry;
	/* Without a serial number, a code object may be just like the last one at its address, as its strings
	 * get the old addresses too. */
	item->has_tails = !entry->code.serial;
	batch->ranges[batch->range_count++] = pystack_code_range(python, entry->address, item->code);
	for (size_t i = 0; item->has_tails && i < 2; i++)
		batch->ranges[batch->range_count++] = (struct pystack_range){
			entry->tails[i].address, item->tails[i], entry->tails[i].bytes};
	item->range_end = batch->range_count;
	entry->checked_round = codes->round;
}

void codes_begin_round(struct codes *codes, const struct pystack *python, const struct pystack_frame *frames,
                       size_t count)
{
	struct batch batch;
	empty_batch(&batch);
	codes->round++;
	for (size_t i = 0; i < count; i++) {
		struct known_code *entry = find(codes, frames[i].code);
		if (!entry || !is_due(codes, entry))
			continue;
		add_to_batch(codes, python, &batch, entry);
		if (batch.count == BATCH_CODES)
			check_batch(python, &batch);
	}
	check_batch(python, &batch);
}

static bool load_text(const struct pystack *python, uint64_t address, profd_name_t *ret_name,
                      struct text_tail *ret_tail)
{
	struct pystack_text text;
	if (!pystack_read_text(python, address, &text))
		return false;
	/* No name has a NUL, so the code was freed during the read, as a module's is at the end of its
	 * import. */
	if (memchr(text.utf8, '\0', text.bytes))
		return false;
	char tail[TAIL_BYTES];
	ret_tail->bytes = text.stored_bytes < sizeof tail ? text.stored_bytes : sizeof tail;
	ret_tail->address = text.stored_at + text.stored_bytes - ret_tail->bytes;
	if (!pystack_read(&python->memory, ret_tail->address, tail, ret_tail->bytes))
		return false;
	ret_tail->hash = hash_of(tail, ret_tail->bytes);
	/* Generated code may have no end of names, and must leave room for the program's own. */
	*ret_name = profd_name_try(text.utf8, text.bytes) ?: profd_name("(too many names)");
	return true;
}

static struct known_code *least_used(struct codes *codes, uint64_t address)
{
	struct known_code *set = set_of(codes, address);
	struct known_code *oldest = set;
	for (struct known_code *entry = set; entry < set + CODE_WAYS; entry++) {
		if (!entry->address)
			return entry;
		if (codes->round - entry->used_round > codes->round - oldest->used_round)
			oldest = entry;
	}
	return oldest;
}

const struct known_code *codes_get(struct codes *codes, const struct pystack *python, uint64_t address)
{
	struct known_code *entry = find(codes, address);
	if (entry && !entry->is_stale) {
		entry->used_round = codes->round;
		return entry;
	}
	struct known_code loaded = {
		.address = address,
		.identity = ++codes->last_identity,
		.loaded_round = codes->round,
		.checked_round = codes->round,
		.used_round = codes->round,
		.has_replaced = entry != NULL,
	};
	if (!pystack_read_code(python, address, &loaded.code))
		return NULL;
	if (!load_text(python, loaded.code.name, &loaded.function, &loaded.tails[0]) ||
	    !load_text(python, loaded.code.file, &loaded.file, &loaded.tails[1]))
		return NULL;
	if (!entry)
		entry = least_used(codes, address);
	*entry = loaded;
	return entry;
}

const struct known_code *codes_get_checked(struct codes *codes, const struct pystack *python,
                                           uint64_t address)
{
	struct known_code *entry = find(codes, address);
	if (entry && entry->checked_round != codes->round) {
		struct batch batch;
		empty_batch(&batch);
		add_to_batch(codes, python, &batch, entry);
		check_batch(python, &batch);
	}
	return codes_get(codes, python, address);
}
