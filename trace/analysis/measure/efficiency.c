/* Gives each stretch of computation to one operator, and counts that operator's work.
 *
 * Operators nest, and the inner ones know best: they have the type that autocast chose, the shard of a
 * distributed tensor, and the backend. So time climbs from a kernel until it meets an operator with a
 * formula, and an operator is not counted if one within it has done its work for it. */
#include "efficiency_device.h"
#include "efficiency_rows.h"
#include "operator_uses.h"
#include "pass.h"
#include "text.h"
#include "trace_args.h"
#include "units.h"

/* An operator may call lower ones, as a product copies its bias, and still do its own work. */
enum level {
	LEVEL_NONE,
	LEVEL_COPY,
	LEVEL_ELEMENTS,
	LEVEL_MATRIX,
};

/* What is known of a span or call that has been entered and not yet left. */
struct open_call {
	const struct work_formula *formula;
	bool is_steady;
	bool is_within_formula; /* an operator around it may take its time */
	bool uses_tensor_cores;
	enum level counted_level; /* the highest among its descendants that were counted */
	uint32_t kernel;          /* the name of one whose time it holds, or TRACE_NAME_NONE */
	double loose_ns;          /* its own time and its descendants', as far as no row has it yet */
	double calling_ns;        /* the part of that in which the host only passed calls on */
	double nested_host_ns;    /* in the operators within it */
	const struct trace_frame *stack;
};

struct known_formula {
	bool is_known;
	const struct work_formula *formula;
};

/* What the arguments of an operator say. */
struct reading {
	bool is_known, tells_work;
	uint32_t kernel; /* whose name it was read with */
	uint32_t shapes; /* 0 until a row needs them */
	struct operator_work work;
};

struct efficiency_walk {
	struct row_finder rows;
	struct intern_table jobs, processes;
	ARRAY(struct known_formula) formulas; /* by name */
	ARRAY(struct open_call) open;         /* by slot */
	ARRAY(struct reading) readings;       /* by pattern; the first is of the last span with none */
	struct process_efficiency *process;
	bool has_seen_kernel;
};

static bool is_wanted(const struct analysis_options *options)
{
	return options->efficiency;
}

static uint32_t job_of(struct efficiency_walk *walk, const struct trace_process *source)
{
	AUTO_BUFFER struct buffer key = {0};
	trace_pack_launch(&key, source);
	return intern(&walk->jobs, buffer_text(&key), key.size);
}

static void begin(struct measure *measure)
{
	struct analysis *analysis = measure->analysis;
	if (!measure->efficiency) {
		measure->efficiency = xcalloc(1, sizeof *measure->efficiency);
		analysis->efficiency = xcalloc(1, sizeof *analysis->efficiency);
	}
	struct efficiency_walk *walk = measure->efficiency;
	uintptr_t key = (uintptr_t)measure->process;
	walk->process =
		ARRAY_AT(&analysis->efficiency->processes, intern(&walk->processes, &key, sizeof key));
	walk->has_seen_kernel = false;
	walk->readings.count = 0;
	if (walk->process->process)
		return; /* from an earlier window */
	walk->process->process = measure->process;
	walk->process->job = job_of(walk, measure->source);
	efficiency_assume_cpu(walk->process, measure->source);
}

static struct open_call *open_call_of(const struct measure *measure, const struct trace_event *event)
{
	return event ? &measure->efficiency->open.items[event->slot] : NULL;
}

static bool is_operator(const struct trace_event *event)
{
	return event->type == TRACE_EVENT_SPAN && event->kind == TRACE_KIND_OPERATOR;
}

static bool is_steady(const struct measure *measure)
{
	return measure->has_counted ? step_steady_count(measure->step) != 0
	                            : measure->process->steps.count == 0;
}

/* ---- Booking ---- */

static struct efficiency_row *book(struct measure *measure, struct efficiency_key key,
                                   const struct work_sums *sums, bool steady)
{
	struct efficiency_walk *walk = measure->efficiency;
	key.job = walk->process->job;
	key.process = measure->analysis->options.by_process ? measure->process : NULL;
	struct efficiency_row *row = row_finder_find(&walk->rows, measure->analysis->efficiency, key);
	work_sums_add(&row->all, sums);
	if (steady) {
		work_sums_add(&row->steady, sums);
		walk->process->steady.work_ns += sums->ns;
	}
	return row;
}

static void book_uncounted(struct measure *measure, uint32_t name, double ns, bool steady)
{
	struct efficiency_key key = {.name = name, .kind = FORMULA_NONE, .precision = PRECISIONS};
	book(measure, key, &(struct work_sums){.calls = 1, .ns = ns}, steady);
}

/* The host's time says nothing of a GPU whose work the trace lacks. */
static bool lacks_device_work(const struct measure *measure)
{
	if (measure->process->has_device_work)
		return false;
	return measure->efficiency->process->device || measure->process->has_gpu_steps;
}

/* Tensor Cores round float32 to TF32. With no kernel to tell, the higher peak is taken, so that no MFU
 * flatters. */
