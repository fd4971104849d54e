/* What the files of the Perfetto writer share. All packets are of one sequence. */
#pragma once

#include "arrows.h"
#include "chrome_args.h"
#include "protobuf.h"
#include "sample_slices.h"

/* Field numbers and values of Perfetto's trace.proto and the files that it imports. */
enum {
	FILE_PACKET = 1,

	PACKET_CLOCK_SNAPSHOT = 6,
	PACKET_TIMESTAMP = 8,
	PACKET_SEQUENCE_ID = 10,
	PACKET_TRACK_EVENT = 11,
	PACKET_INTERNED_DATA = 12,
	PACKET_SEQUENCE_FLAGS = 13,
	PACKET_COMPRESSED_PACKETS = 50,
	PACKET_TRACK_DESCRIPTOR = 60,
	SEQUENCE_STATE_CLEARED = 1,
	SEQUENCE_NEEDS_STATE = 2,

	SNAPSHOT_CLOCK = 1,
	CLOCK_FIELD_ID = 1,
	CLOCK_FIELD_TIME = 2,
	CLOCK_ID_REALTIME = 1,
	CLOCK_ID_BOOTTIME = 6,

	INTERNED_CATEGORIES = 1,
	INTERNED_NAMES = 2,
	INTERNED_KEYS = 3,
	INTERNED_VALUES = 29,
	INTERNED_ID = 1,
	INTERNED_TEXT = 2,

	EVENT_CATEGORY_ID = 3,
	EVENT_ARGUMENT = 4,
	EVENT_TYPE = 9,
	EVENT_NAME_ID = 10,
	EVENT_TRACK = 11,
	EVENT_CATEGORY = 22,
	EVENT_NAME = 23,
	EVENT_COUNTER_INT = 30,
	EVENT_COUNTER_DOUBLE = 44,
	EVENT_STARTS_FLOW = 47,
	EVENT_ENDS_FLOW = 48,
	TYPE_BEGIN = 1,
	TYPE_END = 2,
	TYPE_INSTANT = 3,
	TYPE_COUNTER = 4,

	ARGUMENT_KEY_ID = 1,
	ARGUMENT_BOOL = 2,
	ARGUMENT_UINT = 3,
	ARGUMENT_INT = 4,
	ARGUMENT_DOUBLE = 5,
	ARGUMENT_TEXT = 6,
	ARGUMENT_KEY = 10,
	ARGUMENT_TEXT_ID = 17,

	TRACK_ID = 1,
	TRACK_NAME = 2,
	TRACK_PROCESS = 3,
	TRACK_THREAD = 4,
	TRACK_PARENT = 5,
	TRACK_COUNTER = 8,
	PROCESS_PID = 1,
	PROCESS_NAME = 6,
	PROCESS_LABEL = 8,
	THREAD_PID = 1,
	THREAD_TID = 2,
	THREAD_NAME = 5,
	COUNTER_UNIT = 3,
	UNIT_BYTES = 3,
};

struct perfetto_track {
	uint64_t id;            /* 0 until it has been announced */
	ARRAY(int64_t) ends_ns; /* of its open slices, outermost first */
};

typedef ARRAY(struct perfetto_track) perfetto_tracks;

/* A call with several activities, such as a graph's launch. */
struct perfetto_fan {
	uint64_t call_id;
	uint32_t arrows_used;
};

/* Where the bytes lie that the arguments of a pattern became. */
struct perfetto_encoding {
	uint32_t begin, bytes; /* 0 until it has been seen */
};

struct perfetto {
	const struct export_task *task;
	struct buffer packets; /* that wait to be compressed */
	struct buffer news;    /* the interned data that the packet in hand must bring */
	struct buffer label, json;
	struct chrome_args args;
	struct viewer_ids ids;
	uint64_t shift_ns; /* added to times, since they cannot be negative */
	uint64_t last_track;

	ARRAY(bool) names_sent;
	struct intern_table keys, values;
	uint32_t last_keys[CHROME_MAX_KEYS];       /* of the arguments in each place */
	ARRAY(struct perfetto_encoding) encodings; /* by pattern */
	struct buffer encoded_args;

	const struct trace_process *process;
	uint64_t process_track;
	ARRAY(perfetto_tracks) lanes;
	ARRAY(uint64_t) sample_tracks; /* by lane; 0 until it has been announced */
	struct sample_slices slices;
	bool has_main_thread;
	struct intern_table counters;
	ARRAY(uint64_t) counter_tracks;
	struct arrows arrows;
	struct perfetto_fan *fans;
};

/* Marks for perfetto_close_event(). */
struct perfetto_event {
	size_t packet, event;
};

static inline size_t perfetto_open_packet(struct perfetto *perfetto)
{
	size_t packet = proto_open(&perfetto->packets, FILE_PACKET);
	proto_number(&perfetto->packets, PACKET_SEQUENCE_ID, 1);
	return packet;
}

/* ---- perfetto.c ---- */

struct perfetto_event perfetto_open_event(struct perfetto *perfetto, uint64_t track, int type,
                                          int64_t time_ns);
void perfetto_close_event(struct perfetto *perfetto, struct perfetto_event marks);

/* Has the packet in hand define an entry of one of the tables of interned text. */
void perfetto_intern(struct perfetto *perfetto, uint32_t table, uint64_t id, const char *text, size_t bytes);

/* ---- perfetto_args.c ---- */

void perfetto_add_args(struct perfetto *perfetto, const struct trace_event *event);

/* ---- perfetto_samples.c ---- */

struct slice_writer perfetto_slice_writer(struct perfetto *perfetto);
void perfetto_add_system_reading(struct perfetto *perfetto, const struct trace_event *reading);

/* ---- perfetto_tracks.c. These announce what is new, so call them between events. ---- */

void perfetto_begin_process(struct perfetto *perfetto, const struct trace_process *process);
void perfetto_forget_process(struct perfetto *perfetto);
struct perfetto_track *perfetto_track(struct perfetto *perfetto, const struct trace_lane *lane,
                                      uint32_t track);

uint64_t perfetto_samples_track(struct perfetto *perfetto, const struct trace_lane *lane);

/* Announces a further track of the process. */
uint64_t perfetto_named_track(struct perfetto *perfetto, const char *name);

/* The process's counter with the name in `label`. */
uint64_t perfetto_counter_track(struct perfetto *perfetto, bool counts_bytes);
