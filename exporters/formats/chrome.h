/* What the parts of the Chrome JSON writer share. */
#pragma once

#include "export_output.h"
#include "intern.h"
#include "json.h"
#include "trace_args.h"
#include "trace_describe.h"

#define ADD_LITERAL(out, text) buffer_add(out, text, sizeof(text) - 1)

#define TEXT_IS(bytes, text)                                                                                 \
	((bytes).size == sizeof(text) - 1 && memcmp((bytes).data, text, sizeof(text) - 1) == 0)

/* Where a track of a lane is in the JSON. */
struct chrome_track {
	uint32_t text_bytes; /* 0 until it has been announced */
	char text[68];       /* the pid and tid members, and the key of the time */
};

typedef ARRAY(struct chrome_track) chrome_tracks;

/* The last forward operator that had a sequence number. */
struct chrome_forward {
	int64_t sequence, begin_ns;
	uint64_t id; /* 0 for none */
	uint32_t lane, track;
	bool ambiguous; /* another thread used the number too */
};

struct chrome_quoted {
	uint32_t at, bytes;
};

struct chrome {
	struct trace *trace;
	struct export_output *output;
	struct buffer *out;
	struct error *err;
	int64_t base_ns;
	bool any_event;

	struct intern_table used_pids;
	ARRAY(int64_t) pids; /* by process */
	int64_t spare_id;    /* the next made-up pid or tid */

	const struct trace_process *process;
	ARRAY(chrome_tracks) lanes;
	ARRAY(int64_t) device_pids;
	struct intern_table device_ids;
	struct chrome_forward *forwards;

	struct buffer quoted; /* names, as JSON strings */
	ARRAY(struct chrome_quoted) quoted_names;
	struct unpacked value;
};

/* Opens the next element of traceEvents. */
static inline void chrome_open_event(struct chrome *chrome)
{
	if (chrome->any_event)
		ADD_LITERAL(chrome->out, ",\n{");
	else
		ADD_LITERAL(chrome->out, "\n{");
	chrome->any_event = true;
}

/* Writes exactly three digits. */
static inline void chrome_put_digits(char *out, unsigned value)
{
	out[0] = (char)('0' + value / 100);
	out[1] = (char)('0' + value / 10 % 10);
	out[2] = (char)('0' + value % 10);
}

/* Like json_int(), three digits to a division. */
static inline void chrome_add_int(struct buffer *out, int64_t value)
{
	enum {
		ROOM = 24
	};
	char *next = buffer_room(out, ROOM);
	if (value < 10) {
		if (value < 0)
			json_int(out, value);
		else
			buffer_add_byte(out, '0' + value);
		return;
	}
	char digits[2 * ROOM], *first = digits + ROOM;
	for (uint64_t rest = value; rest; rest /= 1000)
		chrome_put_digits(first -= 3, rest % 1000);
	first += first[0] != '0' ? 0 : first[1] != '0' ? 1 : 2;
	memcpy(next, first, ROOM);
	out->size += digits + ROOM - first;
}

static inline bool chrome_is_python(const struct trace_event *event)
{
	return event->kind == TRACE_KIND_MODULE || event->kind == TRACE_KIND_FUNCTION;
}

/* ---- chrome.c ---- */

/* Writes `, "pid": P, "tid": T, "ts": TIME`. */
void chrome_add_place(struct chrome *chrome, const struct chrome_track *track, int64_t time_ns);

/* ---- chrome_header.c: everything before the first event ---- */

int chrome_write_header(struct chrome *chrome);

/* Writes a MessagePack value as JSON, and empties `packed`. */
void chrome_add_packed(struct chrome *chrome, struct buffer *packed);

/* ---- chrome_tracks.c: pids, tids, their labels, and the marks of losses ---- */

void chrome_assign_pids(struct chrome *chrome);
int chrome_begin_process(struct chrome *chrome, const struct trace_process *process);
void chrome_end_process(struct chrome *chrome);

/* Labels a track that is new, so call it between events. */
const struct chrome_track *chrome_announce_track(struct chrome *chrome, uint32_t lane, uint32_t track);

static inline const struct chrome_track *chrome_track(struct chrome *chrome, uint32_t lane, uint32_t track)
{
	const chrome_tracks *tracks = &chrome->lanes.items[lane];
	bool known = track < tracks->count && tracks->items[track].text_bytes;
	return known ? &tracks->items[track] : chrome_announce_track(chrome, lane, track);
}

/* ---- chrome_args.c ---- */

/* Writes `, "args": {...}`. */
void chrome_add_args(struct chrome *chrome, const struct trace_event *event);