static enum precision precision_used(const struct measure *measure, const struct open_call *call,
                                     const struct operator_work *work)
{
	const struct process_efficiency *process = measure->efficiency->process;
	if (!formula_is_matrix(work->kind))
		return work->precision;
	if (work->precision == PRECISIONS)
		return peaks_usual_precision(&process->peaks);
	if (work->precision != PRECISION_FP32 || !process->device ||
	    isnan(process->peaks.flops_per_s[PRECISION_TF32]))
		return work->precision;
	/* AMD's matrix cores multiply float32 as it is. */
	if (process->table_peaks.source && text_starts_with(process->table_peaks.source, "AMD"))
		return PRECISION_FP32;
	return call->uses_tensor_cores || lacks_device_work(measure) ? PRECISION_TF32 : PRECISION_FP32;
}

static void book_counted(struct measure *measure, const struct trace_event *span,
                         const struct open_call *call, struct reading *reading)
{
	struct efficiency_walk *walk = measure->efficiency;
	const struct operator_work *work = &reading->work;
	const struct peaks *peaks = &walk->process->peaks;
	enum precision precision = precision_used(measure, call, work);
	/* All but products are worked out in float32, whatever their tensors hold. */
	enum precision arithmetic = formula_is_matrix(work->kind) ? precision : PRECISION_FP32;
	struct work_sums sums = {
		.calls = 1,
		.flops = work->flops,
		.bytes = work->bytes,
		.ns = lacks_device_work(measure) ? NAN : call->loose_ns,
		.compute_ns = NS_PER_S * work->flops / peaks->flops_per_s[arithmetic],
		.memory_ns = NS_PER_S * work->bytes / peaks->bytes_per_s,
	};
	if (!reading->shapes)
		reading->shapes = row_finder_shapes(&walk->rows, measure->analysis, span->args);
	struct efficiency_key key = {
		.name = span->name,
		.shapes = reading->shapes,
		.kind = work->kind,
		.precision = precision,
	};
	struct efficiency_row *row = book(measure, key, &sums, call->is_steady);
	if (call->stack)
		efficiency_row_see_stack(row, call->stack);
	if (!call->is_steady)
		return;
	walk->process->steady.counted_ns += sums.ns;
	if (formula_is_matrix(work->kind))
		walk->process->steady.flops[precision] += work->flops;
}

/* ---- Spans, steps and calls ---- */

static const struct work_formula *formula_of(struct efficiency_walk *walk, const struct trace_event *span)
{
	if (span->name == TRACE_NAME_EXCESS)
		return NULL;
	struct known_formula *known = ARRAY_AT(&walk->formulas, span->name);
	if (!known->is_known)
		*known = (struct known_formula){true, work_formula_find(span->text)};
	return known->formula;
}

static double stated_amount(const struct trace_event *step, const char *key)
{
	double amount = trace_arg_double(step->args, key, 0);
	return amount > 0 && isfinite(amount) ? amount : 0;
}

static void enter(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	struct efficiency_walk *walk = measure->efficiency;
	struct open_call *call = ARRAY_AT(&walk->open, event->slot);
	const struct open_call *parent = open_call_of(measure, event->parent);
	*call = (struct open_call){
		.formula = is_operator(event) && event->args.size ? formula_of(walk, event) : NULL,
		.is_steady = is_steady(measure),
		.is_within_formula = parent && (parent->formula || parent->is_within_formula),
	};
	if (event->type == TRACE_EVENT_STEP && frame->selected && call->is_steady) {
		walk->process->steady.stated_flops += stated_amount(event, "FLOPs");
		walk->process->steady.tokens += stated_amount(event, "tokens");
	}
}

static enum level level_of(enum formula_kind kind)
{
	if (formula_is_matrix(kind))
		return LEVEL_MATRIX;
	return kind == FORMULA_COPY ? LEVEL_COPY : LEVEL_ELEMENTS;
}

static bool does_own_work(const struct measure *measure, const struct open_call *call, enum level level)
{
	if (!measure->process->has_device_work)
		return level > call->counted_level;
	/* With no work on the device it ran on the host, or was only captured into a graph. */
	if (call->loose_ns == 0)
		return false;
	/* A loss may have a kernel of its own and then take a mean. */
	return call->counted_level < LEVEL_MATRIX;
}

static struct reading *read_operator(struct measure *measure, const struct trace_event *span,
                                     const struct open_call *call)
{
	struct reading *reading = ARRAY_AT(&measure->efficiency->readings, span->pattern);
	if (span->pattern && reading->is_known && reading->kernel == call->kernel)
		return reading;
	*reading = (struct reading){.is_known = true, .kernel = call->kernel};
	const char *kernel = trace_name(measure->trace, call->kernel).data;
	reading->tells_work = operator_work_of(call->formula, span, kernel, &reading->work);
	if (!reading->tells_work)
		measure->analysis->efficiency->lacks_values |= work_lacks_values(call->formula, span);
	return reading;
}

