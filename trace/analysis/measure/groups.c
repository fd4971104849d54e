/* Sums spans, calls and device work by name. Costs climb to each event's ancestors as they are left. */
#include "annotations.h"
#include "marks.h"
#include "pass.h"
#include "shapes.h"
#include "trace_args.h"

/* Past these, new shapes and stacks share one row, as they might never repeat. */
enum {
	MAX_GROUPS = 60000,
	MAX_TEXT_BYTES = 16 << 20,
};

static inline void cost_add(struct analysis_cost *restrict sum, const struct analysis_cost *restrict cost,
                            double sign)
{
	sum->device_ns += sign * cost->device_ns;
	sum->kernel_ns += sign * cost->kernel_ns;
	sum->tensor_core_ns += sign * cost->tensor_core_ns;
	sum->flops += sign * cost->flops;
	sum->operators += sign * cost->operators;
	for (int place = 0; place < PLACE_COUNT; place++) {
		sum->memory[place].allocated_bytes += sign * cost->memory[place].allocated_bytes;
		sum->memory[place].freed_bytes += sign * cost->memory[place].freed_bytes;
		sum->memory[place].allocations += sign * cost->memory[place].allocations;
		sum->memory[place].frees += sign * cost->memory[place].frees;
	}
}

static bool is_profds_own(const struct trace_event *event)
{
	return is_hook_span(event) || (event->type == TRACE_EVENT_SPAN && mark_of(event) != MARK_NONE);
}

static enum family family_of(const struct measure *measure, const struct trace_event *event)
{
	if (measure->analysis->options.torch_rules && is_profds_own(event))
		return FAMILY_OWN;
	if (event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_FUNCTION)
		return FAMILY_FUNCTION;
	return event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_MODULE ? FAMILY_MODULE
	                                                                           : FAMILY_PLAIN;
}

static bool is_operator(const struct trace_event *event)
{
	return event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_OPERATOR;
}

/* PyTorch counts a range that is open when it stops. It never sees one that was open when it started. */
static bool counts_as_call(const struct measure *measure, const struct trace_event *event)
{
	if (event->state == TRACE_WHOLE)
		return true;
	bool began_before = event->type == TRACE_EVENT_SPAN && event->begin_ns <= measure->source->begin_ns;
	return measure->analysis->options.torch_rules && !began_before;
}

static struct frame *outer_frame(const struct measure *measure, const struct frame *frame, enum family family)
{
	return frame->outer[family] == NO_SLOT ? NULL : &measure->frames.items[frame->outer[family]];
}

static struct analysis_group *group_at(const struct measure *measure, uint32_t group)
{
	return &measure->analysis->groups.items[group];
}

/* ---- Finding an event's group ---- */

static uint32_t intern_text(struct measure *measure)
{
	struct intern_table *texts = &measure->analysis->texts;
	uint32_t number;
	if (intern_find(texts, buffer_text(&measure->text), measure->text.size, &number))
		return number;
	if (texts->held_bytes > MAX_TEXT_BYTES || measure->analysis->groups.count >= MAX_GROUPS)
		return intern(texts, "(too many)", strlen("(too many)"));
	return intern(texts, measure->text.data, measure->text.size);
}

/* Innermost first, joined by ';'. Old traces have that as an argument. */
static void stack_text(const struct trace_event *event, uint32_t depth, struct buffer *out)
{
	struct trace_bytes given = trace_arg_text(event->args, "Call stack");
	for (size_t i = 0; i < given.size && !(given.data[i] == ';' && --depth == 0); i++)
		buffer_add_byte(out, given.data[i]);
	for (event = event->parent; event && depth && !given.size; event = event->parent) {
		if (event->type != TRACE_EVENT_SPAN ||
		    (event->kind != TRACE_KIND_FUNCTION && event->kind != TRACE_KIND_MODULE))
			continue;
		buffer_add_text(out, out->size ? ";" : "");
		buffer_add(out, event->text.data, event->text.size);
		depth--;
	}
}

