#include "order.h"

#include <stdlib.h>

static int compare_doubles(const void *left, const void *right)
{
	return COMPARE(*(const double *)left, *(const double *)right);
}

void sort_doubles(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare_doubles);
}
