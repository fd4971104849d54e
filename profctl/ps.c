/* profctl ps: the attached processes. */
#include "query.h"
#include "show.h"

static void show(const msgpack_object *reply)
{
	msgpack_object_array processes = object_array(reply, "processes");
	if (processes.size == 0) {
		puts("No process is attached. Start a job with 'profctl run -- COMMAND', or have it call profd_init().");
		return;
	}
	struct table table = {.layout = "rrwrwrrlw"};
	table_header(&table, "PID\tUID\tJOB\tRANK\tROLE\tSTEP\tDROPPED\tCAPTURES\tCOMMAND");
	for (uint32_t i = 0; i < processes.size; i++) {
		const msgpack_object *process = &processes.ptr[i];
		static const char *const keys[] = {"pid", "uid", "job", "rank", "role"};
		for (size_t j = 0; j < COUNT_OF(keys); j++)
			show_cell(&table, process, keys[j]);
		show_cell(&table, object_int(process, "steps", 0) ? process : NULL, "step");
		show_count_cell(&table, process, "dropped");
		show_list_cell(&table, process, "captures");
		show_cell(&table, process, "command");
	}
	table_print(&table, stdout);
	show_notes(stdout, processes, false);
}

static int run(const struct invocation *call)
{
	return query(call, "ps", show);
}

const struct verb ps_verb = {
	.name = "ps",
	.summary = "List the processes that can be captured",
	.options = {json_option},
	.run = run,
};