/* Returns whether it was counted. */
static bool count_operator(struct measure *measure, const struct trace_event *span, struct open_call *call)
{
	if (span->args.size == 0 || span->state != TRACE_WHOLE || operator_repeats_parent(span))
		return false;
	struct reading *reading = read_operator(measure, span, call);
	enum level level = level_of(reading->work.kind);
	if (!reading->tells_work || !does_own_work(measure, call, level))
		return false;
	book_counted(measure, span, call, reading);
	call->counted_level = MAX(call->counted_level, level);
	return true;
}

/* On a CPU a wrapper such as aten::linear, a node of autograd or a view takes a little time, and computes
 * nothing in it. Any other operator that calls none may well compute, however short it is. */
static bool only_passes_on(const struct trace_event *span, const struct open_call *call, double own_ns)
{
	if (call->nested_host_ns > 0)
		return own_ns < TINY_OPERATOR_NS;
	return operator_leaves_elements_alone(span->text);
}

static void add_host_time(const struct trace_event *span, struct open_call *call)
{
	double own_ns = fmax(event_ns(span) - call->nested_host_ns, 0);
	call->loose_ns += own_ns;
	if (only_passes_on(span, call, own_ns))
		call->calling_ns += own_ns;
}

static void leave_operator(struct measure *measure, const struct trace_event *span, struct open_call *call,
                           bool selected)
{
	if (!measure->process->has_device_work && !lacks_device_work(measure))
		add_host_time(span, call);
	call->nested_host_ns = event_ns(span);
	if (selected && !count_operator(measure, span, call)) {
		if (call->is_within_formula)
			return;
		if (call->loose_ns > call->calling_ns)
			book_uncounted(measure, span->name, call->loose_ns - call->calling_ns,
			               call->is_steady);
	}
	call->loose_ns = call->calling_ns = 0;
	call->uses_tensor_cores = false;
	call->kernel = TRACE_NAME_NONE;
	call->stack = NULL;
}

static void leave(struct measure *measure, const struct trace_event *event, struct frame *frame)
{
	struct open_call *call = open_call_of(measure, event), *parent = open_call_of(measure, event->parent);
	if (is_operator(event))
		leave_operator(measure, event, call, frame->selected);
	if (!parent)
		return;
	parent->loose_ns += call->loose_ns;
	parent->calling_ns += call->calling_ns;
	parent->nested_host_ns += call->nested_host_ns;
	parent->uses_tensor_cores |= call->uses_tensor_cores;
	parent->counted_level = MAX(parent->counted_level, call->counted_level);
	parent->kernel = call->kernel ?: parent->kernel;
	parent->stack = call->stack ?: parent->stack;
}

/* ---- Device work and samples ---- */

/* Communication and copies over a bus have other limits than the device's. */
static bool is_computation(const struct trace_event *work)
{
	if (work->kind == TRACE_KIND_COMMUNICATION)
		return false;
	return work->activity->type != TRACE_ACTIVITY_COPY ||
	       memmem(work->text.data, work->text.size, "DtoD", strlen("DtoD"));
}

static void add_work(struct measure *measure, const struct trace_event *work, bool selected)
{
	struct efficiency_walk *walk = measure->efficiency;
	if (!selected || !is_computation(work))
		return;
	bool is_kernel = work->activity->type == TRACE_ACTIVITY_KERNEL;
	if (!walk->has_seen_kernel)
		efficiency_see_device(walk->process, measure->source, work->lane->device);
	walk->has_seen_kernel |= is_kernel;
	struct open_call *call = open_call_of(measure, work->parent);
	if (!call || !work->activity->launch.operator_id) {
		if (!work->activity->precedes_trace)
			book_uncounted(measure, work->name, event_ns(work), is_steady(measure));
		return;
	}
	call->loose_ns += event_ns(work);
	if (is_kernel) {
		call->kernel = work->name;
		call->uses_tensor_cores |= (event_traits(measure, work) & TRAIT_TENSOR_CORE) != 0;
	}
}

static void add_observation(struct measure *measure, const struct trace_event *event,
                            __attribute__((unused)) bool selected)
{
	if (event->type == TRACE_EVENT_COUNTER)
		efficiency_see_reading(measure->efficiency->process, measure->source, event);
	else if (event->type == TRACE_EVENT_SAMPLE && event->parent)
		open_call_of(measure, event->parent)->stack = event->sample.stack;
}

static void finish(struct measure *measure)
{
	struct efficiency_walk *walk = measure->efficiency;
	if (!walk)
		return;
	row_finder_done(&walk->rows);
	intern_done(&walk->jobs);
	intern_done(&walk->processes);
	free(walk->formulas.items);
	free(walk->open.items);
	free(walk->readings.items);
	free(walk);
}

const struct pass efficiency_pass = {
	.is_wanted = is_wanted,
	.begin_launch_order = begin,
	.enter = enter,
	.leave = leave,
	.work = add_work,
	.other = add_observation,
	.finish = finish,
};
