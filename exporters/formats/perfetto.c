/* Perfetto's own protobuf format: slices, counters and flows, in compressed batches of packets. */
#include "perfetto.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "gzip.h"
#include "system_plot.h"
#include "writers.h"

enum {
	BATCH_BYTES = 256 << 10, /* the format asks for compressed packets under 512 KiB */
	FAN_BITS = 10,           /* of a flow's id, below the id of the event that starts it */
	FANS = 4093,
};

void perfetto_intern(struct perfetto *perfetto, uint32_t table, uint64_t id, const char *text, size_t bytes)
{
	size_t entry = proto_open(&perfetto->news, table);
	proto_number(&perfetto->news, INTERNED_ID, id);
	proto_text(&perfetto->news, INTERNED_TEXT, text, bytes);
	proto_close(&perfetto->news, entry);
}

struct perfetto_event perfetto_open_event(struct perfetto *perfetto, uint64_t track, int type,
                                          int64_t time_ns)
{
	struct buffer *out = &perfetto->packets;
	uint64_t timestamp = (uint64_t)time_ns + perfetto->shift_ns;
	struct perfetto_event marks = {.packet = perfetto_open_packet(perfetto)};
	/* Each slice comes here twice, so room is made once for all these fields. */
	char *next = buffer_room(out, 5 * PROTO_FIELD_BYTES), *data = out->data;
	next = proto_put_number(next, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
	next = proto_put_number(next, PACKET_TIMESTAMP, timestamp);
	next = proto_put_open(next, PACKET_TRACK_EVENT);
	marks.event = next - data;
	next = proto_put_number(next, EVENT_TRACK, track);
	next = proto_put_number(next, EVENT_TYPE, type);
	out->size = next - data;
	return marks;
}

static void close_packet(struct perfetto *perfetto, size_t packet)
{
	if (perfetto->news.size)
		proto_bytes(&perfetto->packets, PACKET_INTERNED_DATA, perfetto->news.data,
		            perfetto->news.size);
	perfetto->news.size = 0;
	proto_close(&perfetto->packets, packet);
}

void perfetto_close_event(struct perfetto *perfetto, struct perfetto_event marks)
{
	proto_close(&perfetto->packets, marks.event);
	close_packet(perfetto, marks.packet);
}

/* Runs on the output's thread. */
static bool compress_batch(const struct buffer *packets, struct buffer *out)
{
	size_t packet = proto_open(out, FILE_PACKET);
	size_t batch = proto_open(out, PACKET_COMPRESSED_PACKETS);
	if (!gzip_pack_as_zlib(packets->data, packets->size, out))
		return false;
	proto_close(out, batch);
	proto_close(out, packet);
	return true;
}

static int write_batch(struct perfetto *perfetto, size_t least_bytes)
{
	const struct export_task *task = perfetto->task;
	if (perfetto->packets.size < least_bytes)
		return 0;
	return export_output_flush(task->output, task->err)
	               ?: export_output_add_packed(task->output, &perfetto->packets, compress_batch,
	                                           task->err);
}

/* Times are Unix time on the default clock; the snapshot says so, and lets the viewer show the date. */
static void write_start(struct perfetto *perfetto)
{
	struct buffer *out = &perfetto->packets;
	size_t packet = perfetto_open_packet(perfetto);
	proto_number(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
	size_t snapshot = proto_open(out, PACKET_CLOCK_SNAPSHOT);
	const int clocks[] = {CLOCK_ID_BOOTTIME, CLOCK_ID_REALTIME};
	for (size_t i = 0; i < COUNT_OF(clocks); i++) {
		size_t clock = proto_open(out, SNAPSHOT_CLOCK);
		proto_number(out, CLOCK_FIELD_ID, clocks[i]);
		proto_number(out, CLOCK_FIELD_TIME, MAX(perfetto->task->trace->begin_ns, 0));
		proto_close(out, clock);
	}
	proto_close(out, snapshot);
	for (size_t i = 0; i < CATEGORY_COUNT; i++)
		perfetto_intern(perfetto, INTERNED_CATEGORIES, i + 1, categories[i].name,
		                strlen(categories[i].name));
	close_packet(perfetto, packet);
	/* Left plain, so that readers recognize the format. */
	buffer_add(&perfetto->task->output->pending, out->data, out->size);
	out->size = 0;
}

/* The reader sorts by time and keeps the file's order in a tie, so an end only has to precede the next begin
 * on its own track. */
static void end_slices(struct perfetto *perfetto, struct perfetto_track *track, int64_t up_to_ns)
{
	while (track->ends_ns.count && track->ends_ns.items[track->ends_ns.count - 1] <= up_to_ns) {
		int64_t end_ns = track->ends_ns.items[--track->ends_ns.count];
		perfetto_close_event(perfetto, perfetto_open_event(perfetto, track->id, TYPE_END, end_ns));
	}
}

static void add_name(struct perfetto *perfetto, const struct trace_event *event)
{
	struct buffer *out = &perfetto->packets;
	if (label_is_step(event)) {
		size_t name = proto_open(out, EVENT_NAME);
		buffer_printf(out, "ProfilerStep#%" PRId64, event->step);
		proto_close(out, name);
	} else if (event->name == TRACE_NAME_EXCESS) {
		proto_text(out, EVENT_NAME, event->text.data, event->text.size);
	} else {
		bool *sent = ARRAY_AT(&perfetto->names_sent, event->name);
		if (!*sent)
			perfetto_intern(perfetto, INTERNED_NAMES, event->name + 1, event->text.data,
			                event->text.size);
		*sent = true;
		proto_number(out, EVENT_NAME_ID, event->name + 1);
	}
}

static void add_flow(struct perfetto *perfetto, uint32_t field, uint64_t start_id, uint32_t ordinal)
{
	proto_fixed64(&perfetto->packets, field, &(uint64_t){start_id << FAN_BITS | ordinal});
}

/* An arrow is declared at both ends. One that nothing ends is not drawn. */
static void add_flows(struct perfetto *perfetto, const struct trace_event *event)
{
	struct arrow_start start;
	if (event->type == TRACE_EVENT_CALL) {
		for (uint32_t i = 0; i < MIN(event->call.activities, 1u << FAN_BITS); i++)
			add_flow(perfetto, EVENT_STARTS_FLOW, event->id, i);
		if (event->call.activities > 1)
			perfetto->fans[event->id % FANS] = (struct perfetto_fan){.call_id = event->id};
	} else if (arrow_from_launch(event, &start)) {
		struct perfetto_fan *fan = &perfetto->fans[start.id % FANS];
		uint32_t ordinal = fan->call_id == start.id ? fan->arrows_used++ : 0;
		if (ordinal < 1u << FAN_BITS)
			add_flow(perfetto, EVENT_ENDS_FLOW, start.id, ordinal);
	} else {
		enum arrow_role role = arrows_follow(&perfetto->arrows, event, &start);
		if (role == ARROW_MAY_START)
			add_flow(perfetto, EVENT_STARTS_FLOW, event->id, 0);
		else if (role == ARROW_ENDS)
			add_flow(perfetto, EVENT_ENDS_FLOW, start.id, 0);
	}
}

static void write_slice(struct perfetto *perfetto, const struct trace_event *event,
                        const struct category *category)
{
	struct perfetto_track *track = perfetto_track(perfetto, event->lane, event->track);
	end_slices(perfetto, track, event->begin_ns);
	struct perfetto_event marks = perfetto_open_event(
		perfetto, track->id, category->lasts ? TYPE_BEGIN : TYPE_INSTANT, event->begin_ns);
	proto_number(&perfetto->packets, EVENT_CATEGORY_ID, category - categories + 1);
	add_name(perfetto, event);
	perfetto_add_args(perfetto, event);
	add_flows(perfetto, event);
	perfetto_close_event(perfetto, marks);
	if (category->lasts)
		*ARRAY_PUSH(&track->ends_ns) = event->end_ns;
}

static void write_counter(struct perfetto *perfetto, const struct trace_event *event)
{
	perfetto->label.size = 0;
	label_counter(&perfetto->label, event);
	uint64_t track = perfetto_counter_track(perfetto, false);
	struct perfetto_event marks = perfetto_open_event(perfetto, track, TYPE_COUNTER, event->begin_ns);
	proto_fixed64(&perfetto->packets, EVENT_COUNTER_DOUBLE, &event->sample.value);
	perfetto_close_event(perfetto, marks);
}

static void write_memory_total(struct perfetto *perfetto, const struct trace_event *event, const char *what,
                               uint64_t bytes)
{
	struct buffer *label = &perfetto->label;
	label->size = 0;
	buffer_add_text(label, event->memory.device < 0 ? "CPU" : "GPU ");
	if (event->memory.device >= 0)
		json_int(label, event->memory.device);
	buffer_add_text(label, what);
	uint64_t track = perfetto_counter_track(perfetto, true);
	struct perfetto_event marks = perfetto_open_event(perfetto, track, TYPE_COUNTER, event->begin_ns);
	proto_number(&perfetto->packets, EVENT_COUNTER_INT, bytes);
	perfetto_close_event(perfetto, marks);
}

static int write_event(void *context, const struct trace_event *event)
{
	struct perfetto *perfetto = context;
	const struct category *category = category_of(event);
	if (event->type == TRACE_EVENT_SAMPLE)
		sample_slices_add(&perfetto->slices, perfetto->process, event);
	else if (is_system_reading(event))
		perfetto_add_system_reading(perfetto, event);
	else if (category == &categories[CATEGORY_COUNTER])
		write_counter(perfetto, event);
	else
		write_slice(perfetto, event, category);
	if (event->type == TRACE_EVENT_MEMORY) {
		write_memory_total(perfetto, event, " memory allocated", event->memory.total_allocated);
		if (event->memory.device >= 0)
			write_memory_total(perfetto, event, " memory reserved", event->memory.total_reserved);
	}
	return write_batch(perfetto, BATCH_BYTES);
}

static int begin_process(void *context, const struct trace_process *process)
{
	perfetto_begin_process(context, process);
	return 0;
}

static void add_loss(struct perfetto *perfetto, const char *cause, const char *what, int64_t count)
{
	if (count == 0)
		return;
	AUTO_FREE char *key = xasprintf("%s: %s", what, cause);
	size_t argument = proto_open(&perfetto->packets, EVENT_ARGUMENT);
	proto_text(&perfetto->packets, ARGUMENT_KEY, key, strlen(key));
	proto_number(&perfetto->packets, ARGUMENT_INT, count);
	proto_close(&perfetto->packets, argument);
}

/* The file has counts but no times, so the mark stands at the end of the window. */
static void mark_losses(struct perfetto *perfetto, const struct trace_losses *losses, uint64_t track)
{
	struct buffer *out = &perfetto->packets;
	struct perfetto_event marks =
		perfetto_open_event(perfetto, track, TYPE_INSTANT, perfetto->process->end_ns);
	proto_bytes(out, EVENT_CATEGORY, "profd_loss", strlen("profd_loss"));
	size_t name = proto_open(out, EVENT_NAME);
	label_losses(out, losses);
	proto_close(out, name);
	ARRAY_EACH (loss, &losses->causes) {
		add_loss(perfetto, loss->cause, "dropped", loss->dropped);
		add_loss(perfetto, loss->cause, "damaged", loss->damaged);
	}
	perfetto_close_event(perfetto, marks);
}

static void write_mark(struct perfetto *perfetto, uint64_t track, const struct export_mark *mark)
{
	struct buffer *out = &perfetto->packets;
	const char *category = perfetto->task->options->marks->category;
	struct perfetto_event event = perfetto_open_event(perfetto, track, TYPE_BEGIN, mark->begin_ns);
	proto_text(out, EVENT_CATEGORY, category, strlen(category));
	proto_text(out, EVENT_NAME, mark->name, mark->name_bytes);
	size_t argument = proto_open(out, EVENT_ARGUMENT);
	proto_text(out, ARGUMENT_KEY, "kind", strlen("kind"));
	proto_text(out, ARGUMENT_TEXT, mark->kind, strlen(mark->kind));
	proto_close(out, argument);
	perfetto_close_event(perfetto, event);
	perfetto_close_event(perfetto, perfetto_open_event(perfetto, track, TYPE_END, mark->end_ns));
}

static int write_marks(struct perfetto *perfetto, const struct trace_process *process)
{
	const struct export_task *task = perfetto->task;
	const struct export_marks *marks = task->options->marks;
	uint64_t track = 0;
	int result = 0;
	while (marks && result == 0) {
		struct export_mark mark;
		result = marks->next(marks->context, process, &mark, task->err);
		if (result <= 0)
			break;
		mark.begin_ns = MAX(mark.begin_ns, task->window.begin_ns);
		mark.end_ns = MIN(mark.end_ns, task->window.end_ns);
		if (mark.begin_ns < mark.end_ns) {
			track = track ?: perfetto_named_track(perfetto, marks->title);
			write_mark(perfetto, track, &mark);
		}
		result = write_batch(perfetto, BATCH_BYTES);
	}
	return result;
}

static int end_process(void *context, const struct trace_process *process)
{
	struct perfetto *perfetto = context;
	sample_slices_end(&perfetto->slices);
	if (process->losses.causes.count)
		mark_losses(perfetto, &process->losses, perfetto->process_track);
	int result = write_marks(perfetto, process);
	for (size_t i = 0; i < process->lanes.count && result == 0; i++) {
		const struct trace_lane *lane = process->lanes.items[i];
		ARRAY_EACH (track, &perfetto->lanes.items[i])
			end_slices(perfetto, track, INT64_MAX);
		if (lane->losses.causes.count)
			mark_losses(perfetto, &lane->losses, perfetto_track(perfetto, lane, 0)->id);
		result = write_batch(perfetto, BATCH_BYTES);
	}
	return result;
}

int export_write_perfetto(struct export_task *task)
{
	if (isatty(task->output->fd))
		return error_set(task->err, EINVAL,
		                 "a Perfetto trace is not for a terminal; name a file with -o");
	struct perfetto perfetto = {
		.task = task,
		.args = {.out = &perfetto.json, .without_ids = true},
		.shift_ns = -(uint64_t)MIN(task->trace->begin_ns, 0),
		.fans = xcalloc(FANS, sizeof *perfetto.fans),
	};
	perfetto.slices.writer = perfetto_slice_writer(&perfetto);
	viewer_ids_init(&perfetto.ids, task);
	write_start(&perfetto);
	struct trace_visitor visitor = {.context = &perfetto,
	                                .process_begin = begin_process,
	                                .event = write_event,
	                                .process_end = end_process};
	int result = export_walk(task, &visitor) ?: write_batch(&perfetto, 1);
	if (task->output->flushed_bytes > EXPORT_VIEWER_PACKET_BYTES)
		export_warn(
			task,
			"%s may be more than a browser can load; open it with Perfetto's 'trace_processor "
			"--httpd', or export a part with --ranks, --steps or --time",
			task->output->label);

	perfetto_forget_process(&perfetto);
	viewer_ids_done(&perfetto.ids);
	intern_done(&perfetto.keys);
	intern_done(&perfetto.values);
	free(perfetto.encodings.items);
	buffer_done(&perfetto.encoded_args);
	unpacked_done(&perfetto.args.value);
	buffer_done(&perfetto.packets);
	buffer_done(&perfetto.news);
	buffer_done(&perfetto.label);
	buffer_done(&perfetto.json);
	free(perfetto.names_sent.items);
	free(perfetto.counter_tracks.items);
	free(perfetto.sample_tracks.items);
	sample_slices_done(&perfetto.slices);
	free(perfetto.fans);
	return result;
}
