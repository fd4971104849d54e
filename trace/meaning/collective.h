/* What a communication span or kernel says about the call that it is part of. */
#pragma once

#include "collective_key.h"
#include "traits.h"

struct collective {
	/* A kernel takes its name from the span that launched it, which is the same whatever the algorithm.
	 * With no such span, this is the event itself. */
	const struct trace_event *named_by;
	unsigned traits;           /* of `named_by` */
	struct trace_bytes args;   /* in PyTorch's own traces, those of an operator around the span */
	struct collective_key key; /* from those */
	/* Sends and receives, or a batch that may hold them. The other ranks then call something else. */
	bool is_unmatchable;
	/* Its backend numbers sends and receives along with collectives. Once a group has had one of those,
	 * its ranks may know one collective by different numbers. */
	bool sequence_counts_sends;
};

/* For a kernel, the walk must be in launch order. The result lasts as long as the event. */
struct collective collective_of(const struct trace_event *event, struct traits *traits);

/* Whether a span only puts its collective in a device's queue, and so says nothing about when that ran. */
bool collective_only_launches(const struct collective *collective);

enum transfer_direction {
	TRANSFER_NONE, /* it is a collective, or may be one */
	TRANSFER_SENDS,
	TRANSFER_RECEIVES,
	TRANSFER_BOTH,
	TRANSFER_UNKNOWN, /* a batch that does not say what it held */
};

struct transfer {
	enum transfer_direction direction;
	int64_t peer; /* its rank within the group; -1 if unknown */
};

struct transfer transfer_of(const struct collective *collective);

/* How many bytes it sends; 0 if its arguments do not say. */
double collective_bytes(const struct collective *collective, struct unpacked *storage);

/* Whether its parent is the operator in which PyTorch's GPU backends describe a collective. */
static inline bool is_in_collective_operator(const struct trace_event *event)
{
	return event->parent && TEXT_IS(event->parent->text, "record_param_comms");
}

/* Whether no rank leaves a collective of this name before all have come. One with a root lets some leave
 * early, as does an uneven all-to-all. */
bool collective_waits_for_all(struct trace_bytes name);

/* What the job called, where the name of `named_by` does not say: a kernel serves several operations, and
 * gloo runs a reduce-scatter as all-reduces. Otherwise it is empty. */
struct trace_bytes collective_called_name(const struct collective *collective);
