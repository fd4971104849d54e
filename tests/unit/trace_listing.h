/* Lists a walk as text, a line for each event: "name begin-end", indented by depth, then what is unusual. */
#pragma once

#include <inttypes.h>

#include "files.h"
#include "trace_args.h"
#include "trace_script.h"
#include "unit.h"

static inline struct trace *script_open(struct script *script)
{
	AUTO_CLOSE int fd = script_finish(script);
	struct trace *trace = NULL;
	struct error err;
	if (trace_open_fd(fd, "test", &trace, &err) < 0)
		fail_msg("%s", err.text);
	return trace;
}

static inline int list_event(void *out, const struct trace_event *event)
{
	static const char *const states[] = {"", " cut", " unfinished"};
	buffer_printf(out, "%*s%.*s %" PRId64 "-%" PRId64 "%s", (int)event->depth, "", (int)event->text.size,
	              event->text.data, event->begin_ns, event->end_ns, states[event->state]);
	if (event->track)
		buffer_printf(out, " track %u", event->track);
	if (event->step != TRACE_NO_STEP)
		buffer_printf(out, " #%" PRId64, event->step);
	if (event->type == TRACE_EVENT_CALL && event->call.unfinished)
		buffer_add_text(out, " never finished");
	if (event->type == TRACE_EVENT_ACTIVITY && event->parent_id)
		buffer_printf(out, " from %" PRId64, event->activity->launch.begin_ns);
	if (event->type == TRACE_EVENT_ANNOTATION)
		buffer_printf(out, " over stream %u", event->lane->stream);
	buffer_add_byte(out, '\n');
	return 0;
}

static inline void walk_with(struct trace *trace, enum trace_order order,
                             int (*visit)(void *, const struct trace_event *), void *context)
{
	struct error err;
	if (trace_walk(trace, &(struct trace_visitor){.order = order, .context = context, .event = visit},
	               &err) < 0)
		fail_msg("%s", err.text);
}

static inline void assert_listing(struct trace *trace, enum trace_order order, const char *expected)
{
	AUTO_BUFFER struct buffer out = {0};
	walk_with(trace, order, list_event, &out);
	assert_string_equal(buffer_text(&out), expected);
}

/* Defines `s`, a script of one process, pid 7, whose window is from 100 to `end`. */
#define START_SCRIPT(state, end)                                                                             \
	struct script script = script_start(), *s = &script;                                                 \
	script_process(s, 7, state, 100, end)
