/* Comparing and sorting in memory. sorter.h is for what may not fit. */
#pragma once

#include <stddef.h>

/* -1, 0 or 1, as qsort() wants, where a subtraction could overflow. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

void sort_doubles(double *values, size_t count);
