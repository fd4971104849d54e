#include "number_set.h"

#include <errno.h>

#include "units.h"

int number_set_parse(struct number_set *set, const char *text, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	for (char *rest = copy; rest;) {
		char *last = strsep(&rest, ","), *first = strsep(&last, "-");
		struct number_range range = {.last = INT64_MAX};
		if (parse_int(first, 0, INT64_MAX, &range.first, err) < 0 ||
		    (last && *last && parse_int(last, range.first, INT64_MAX, &range.last, err) < 0))
			return error_set(err, EINVAL, "'%s' is not a list such as 3, 0,2 or 10-20", text);
		if (!last)
			range.last = range.first;
		*ARRAY_PUSH(&set->ranges) = range;
	}
	return 0;
}

bool number_set_has(const struct number_set *set, int64_t number)
{
	for (size_t i = 0; i < set->ranges.count; i++)
		if (number >= set->ranges.items[i].first && number <= set->ranges.items[i].last)
			return true;
	return set->ranges.count == 0;
}
