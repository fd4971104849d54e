/* Chooses the steps that the report's timeline shows, and gathers their events. A scene that has too many
 * keeps the longest, and so keeps every parent of what it shows. */
#include <inttypes.h>

#include "json.h"
#include "report.h"
#include "text.h"

enum {
	MAX_SCENES = 2,
	MAX_PROCESSES = 8, /* in a scene */
	MAX_SLICES = 60000,
	MAX_NAME_BYTES = 500,
	PAST_THE_SCENES = 1,
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct slice {
	const struct trace_process *process;
	const struct trace_lane *lane;
	const char *kind;
	int64_t begin_ns, duration_ns, step;
	uint32_t name, launcher, track, depth;
	enum trace_span_state state;
};

struct choice {
	const struct analysis_process *process;
	const struct analysis_step *step; /* NULL for the whole recording */
};

struct scene {
	const char *name;
	struct choice choice;
	int64_t begin_ns, end_ns;
	ARRAY(const struct trace_process *) processes;
	size_t omitted_processes;
	ARRAY(struct slice) slices;
	size_t omitted_slices;
	int64_t longest_omitted_ns;
};

struct timeline {
	const struct analysis *analysis;
	struct scene scenes[MAX_SCENES];
	size_t count;
	const struct trace_process *walked;
};

/* ---- Choosing ---- */

static int compare_choices(const void *left, const void *right)
{
	const struct choice *a = left, *b = right;
	return ORDER(a->step->values[STEP_DURATION], b->step->values[STEP_DURATION])
	               ?: ORDER(a->step->begin_ns, b->step->begin_ns);
}

static void add_scene(struct timeline *timeline, const char *name, struct choice choice)
{
	const struct analysis_step *step = choice.step;
	const struct trace *trace = timeline->analysis->trace;
	timeline->scenes[timeline->count++] = (struct scene){
		.name = name,
		.choice = choice,
		.begin_ns = step ? MIN(step->begin_ns, step->host_begin_ns) : trace->begin_ns,
		.end_ns = step ? MAX(step->end_ns, step->host_end_ns) : trace->end_ns,
	};
}

/* The typical step is the median of the whole ones. The slowest may be unfinished, as in a hang. */
static void choose_scenes(struct timeline *timeline)
{
	ARRAY(struct choice) whole = {0};
	struct choice slowest = {0};
	ARRAY_EACH (process, &timeline->analysis->processes) {
		ARRAY_EACH (step, &(*process)->steps) {
			struct choice choice = {*process, step};
			if (step->counted)
				*ARRAY_PUSH(&whole) = choice;
			if (!slowest.step || compare_choices(&choice, &slowest) > 0)
				slowest = choice;
		}
	}
	if (whole.count) {
		qsort(whole.items, whole.count, sizeof *whole.items, compare_choices);
		add_scene(timeline, "typical", whole.items[(whole.count - 1) / 2]);
	}
	if (!whole.count || slowest.step != timeline->scenes[0].choice.step)
		add_scene(timeline, slowest.step ? "slowest" : "recording", slowest);
	free(whole.items);
}

/* NULL if the analysis left it out. Its source is the same process in the last window. */
static const struct analysis_process *analysed(const struct analysis *analysis,
                                               const struct trace_process *process)
{
	ARRAY_EACH (each, &analysis->processes) {
		const struct trace_process *source = (*each)->source;
		if (source->pid == process->pid && source->rank == process->rank &&
		    strcmp(source->host, process->host) == 0)
			return *each;
	}
	return NULL;
}

static bool is_at_fault(const struct findings *findings, int64_t rank)
{
	ARRAY_EACH (finding, &findings->list)
		for (size_t i = 0; i < MIN(finding->ranks.count, MAX_PROCESSES / 2); i++)
			if (finding->ranks.items[i] == rank)
				return true;
	return false;
}

enum priority {
	HAS_THE_STEP,
	AT_FAULT,
	TRAINS,
	HELPS,
	LEFT_OUT,
};

static enum priority priority_of(const struct analysis *analysis, const struct findings *findings,
                                 const struct scene *scene, const struct trace_process *source)
{
	if (scene->choice.step && scene->choice.step->source == source)
		return HAS_THE_STEP;
	bool overlaps = source->begin_ns <= scene->end_ns && source->end_ns >= scene->begin_ns;
	const struct analysis_process *process = overlaps ? analysed(analysis, source) : NULL;
	if (!process)
		return LEFT_OUT;
	return process->helper ? HELPS : is_at_fault(findings, source->rank) ? AT_FAULT : TRAINS;
}

static void choose_processes(const struct analysis *analysis, const struct findings *findings,
                             struct scene *scene)
{
	for (enum priority priority = 0; priority < LEFT_OUT; priority++) {
		ARRAY_EACH (source, &analysis->trace->processes) {
			if (priority_of(analysis, findings, scene, *source) != priority)
				continue;
			if (scene->processes.count < MAX_PROCESSES)
				*ARRAY_PUSH(&scene->processes) = *source;
			else
				scene->omitted_processes++;
		}
	}
}

/* ---- Gathering ---- */

static bool shows(const struct scene *scene, const struct trace_process *process)
{
	ARRAY_EACH (shown, &scene->processes)
		if (*shown == process)
			return true;
	return false;
}

static int compare_lengths(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;
	return ORDER(b->duration_ns, a->duration_ns) ?: ORDER(a->depth, b->depth);
}

static void keep_longest(struct scene *scene)
{
	if (scene->slices.count <= MAX_SLICES)
		return;
	qsort(scene->slices.items, scene->slices.count, sizeof(struct slice), compare_lengths);
	scene->longest_omitted_ns = scene->slices.items[MAX_SLICES].duration_ns;
	scene->omitted_slices += scene->slices.count - MAX_SLICES;
	scene->slices.count = MAX_SLICES;
}

/* NULL for what is not drawn. */
static const char *kind_of(const struct trace_event *event)
{
	static const char *const activities[] = {"kernel", "memcpy", "memset", "sync"};
	switch (event->type) {
	case TRACE_EVENT_SPAN:
		return trace_kind_name(event->kind);
	case TRACE_EVENT_STEP:
		return "step";
	case TRACE_EVENT_CALL:
		return "call";
	case TRACE_EVENT_ACTIVITY:
		if (event->kind == TRACE_KIND_COMMUNICATION)
			return "communication";
		return event->activity->type < COUNT_OF(activities) ? activities[event->activity->type]
		                                                    : NULL;
	default:
		return NULL;
	}
}

static void add_slice(struct scene *scene, const struct trace_process *process,
                      const struct trace_event *event, const char *kind)
{
	int64_t duration_ns = event->end_ns - event->begin_ns;
	if (scene->omitted_slices && duration_ns <= scene->longest_omitted_ns) {
		scene->omitted_slices++;
		return;
	}
	*ARRAY_PUSH(&scene->slices) = (struct slice){
		.process = process,
		.lane = event->lane,
		.kind = kind,
		.begin_ns = event->begin_ns - scene->begin_ns,
		.duration_ns = duration_ns,
		.step = event->type == TRACE_EVENT_STEP ? event->step : TRACE_NO_STEP,
		.name = event->name,
		.launcher = event->type == TRACE_EVENT_ACTIVITY ? event->activity->launch.operator_name : 0,
		.track = event->track,
		.depth = event->depth,
		.state = event->state,
	};
	if (scene->slices.count / 2 == MAX_SLICES)
		keep_longest(scene);
}

static int visit(void *context, const struct trace_event *event)
{
	struct timeline *timeline = context;
	const char *kind = kind_of(event);
	int result = PAST_THE_SCENES;
	for (struct scene *scene = timeline->scenes; scene < timeline->scenes + timeline->count; scene++) {
		if (event->begin_ns >= scene->end_ns || !shows(scene, timeline->walked))
			continue;
		result = 0;
		if (kind && (event->end_ns > scene->begin_ns || event->begin_ns == scene->begin_ns))
			add_slice(scene, timeline->walked, event, kind);
	}
	return result;
}

static int gather(struct timeline *timeline, struct error *err)
{
	struct trace *trace = timeline->analysis->trace;
	struct trace_visitor visitor = {.order = TRACE_BY_TIME, .context = timeline, .event = visit};
	int result = 0;
	/* From the last, which an earlier walk has left sorted. */
	for (size_t i = trace->processes.count; i-- > 0 && result >= 0;) {
		timeline->walked = trace->processes.items[i];
		if (shows(&timeline->scenes[0], timeline->walked) ||
		    shows(&timeline->scenes[1], timeline->walked))
			result = trace_walk_process(trace, timeline->walked, &visitor, err);
	}
	return MIN(result, 0);
}

/* ---- Writing ---- */

/* Threads, then streams, in an order that is alike on all ranks. */
static int compare_lanes(const struct trace_lane *a, const struct trace_lane *b)
{
	if (a->is_stream != b->is_stream)
		return ORDER(a->is_stream, b->is_stream);
	int order = a->is_stream ? ORDER(a->device, b->device) ?: ORDER(a->stream, b->stream)
	                         : ORDER(a->tid, b->tid);
	return order ?: ORDER(a->index, b->index);
}

static int compare_places(const void *left, const void *right)
{
	const struct slice *a = left, *b = right;
	int order = ORDER(a->process->index, b->process->index) ?: compare_lanes(a->lane, b->lane);
	return order ?: ORDER(a->track, b->track) ?: ORDER(a->depth, b->depth) ?: ORDER(a->begin_ns, b->begin_ns);
}

static void add_text(struct buffer *json, const char *before, char *owned)
{
	buffer_add_text(json, before);
	json_string(json, owned, strlen(owned));
	free(owned);
}

static char *lane_label(const struct trace_lane *lane)
{
	if (!lane->is_stream)
		return *lane->name ? xstrdup(lane->name) : xasprintf("thread %" PRId64, lane->tid);
	if (lane->stream == TRACE_NO_STREAM)
		return xasprintf("GPU %" PRIu32, lane->device);
	return xasprintf("GPU %" PRIu32 " stream %" PRIu32, lane->device, lane->stream);
}

static uint32_t intern_name(struct intern_table *texts, const struct trace *trace, uint32_t name)
{
	struct trace_bytes text = trace_name(trace, name);
	if (text.size <= MAX_NAME_BYTES)
		return intern(texts, text.data, text.size);
	AUTO_BUFFER struct buffer cut = {0};
	buffer_add(&cut, text.data, utf8_prefix(text.data, text.size, MAX_NAME_BYTES));
	buffer_add_text(&cut, "...");
	return intern(texts, cut.data, cut.size);
}

/* [begin, duration, name, kind, enum trace_span_state, launching operator], with numbers for texts. */
static void write_slice(const struct trace *trace, const struct slice *slice, struct intern_table *texts,
                        struct buffer *json)
{
	AUTO_FREE char *step = slice->step == TRACE_NO_STEP ? NULL : xasprintf("Step %" PRId64, slice->step);
	uint32_t name = step ? intern(texts, step, strlen(step)) : intern_name(texts, trace, slice->name);
	uint32_t kind = intern(texts, slice->kind, strlen(slice->kind));
	buffer_printf(json, "[%" PRId64 ",%" PRId64 ",%" PRIu32 ",%" PRIu32 ",%d,%" PRIu32 "]",
	              slice->begin_ns, slice->duration_ns, name, kind, slice->state,
	              intern_name(texts, trace, slice->launcher));
}

/* A lane has a row for each track and depth, and a row has its slices by time. */
static void write_lanes(const struct analysis *analysis, const struct scene *scene,
                        struct intern_table *texts, struct buffer *json)
{
	const struct slice *last = NULL;
	ARRAY_EACH (slice, &scene->slices) {
		bool same_lane = last && last->lane == slice->lane;
		if (!same_lane) {
			const struct analysis_process *process = analysed(analysis, slice->process);
			add_text(json, last ? "]}]},{\"process\":" : "{\"process\":",
			         analysis_process_label(process ?: scene->choice.process));
			add_text(json, ",\"name\":", lane_label(slice->lane));
		}
		if (same_lane && last->track == slice->track && last->depth == slice->depth)
			buffer_add_byte(json, ',');
		else
			buffer_printf(json, "%s{\"depth\":%" PRIu32 ",\"slices\":[",
			              same_lane ? "]}," : ",\"rows\":[", slice->depth);
		write_slice(analysis->trace, slice, texts, json);
		last = slice;
	}
	buffer_add_text(json, last ? "]}]}" : "");
}

static void write_scene(const struct analysis *analysis, struct scene *scene, struct buffer *json)
{
	keep_longest(scene);
	if (scene->slices.count)
		qsort(scene->slices.items, scene->slices.count, sizeof(struct slice), compare_places);
	buffer_printf(json,
	              "{\"name\":\"%s\",\"length_ns\":%" PRId64
	              ",\"omitted_processes\":%zu,\"omitted_events\":%zu,\"longest_omitted_ns\":%" PRId64,
	              scene->name, scene->end_ns - scene->begin_ns, scene->omitted_processes,
	              scene->omitted_slices, scene->longest_omitted_ns);
	const struct analysis_step *step = scene->choice.step;
	if (step) {
		buffer_printf(json, ",\"step\":%" PRId64 ",\"step_ns\":%.0f", step->number,
		              step->values[STEP_DURATION]);
		add_text(json, ",\"process\":", analysis_process_label(scene->choice.process));
	}
	struct intern_table texts = {0};
	buffer_add_text(json, ",\"lanes\":[");
	write_lanes(analysis, scene, &texts, json);
	buffer_add_text(json, "],\"texts\":[");
	ARRAY_EACH (text, &texts.keys) {
		buffer_add_text(json, text == texts.keys.items ? "" : ",");
		json_string(json, text->data, text->size);
	}
	buffer_add_text(json, "]}");
	intern_done(&texts);
}

int report_timeline(const struct analysis *analysis, const struct findings *findings, struct buffer *json,
                    struct error *err)
{
	struct timeline timeline = {.analysis = analysis};
	choose_scenes(&timeline);
	for (size_t i = 0; i < timeline.count; i++)
		choose_processes(analysis, findings, &timeline.scenes[i]);
	int result = gather(&timeline, err);
	for (size_t i = 0; i < timeline.count; i++) {
		buffer_add_byte(json, i ? ',' : '[');
		write_scene(analysis, &timeline.scenes[i], json);
		free(timeline.scenes[i].slices.items);
		free(timeline.scenes[i].processes.items);
	}
	buffer_add_byte(json, ']');
	return result;
}
