/* Chrome's JSON trace format, in the dialect that PyTorch writes: the events and the arrows between them. */
#include "chrome.h"

#include <math.h>

#include "export.h"
#include "units.h"

enum {
	MAX_QUOTED_BYTES = 8 << 20,
	FORWARDS = 1 << 16, /* sequence numbers that are remembered */
};

/* Viewers read times as doubles. Counted from midnight they keep every nanosecond, so spans that nest in the
 * trace nest on the screen; and files of one day share their base. */
#define BASE_UNIT_NS (86400 * NS_PER_S)

static inline void add_microseconds(struct buffer *out, int64_t ns)
{
	if (ns < 0)
		buffer_add_byte(out, '-');
	uint64_t size = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;
	chrome_add_int(out, (int64_t)(size / 1000));
	char *fraction = buffer_room(out, 4);
	fraction[0] = '.';
	chrome_put_digits(fraction + 1, size % 1000);
	out->size += 4;
}

void chrome_add_place(struct chrome *chrome, const struct chrome_track *track, int64_t time_ns)
{
	memcpy(buffer_room(chrome->out, sizeof track->text), track->text, sizeof track->text);
	chrome->out->size += track->text_bytes;
	add_microseconds(chrome->out, time_ns - chrome->base_ns);
}

static bool stands_for_step(const struct trace_event *event)
{
	return event->type == TRACE_EVENT_STEP || (event->type == TRACE_EVENT_ANNOTATION && event->of_step);
}

static void add_name(struct chrome *chrome, const struct trace_event *event)
{
	if (stands_for_step(event)) {
		ADD_LITERAL(chrome->out, "\"ProfilerStep#");
		json_int(chrome->out, event->step);
		buffer_add_byte(chrome->out, '"');
		return;
	}
	struct chrome_quoted *quoted = ARRAY_AT(&chrome->quoted_names, event->name);
	if (!quoted->bytes && event->name != TRACE_NAME_EXCESS && chrome->quoted.size < MAX_QUOTED_BYTES) {
		quoted->at = chrome->quoted.size;
		json_string(&chrome->quoted, event->text.data, event->text.size);
		quoted->bytes = chrome->quoted.size - quoted->at;
	}
	if (quoted->bytes)
		buffer_add(chrome->out, chrome->quoted.data + quoted->at, quoted->bytes);
	else
		json_string(chrome->out, event->text.data, event->text.size);
}

#define OPENING(phase, category)                                                                             \
	((struct trace_bytes){"\"ph\":" phase ",\"cat\":\"" category "\",\"name\":",                         \
	                      sizeof("\"ph\":" phase ",\"cat\":\"" category "\",\"name\":") - 1})
#define LASTING(category) OPENING("\"X\"", category)
#define INSTANT(category) OPENING("\"i\",\"s\":\"t\"", category)

static struct trace_bytes activity_opening(enum trace_activity_type type)
{
	switch (type) {
	case TRACE_ACTIVITY_KERNEL:
		return LASTING("kernel");
	case TRACE_ACTIVITY_COPY:
		return LASTING("gpu_memcpy");
	case TRACE_ACTIVITY_MEMSET:
		return LASTING("gpu_memset");
	case TRACE_ACTIVITY_SYNC:
		return LASTING("cuda_sync");
	case TRACE_ACTIVITY_ALLOCATE:
		return INSTANT("gpu_allocate");
	default:
		return INSTANT("gpu_free");
	}
}

static struct trace_bytes opening_of(const struct trace_event *event)
{
	switch (event->type) {
	case TRACE_EVENT_SPAN:
		if (event->kind == TRACE_KIND_OPERATOR)
			return LASTING("cpu_op");
		return chrome_is_python(event) ? LASTING("python_function") : LASTING("user_annotation");
	case TRACE_EVENT_STEP:
		return LASTING("user_annotation");
	case TRACE_EVENT_CALL:
		return event->call.flags & TRACE_CALL_DRIVER ? LASTING("cuda_driver")
		                                             : LASTING("cuda_runtime");
	case TRACE_EVENT_COUNTER:
		/* A viewer refuses a counter that is not a number. */
		return isfinite(event->value) ? OPENING("\"C\"", "counter") : INSTANT("counter");
	case TRACE_EVENT_ACTIVITY:
		return activity_opening(event->activity->type);
	case TRACE_EVENT_ANNOTATION:
		return LASTING("gpu_user_annotation");
	default:
		return INSTANT("cpu_instant_event");
	}
}

static bool lasts(const struct trace_event *event)
{
	if (event->type == TRACE_EVENT_ACTIVITY)
		return event->activity->type <= TRACE_ACTIVITY_SYNC;
	return event->type <= TRACE_EVENT_CALL || event->type == TRACE_EVENT_ANNOTATION;
}

static void add_flow_end(struct chrome *chrome, const char *opening, const char *name, uint64_t id,
                         const struct chrome_track *track, int64_t time_ns)
{
	chrome_open_event(chrome);
	const char *parts[] = {opening, ",\"cat\":\"", name, "\",\"name\":\"", name, "\",\"id\":"};
	for (size_t i = 0; i < COUNT_OF(parts); i++)
		buffer_add_text(chrome->out, parts[i]);
	chrome_add_int(chrome->out, (int64_t)id);
	chrome_add_place(chrome, track, time_ns);
	buffer_add_byte(chrome->out, '}');
}

