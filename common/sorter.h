/* Sorts any number of records of any size in a fixed amount of memory, through a scratch file. Add them all,
 * then read them in order as often as needed. The first failure is kept: see sorter_result(). A failure to
 * write may show only after sorter_rewind(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alloc.h"

#define SORTER_DEFAULT_BYTES (8u << 20)

/* Compared field by field. Records with equal keys come out in any order. */
struct sort_key {
	uint64_t major, minor, tie;
};

/* The first member of every record. Records are aligned to 8 bytes. */
struct sort_record {
	struct sort_key key;
	uint32_t bytes; /* of the whole record */
	uint32_t spare; /* the caller's, and 0 at first */
};

/* Maps signed numbers to key fields that have the same order, and back. */
static inline uint64_t sort_from_signed(int64_t value)
{
	return (uint64_t)value ^ (UINT64_C(1) << 63);
}

static inline int64_t sort_to_signed(uint64_t field)
{
	return (int64_t)(field ^ (UINT64_C(1) << 63));
}

struct sorter;

struct sorter *sorter_new(size_t memory_bytes);
void sorter_free(struct sorter *sorter);

/* Returns a record of `bytes` with its sort_record set. The caller fills in the rest before the next call. */
void *sorter_add(struct sorter *sorter, struct sort_key key, size_t bytes) __attribute__((returns_nonnull));

/* Starts reading from the first record. Nothing may be added afterwards. */
void sorter_rewind(struct sorter *sorter);

/* The next record, valid until the next call; NULL after the last one or a failure. */
const void *sorter_next(struct sorter *sorter);

uint64_t sorter_count(const struct sorter *sorter);

/* 0, or the first failure to write or read the scratch file. */
int sorter_result(const struct sorter *sorter, struct error *err);
