/* Allocation that cannot fail, and growable arrays. Out of memory ends the program, so none of this may
 * be linked into a job, and callers bound every size that comes from outside. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN, MAX */

#include "errors.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Passes on what another allocator returned, unless it is NULL. */
void *allocated(void *memory) __attribute__((returns_nonnull));

void *xrealloc(void *memory, size_t bytes) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t bytes) __attribute__((returns_nonnull));
void *xmemdup(const void *memory, size_t bytes) __attribute__((returns_nonnull)); /* adds a NUL */
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args) __attribute__((format(printf, 1, 0), returns_nonnull));

static inline void free_pointer(void *pointer)
{
	free(*(void **)pointer);
}
#define AUTO_FREE __attribute__((cleanup(free_pointer)))

/* A zeroed array is empty; free(array.items) releases it. Growing moves the items. */
#define ARRAY(type)                                                                                          \
	struct {                                                                                             \
		type *items;                                                                                 \
		size_t count, capacity;                                                                      \
	}

void *array_grow(void *items, size_t *capacity, size_t item_bytes) __attribute__((returns_nonnull));

/* Appends a zeroed item and yields its address. */
#define ARRAY_PUSH(array)                                                                                    \
	({                                                                                                   \
		__auto_type array_ = (array);                                                                \
		if (array_->count == array_->capacity)                                                       \
			array_->items = array_grow(array_->items, &array_->capacity, sizeof *array_->items); \
		(__typeof__(array_->items))memset(&array_->items[array_->count++], 0,                        \
		                                  sizeof *array_->items);                                    \
	})

/* Removes one item and keeps the order of the rest. */
#define ARRAY_REMOVE(array, index)                                                                           \
	({                                                                                                   \
		__auto_type array_ = (array);                                                                \
		size_t index_ = (index);                                                                     \
		if (index_ != --array_->count)                                                               \
			memmove(&array_->items[index_], &array_->items[index_ + 1],                          \
			        (array_->count - index_) * sizeof *array_->items);                           \
	})

/* Loops with `item` pointing at each item. The array must not change meanwhile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared */
#define ARRAY_EACH(item, array)                                                                              \
	for (__auto_type item = (array)->items; (item) && (item) < (array)->items + (array)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Removes the first item that equals `value`, if there is one. */
#define ARRAY_DROP(array, value)                                                                             \
	for (size_t at_ = 0; at_ < (array)->count; at_++)                                                    \
		if ((array)->items[at_] == (value)) {                                                        \
			ARRAY_REMOVE(array, at_);                                                            \
			break;                                                                               \
		}
