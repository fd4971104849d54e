/* A span as two LTTng-UST events, for span_costs to load. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"

__attribute__((aligned(64))) void peer_spans(int count)
{
	for (int i = 0; i < count; i++) {
		lttng_ust_tracepoint(bench, begin, 1);
		lttng_ust_tracepoint(bench, end);
		__asm__ volatile("" ::: "memory");
	}
}
