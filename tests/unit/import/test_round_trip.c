/* A recorded trace that is exported as JSON and imported is the same trace. */
#include <math.h>

#include "export.h"
#include "imported.h"
#include "json.h"
#include "trace_describe.h"
#include "trace_listing.h"

static uint64_t bits_of(double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof bits);
	return bits;
}

static void record_every_type(struct script *s)
{
	BEGIN(s, USER, "began before the window", 50);
	END(s, 120, 0);
	BEGIN(s, COMMUNICATION, "aside", 200);
	BEGIN(s, OPERATOR, "op", 210);
	END(s, 220, 1);
	END(s, 260, 0);
	RECORD(s, STEP, 0, NULL, 300, 150, 8, 32);
	CALL(s, "launch", 230, 240, 4, 7, TRACE_CALL_LAUNCHES);
	CALL(s, "never finishes", 240, 250, 6, 7, TRACE_CALL_LAUNCHES | TRACE_CALL_DRIVER);
	KERNEL(s, "after the window", 1100, 1200, 4, 9);
	KERNEL(s, "its call was lost", 1200, 1300, 5, 9);
	RECORD(s, ACTIVITY, TRACE_ACTIVITY_ALLOCATE, "Allocate", 400, 0, 0, 0, TRACE_NO_STREAM, 1, 64);
	RECORD(s, MEMORY, 0, NULL, 215, 1, zigzag_encode(-2), 3, 4, 5);
	RECORD(s, COUNTER, 0, "loss", 310, bits_of(0.1));
	RECORD(s, COUNTER, 0, "loss", 311, bits_of(-INFINITY));
	pack_text(&s->packed, "text", "\"\\\n");
	RECORD(s, INSTANT, 0, "mark", 320, 0);
	SPAN(s, USER, "nccl:only a name", 330, 340);
	for (enum trace_kind kind = TRACE_KIND_USER; kind <= TRACE_KIND_GC; kind++) {
		if (kind == TRACE_KIND_MODULE) /* or else the export would add one */
			pack_int(&s->packed, "Python module id", 3);
		RECORD(s, SPAN, kind, "same times", 500, 10);
	}
	BEGIN(s, LOADING, "open", 900);
}

/* Both processes have the same pid, device and correlations, as those of two containers may. */
static struct trace *recorded_trace(void)
{
	START_SCRIPT("died", 1000);
	record_every_type(s);
	s->process = 2;
	script_nested(s, "metadata", "rank", 1);
	script_nested(s, "dropped", "no ring", 3);
	script_process(s, 7, "running", 100, 1000);
	record_every_type(s);
	s->lane = 2;
	script_nested(s, "dropped", "ring full", 5);
	script_nested(s, "damaged", "too long", 1);
	script_thread(s, 8);
	return script_open(s);
}

static void list_everything(struct trace *trace, struct buffer *out)
{
	AUTO_BUFFER struct buffer packed = {0};
	AUTO_UNPACKED struct unpacked value = {0};
	list_events(trace, out);
	walk_with(trace, TRACE_BY_TIME, list_event, out);
	size_t map = pack_map(&packed, NULL);
	for (size_t i = 0; i < trace->processes.count; i++) {
		const struct trace_process *process = trace->processes.items[i];
		trace_describe_process(&packed, process);
		pack_int(&packed, "rank", process->rank);
		pack_int(&packed, "begin", process->begin_ns);
		pack_int(&packed, "end", process->end_ns);
		for (size_t j = 0; j < process->lanes.count; j++)
			trace_describe_thread(&packed, process->lanes.items[j]);
	}
	pack_close(&packed, map);
	assert_true(unpack(&value, packed.data, packed.size));
	json_object(out, &value.root);
}

TEST(events_states_and_losses_survive)
{
	AUTO_TRACE struct trace *trace = recorded_trace(), *copy = NULL;
	char path[] = "/tmp/profd-round-trip-XXXXXX";
	struct error err;
	close(mkstemp(path));
	assert_int_equal(export_trace(trace, path, &(struct export_options){0}, &err), 0);
	int result = trace_open((const char *[]){path}, 1, &copy, &err);
	unlink(path);
	assert_int_equal(result, 0);
	assert_int_equal(copy->warnings.count, 0);
	assert_int_equal(copy->processes.items[0]->dropped, 8);

	AUTO_BUFFER struct buffer before = {0}, after = {0};
	list_everything(trace, &before);
	list_everything(copy, &after);
	assert_string_equal(buffer_text(&after), buffer_text(&before));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_states_and_losses_survive),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
