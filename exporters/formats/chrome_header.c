/* The top-level keys. They all come before "traceEvents", where streaming readers look for them. */
#include <inttypes.h>

#include "chrome.h"

enum {
	MAX_LISTED_DEVICES = 1024
};

void chrome_add_packed(struct chrome *chrome, struct buffer *packed)
{
	unpack(&chrome->value, packed->data, packed->size);
	json_object(chrome->out, &chrome->value.root);
	packed->size = 0;
}

/* Readers find a device by its position, so gaps are filled. Of several with one id the first is listed. */
static void add_devices(struct chrome *chrome)
{
	ARRAY(const struct trace_device *) devices = {0};
	for (size_t i = 0; i < chrome->trace->processes.count; i++) {
		const struct trace_process *process = chrome->trace->processes.items[i];
		for (size_t j = 0; j < process->devices.count; j++) {
			const struct trace_device *device = &process->devices.items[j];
			if (device->id < MAX_LISTED_DEVICES && !*ARRAY_AT(&devices, device->id))
				devices.items[device->id] = device;
		}
	}
	AUTO_BUFFER struct buffer packed = {0};
	ADD_LITERAL(chrome->out, "\"deviceProperties\": [");
	for (size_t i = 0; i < devices.count; i++) {
		size_t map = pack_map(&packed, NULL);
		pack_int(&packed, "id", (int64_t)i);
		if (devices.items[i])
			trace_describe_entries(&packed, devices.items[i]->properties,
			                       (const char *const[]){"id", NULL});
		pack_close(&packed, map);
		buffer_add_text(chrome->out, i ? ",\n" : "");
		chrome_add_packed(chrome, &packed);
	}
	ADD_LITERAL(chrome->out, "],\n");
	free(devices.items);
}

/* It has room for one rank, so a trace of several has none. */
static void add_distributed_info(struct chrome *chrome)
{
	const struct trace *trace = chrome->trace;
	const struct trace_process *first = trace->processes.count ? trace->processes.items[0] : NULL;
	if (!first || first->rank < 0)
		return;
	for (size_t i = 1; i < trace->processes.count; i++)
		if (trace->processes.items[i]->rank > first->rank)
			return;
	msgpack_object_str backend = object_text(first->metadata, "backend");
	ADD_LITERAL(chrome->out, "\"distributedInfo\": {\"backend\": ");
	json_string(chrome->out, backend.ptr, backend.size);
	buffer_printf(chrome->out, ", \"rank\": %" PRId64 ", \"world_size\": %" PRId64 "},\n", first->rank,
	              first->world_size);
}

static void add_process(struct chrome *chrome, const struct trace_process *process, struct buffer *packed)
{
	size_t map = pack_map(packed, NULL);
	pack_int(packed, "trace_pid", chrome->pids.items[process->index]);
	pack_int(packed, "begin_ns", process->begin_ns);
	pack_int(packed, "end_ns", process->end_ns);
	trace_describe_process(packed, process);
	size_t list = pack_array(packed, "lanes");
	for (size_t i = 0; i < process->lanes.count; i++) {
		if (process->lanes.items[i]->is_stream)
			continue;
		size_t lane = pack_map(packed, NULL);
		trace_describe_thread(packed, process->lanes.items[i]);
		pack_close(packed, lane);
	}
	pack_close(packed, list);
	pack_close(packed, map);
	chrome_add_packed(chrome, packed);
	/* Metadata may nest as deeply as the parser allows, so it cannot be parsed again inside the map. */
	if (process->metadata && chrome->value.root.type == MSGPACK_OBJECT_MAP) {
		chrome->out->size--;
		ADD_LITERAL(chrome->out, ", \"metadata\": ");
		json_object(chrome->out, process->metadata);
		buffer_add_byte(chrome->out, '}');
	}
}

static int add_description(struct chrome *chrome)
{
	const struct trace *trace = chrome->trace;
	struct buffer *out = chrome->out;
	AUTO_BUFFER struct buffer packed = {0};
	ADD_LITERAL(out, "\"profd\": {\"version\": \"" PROFD_VERSION "\",\n\"windows\": [");
	for (size_t i = 0; i < trace->files.count; i++) {
		size_t map = pack_map(&packed, NULL);
		trace_describe_window(&packed, trace->files.items[i]);
		pack_close(&packed, map);
		buffer_add_text(out, i ? ",\n" : "");
		chrome_add_packed(chrome, &packed);
	}
	ADD_LITERAL(out, "],\n\"warnings\": [");
	for (size_t i = 0; i < trace->warnings.count; i++) {
		buffer_add_text(out, i ? ",\n" : "");
		json_string(out, trace->warnings.items[i], strlen(trace->warnings.items[i]));
	}
	ADD_LITERAL(out, "],\n\"processes\": [");
	uint64_t dropped = 0, damaged = 0;
	int result = 0;
	for (size_t i = 0; i < trace->processes.count && result == 0; i++) {
		buffer_add_text(out, i ? ",\n" : "");
		add_process(chrome, trace->processes.items[i], &packed);
		dropped += trace->processes.items[i]->dropped;
		damaged += trace->processes.items[i]->damaged;
		result = export_output_drain(chrome->output, chrome->err);
	}
	buffer_printf(out, "],\n\"dropped\": %" PRIu64 ", \"damaged\": %" PRIu64 "},\n", dropped, damaged);
	return result;
}

int chrome_write_header(struct chrome *chrome)
{
	buffer_printf(
		chrome->out,
		"{\"schemaVersion\": 1,\n\"displayTimeUnit\": \"ms\",\n\"baseTimeNanoseconds\": %" PRId64
		",\n",
		chrome->base_ns);
	add_distributed_info(chrome);
	add_devices(chrome);
	int result = add_description(chrome);
	ADD_LITERAL(chrome->out, "\"traceEvents\": [");
	return result;
}