static struct group_key key_of(const struct measure *measure, const struct trace_event *event)
{
	const struct analysis_options *options = &measure->analysis->options;
	bool is_work = event->type == TRACE_EVENT_ACTIVITY;
	const struct trace_event *on_thread = is_work ? event->parent : event;
	return (struct group_key){
		.process = options->by_process || options->by_thread ? measure->process : NULL,
		.tid = options->by_thread && on_thread ? on_thread->lane->tid : 0,
		.name = event->name,
		.parent = NO_GROUP,
		.type = event->type,
		.kind = is_work ? event->activity->type : event->kind,
		.communicates = event->kind == TRACE_KIND_COMMUNICATION,
		.event_type = options->by_event_type && event->type != TRACE_EVENT_MEMORY
	                              ? event_type_of(event)
	                              : 0,
	};
}

static uint32_t find_group(struct measure *measure, const struct group_key *key)
{
	/* Most names have one group, which saves hashing the key. */
	uint32_t *group = ARRAY_AT(&measure->last_group_of_name, key->name);
	size_t count = measure->analysis->groups.count;
	if (*group < count && memcmp(&group_at(measure, *group)->key, key, sizeof *key) == 0)
		return *group;
	*group = intern(&measure->group_keys, key, sizeof *key);
	if (*group == count)
		ARRAY_PUSH(&measure->analysis->groups)->key = *key;
	return *group;
}

static uint32_t find_span_group(struct measure *measure, const struct trace_event *event,
                                const struct frame *frame)
{
	struct analysis *analysis = measure->analysis;
	struct group_key key = key_of(measure, event);
	enum family family = family_of(measure, event);
	if (family == FAMILY_MODULE && frame->outer[family] != NO_SLOT)
		key.parent = outer_frame(measure, frame, family)->call_sums.group;
	analysis->has_stacks |= family == FAMILY_FUNCTION;
	if (event->args.size && is_operator(event) && !analysis->has_shapes)
		analysis->has_shapes = trace_arg_packed(event->args, "Input Dims").size != 0;
	if (analysis->options.by_shape && family == FAMILY_PLAIN) {
		measure->text.size = 0;
		shapes_text(event->args, &measure->unpacked, &measure->text);
		key.shapes = intern_text(measure);
	}
	if (analysis->options.stack_depth && is_operator(event)) {
		measure->text.size = 0;
		stack_text(event, analysis->options.stack_depth, &measure->text);
		key.stack = intern_text(measure);
		analysis->has_stacks |= key.stack != 0;
	}
	return find_group(measure, &key);
}

/* The group of an event among those that `holder` holds, if that is a whole operator; otherwise NO_GROUP. */
static uint32_t find_detail(struct measure *measure, const struct trace_event *event,
                            const struct frame *holder)
{
	if (!measure->analysis->options.details || !holder || !holder->holds_details)
		return NO_GROUP;
	struct group_key key = key_of(measure, event);
	key.parent = holder->call_sums.group;
	key.detail = true;
	return find_group(measure, &key);
}

/* ---- Spans, steps and calls ---- */

/* For an event that no plain span holds. */
static uint32_t loose_step_around(const struct measure *measure, const struct trace_event *event)
{
	const struct loose_step *step = &measure->loose_step;
	return step->lane == event->lane && event->end_ns <= step->end_ns ? step->group : NO_GROUP;
}

static void follow_loose_steps(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	bool is_step = event->type == TRACE_EVENT_STEP;
	bool is_outermost = !is_step && family_of(measure, event) == FAMILY_PLAIN &&
	                    frame->outer[FAMILY_PLAIN] == NO_SLOT;
	frame->loose_step = is_outermost ? loose_step_around(measure, event) : NO_GROUP;
	if (is_step && event->track && frame->selected && counts_as_call(measure, event))
		measure->loose_step = (struct loose_step){event->lane, event->end_ns, frame->call_sums.group};
}

static double flops_of(struct measure *measure, const struct trace_event *span)
{
	if (!span->pattern)
		return span->args.size ? shapes_flops(span, &measure->unpacked) : 0;
	struct known_flops *known = ARRAY_AT(&measure->flops_by_pattern, span->pattern);
	if (!known->is_known)
		*known = (struct known_flops){true, shapes_flops(span, &measure->unpacked)};
	return known->flops;
}

