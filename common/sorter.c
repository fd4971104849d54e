#include "sorter.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "files.h"

enum {
	INSERTION_COUNT = 24,
	WRITE_BYTES = 128 << 10,
	MIN_READ_BYTES = 1 << 10,
	MAX_READ_BYTES = 64 << 10,
};

/* What is moved while sorting. The major key nearly always decides. */
struct entry {
	uint64_t major;
	size_t offset;
};

/* A sorted stretch of the scratch file, and a window on it. */
struct run {
	uint64_t begin, end;
	uint64_t next, window_begin, window_end; /* offsets in the file */
	char *window;
	const struct sort_record *head; /* at `next`; the window may hold no more of it than this */
};

/* Records in memory. */
struct pile {
	struct buffer records;
	ARRAY(struct entry) entries;
};

struct sorter {
	size_t memory_bytes;
	uint64_t count;
	struct pile filling;
	size_t next_entry;
	bool sealed;
	int result;
	struct error error;

	/* A thread sorts and writes one pile while the caller fills the other. It owns these until it is
	 * joined. */
	pthread_t spiller;
	bool has_spiller;
	struct pile spilling;
	int fd, write_result;
	uint64_t file_bytes;
	ARRAY(struct run) runs;

	ARRAY(struct run *) heap;
	size_t window_bytes;
	struct run *leader;   /* gave the last record; NULL if there was none */
	uint64_t rival_major; /* no other run has a record below this */
	struct buffer large;  /* a record that does not fit a window */
};

static size_t padded(size_t bytes)
{
	return (bytes + 7) & ~(size_t)7;
}

static bool key_less(const struct sort_key *a, const struct sort_key *b)
{
	if (a->major != b->major)
		return a->major < b->major;
	return a->minor != b->minor ? a->minor < b->minor : a->tie < b->tie;
}

static inline bool entry_less(const char *records, struct entry a, struct entry b)
{
	if (a.major != b.major)
		return a.major < b.major;
	return key_less((const void *)(records + a.offset), (const void *)(records + b.offset));
}

static void insertion_sort(const char *records, struct entry *entries, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct entry moving = entries[i];
		size_t at = i;
		for (; at && entry_less(records, moving, entries[at - 1]); at--)
			entries[at] = entries[at - 1];
		entries[at] = moving;
	}
}

/* A merge sort that moves only the stretch in which its halves overlap: nearly sorted input is cheap. */
static void merge_sort(const char *records, struct entry *entries, size_t count, struct entry *spare)
{
	if (count <= INSERTION_COUNT) {
		insertion_sort(records, entries, count);
		return;
	}
	size_t middle = count / 2, out = middle;
	merge_sort(records, entries, middle, spare);
	merge_sort(records, entries + middle, count - middle, spare);
	while (out && entry_less(records, entries[middle], entries[out - 1]))
		out--;
	size_t moved = middle - out;
	memcpy(spare, entries + out, moved * sizeof *spare);
	for (size_t left = 0, right = middle; left < moved;) {
		bool from_right = right < count && entry_less(records, entries[right], spare[left]);
		entries[out++] = from_right ? entries[right++] : spare[left++];
	}
}

static void sort_entries(struct pile *pile)
{
	AUTO_FREE struct entry *spare = xrealloc(NULL, pile->entries.count / 2 * sizeof *spare);
	merge_sort(pile->records.data, pile->entries.items, pile->entries.count, spare);
}

static void fail(struct sorter *sorter, int code, const char *verb)
{
	if (sorter->result == 0)
		sorter->result = scratch_file_fail(&sorter->error, code, verb);
}

static void write_out(struct sorter *sorter, struct buffer *out)
{
	if (sorter->write_result == 0)
		sorter->write_result = fd_write_all(sorter->fd, out->data, out->size);
	sorter->file_bytes += out->size;
	out->size = 0;
}

