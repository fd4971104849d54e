/* What the name of an event says about it. Each name is looked at once. */
#pragma once

#include "trace.h"

enum trait {
	TRAIT_KNOWN = 1 << 0,
	TRAIT_TENSOR_CORE = 1 << 1,    /* a kernel that uses them */
	TRAIT_ELIGIBLE = 1 << 2,       /* an operator that could */
	TRAIT_BACKWARD = 1 << 3,       /* an operator that is a node of autograd */
	TRAIT_WAITS = 1 << 4,          /* a call that waits for a device */
	TRAIT_PAGEABLE = 1 << 5,       /* a copy */
	TRAIT_HOST_BACKEND = 1 << 6,   /* a collective that runs on the host even if there is a GPU */
	TRAIT_DEVICE_BACKEND = 1 << 7, /* a span that only launches a collective */
	TRAIT_POINT_TO_POINT =
		1 << 8,           /* a send, a receive or a batch of them, or the kernel that does those */
	TRAIT_BATCH = 1 << 9,     /* a span for calls that were issued together, of whatever kind */
	TRAIT_LAUNCHES = 1 << 10, /* a call that runs a kernel or a graph */
	TRAIT_POLLS = 1 << 11,    /* a call that a watchdog makes, whether the job runs or hangs */
	TRAIT_COMPILED = 1 << 12, /* a span around code that torch.compile made */
	TRAIT_FUSED_OPTIMIZER = 1 << 13, /* the operator of an optimizer with fused=True */
	TRAIT_ISSUES = 1 << 14,          /* an operator that hands a collective to its backend */
	TRAIT_AWAITS = 1 << 15,          /* one that only waits for a collective */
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

bool names_sends_or_receives(const char *name);
bool names_copy_or_memset(const char *name);

/* Whether an operator never calls Python, unlike an autograd.Function or a node of autograd with its hooks.
 */
bool is_native_operator(struct trace_bytes name);

/* What a call to a device's runtime does, as far as advice depends on it. */
bool names_runtime_call(const char *name);
bool names_launch_call(const char *name);
bool names_allocation_call(const char *name);

/* NCCL's watchdog asks ten times a second whether each collective has ended. That is not the job's work. */
static inline bool is_watchdog_call(struct traits *traits, const struct trace_event *event)
{
	return event->type == TRACE_EVENT_CALL && !event->parent && (traits_of(traits, event) & TRAIT_POLLS);
}