static void groups_enter(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	const struct frame *parent = frame_of(measure, event->parent);
	for (int family = 0; family < FAMILY_COUNT; family++)
		frame->outer[family] = parent ? parent->outer[family] : NO_SLOT;
	if (parent)
		frame->outer[family_of(measure, event->parent)] = event->parent->slot;
	struct call_sums *call_sums = &frame->call_sums;
	call_sums->group = find_span_group(measure, event, frame);
	call_sums->host_ns = event_ns(event);
	if (is_operator(event)) {
		call_sums->total.operators = 1;
		call_sums->total.flops = flops_of(measure, event);
		call_sums->tensor_core_eligible = event_traits(measure, event) & TRAIT_ELIGIBLE;
		frame->holds_details = frame->selected && event->state == TRACE_WHOLE;
	}

	struct frame *outer = outer_frame(measure, frame, family_of(measure, event));
	struct analysis_group *group = group_at(measure, call_sums->group);
	follow_loose_steps(measure, event, frame);
	uint32_t holder = outer ? outer->call_sums.group : frame->loose_step;
	if (!group->entered && holder != NO_GROUP)
		group->first_holder = group_at(measure, holder)->key.name;
	group->entered = true;
	if (outer && !(event->track && event->kind == TRACE_KIND_COMMUNICATION)) {
		outer->children++;
		outer->call_sums.nested_host_ns += call_sums->host_ns;
	}
}

static struct analysis_group *add_sample(struct measure *measure, uint32_t number,
                                         const struct call_sums *call_sums)
{
	struct analysis_group *group = group_at(measure, number);
	group->calls++;
	stat_add(&group->host_ns, call_sums->host_ns, group->calls);
	stat_add(&group->device_ns, call_sums->total.device_ns, group->calls);
	group->self_host_ns += MAX(call_sums->host_ns - call_sums->nested_host_ns, 0);
	cost_add(&group->total, &call_sums->total, 1);
	cost_add(&group->self, &call_sums->total, 1);
	cost_add(&group->self, &call_sums->nested, -1);
	group->tensor_core_eligible |= call_sums->tensor_core_eligible;
	return group;
}

static void add_call(struct measure *measure, const struct call_sums *call_sums, uint32_t detail)
{
	add_sample(measure, call_sums->group, call_sums);
	if (detail != NO_GROUP)
		add_sample(measure, detail, call_sums);
}

/* An operator that only hands on to another of its name is one call, as in PyTorch's tables. */
static void settle_namesake(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	struct call_sums *call_sums = &frame->call_sums, *inner = frame->namesake;
	if (frame->children == 1) {
		call_sums->total.flops -= inner->total.flops - inner->nested.flops;
		call_sums->total.operators--;
		call_sums->nested_host_ns = inner->nested_host_ns;
		call_sums->nested = inner->nested;
	} else {
		add_call(measure, inner, find_detail(measure, event, frame));
	}
	free(inner);
	frame->namesake = NULL;
}

static bool is_namesake(const struct measure *measure, const struct trace_event *event,
                        const struct frame *outer)
{
	if (!outer || !outer->holds_details || outer->children != 1 || outer->namesake || !is_operator(event))
		return false;
	return event->name != TRACE_NAME_EXCESS &&
	       group_at(measure, outer->call_sums.group)->key.name == event->name;
}

static void groups_leave(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	struct call_sums *call_sums = &frame->call_sums;
	if (frame->namesake)
		settle_namesake(measure, event, frame);
	call_sums->tensor_core_eligible |= call_sums->total.tensor_core_ns > 0;
	enum family family = family_of(measure, event);
	struct frame *parent = frame_of(measure, event->parent), *outer = outer_frame(measure, frame, family);
	if (parent) {
		cost_add(&parent->call_sums.total, &call_sums->total, 1);
		parent->call_sums.tensor_core_eligible |= call_sums->tensor_core_eligible;
	}
	/* What a call launches is its operator's own doing. */
	if (outer && event->type != TRACE_EVENT_CALL)
		cost_add(&outer->call_sums.nested, &call_sums->total, 1);
	if (frame->loose_step != NO_GROUP) {
		group_at(measure, frame->loose_step)->self_host_ns -= call_sums->host_ns;
		cost_add(&group_at(measure, frame->loose_step)->total, &call_sums->total, 1);
	}
	if (!frame->selected || family == FAMILY_OWN)
		return;
	if (!counts_as_call(measure, event))
		group_at(measure, call_sums->group)->partial++;
	else if (is_namesake(measure, event, outer))
		outer->namesake = xmemdup(call_sums, sizeof *call_sums);
	else
		add_call(measure, call_sums, find_detail(measure, event, outer));
}