static void *write_run(void *context)
{
	struct sorter *sorter = context;
	struct pile *pile = &sorter->spilling;
	sort_entries(pile);
	uint64_t begin = sorter->file_bytes;
	AUTO_BUFFER struct buffer out = {0};
	ARRAY_EACH (entry, &pile->entries) {
		const struct sort_record *record = (const void *)(pile->records.data + entry->offset);
		buffer_add(&out, record, padded(record->bytes));
		if (out.size >= WRITE_BYTES)
			write_out(sorter, &out);
	}
	write_out(sorter, &out);
	*ARRAY_PUSH(&sorter->runs) = (struct run){.begin = begin, .end = sorter->file_bytes};
	return NULL;
}

static void finish_spill(struct sorter *sorter)
{
	if (sorter->has_spiller)
		pthread_join(sorter->spiller, NULL);
	sorter->has_spiller = false;
	if (sorter->write_result < 0)
		fail(sorter, -sorter->write_result, "write");
}

static void begin_spill(struct sorter *sorter)
{
	finish_spill(sorter);
	if (sorter->fd < 0 && sorter->result == 0 && (sorter->fd = scratch_file_open(&sorter->error)) < 0)
		sorter->result = sorter->fd;
	struct pile written = sorter->spilling;
	sorter->spilling = sorter->filling;
	sorter->filling = written;
	sorter->filling.records.size = 0;
	sorter->filling.entries.count = 0;
	if (sorter->result < 0)
		return;
	sorter->has_spiller = pthread_create(&sorter->spiller, NULL, write_run, sorter) == 0;
	if (!sorter->has_spiller)
		write_run(sorter);
}

struct sorter *sorter_new(size_t memory_bytes)
{
	struct sorter *sorter = xcalloc(1, sizeof *sorter);
	sorter->memory_bytes = memory_bytes;
	sorter->fd = -1;
	return sorter;
}

static void pile_done(struct pile *pile)
{
	buffer_done(&pile->records);
	free(pile->entries.items);
	*pile = (struct pile){0};
}

static void release_records(struct sorter *sorter)
{
	finish_spill(sorter);
	pile_done(&sorter->filling);
	pile_done(&sorter->spilling);
}

void sorter_free(struct sorter *sorter)
{
	if (!sorter)
		return;
	release_records(sorter);
	for (size_t i = 0; i < sorter->runs.count; i++)
		free(sorter->runs.items[i].window);
	free(sorter->runs.items);
	free(sorter->heap.items);
	buffer_done(&sorter->large);
	fd_close(&sorter->fd);
	free(sorter);
}

void *sorter_add(struct sorter *sorter, struct sort_key key, size_t bytes)
{
	size_t room = padded(bytes);
	struct pile *pile = &sorter->filling;
	size_t held = pile->records.size + pile->entries.count * sizeof(struct entry);
	if (held && held + room > sorter->memory_bytes / 2)
		begin_spill(sorter);
	char *start = buffer_room(&pile->records, room);
	memset(start + room - 8, 0, 8);
	*(struct sort_record *)start = (struct sort_record){.key = key, .bytes = bytes};
	*ARRAY_PUSH(&pile->entries) = (struct entry){key.major, pile->records.size};
	pile->records.size += room;
	sorter->count++;
	return start;
}

static bool read_in(struct sorter *sorter, char *into, size_t bytes, uint64_t offset)
{
	int result = fd_read_at(sorter->fd, into, bytes, offset);
	if (result < 0)
		fail(sorter, -result, "read");
	return result == 0;
}

/* Points `head` at the run's next record. False at its end. */
static bool load_head(struct sorter *sorter, struct run *run)
{
	if (run->next == run->end)
		return false;
	if (run->next + sizeof *run->head <= run->window_end) {
		run->head = (const void *)(run->window + (run->next - run->window_begin));
		if (run->next + run->head->bytes <= run->window_end)
			return true;
	}
	run->window_begin = run->next;
	run->window_end = MIN(run->end, run->next + sorter->window_bytes);
	run->head = (const void *)run->window;
	return read_in(sorter, run->window, run->window_end - run->next, run->next);
}

