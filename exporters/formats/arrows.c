#include "arrows.h"

#include "labels.h"

enum {
	FORWARDS = 1 << 16 /* sequence numbers that are remembered */
};

/* The last forward operator that had a sequence number. */
struct arrow_forward {
	struct arrow_start start; /* its id is 0 for none */
	int64_t sequence;
	bool ambiguous; /* another thread used the number too */
};

void arrows_done(struct arrows *arrows)
{
	free(arrows->forwards);
	arrows->forwards = NULL;
}

/* An operator with a sequence number is a forward one unless it names the thread of its forward one. The last
 * forward operator with a number made the graph's node; the first backward one runs it. */
enum arrow_role arrows_follow(struct arrows *arrows, const struct trace_event *event,
                              struct arrow_start *ret_start)
{
	if (event->kind != TRACE_KIND_OPERATOR || !trace_args_may_have(event->args, "Sequence number"))
		return ARROW_NONE;
	int64_t sequence = -1, forward_thread = 0, number;
	for (struct trace_bytes rest = event->args, key, value; trace_args_next(&rest, &key, &value);) {
		key = trace_packed_text(key);
		if (key.data && TEXT_IS(key, "Sequence number") && trace_packed_int(value, &number))
			sequence = number;
		else if (key.data && TEXT_IS(key, "Fwd thread id") && trace_packed_int(value, &number))
			forward_thread = number;
	}
	/* The engine's wrapper has the number of the operator inside it. */
	if (sequence < 0 || TEXT_BEGINS(event->text, "autograd::engine::"))
		return ARROW_NONE;
	if (!arrows->forwards)
		arrows->forwards = xcalloc(FORWARDS, sizeof *arrows->forwards);
	struct arrow_forward *forward = &arrows->forwards[sequence % FORWARDS];
	bool same = forward->start.id && forward->sequence == sequence;
	if (forward_thread == 0) {
		*forward = (struct arrow_forward){
			.start = {event->id, event->begin_ns, event->lane->index, event->track},
			.sequence = sequence,
			.ambiguous =
				same && (forward->ambiguous || forward->start.lane != event->lane->index),
		};
		return ARROW_MAY_START;
	}
	if (!same)
		return ARROW_NONE;
	*ret_start = forward->start;
	forward->start.id = 0;
	return forward->ambiguous ? ARROW_NONE : ARROW_ENDS;
}
