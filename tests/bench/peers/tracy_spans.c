/* A span as Tracy records it, for span_costs to load. */
#include <tracy/TracyC.h>

void peer_spans(int count)
{
	for (int i = 0; i < count; i++) {
		TracyCZoneN(zone, "span", 1);
		TracyCZoneEnd(zone);
		__asm__ volatile("" ::: "memory");
	}
}