/* ---- Device work and memory ---- */

static void add_work(struct measure *measure, uint32_t number, const struct call_sums *call_sums,
                     const struct trace_event *work)
{
	struct analysis_group *group = add_sample(measure, number, call_sums);
	const struct trace_activity *activity = work->activity;
	double ns = event_ns(work);
	group->bytes += (double)activity->bytes;
	if (activity->blocks_per_sm >= 0) {
		group->blocks_per_sm_sum += activity->blocks_per_sm * ns;
		group->blocks_per_sm_ns += ns;
	}
	if (activity->occupancy_percent >= 0) {
		group->occupancy_sum += activity->occupancy_percent * ns;
		group->occupancy_ns += ns;
	}
	if (work->parent) {
		group->launches++;
		group->launch_ns += event_ns(work->parent) / MAX(work->parent->call.activities, 1);
		stat_add(&group->delay_ns, launch_delay_ns(work), group->launches);
	}
}

static void groups_add_work(struct measure *measure, const struct trace_event *work, bool selected)
{
	struct call_sums call_sums = {.total.device_ns = event_ns(work)};
	if (work->activity->type == TRACE_ACTIVITY_KERNEL) {
		call_sums.tensor_core_eligible = event_traits(measure, work) & TRAIT_TENSOR_CORE;
		call_sums.total.kernel_ns = event_ns(work);
		call_sums.total.tensor_core_ns = call_sums.tensor_core_eligible ? event_ns(work) : 0;
	}
	struct frame *call = frame_of(measure, work->parent);
	if (call)
		cost_add(&call->call_sums.total, &call_sums.total, 1);
	if (!selected)
		return;
	struct group_key key = key_of(measure, work);
	add_work(measure, find_group(measure, &key), &call_sums, work);
	uint32_t detail = find_detail(measure, work, call ? outer_frame(measure, call, FAMILY_PLAIN) : NULL);
	if (detail != NO_GROUP)
		add_work(measure, detail, &call_sums, work);
}

static void groups_add_memory(struct measure *measure, const struct trace_event *event, bool selected)
{
	struct call_sums call_sums = {0};
	double bytes = (double)event->memory.bytes;
	call_sums.total.memory[event->memory.device < 0 ? PLACE_HOST : PLACE_DEVICE] =
		(struct memory_use){MAX(bytes, 0), MAX(-bytes, 0), bytes > 0, bytes < 0};
	struct frame *parent = frame_of(measure, event->parent);
	if (parent)
		cost_add(&parent->call_sums.total, &call_sums.total, 1);
	bool has_owner = parent && (family_of(measure, event->parent) == FAMILY_PLAIN ||
	                            parent->outer[FAMILY_PLAIN] != NO_SLOT);
	uint32_t step = has_owner ? NO_GROUP : loose_step_around(measure, event);
	if (step != NO_GROUP) {
		cost_add(&group_at(measure, step)->total, &call_sums.total, 1);
		cost_add(&group_at(measure, step)->self, &call_sums.total, 1);
	} else if (selected && !has_owner) {
		struct group_key key = key_of(measure, event);
		add_sample(measure, find_group(measure, &key), &call_sums);
	}
}

static bool is_wanted(const struct analysis_options *options)
{
	return !options->without_groups;
}

static void forget_patterns(struct measure *measure)
{
	measure->flops_by_pattern.count = 0;
}

const struct pass groups_pass = {
	.is_wanted = is_wanted,
	.begin_launch_order = forget_patterns,
	.enter = groups_enter,
	.leave = groups_leave,
	.work = groups_add_work,
	.memory = groups_add_memory,
};