/* Draws an arrow to the event, from the one that began at `begin_ns` on a track of a thread. Each arrow has
 * the id of its target: correlations would repeat among processes, and within a graph launch. */
static void add_flow(struct chrome *chrome, const char *name, uint32_t lane, uint32_t track, int64_t begin_ns,
                     const struct trace_event *to)
{
	add_flow_end(chrome, "\"ph\":\"s\"", name, to->id, chrome_track(chrome, lane, track), begin_ns);
	add_flow_end(chrome, "\"ph\":\"f\",\"bp\":\"e\"", name, to->id,
	             chrome_track(chrome, to->lane->index, to->track), to->begin_ns);
}

/* An operator with a sequence number is a forward one unless it names the thread of its forward one. The last
 * forward operator with a number made the graph's node; the first backward one runs it. */
static void link_backward(struct chrome *chrome, const struct trace_event *event)
{
	int64_t sequence = -1, forward_thread = 0, number;
	for (struct trace_bytes rest = event->args, key, value; trace_args_next(&rest, &key, &value);) {
		key = trace_packed_text(key);
		if (key.data && TEXT_IS(key, "Sequence number") && trace_packed_int(value, &number))
			sequence = number;
		else if (key.data && TEXT_IS(key, "Fwd thread id") && trace_packed_int(value, &number))
			forward_thread = number;
	}
	static const char wrapper[] = "autograd::engine::"; /* has the number of the operator inside it */
	if (sequence < 0 ||
	    (event->text.size >= strlen(wrapper) && memcmp(event->text.data, wrapper, strlen(wrapper)) == 0))
		return;
	if (!chrome->forwards)
		chrome->forwards = xcalloc(FORWARDS, sizeof *chrome->forwards);
	struct chrome_forward *forward = &chrome->forwards[sequence % FORWARDS];
	bool same = forward->id && forward->sequence == sequence;
	if (forward_thread == 0) {
		bool ambiguous = same && (forward->ambiguous || forward->lane != event->lane->index);
		*forward = (struct chrome_forward){sequence,           event->begin_ns, event->id,
		                                   event->lane->index, event->track,    ambiguous};
	} else if (same) {
		if (!forward->ambiguous)
			add_flow(chrome, "fwdbwd", forward->lane, forward->track, forward->begin_ns, event);
		forward->id = 0;
	}
}

static int write_event(void *context, const struct trace_event *event)
{
	struct chrome *chrome = context;
	const struct chrome_track *track = chrome_track(chrome, event->lane->index, event->track);
	struct trace_bytes opening = opening_of(event);
	chrome_open_event(chrome);
	buffer_add(chrome->out, opening.data, opening.size);
	add_name(chrome, event);
	chrome_add_place(chrome, track, event->begin_ns);
	if (lasts(event)) {
		ADD_LITERAL(chrome->out, ",\"dur\":");
		add_microseconds(chrome->out, event->end_ns - event->begin_ns);
	}
	chrome_add_args(chrome, event);
	buffer_add_byte(chrome->out, '}');

	if (event->type == TRACE_EVENT_ACTIVITY && event->parent_id && lasts(event)) {
		const struct trace_launch *launch = &event->activity->launch;
		/* An arrow cannot point back in time, as it would where the device's clock runs ahead. */
		if (launch->begin_ns <= event->begin_ns)
			add_flow(chrome, "ac2g", launch->lane, launch->track, launch->begin_ns, event);
	} else if (event->kind == TRACE_KIND_OPERATOR && event->args.size) {
		link_backward(chrome, event);
	}
	return export_output_drain(chrome->output, chrome->err);
}

static int begin_process(void *context, const struct trace_process *process)
{
	struct chrome *chrome = context;
	chrome_end_process(chrome);
	free(chrome->forwards);
	chrome->forwards = NULL;
	return chrome_begin_process(chrome, process);
}

static int write_chrome(struct trace *trace, struct export_output *output, struct error *err)
{
	struct chrome chrome = {
		.trace = trace,
		.output = output,
		.out = &output->pending,
		.err = err,
		.base_ns = MAX(trace->begin_ns, 0) / BASE_UNIT_NS * BASE_UNIT_NS,
	};
	chrome_assign_pids(&chrome);
	struct trace_visitor visitor = {
		.context = &chrome, .process_begin = begin_process, .event = write_event};
	int result = chrome_write_header(&chrome) ?: trace_walk(trace, &visitor, err);
	ADD_LITERAL(chrome.out, "\n]}\n");

	chrome_end_process(&chrome);
	intern_done(&chrome.used_pids);
	buffer_done(&chrome.quoted);
	unpacked_done(&chrome.value);
	free(chrome.pids.items);
	free(chrome.forwards);
	free(chrome.quoted_names.items);
	return result;
}

const struct export_format export_format_chrome = {
	.name = "chrome",
	.suffix = ".json.gz",
	.summary = "JSON in PyTorch's dialect, for ui.perfetto.dev and chrome://tracing",
	.write = write_chrome,
};
