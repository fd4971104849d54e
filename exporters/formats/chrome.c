/* Chrome's JSON trace format, in the dialect that PyTorch writes: the events and the arrows between them. */
#include "chrome.h"

#include "system_plot.h"
#include "units.h"
#include "writers.h"

enum {
	MAX_QUOTED_BYTES = 8 << 20,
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

static inline int64_t json_time_ns(const struct chrome *chrome, int64_t time_ns)
{
	time_ns -= chrome->base_ns;
	return chrome->dialect ? time_ns - time_ns % chrome->dialect->grain_ns : time_ns;
}

void chrome_add_place(struct chrome *chrome, const struct chrome_track *track, int64_t time_ns)
{
	memcpy(buffer_room(chrome->out, sizeof track->text), track->text, sizeof track->text);
	chrome->out->size += track->text_bytes;
	add_microseconds(chrome->out, json_time_ns(chrome, time_ns));
}

static void add_name(struct chrome *chrome, const struct trace_event *event)
{
	if (label_is_step(event)) {
		ADD_LITERAL(chrome->out, "\"ProfilerStep#");
		json_int(chrome->out, event->step);
		buffer_add_byte(chrome->out, '"');
		return;
	}
	if (event->type == TRACE_EVENT_COUNTER) {
		AUTO_BUFFER struct buffer label = {0};
		label_counter(&label, event);
		json_string(chrome->out, buffer_text(&label), label.size);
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

static void add_flow_end(struct chrome *chrome, const char *opening, const char *name, uint64_t id,
                         const struct chrome_track *track, int64_t time_ns)
{
	chrome_open_event(chrome);
	const char *pieces[] = {opening, ",\"cat\":\"", name, "\",\"name\":\"", name, "\",\"id\":"};
	for (size_t i = 0; i < COUNT_OF(pieces); i++)
		buffer_add_text(chrome->out, pieces[i]);
	chrome_add_int(chrome->out, (int64_t)id);
	chrome_add_place(chrome, track, time_ns);
	buffer_add_byte(chrome->out, '}');
}

/* Each arrow has the id of its target: correlations repeat among processes, and in a graph launch. */
static void add_flow(struct chrome *chrome, const char *name, const struct arrow_start *from,
                     const struct trace_event *to)
{
	add_flow_end(chrome, "\"ph\":\"s\"", name, to->id, chrome_track(chrome, from->lane, from->track),
	             from->begin_ns);
	add_flow_end(chrome, "\"ph\":\"f\",\"bp\":\"e\"", name, to->id,
	             chrome_track(chrome, to->lane->index, to->track), to->begin_ns);
}

static int write_event(void *context, const struct trace_event *event)
{
	struct chrome *chrome = context;
	const struct chrome_track *track = chrome_track(chrome, event->lane->index, event->track);
	const struct category *category = chrome->category ?: category_of(event);
	chrome_open_event(chrome);
	buffer_add(chrome->out, category->opening.data, category->opening.size);
	add_name(chrome, event);
	chrome_add_place(chrome, track, event->begin_ns);
	if (category->lasts) {
		ADD_LITERAL(chrome->out, ",\"dur\":");
		add_microseconds(chrome->out,
		                 json_time_ns(chrome, event->end_ns) - json_time_ns(chrome, event->begin_ns));
	}
	ADD_LITERAL(chrome->out, ",\"args\":");
	chrome_args_write(&chrome->args, event);
	buffer_add_byte(chrome->out, '}');

	struct arrow_start start;
	if (arrow_from_launch(event, &start))
		add_flow(chrome, "ac2g", &start, event);
	else if (arrows_follow(&chrome->arrows, event, &start) == ARROW_ENDS)
		add_flow(chrome, "fwdbwd", &start, event);
	return export_output_drain(chrome->output, chrome->err);
}

static int write_plain(void *context, const struct trace_event *event)
{
	struct chrome *chrome = context;
	if (event->type == TRACE_EVENT_SAMPLE)
		sample_slices_add(&chrome->slices, chrome->process, event);
	else if (is_system_reading(event))
		chrome_add_system_reading(chrome, event);
	else
		return write_event(chrome, event);
	return export_output_drain(chrome->output, chrome->err);
}

void chrome_rename(struct chrome_event *copy, const char *prefix, const char *suffix)
{
	AUTO_BUFFER struct buffer name = {0};
	buffer_add_text(&name, prefix);
	buffer_add(&name, copy->event.text.data, copy->event.text.size);
	buffer_add_text(&name, suffix);
	copy->name.size = 0;
	buffer_add(&copy->name, name.data, name.size);
	copy->event.text = (struct trace_bytes){copy->name.data, copy->name.size};
	copy->event.name = TRACE_NAME_EXCESS;
}

static int write_adapted(void *context, const struct trace_event *event)
{
	struct chrome *chrome = context;
	/* The programs that the dialects are for have no use for these. */
	if (event->type == TRACE_EVENT_SAMPLE || is_system_reading(event))
		return 0;
	struct chrome_event *copy = &chrome->adapted;
	copy->event = *event;
	copy->category = NULL;
	if (event->type == TRACE_EVENT_ACTIVITY) {
		copy->activity = *event->activity;
		copy->event.activity = &copy->activity;
	}
	/* Programs that analyse traces fail on a name that only looks like a step's. */
	if (!label_is_step(event) && TEXT_BEGINS(event->text, "ProfilerStep"))
		chrome_rename(copy, "span ", "");
	if (!chrome->dialect->adapt(chrome->dialect->context, chrome->process, copy))
		return 0;
	chrome->category = copy->category;
	return write_event(chrome, &copy->event);
}

static int begin_process(void *context, const struct trace_process *process)
{
	struct chrome *chrome = context;
	chrome_end_process(chrome);
	arrows_done(&chrome->arrows);
	return chrome_begin_process(chrome, process);
}

static int end_process(void *context, const struct trace_process *process)
{
	(void)process;
	sample_slices_end(&((struct chrome *)context)->slices);
	return 0;
}

int chrome_write(struct export_task *task, void *dialect)
{
	struct chrome chrome = {
		.task = task,
		.dialect = dialect,
		.output = task->output,
		.out = &task->output->pending,
		.err = task->err,
		.base_ns = MAX(task->trace->begin_ns, 0) / BASE_UNIT_NS * BASE_UNIT_NS,
		.args = {.out = &task->output->pending, .hides_device_keys = dialect != NULL},
	};
	chrome.slices.writer = chrome_slice_writer(&chrome);
	viewer_ids_init(&chrome.ids, task);
	struct trace_visitor visitor = {.context = &chrome,
	                                .process_begin = begin_process,
	                                .event = dialect ? write_adapted : write_plain,
	                                .process_end = end_process};
	int result = chrome_write_header(&chrome) ?: export_walk(task, &visitor);
	ADD_LITERAL(chrome.out, "\n]}\n");

	chrome_end_process(&chrome);
	viewer_ids_done(&chrome.ids);
	arrows_done(&chrome.arrows);
	buffer_done(&chrome.quoted);
	buffer_done(&chrome.adapted.name);
	unpacked_done(&chrome.args.value);
	free(chrome.quoted_names.items);
	free(chrome.sample_tracks.items);
	sample_slices_done(&chrome.slices);
	return result;
}

int export_write_chrome(struct export_task *task)
{
	int result = chrome_write(task, NULL);
	uint64_t bytes = task->output->flushed_bytes + task->output->pending.size;
	if (bytes > EXPORT_VIEWER_JSON_BYTES)
		export_warn(task,
		            "%s holds %s of JSON, which viewers may fail to load; use --format perfetto, or "
		            "export a part with --ranks, --steps or --time",
		            task->output->label, format_size((double)bytes).text);
	return result;
}
