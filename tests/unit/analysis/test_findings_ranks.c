/* Causes that lie between ranks, and in loaders, for PyTorch jobs with stack samples. */
#include "located_job.h"
#include "marks.h"

#define IN_MODEL "train t.py 10;net t.py 3;linear " TORCH "nn/linear.py 9"
#define IN_BACKWARD "train t.py 11;_engine_run_backward " TORCH "autograd/graph.py 9"

enum {
	STEPS = 24,
	RANKS = 2,
	GRADIENT_BYTES = 1 << 20,
};

/* One batch of one rank. Times are milliseconds. */
struct batch {
	int64_t logging, shared_call, core_wait, compute, elements, transfer;
	bool exchanges;
};

struct planned_job {
	void (*change)(struct batch *batch, int rank, int step, int micro);
	int micro_batches;
	const char *collective;
};

/* Samples lie just inside the stretch that they are about. */
static void sample(struct script *s, const char *state, int64_t begin_ms, int64_t end_ms, const char *frames)
{
	for (int64_t ms = begin_ms; ms < end_ms; ms++)
		script_sample(s, s->process, state, ms, ms + 1, frames);
}

/* Returns when the rank arrives at the exchange. */
static int64_t write_forward(struct script *s, const struct batch *batch, int64_t ms)
{
	sample(s, "sleep", ms, ms + batch->logging, "train t.py 8;post t.py 30");
	ms += batch->logging;
	sample(s, "running", ms, ms + batch->shared_call, "train t.py 8;tally t.py 40");
	ms += batch->shared_call;
	int64_t end_ms = ms + batch->core_wait + batch->compute;
	pack_int(&s->packed, FORWARD_ELEMENTS, batch->elements);
	pack_int(&s->packed, FORWARD_EXCHANGES, batch->exchanges);
	SPAN(s, FORWARD, "Forward#Net", AT(ms), AT(end_ms));
	SPAN(s, OPERATOR, "aten::mm", AT(ms), AT(end_ms));
	sample(s, "runnable", ms, ms + batch->core_wait, IN_MODEL);
	sample(s, "running", ms + batch->core_wait, end_ms, IN_MODEL);
	return end_ms;
}

static int64_t write_batches(struct script *s, const struct planned_job *job, int step, int micro, int64_t ms)
{
	struct batch batches[RANKS];
	int64_t arrivals[RANKS], last_ms = 0;
	for (int rank = 0; rank < RANKS; rank++) {
		batches[rank] =
			(struct batch){.compute = 80, .elements = 1000, .transfer = 4, .exchanges = true};
		job->change(&batches[rank], rank, step, micro);
		s->process = RANK_PID + rank;
		arrivals[rank] = write_forward(s, &batches[rank], ms);
		last_ms = MAX(last_ms, arrivals[rank] + batches[rank].transfer);
	}
	for (int rank = 0; rank < RANKS; rank++) {
		s->process = RANK_PID + rank;
		SPAN(s, BACKWARD, "Backward", AT(arrivals[rank]), AT(last_ms));
		sample(s, batches[rank].exchanges ? "lock" : "running", arrivals[rank], last_ms, IN_BACKWARD);
		if (!batches[rank].exchanges)
			continue;
		pack_collective(s, step * job->micro_batches + micro, GRADIENT_BYTES);
		SPAN(s, COMMUNICATION, job->collective, AT(arrivals[rank]) + 1, AT(last_ms));
	}
	return last_ms;
}

static void assert_job(struct planned_job job, const char *expected, const char *quoted)
{
	struct script s = script_start();
	job.micro_batches = MAX(job.micro_batches, 1);
	job.collective = job.collective ?: "gloo:all_reduce";
	int64_t ms = 0;
	for (int step = 0; step < STEPS; step++) {
		int64_t begin_ms = ms;
		for (int micro = 0; micro < job.micro_batches; micro++)
			ms = write_batches(&s, &job, step, micro, ms);
		for (int rank = 0; rank < RANKS; rank++) {
			s.process = RANK_PID + rank;
			STEP(&s, step, AT(begin_ms), AT(ms));
		}
	}
	for (int rank = 0; rank < RANKS; rank++)
		script_rank_of(&s, rank, RANKS, "exited", ms + 1);
	assert_causes(&s, expected, quoted);
}

#define UNUSED __attribute__((unused))
#define CHANGE(name) static void name(struct batch *batch, UNUSED int rank, UNUSED int step, UNUSED int micro)
#define JOB(...) ((struct planned_job){.change = __VA_ARGS__})

CHANGE(one_logs)
{
	batch->logging = rank == 0 ? 40 : 0;
}

CHANGE(one_logs_on_a_line_that_all_run)
{
	batch->logging = rank == 0 ? 40 : 0;
	batch->shared_call = 6;
}

CHANGE(one_has_long_sequences)
{
	batch->compute *= 1 + rank;
	batch->elements *= 1 + rank;
}

CHANGE(one_is_slow)
{
	batch->compute *= 1 + rank;
}

CHANGE(one_is_a_little_slow)
{
	batch->compute += rank ? 15 : 0;
}

