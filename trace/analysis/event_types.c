/* Sums and unions by event type, and their sheet. */
#include "event_types.h"

#include "measure.h"
#include "trace_args.h"
#include "view.h"

const char *event_type_name(enum event_type type)
{
	static const char *const names[EVENT_TYPES] = {"Operator",
	                                               "Dataloader",
	                                               "ProfileStep",
	                                               "CudaRuntime",
	                                               "Kernel",
	                                               "Memcpy",
	                                               "Memset",
	                                               "UserDefined",
	                                               "OperatorInner",
	                                               "Forward",
	                                               "Backward",
	                                               "Optimization",
	                                               "Communication",
	                                               "PythonOp",
	                                               "PythonUserDefined",
	                                               "DygraphKernelLaunch",
	                                               "StaticKernelLaunch",
	                                               "Computation"};
	return names[type];
}

static bool suits_a_span(enum event_type type)
{
	return type < EVENT_CUDA_RUNTIME || (type > EVENT_MEMSET && type < EVENT_COMPUTATION);
}

enum event_type event_type_of(const struct trace_event *event)
{
	static const enum event_type of_kind[] = {
		[TRACE_KIND_USER] = EVENT_PYTHON_USER_DEFINED,    [TRACE_KIND_OPERATOR] = EVENT_OPERATOR,
		[TRACE_KIND_LOADING] = EVENT_DATALOADER,          [TRACE_KIND_FORWARD] = EVENT_FORWARD,
		[TRACE_KIND_BACKWARD] = EVENT_BACKWARD,           [TRACE_KIND_OPTIMIZER] = EVENT_OPTIMIZATION,
		[TRACE_KIND_COMMUNICATION] = EVENT_COMMUNICATION, [TRACE_KIND_MODULE] = EVENT_FORWARD,
	};
	if (event->type == TRACE_EVENT_ACTIVITY)
		return EVENT_KERNEL + (event->activity->type - TRACE_ACTIVITY_KERNEL);
	if (event->type != TRACE_EVENT_SPAN)
		return event->type == TRACE_EVENT_STEP ? EVENT_PROFILE_STEP : EVENT_CUDA_RUNTIME;
	struct trace_bytes given = trace_arg_text(event->args, "Event type");
	for (enum event_type type = 0; given.size && type < EVENT_TYPES; type++) {
		const char *name = event_type_name(type);
		if (suits_a_span(type) && strlen(name) == given.size &&
		    memcmp(name, given.data, given.size) == 0)
			return type;
	}
	return (size_t)event->kind < COUNT_OF(of_kind) ? of_kind[event->kind] : EVENT_USER_DEFINED;
}

/* ---- In launch order: the spans that no phase holds ---- */

static bool is_phase(enum event_type type)
{
	return type == EVENT_DATALOADER || (type >= EVENT_FORWARD && type <= EVENT_OPTIMIZATION);
}

void event_types_leave(struct measure *measure, const struct trace_event *event, const struct frame *frame)
{
	enum event_type type = event_type_of(event);
	if (!frame->selected || !(is_phase(type) || type == EVENT_PROFILE_STEP))
		return;
	for (const struct trace_event *outer = event->parent; outer; outer = outer->parent)
		if (is_phase(event_type_of(outer)))
			return;
	struct analysis_event_type *sums = &measure->analysis->event_types[type];
	sums->outermost++;
	stat_add(&sums->host_ns, event_ns(event), sums->outermost);
	stat_add(&sums->kernel_ns, frame->sample.total.kernel_ns, sums->outermost);
	sums->device_ns += frame->sample.total.device_ns;
}

/* ---- By time: unions ---- */

static void cover(struct measure *measure, enum event_type type, enum event_union which,
                  const struct trace_event *event)
{
	int64_t *until_ns = &measure->type_until_ns[type][which];
	int64_t from_ns = MAX(event->begin_ns, *until_ns);
	if (event->end_ns <= from_ns)
		return;
	measure->analysis->event_types[type].union_ns[which] += (double)(event->end_ns - from_ns);
	*until_ns = event->end_ns;
}

