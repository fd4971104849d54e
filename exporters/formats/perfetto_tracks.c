/* Announces Perfetto's tracks. A process holds its threads, its devices' streams and its counters. */
#include <inttypes.h>

#include "perfetto.h"

enum {
	MAX_COUNTER_BYTES = 4 << 20 /* past this, counters are forgotten and get a second track */
};

struct open_track {
	size_t packet, descriptor;
};

static struct open_track open_track(struct perfetto *perfetto)
{
	struct open_track marks = {.packet = perfetto_open_packet(perfetto)};
	marks.descriptor = proto_open(&perfetto->packets, PACKET_TRACK_DESCRIPTOR);
	proto_number(&perfetto->packets, TRACK_ID, ++perfetto->last_track);
	return marks;
}

static uint64_t close_track(struct perfetto *perfetto, struct open_track marks)
{
	proto_close(&perfetto->packets, marks.descriptor);
	proto_close(&perfetto->packets, marks.packet);
	return perfetto->last_track;
}

static void add_label(struct perfetto *perfetto, uint32_t field)
{
	proto_text(&perfetto->packets, field, perfetto->label.data, perfetto->label.size);
	perfetto->label.size = 0;
}

void perfetto_forget_process(struct perfetto *perfetto)
{
	ARRAY_EACH (lane, &perfetto->lanes) {
		ARRAY_EACH (track, lane)
			free(track->ends_ns.items);
		free(lane->items);
	}
	free(perfetto->lanes.items);
	memset(&perfetto->lanes, 0, sizeof perfetto->lanes);
	perfetto->sample_tracks.count = 0;
	perfetto->encodings.count = 0;
	perfetto->encoded_args.size = 0;
	intern_done(&perfetto->counters);
	perfetto->has_main_thread = false;
	arrows_done(&perfetto->arrows);
}

void perfetto_begin_process(struct perfetto *perfetto, const struct trace_process *process)
{
	perfetto_forget_process(perfetto);
	perfetto->process = process;
	ARRAY_AT(&perfetto->lanes, process->lanes.count);
	int64_t *pid = &perfetto->ids.pids.items[process->index];
	if (*pid == 0) /* the reader's idle process */
		*pid = viewer_ids_claim(&perfetto->ids, *pid);

	struct open_track marks = open_track(perfetto);
	size_t descriptor = proto_open(&perfetto->packets, TRACK_PROCESS);
	proto_number(&perfetto->packets, PROCESS_PID, *pid);
	perfetto->label.size = 0;
	label_process(&perfetto->label, process, *pid);
	add_label(perfetto, PROCESS_NAME);
	label_process_details(&perfetto->label, process);
	add_label(perfetto, PROCESS_LABEL);
	proto_close(&perfetto->packets, descriptor);
	perfetto->process_track = close_track(perfetto, marks);
}

/* The reader knows a thread by its tid, and the main one by its process's pid. */
static int64_t claim_tid(struct perfetto *perfetto, const struct trace_lane *lane, int64_t pid)
{
	const struct trace_process *process = perfetto->process;
	if (!perfetto->has_main_thread && (lane->tid == process->pid || lane->tid == process->inner_pid)) {
		perfetto->has_main_thread = true;
		return pid;
	}
	return viewer_ids_claim(&perfetto->ids, lane->tid ?: pid);
}

static uint64_t announce_lane(struct perfetto *perfetto, const struct trace_lane *lane, uint32_t track)
{
	struct buffer *out = &perfetto->packets;
	struct open_track marks = open_track(perfetto);
	perfetto->label.size = 0;
	if (lane->is_stream)
		buffer_printf(&perfetto->label, "GPU %" PRIu32 " ", lane->device);
	label_lane(&perfetto->label, lane, track);
	if (lane->is_stream || track) {
		proto_number(out, TRACK_PARENT, perfetto->process_track);
		add_label(perfetto, TRACK_NAME);
	} else {
		int64_t pid = perfetto->ids.pids.items[perfetto->process->index];
		size_t thread = proto_open(out, TRACK_THREAD);
		proto_number(out, THREAD_PID, pid);
		proto_number(out, THREAD_TID, claim_tid(perfetto, lane, pid));
		add_label(perfetto, THREAD_NAME);
		proto_close(out, thread);
	}
	return close_track(perfetto, marks);
}

struct perfetto_track *perfetto_track(struct perfetto *perfetto, const struct trace_lane *lane,
                                      uint32_t track)
{
	struct perfetto_track *found = ARRAY_AT(&perfetto->lanes.items[lane->index], track);
	found->id = found->id ?: announce_lane(perfetto, lane, track);
	return found;
}

/* As a child of its thread's track, it is drawn next to that. */
uint64_t perfetto_samples_track(struct perfetto *perfetto, const struct trace_lane *lane)
{
	uint64_t *id = ARRAY_AT(&perfetto->sample_tracks, lane->index);
	if (*id)
		return *id;
	uint64_t thread = perfetto_track(perfetto, lane, 0)->id;
	struct open_track marks = open_track(perfetto);
	proto_number(&perfetto->packets, TRACK_PARENT, thread);
	perfetto->label.size = 0;
	label_samples(&perfetto->label, lane);
	add_label(perfetto, TRACK_NAME);
	*id = close_track(perfetto, marks);
	return *id;
}

uint64_t perfetto_named_track(struct perfetto *perfetto, const char *name)
{
	struct open_track marks = open_track(perfetto);
	proto_number(&perfetto->packets, TRACK_PARENT, perfetto->process_track);
	proto_text(&perfetto->packets, TRACK_NAME, name, strlen(name));
	return close_track(perfetto, marks);
}

uint64_t perfetto_counter_track(struct perfetto *perfetto, bool counts_bytes)
{
	if (perfetto->counters.held_bytes > MAX_COUNTER_BYTES)
		intern_done(&perfetto->counters);
	size_t known = perfetto->counters.keys.count;
	uint32_t index = intern(&perfetto->counters, buffer_text(&perfetto->label), perfetto->label.size);
	if (index < known)
		return perfetto->counter_tracks.items[index];
	struct open_track marks = open_track(perfetto);
	proto_number(&perfetto->packets, TRACK_PARENT, perfetto->process_track);
	add_label(perfetto, TRACK_NAME);
	size_t counter = proto_open(&perfetto->packets, TRACK_COUNTER);
	if (counts_bytes)
		proto_number(&perfetto->packets, COUNTER_UNIT, UNIT_BYTES);
	proto_close(&perfetto->packets, counter);
	return *ARRAY_AT(&perfetto->counter_tracks, index) = close_track(perfetto, marks);
}
