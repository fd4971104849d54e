#include "trace_describe.h"

void trace_describe_entries(struct buffer *out, const msgpack_object *map, const char *const *except)
{
	msgpack_object_map entries = object_map(map, NULL);
	for (uint32_t i = 0; i < entries.size; i++) {
		const char *const *key = except;
		while (*key && !object_text_is(&entries.ptr[i].key, NULL, *key))
			key++;
		if (*key)
			continue;
		pack_object(out, NULL, &entries.ptr[i].key);
		pack_object(out, NULL, &entries.ptr[i].val);
	}
}

void trace_describe_losses(struct buffer *out, const struct trace_losses *losses)
{
	for (int damaged = 0; damaged < 2; damaged++) {
		size_t map = pack_map(out, damaged ? "damaged" : "dropped");
		for (size_t i = 0; i < losses->causes.count; i++) {
			const struct trace_loss *loss = &losses->causes.items[i];
			int64_t count = damaged ? loss->damaged : loss->dropped;
			if (count)
				pack_int(out, loss->cause, count);
		}
		pack_close(out, map);
	}
}

void trace_describe_window(struct buffer *out, const struct trace_file *file)
{
	trace_describe_entries(
		out, file->info,
		(const char *const[]){"begin_ns", "end_ns", "cut", "warnings", "shift_ns", NULL});
	pack_int(out, "begin_ns", file->begin_ns);
	pack_int(out, "end_ns", file->end_ns);
	pack_bool(out, "cut", file->cut);
	if (file->shift_ns)
		pack_int(out, "shift_ns", file->shift_ns);
}

void trace_describe_process(struct buffer *out, const struct trace_process *process)
{
	static const char *const rewritten[] = {"clock",     "begin_time", "end_time", "begin_ns", "end_ns",
	                                        "host",      "state",      "dropped",  "damaged",  "metadata",
	                                        "trace_pid", "lanes",      "trimmed",  "part",     NULL};
	trace_describe_entries(out, process->description, rewritten);
	pack_text(out, "host", process->host);
	if (process->file->index)
		pack_int(out, "part", process->file->index);
	pack_text(out, "state", trace_process_state_name(process->state));
	trace_describe_losses(out, &process->losses);
}

void trace_describe_thread(struct buffer *out, const struct trace_lane *lane)
{
	if (lane->tid)
		pack_int(out, "tid", lane->tid);
	pack_text(out, "name", lane->name);
	trace_describe_losses(out, &lane->losses);
}