static void add(struct measure *measure, enum event_type type, const struct trace_event *event)
{
	enum analysis_place place = event->type == TRACE_EVENT_ACTIVITY ? PLACE_DEVICE : PLACE_HOST;
	measure->analysis->event_types[type].calls[place]++;
	cover(measure, type, place == PLACE_HOST ? UNION_HOST : UNION_DEVICE, event);
	cover(measure, type, UNION_ANYWHERE, event);
	cover(measure, type, UNION_WITH_COMPUTATION, event);
}

/* Paddle knows its communicating operators by name. */
static bool is_communicating_operator(const struct trace_event *event)
{
	AUTO_FREE char *name = xmemdup(event->text.data, event->text.size);
	return strcasestr(name, "allreduce") || strcasestr(name, "broadcast") || strcasestr(name, "rpc");
}

void event_types_add(struct measure *measure, const struct trace_event *event)
{
	bool of_interpreter = event->kind == TRACE_KIND_FUNCTION || event->kind == TRACE_KIND_GC;
	if (event->type > TRACE_EVENT_CALL ? !is_device_work(event) : of_interpreter)
		return;
	const struct trace_launch *launch = is_device_work(event) ? &event->activity->launch : NULL;
	int64_t at_ns = launch && launch->call_id ? launch->begin_ns : event->begin_ns;
	const struct analysis_step *step = step_at(measure->steps.items, measure->steps.count, at_ns);
	if (!event_selected(measure, step ?: &measure->outside, at_ns))
		return;
	enum event_type type = event_type_of(event);
	add(measure, type, event);
	if ((type == EVENT_KERNEL && event->kind == TRACE_KIND_COMMUNICATION) ||
	    (type == EVENT_OPERATOR && is_communicating_operator(event))) {
		add(measure, EVENT_COMMUNICATION, event);
	} else if (type == EVENT_KERNEL) {
		add(measure, EVENT_COMPUTATION, event);
		for (enum event_type other = 0; other < EVENT_COMPUTATION; other++)
			cover(measure, other, UNION_WITH_COMPUTATION, event);
	}
}

/* ---- The sheet ---- */

static void add_outermost(struct view *view, const struct analysis_event_type *sums)
{
	const struct {
		const char *key, *title;
		double ns;
	} cells[] = {
		{"host_total", "CPU total", sums->host_ns.total},
		{"host_max", "CPU max", sums->host_ns.max},
		{"host_min", "CPU min", sums->host_ns.min},
		{"kernel_total", "Kernel total", sums->kernel_ns.total},
		{"kernel_max", "Kernel max", sums->kernel_ns.max},
		{"kernel_min", "Kernel min", sums->kernel_ns.min},
		{"device_total", "GPU total", sums->device_ns},
	};
	view_number(view, "outermost_calls", "Outermost", UNIT_COUNT | SHOW_NEVER, sums->outermost);
	for (size_t i = 0; i < COUNT_OF(cells); i++)
		view_number(view, cells[i].key, cells[i].title, UNIT_TIME | SHOW_NEVER,
		            known_if(sums->outermost > 0, cells[i].ns));
}

void fill_event_types(struct view *view)
{
	const struct analysis_event_type *all = view->analysis->event_types;
	for (enum event_type type = 0; type < EVENT_TYPES; type++) {
		const double *ns = all[type].union_ns;
		if (all[type].calls[PLACE_HOST] + all[type].calls[PLACE_DEVICE] == 0 || !view_row(view, 0))
			continue;
		sheet_text(view->sheet, "event_type", "Type", UNIT_WORD, event_type_name(type));
		view_number(view, "host_calls", "CPU calls", UNIT_COUNT, all[type].calls[PLACE_HOST]);
		view_number(view, "host_busy", "CPU time", UNIT_TIME, ns[UNION_HOST]);
		view_number(view, "device_calls", "GPU calls", UNIT_COUNT | SHOW_IF_ANY,
		            all[type].calls[PLACE_DEVICE]);
		view_number(view, "device_busy", "GPU time", UNIT_TIME | SHOW_IF_ANY, ns[UNION_DEVICE]);
		view_number(view, "busy", "Either", UNIT_TIME | SHOW_NEVER, ns[UNION_ANYWHERE]);
		view_number(view, "overlap", "Overlap", UNIT_TIME | SHOW_IF_ANY,
		            ns[UNION_ANYWHERE] + all[EVENT_COMPUTATION].union_ns[UNION_DEVICE] -
		                    ns[UNION_WITH_COMPUTATION]);
		add_outermost(view, &all[type]);
	}
}
