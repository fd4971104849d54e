/* What the name of an event says about it. Each name is looked at once. */
#pragma once

#include "trace.h"

enum trait {
	TRAIT_KNOWN = 1 << 0,
	TRAIT_TENSOR_CORE = 1 << 1,  /* a kernel that uses them */
	TRAIT_ELIGIBLE = 1 << 2,     /* an operator that could */
	TRAIT_BACKWARD = 1 << 3,     /* an operator that is a node of autograd */
	TRAIT_WAITS = 1 << 4,        /* a call that waits for a device */
	TRAIT_PAGEABLE = 1 << 5,     /* a copy */
	TRAIT_HOST_BACKEND = 1 << 6, /* a collective that runs on the host even if there is a GPU */
	TRAIT_POINT_TO_POINT = 1 << 7,
	TRAIT_DEVICE_BACKEND = 1 << 8, /* a span that only launches a collective */
};

/* Zero it and free(traits.by_name.items). */
struct traits {
	ARRAY(uint16_t) by_name;
};

unsigned traits_learn(struct traits *traits, const struct trace_event *event);

static inline unsigned traits_of(struct traits *traits, const struct trace_event *event)
{
	unsigned known = event->name < traits->by_name.count ? traits->by_name.items[event->name] : 0;
	return known ?: traits_learn(traits, event);
}
