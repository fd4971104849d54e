/* A choice of ranks or steps, as people type it: "3", "0,2", "10-20", "100-". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "alloc.h"

struct number_range {
	int64_t first, last;
};

/* A zeroed set stands for all numbers. free(set.ranges.items) releases one. */
struct number_set {
	ARRAY(struct number_range) ranges;
};

/* Adds to the set. */
int number_set_parse(struct number_set *set, const char *text, struct error *err);

bool number_set_has(const struct number_set *set, int64_t number);