TEST(a_straggler_has_code_of_its_own_or_more_work_or_a_slower_machine)
{
	assert_job(JOB(one_logs), "straggler 0 post:30", "\"reason\": \"own_code\"");
	assert_job(JOB(one_logs_on_a_line_that_all_run), "straggler 0 post:30",
	           "40.0 ms per step in code that");
	assert_job(JOB(one_has_long_sequences), "straggler 1 net:3",
	           "2,000 input elements per step, and the others have 1,000");
	assert_job(JOB(one_is_slow), "straggler 1 net:3", "\"reason\": \"slower_machine\"");
	assert_job(JOB(one_is_a_little_slow), "", "the same code a little slower");
}

CHANGE(one_waits_for_a_core)
{
	batch->core_wait = rank ? 80 : 0;
}

TEST(a_rank_that_waits_for_a_core_is_no_straggler)
{
	assert_job(JOB(one_waits_for_a_core), "cpu_contention 1 net:3", NULL);
}

CHANGE(one_logs_and_waits_for_a_core)
{
	batch->logging = rank ? 80 : 0;
	batch->core_wait = rank ? 12 : 0;
}

TEST(a_stragglers_wait_for_a_core_is_told_apart)
{
	assert_job(JOB(one_logs_and_waits_for_a_core), "straggler 1 post:30",
	           "also waits 12.0 ms longer for a core");
}

/* In half of the steps the ranks are even. */
CHANGE(random_lengths)
{
	int factor = 1 + (step >> rank & 1);
	batch->compute = 40 * factor;
	batch->elements *= factor;
}

CHANGE(equal_random_lengths)
{
	random_lengths(batch, 0, step, micro);
}

TEST(uneven_work_that_moves_between_ranks_is_an_imbalance)
{
	assert_job(JOB(random_lengths), "imbalance net:3", "their batches differ in size");
	assert_job(JOB(equal_random_lengths), "", NULL);
}

CHANGE(nothing)
{
	batch->compute = 40;
}

CHANGE(last_stage_is_heavy)
{
	batch->compute = rank ? 60 : 20;
}

TEST(stages_are_told_by_their_sends_and_receives)
{
	assert_job(JOB(last_stage_is_heavy, 4, "gloo:recv"), "stage_imbalance 1 net:3", "Move about 33%");
	assert_job(JOB(nothing, 4, "gloo:recv"), "", NULL);
	assert_job(JOB(one_logs, 4, "gloo:recv"), "straggler 0 post:30", NULL);
}

CHANGE(no_sync)
{
	batch->exchanges = micro == 3;
}

TEST(accumulation_needs_one_exchange)
{
	assert_job(JOB(nothing, 4), "redundant_communication train:11", "exchanged 4 times for each update");
	assert_job(JOB(no_sync, 4), "", NULL);
}

/* The loader takes 100 ms of each step of 150 ms. */
static void assert_loader(bool has_worker, const char *state, const char *expected, const char *quoted)
{
	struct script s = script_start();
	script_rank_of(&s, 0, 1, "exited", 150 * STEPS + 1);
	for (int64_t step = 0, ms = 0; step < STEPS; step++, ms += 150) {
		SPAN(&s, LOADING,
		     has_worker ? "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
		                : "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
		     AT(ms), AT(ms + 100));
		sample(&s, has_worker ? "blocked" : state, ms, ms + 100,
		       has_worker ? "train t.py 5" : "train t.py 5;read d.py 4");
		write_forward(&s, &(struct batch){.compute = 50}, ms + 100);
		STEP(&s, step, AT(ms), AT(ms + 150));
	}
	if (has_worker)
		script_worker(&s, 0, 0, "exited", 150 * STEPS);
	for (int64_t ms = 0; has_worker && ms < 150 * STEPS; ms += 150) {
		SPAN(&s, LOADING, "fetch", AT(ms), AT(ms + 149));
		sample(&s, "running", ms, ms + 20, "item d.py 9;decode d.py 2");
		sample(&s, state, ms + 20, ms + 148, "item d.py 8;read d.py 4");
	}
	assert_causes(&s, expected, quoted);
}

TEST(a_slow_loader_computes_or_waits_in_its_own_code)
{
	assert_loader(true, "disk", "input_bound 0 read:4", "the worker waits for storage for 86%");
	assert_loader(true, "running", "input_bound 0 read:4 decode:2", "the worker computes for 100%");
	assert_loader(true, "runnable", "input_bound 0 read:4 decode:2", "more workers would only share");
	assert_loader(false, "socket", "input_bound 0 read:4", "the training thread waits for the network");
	assert_loader(false, "socket", "input_bound 0 read:4", "loads during the step.\"");
	assert_loader(false, "running", "input_bound 0 read:4", "Each needs a free core.");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_straggler_has_code_of_its_own_or_more_work_or_a_slower_machine),
		cmocka_unit_test(a_rank_that_waits_for_a_core_is_no_straggler),
		cmocka_unit_test(a_stragglers_wait_for_a_core_is_told_apart),
		cmocka_unit_test(uneven_work_that_moves_between_ranks_is_an_imbalance),
		cmocka_unit_test(stages_are_told_by_their_sends_and_receives),
		cmocka_unit_test(accumulation_needs_one_exchange),
		cmocka_unit_test(a_slow_loader_computes_or_waits_in_its_own_code),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
