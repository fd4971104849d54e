/* profctl ls: the traces that the daemon keeps. */
#include "query.h"
#include "show.h"
#include "units.h"

static void add_row(struct table *table, const msgpack_object *trace)
{
	char written[32];
	time_t seconds = object_int(trace, "written_unix_ns", 0) / NS_PER_S;
	strftime(written, sizeof written, "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &(struct tm){0}));
	const msgpack_object *trigger = object_get(trace, "trigger");
	show_cell(table, trace, "name");
	table_cell(table, "%s", written);
	table_cell(table, "%s",
	           object_get(trace, "duration_ns")
	                   ? format_duration(object_double(trace, "duration_ns", 0)).text
	                   : "-");
	show_cell(table, trace, "process_count");
	show_count_cell(table, trace, "events");
	show_count_cell(table, trace, "dropped");
	table_cell(table, "%s", format_size(object_double(trace, "bytes", 0)).text);
	if (object_bool(trace, "partial"))
		table_cell(table, "partial: being written, or interrupted");
	else
		show_cell(table, trigger ? trigger : trace, trigger ? "text" : "reason");
}

static void show(const msgpack_object *reply)
{
	msgpack_object_array traces = object_array(reply, "traces");
	if (traces.size == 0) {
		puts("The daemon has no trace. Make one with 'profctl start', then 'profctl stop'.");
		return;
	}
	struct table table = {.layout = "llrrrrrw"};
	table_header(&table, "NAME\tWRITTEN\tLENGTH\tPROCESSES\tEVENTS\tDROPPED\tSIZE\tREASON");
	for (uint32_t i = 0; i < traces.size; i++)
		add_row(&table, &traces.ptr[i]);
	table_print(&table, stdout);
}

static int run(const struct invocation *call)
{
	return query(call, "ls", show);
}

const struct verb ls_verb = {
	.name = "ls",
	.summary = "List the traces that the daemon keeps",
	.details = "Every verb that reads one trace takes a name from this list in place of a file.",
	.options = {json_option},
	.run = run,
};
