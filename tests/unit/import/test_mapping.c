/* How the events and descriptions of each dialect land in the model. */
#include "imported.h"

/* An event of thread 2 in process 1. */
#define EVENT(phase, name, ts, more) "{'ph':'" phase "','pid':1,'tid':2,'name':'" name "','ts':" #ts more "},"
#define SPAN(cat, name, ts, dur, args)                                                                       \
	EVENT("X", name, ts, ",'cat':'" cat "','dur':" #dur ",'args':{" args "}")
#define LAUNCH(pid, tid, ts, args)                                                                           \
	"{'ph':'X','cat':'cuda_runtime','name':'launch','pid':" #pid ",'tid':" #tid ",'ts':" #ts             \
	",'dur':1,'args':{" args "}},"
#define KERNEL(name, ts, correlation)                                                                        \
	"{'ph':'X','cat':'kernel','name':'" name "','pid':0,'tid':7,'ts':" #ts                               \
	",'dur':1,'args':{'correlation':" #correlation "}},"

#define LIST(...) list_of((const char *const[]){__VA_ARGS__, NULL})

/* It lasts until the next call. */
static const char *list_of(const char *const *events)
{
	static struct buffer list;
	list.size = 0;
	buffer_add_byte(&list, '[');
	while (*events)
		buffer_add_text(&list, *events++);
	buffer_add_byte(&list, ']');
	return buffer_text(&list);
}

static void assert_kind(const char *category, const char *name, const char *kind)
{
	AUTO_FREE char *json =
		xasprintf("[{'ph':'X','cat':'%s','name':'%s','ts':0,'dur':0}]", category, name);
	AUTO_FREE char *listed = xasprintf("0/0 %s %s 0+0\n", kind, name);
	assert_import(json, listed, "");
}

TEST(kinds_come_from_categories_and_names)
{
	assert_kind("cpu_op", "aten::mm", "operator");
	assert_kind("Operator", "forward", "operator");
	assert_kind("trace", "request", "user");
	assert_kind("cpu_op", "mpi::send", "operator");
	assert_kind("Operator", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", "loading");
	assert_kind("user_annotation", "enumerate(DataPipe)#Mapper", "loading");
	assert_kind("user_annotation", "Optimizer.step#SGD.step", "optimizer");
	assert_kind("user_annotation", "DistributedDataParallel.forward", "forward");
	assert_kind("user_annotation", "## backward ##", "backward");
	assert_kind("user_annotation", "backward hooks", "user");
	assert_kind("user_annotation", "nccl:all_to_all", "communication");
	assert_kind("user_annotation", "ProfilerStep#x", "user");
	assert_kind("python_function", "train.py(7): forward", "function");
	assert_kind("python_function", "nn.Module: Linear_0", "module");
	assert_kind("python_function", "Python GC", "gc");
}

TEST(what_is_derived_is_dropped_without_a_warning)
{
	const char *json =
		LIST(SPAN("user_annotation", "ProfilerStep#7", 1, 9, "'External id':1,'Ev Idx':0"),
	             SPAN("gpu_user_annotation", "ProfilerStep#7", 2, 1, ""),
	             SPAN("python_function", "f", 2, 1,
	                  "'Python id':2,'Python parent id':null,'Python module id':0"),
	             "{'ph':'X','cat':'Trace','name':'PyTorch Profiler (0)','pid':'Spans','ts':0,'dur':20},",
	             EVENT("s", "ac2g", 2, ",'cat':'ac2g'"), EVENT("f", "launch", 2, ",'cat':'async'"),
	             EVENT("i", "Record Window End", 86400000000, ""));
	assert_import(json,
	              "1/2 step ProfilerStep 1000+9000 #7 of 0\n"
	              " 1/2 function f 2000+1000 'Python module id'=0\n",
	              "");
	AUTO_TRACE struct trace *trace = import_json(json);
	assert_int_equal(trace->begin_ns, 0);
	assert_int_equal(trace->end_ns, 20000);
}

TEST(the_2021_dialect_gets_todays_spellings)
{
	assert_import("[{'ph':'X','cat':'Operator','name':'op','pid':1,'tid':'2','ts':1,'dur':9,"
	              "'args':{'Device':1,'Trace name':'x','Trace iteration':0,'Input dims':[[3]]}},"
	              "{'ph':'i','name':'[memory]','pid':1,'tid':2,'ts':2,"
	              "'args':{'Device Type':0,'Device Id':-1,'Bytes':4}},"
	              "{'ph':'X','cat':'Memcpy','name':'copy','pid':3,'tid':'stream 7','ts':5,'dur':1,"
	              "'args':{'correlation':8,'external id':1,'bytes':0,'memory bandwidth (GB/s)':inf}},"
	              "{'ph':'X','cat':'Runtime','name':'call','pid':1,'tid':'2','ts':3,'dur':1,"
	              "'args':{'cbid':41,'correlation':8,'external id':1,'external ts':1}}]",
	              "1/2 operator op 1000+9000 'Input Dims'=[[3]]\n"
	              " 1/2 memory [memory] 2000+0 4@0 on -1 of 0/0\n"
	              " 1/2 call call 3000+1000\n"
	              "  1/3:7 activity copy 5000+1000\n",
	              "");
}

TEST(memory_and_counters_become_fields)
{
	assert_import(
		LIST(EVENT("i", "[memory]", 1,
	                   ",'args':{'Device Type':1,'Device Id':0,'Addr':139637976727552,'Bytes':-70000,"
	                   "'Total Allocated':3,'Total Reserved':4}"),
	             EVENT("C", "loss", 2, ",'args':{'value':0.5}"),
	             EVENT("C", "pets", 3, ",'args':{'cats':-2,'dogs':'NaN','fish':'many'}")),
		"1/2 memory [memory] 1000+0 -70000@139637976727552 on 0 of 3/4\n"
		"1/2 counter loss 2000+0 =0.5\n"
		"1/2 counter pets.cats 3000+0 =-2\n"
		"1/2 counter pets.dogs 3000+0 =nan\n",
		"skipped counter values that are not numbers: 1\n");
}

TEST(activity_joins_the_process_that_launched_it)
{
	assert_import(LIST(KERNEL("early", 9, 5), KERNEL("first", 3, 1), LAUNCH(10, 10, 1, "'correlation':1"),
	                   LAUNCH(20, 20, 5, "'correlation':5"), KERNEL("second", 3, 1),
	                   LAUNCH(20, 20, 1, "'correlation':1"), KERNEL("lost", 11, 6)),
	              "10/10 call launch 1000+1000\n"
	              " 10/0:7 activity first 3000+1000\n"
	              "20/20 call launch 1000+1000\n"
	              " 20/0:7 activity second 3000+1000\n"
	              "20/20 call launch 5000+1000\n"
	              " 20/0:7 activity early 9000+1000\n"
	              "20/0:7 activity lost 11000+1000 unlaunched\n",
	              "");
}

TEST(activity_from_before_the_first_call_is_kept)
{
	assert_import(LIST(KERNEL("old", 1, 3), LAUNCH(1, 2, 2, "'correlation':9")),
	              "1/0:7 activity old 1000+1000 unlaunched\n1/2 call launch 2000+1000\n", "");
}

TEST(whole_numbers_may_have_a_point_or_quotes)
{
	assert_import(LIST(LAUNCH(1.0, 2, 1, "'correlation':'35'"), KERNEL("k", 3, 35.0)),
	              "1/2 call launch 1000+1000\n 1/0:7 activity k 3000+1000\n", "");
	AUTO_TRACE struct trace *trace = import_json(
		"{'distributedInfo':{'rank':1.0},'deviceProperties':[{'id':'0','numSms':'80'}],'traceEvents':[]}");
	assert_int_equal(trace->processes.items[0]->rank, 1);
	assert_int_equal(trace->processes.items[0]->devices.items[0].multiprocessors, 80);
}

TEST(a_call_under_another_thread_number_finds_its_operator)
{
	assert_import(LIST(SPAN("cpu_op", "op", 1, 9, "'External id':4"),
	                   LAUNCH(1, 77, 2, "'External id':4,'correlation':4"),
	                   LAUNCH(1, -1234, 4, "'External id':4,'correlation':5"),
	                   LAUNCH(1, -1234, 6, "'correlation':6")),
	              "1/2 operator op 1000+9000\n"
	              "1/77 call launch 2000+1000\n"
	              " 1/2 call launch 4000+1000\n"
	              " 1/2 call launch 6000+1000\n",
	              "");
}

TEST(begins_and_ends_pair_in_any_order)
{
	assert_import(LIST(EVENT("E", "", 9, ",'args':{'b':3,'c':4}"), EVENT("B", "inner", 2, ""),
	                   EVENT("B", "outer", 1, ",'cat':'io','args':{'a':1,'b':2}"),
	                   EVENT("B", "next", 4, ""), EVENT("E", "inner", 4, ""), EVENT("E", "", 5, ""),
	                   EVENT("E", "stray", 0, ""), EVENT("B", "parent", 10, ""),
	                   EVENT("B", "child", 10, ""), EVENT("E", "", 11, ""), EVENT("E", "", 11, ""),
	                   EVENT("B", "open", 12, ""), EVENT("X", "endless", 13, ""),
	                   EVENT("i", "last", 14, "")),
	              "1/2 user outer 1000+8000 'a'=1 'b'=3 'c'=4 'category'='io'\n"
	              " 1/2 user inner 2000+2000\n"
	              " 1/2 user next 4000+1000\n"
	              "1/2 user parent 10000+1000\n"
	              " 1/2 user child 10000+1000\n"
	              "1/2 user open 12000+2000 unfinished\n"
	              " 1/2 user endless 13000+1000 unfinished\n"
	              "  1/2 instant last 14000+0\n",
	              "skipped end events with no begin: 1\n");
}

TEST(asynchronous_spans_pair_by_id_across_threads)
{
	assert_import(LIST(EVENT("b", "get", 1, ",'id':'0x1'"), EVENT("b", "get", 2, ",'id':'0x2'"),
	                   "{'ph':'e','pid':1,'tid':3,'name':'get','ts':3,'id':'0x1'},",
	                   EVENT("e", "get", 9, ",'id':'0x2'")),
	              "1/2 user get 1000+2000\n1/2 user get 2000+7000\n", "");
}

TEST(whatever_is_skipped_is_counted)
{
	assert_import(
		LIST(EVENT("i", "kept", 1, ""), EVENT("P", "", 1, ""), EVENT("O", "", 1, ""),
	             EVENT("X", "", null, ""), EVENT("X", "", 1e300, ",'dur':1"),
	             EVENT("X", "", 1, ",'dur':-5"), EVENT("s", "ipc", 1, "")),
		"1/2 instant kept 1000+0\n",
		"skipped events with no \"ph\", or of a type that profd lacks (such as samples and objects): 2\n"
		"skipped events whose \"ts\" is missing or is not a time in microseconds: 2\n"
		"skipped events whose \"dur\" is negative or is not a time in microseconds: 1\n"
		"skipped flow events that profd cannot draw again: 1\n");
}

TEST(names_past_the_tables_budget_are_kept)
{
	AUTO_BUFFER struct buffer json = requoted("[");
	AUTO_BUFFER struct buffer listed = {0};
	for (int i = 0; i < 40000; i++) {
		buffer_printf(&json, "{'ph':'X','name':'item-%d','ts':%d,'dur':1},", i, i);
		buffer_printf(&listed, "0/0 user item-%d %d+1000\n", i, i * 1000);
	}
	buffer_add_byte(&json, ']');
	assert_import(buffer_text(&json), buffer_text(&listed), "");
}

TEST(descriptions_may_follow_the_events)
{
	AUTO_TRACE struct trace *trace = import_json(
		"{'traceEvents':[{'ph':'i','pid':1,'tid':2,'ts':1},"
		"{'ph':'M','name':'process_name','pid':1,'args':{'name':'python'}},"
		"{'ph':'M','name':'thread_name','pid':1,'tid':2,'args':{'name':'main'}},"
		"{'ph':'M','name':'process_name','pid':0,'args':{'name':'an idle GPU'}}],"
		"'distributedInfo':{'backend':'nccl','rank':3,'world_size':8},'host_name':'node1','owner':{'a':5},"
		"'deviceProperties':[{'id':2,'name':'V100','numSms':80}]}");
	assert_int_equal(trace->processes.count, 1);
	const struct trace_process *process = trace->processes.items[0];
	assert_int_equal(process->rank, 3);
	assert_int_equal(process->world_size, 8);
	assert_string_equal(process->host, "node1");
	assert_string_equal(process->command, "python");
	assert_string_equal(process->lanes.items[0]->name, "main");
	assert_true(object_text_is(process->metadata, "backend", "nccl"));
	assert_int_equal(object_int(object_get(process->metadata, "owner"), "a", 0), 5);
	assert_non_null(trace_find_device(process, 2));
	assert_int_equal(trace_find_device(process, 2)->multiprocessors, 80);
}

TEST(text_for_a_pid_or_tid_is_its_name)
{
	AUTO_TRACE struct trace *trace = import_json("[{'ph':'i','ts':1,'pid':'server','tid':'io'},"
	                                             "{'ph':'i','ts':1,'pid':'client','tid':'io'},"
	                                             "{'ph':'i','ts':1,'pid':'client','tid':'ui'}]");
	assert_int_equal(trace->processes.count, 2);
	const struct trace_process *client = trace->processes.items[1];
	assert_string_equal(client->command, "client");
	assert_int_equal(client->lanes.count, 2);
	assert_string_equal(client->lanes.items[1]->name, "ui");
}

TEST(the_keys_of_profds_export_mean_nothing_in_another_file)
{
#define TAGGED "[" SPAN("user_annotation", "forward", 1, 1, "'kind':'gc','cut':true,'lane tid':5") "]"
	assert_import(TAGGED, "1/2 forward forward 1000+1000 'kind'='gc' 'cut'=true 'lane tid'=5\n", "");
	assert_import("{'profd':{},'traceEvents':" TAGGED "}", "1/5 gc forward 1000+1000 cut\n", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kinds_come_from_categories_and_names),
		cmocka_unit_test(what_is_derived_is_dropped_without_a_warning),
		cmocka_unit_test(the_2021_dialect_gets_todays_spellings),
		cmocka_unit_test(memory_and_counters_become_fields),
		cmocka_unit_test(activity_joins_the_process_that_launched_it),
		cmocka_unit_test(activity_from_before_the_first_call_is_kept),
		cmocka_unit_test(whole_numbers_may_have_a_point_or_quotes),
		cmocka_unit_test(a_call_under_another_thread_number_finds_its_operator),
		cmocka_unit_test(begins_and_ends_pair_in_any_order),
		cmocka_unit_test(asynchronous_spans_pair_by_id_across_threads),
		cmocka_unit_test(whatever_is_skipped_is_counted),
		cmocka_unit_test(names_past_the_tables_budget_are_kept),
		cmocka_unit_test(descriptions_may_follow_the_events),
		cmocka_unit_test(text_for_a_pid_or_tid_is_its_name),
		cmocka_unit_test(the_keys_of_profds_export_mean_nothing_in_another_file),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
