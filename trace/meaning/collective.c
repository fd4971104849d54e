#include "collective.h"

#include "shapes.h"
#include "trace_args.h"
#include "transfers.h"

enum {
	MAX_NAME_BYTES = 256
};

static const struct trace_event *find_described(const struct trace_event *event)
{
	for (const struct trace_event *outer = event; outer; outer = outer->parent)
		if (args_describe_collective(outer->args))
			return outer;
	return event;
}

static const struct trace_event *find_span(const struct trace_event *event)
{
	for (const struct trace_event *outer = event; outer; outer = outer->parent)
		if (outer->type == TRACE_EVENT_SPAN && outer->kind == TRACE_KIND_COMMUNICATION)
			return outer;
	return event;
}

static bool is_unmatchable(const struct collective *collective, const struct trace_event *event,
                           struct traits *traits)
{
	if (trace_arg_packed(collective->args, "Src Rank").size ||
	    trace_arg_packed(collective->args, "Dst Rank").size)
		return true;
	AUTO_FREE char *given_name = xmemdup(collective->key.name.data ?: "", collective->key.name.size);
	if (names_sends_or_receives(given_name))
		return true;
	bool is_kernel = event->type == TRACE_EVENT_ACTIVITY;
	/* Only its kernel shows what a batch held. */
	if (collective->traits & TRAIT_BATCH)
		return !is_kernel || (traits_of(traits, event) & TRAIT_POINT_TO_POINT);
	/* An all-to-all runs as the kernel for sends and receives too, so a given name outweighs the
	 * kernel's. */
	if (is_kernel && collective->named_by == event && *given_name)
		return false;
	return collective->traits & TRAIT_POINT_TO_POINT;
}

/* PyTorch's NCCL backend does so from 2.15, and is the one whose spans have no prefix. A span that profd
 * recorded has a number of its own. */
static bool sequence_counts_sends(const struct collective *collective)
{
	const struct trace_event *span = collective->named_by;
	return !(collective->traits & TRAIT_DEVICE_BACKEND) && is_in_collective_operator(span) &&
	       !trace_arg_packed(span->args, COLLECTIVE_SEQUENCE_ARG).size;
}

struct collective collective_of(const struct trace_event *event, struct traits *traits)
{
	struct collective collective = {.named_by = find_span(event), .args = find_described(event)->args};
	collective.traits = traits_of(traits, collective.named_by);
	collective.key = collective_key_of(collective.args);
	collective.is_unmatchable = is_unmatchable(&collective, event, traits);
	collective.sequence_counts_sends = collective.key.sequence >= 0 && sequence_counts_sends(&collective);
	return collective;
}

struct trace_bytes collective_called_name(const struct collective *collective)
{
	static const char reduce_scatter[] = "gloo:reduce_scatter";
	const struct trace_event *named_by = collective->named_by;
	if (named_by->type == TRACE_EVENT_ACTIVITY)
		return collective->key.name;
	if (TEXT_IS(named_by->text, "gloo:all_reduce") &&
	    operation_of(collective->key.name) == OPERATION_REDUCE_SCATTER)
		return (struct trace_bytes){reduce_scatter, strlen(reduce_scatter)};
	return (struct trace_bytes){0};
}

bool collective_only_launches(const struct collective *collective)
{
	if (collective->traits & TRAIT_HOST_BACKEND)
		return false;
	return (collective->traits & TRAIT_DEVICE_BACKEND) || is_in_collective_operator(collective->named_by);
}

static enum transfer_direction direction_of_batch(struct trace_bytes args)
{
	bool sends = trace_arg_int(args, "In msg nelems", 0) > 0;
	bool receives = trace_arg_int(args, "Out msg nelems", 0) > 0;
	if (sends && receives)
		return TRANSFER_BOTH;
	if (sends)
		return TRANSFER_SENDS;
	return receives ? TRANSFER_RECEIVES : TRANSFER_UNKNOWN;
}

struct transfer transfer_of(const struct collective *collective)
{
	const struct trace_event *named_by = collective->named_by;
	/* With nothing around it, the kernel for sends and receives may be running an all-to-all. */
	bool is_bare = named_by->type == TRACE_EVENT_ACTIVITY && !collective->key.name.size;
	if (!collective->is_unmatchable || is_bare)
		return (struct transfer){TRANSFER_NONE, -1};
	enum operation operation =
		operation_of(collective->key.name.size ? collective->key.name : named_by->text);
	if (operation == OPERATION_SEND)
		return (struct transfer){TRANSFER_SENDS,
		                         MAX(trace_arg_int(collective->args, "Dst Rank", -1), -1)};
	if (operation == OPERATION_RECEIVE)
		return (struct transfer){TRANSFER_RECEIVES,
		                         MAX(trace_arg_int(collective->args, "Src Rank", -1), -1)};
	if (operation != OPERATION_UNKNOWN)
		return (struct transfer){TRANSFER_NONE, -1};
	return (struct transfer){direction_of_batch(collective->args), -1};
}

double collective_bytes(const struct collective *collective, struct unpacked *storage)
{
	struct trace_bytes span_args = collective->named_by->args;
	if (trace_arg_packed(collective->args, "dtype").size) {
		double bytes = shapes_message_bytes(collective->args, storage);
		if (bytes != 0)
			return bytes;
	} else if (trace_arg_packed(span_args, "Group size").size &&
	           !trace_arg_packed(span_args, "Bytes").size) {
		return 0; /* the first span of a coalesced call has the size of them all */
	}
	return shapes_message_bytes(span_args, storage);
}

bool collective_waits_for_all(struct trace_bytes name)
{
	AUTO_FREE char *text = xmemdup(name.data, MIN(name.size, MAX_NAME_BYTES));
	if (strcasestr(text, "cast") || strcasestr(text, "toall") || strcasestr(text, "to_all"))
		return false;
	if (strcasestr(text, "all"))
		return true;
	if (strcasestr(text, "gather"))
		return false;
	/* A reduce or a scatter has a root, but a reduce-scatter has none. */
	bool reduces = strcasestr(text, "reduce");
	bool scatters = strcasestr(text, "scatter");
	return reduces == scatters;
}
