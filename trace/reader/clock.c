#include "clock.h"

void trace_clock_add(struct trace_clock *clock, struct clock_point point)
{
	point = (struct clock_point){clock_clamp(point.cycles), clock_clamp(point.monotonic_ns),
	                             clock_clamp(point.unix_ns)};
	const struct clock_point *points = clock->points.items;
	size_t last = clock->points.count - 1;
	/* Where there is no cycle counter every point has the same cycles, and serves only for Unix time. */
	if (clock->points.count == 0 ||
	    (point.monotonic_ns > points[last].monotonic_ns && point.cycles >= points[last].cycles))
		*ARRAY_PUSH(&clock->points) = point;
}

void trace_clock_anchor(struct trace_clock *clock, int64_t begin_ns)
{
	for (size_t i = 0; i < clock->points.count; i++) {
		const struct clock_point *point = &clock->points.items[i];
		clock->offset_ns = clock_clamp(point->unix_ns - point->monotonic_ns);
		if (point->monotonic_ns >= begin_ns)
			break;
	}
}

bool trace_clock_has_rate(const struct trace_clock *clock)
{
	size_t count = clock->points.count;
	return count > 1 && clock->points.items[count - 1].cycles > clock->points.items[0].cycles;
}

void trace_clock_seek(struct trace_clock *clock, int64_t cycles)
{
	const struct clock_point *points = clock->points.items;
	size_t count = clock->points.count;
	clock->from = INT64_MIN;
	clock->to = INT64_MAX;
	clock->ns_per_cycle = 1;
	clock->origin = count ? points[0] : (struct clock_point){0};
	if (count < 2)
		return;
	size_t low = 0, high = count - 1;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;
		*(points[middle].cycles <= cycles ? &low : &high) = middle;
	}
	if (low > 0)
		clock->from = points[low].cycles;
	if (high < count - 1)
		clock->to = points[high].cycles;
	clock->origin = points[low];
	clock->ns_per_cycle = (double)(points[high].monotonic_ns - points[low].monotonic_ns) /
	                      (double)MAX(points[high].cycles - points[low].cycles, 1);
}