static void sift_down(struct sorter *sorter, size_t at)
{
	struct run **heap = sorter->heap.items, *moving = heap[at];
	for (size_t child; (child = at * 2 + 1) < sorter->heap.count; at = child) {
		if (child + 1 < sorter->heap.count &&
		    key_less(&heap[child + 1]->head->key, &heap[child]->head->key))
			child++;
		if (!key_less(&heap[child]->head->key, &moving->head->key))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moving;
}

static void seal(struct sorter *sorter)
{
	sorter->sealed = true;
	if (sorter->fd < 0 && sorter->result == 0) {
		sort_entries(&sorter->filling);
		return;
	}
	begin_spill(sorter);
	release_records(sorter);
	if (sorter->result < 0)
		return;
	size_t share = padded(sorter->memory_bytes / sorter->runs.count);
	sorter->window_bytes = MIN(MAX(share, MIN_READ_BYTES), MAX_READ_BYTES);
	for (size_t i = 0; i < sorter->runs.count; i++)
		sorter->runs.items[i].window = xrealloc(NULL, sorter->window_bytes);
}

void sorter_rewind(struct sorter *sorter)
{
	if (!sorter->sealed)
		seal(sorter);
	sorter->next_entry = sorter->heap.count = 0;
	sorter->leader = NULL;
	for (size_t i = 0; i < sorter->runs.count && sorter->result == 0; i++) {
		struct run *run = &sorter->runs.items[i];
		run->next = run->window_end = run->begin;
		if (load_head(sorter, run))
			*ARRAY_PUSH(&sorter->heap) = run;
	}
	for (size_t i = sorter->heap.count / 2; i-- > 0;)
		sift_down(sorter, i);
}

static uint64_t find_rival_major(const struct sorter *sorter)
{
	uint64_t major = UINT64_MAX;
	for (size_t child = 1; child <= 2 && child < sorter->heap.count; child++)
		major = MIN(major, sorter->heap.items[child]->head->key.major);
	return major;
}

__attribute__((noinline)) static const void *merge_next(struct sorter *sorter)
{
	struct run **heap = sorter->heap.items;
	if (sorter->leader) {
		if (!load_head(sorter, heap[0]))
			heap[0] = heap[--sorter->heap.count];
		sift_down(sorter, 0);
	}
	struct run *run = sorter->heap.count && sorter->result == 0 ? heap[0] : NULL;
	sorter->leader = run;
	if (!run)
		return NULL;
	sorter->rival_major = find_rival_major(sorter);
	uint64_t offset = run->next;
	size_t bytes = run->head->bytes;
	run->next += padded(bytes);
	if (offset + bytes <= run->window_end)
		return run->head;
	char *large = buffer_room(&sorter->large, bytes);
	return read_in(sorter, large, bytes, offset) ? large : NULL;
}

/* Runs of nearly sorted input hardly overlap, so the leader mostly has the next record too. */
static inline const void *leaders_next(struct sorter *sorter)
{
	struct run *run = sorter->leader;
	if (!run || run->next + sizeof *run->head > run->window_end)
		return NULL;
	const struct sort_record *record = (const void *)(run->window + (run->next - run->window_begin));
	if (run->next + record->bytes > run->window_end || record->key.major >= sorter->rival_major)
		return NULL;
	run->next += padded(record->bytes);
	return record;
}

const void *sorter_next(struct sorter *sorter)
{
	if (sorter->runs.count)
		return leaders_next(sorter) ?: merge_next(sorter);
	if (sorter->next_entry == sorter->filling.entries.count)
		return NULL;
	return sorter->filling.records.data + sorter->filling.entries.items[sorter->next_entry++].offset;
}

uint64_t sorter_count(const struct sorter *sorter)
{
	return sorter->count;
}

int sorter_result(const struct sorter *sorter, struct error *err)
{
	if (sorter->result < 0)
		*err = sorter->error;
	return sorter->result;
}
