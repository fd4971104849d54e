/* How ranks fail, and which failed first. Ten steps end at 1,000 ms. */
#include <signal.h>

#include "located_job.h"

#define PEER_GONE "[gloo/transport/tcp/pair.cc:547] Connection closed by peer"

static void raise_in(struct script *s, int rank, int ranks, const char *type, const char *message,
                     const char *function, int64_t time_ms)
{
	size_t metadata = rank_metadata(s, rank, ranks);
	pack_exception(s, "exception", type, message, function, time_ms);
	pack_close(&s->packed, metadata);
	script_member(s, RANK_PID + rank, "exited", time_ms + 900);
	script_ten_steps(s);
}

static void kill_rank(struct script *s, int rank, int ranks, int signal, int64_t time_ms)
{
	pack_int(&s->packed, "signal", signal);
	script_rank_of(s, rank, ranks, "died", time_ms);
	script_ten_steps(s);
}

TEST(the_first_exception_is_told_from_those_that_follow)
{
	struct script s = script_start();
	raise_in(&s, 0, 3, "RuntimeError", PEER_GONE, "train", 1005);
	raise_in(&s, 1, 3, "ValueError", "bad label\nand more", "check", 1050);
	kill_rank(&s, 2, 3, SIGTERM, 1400);
	assert_causes(&s, "crash 1 check:7", "Rank 1 failed first: it raised ValueError: bad label…");
}

TEST(a_signal_is_named_with_the_last_stack)
{
	struct script s = script_start();
	raise_in(&s, 0, 2, "RuntimeError", PEER_GONE, "train", 4900);
	kill_rank(&s, 1, 2, SIGSEGV, 5000);
	BEGIN(&s, FORWARD, "forward", AT(1001));
	stay(&s, "running", 1001, 4990, "train t.py 9;kernel t.py 3");
	assert_causes(&s, "crash 1 kernel:3", "was killed by SIGSEGV");
}

TEST(an_abort_in_mismatched_collectives_blames_the_odd_rank)
{
	struct script s = script_start();
	for (int rank = 0; rank < 3; rank++) {
		if (rank == 0)
			pack_int(&s.packed, "signal", SIGABRT);
		script_rank_of(&s, rank, 3, rank == 0 ? "died" : "running", 1100);
		script_ten_steps(&s);
		pack_collective(&s, 10, rank == 2 ? 16384 : 4096);
		BEGIN(&s, COMMUNICATION, "all_reduce", AT(1010));
	}
	assert_causes(&s, "crash 2", "mismatched collectives: rank 2 called 'all_reduce' of 16.0 KiB");
}

TEST(a_mismatch_is_named_though_the_other_rank_fails_at_once)
{
	struct script s = script_start();
	raise_in(&s, 0, 2, "RuntimeError", PEER_GONE, "train", 1120);
	pack_collective(&s, 10, 4096);
	SPAN(&s, COMMUNICATION, "all_reduce", AT(1060), AT(1110));
	kill_rank(&s, 1, 2, SIGABRT, 1100);
	pack_collective(&s, 10, 4);
	BEGIN(&s, COMMUNICATION, "all_reduce", AT(1010));
	assert_causes(&s, "crash 1", "mismatched collectives: rank 1 called 'all_reduce' of 4 B");
}

TEST(a_line_that_the_job_had_left_is_not_called_the_fault)
{
	struct script s = script_start();
	kill_rank(&s, 0, 1, SIGSEGV, 1010);
	stay(&s, "running", 100, 990, "train t.py 9");
	assert_causes(&s, "crash 0 train:9", "Its line is not known");

	s = script_start();
	kill_rank(&s, 0, 1, SIGSEGV, 2010);
	stay(&s, "sleep", 1000, 2000, "train t.py 9");
	assert_causes(&s, "crash 0 train:9", "\"a sample from before the end\"");
}

static void exit_at(struct script *s, int64_t time_ms)
{
	pack_int(&s->packed, "exit_status", 1);
	size_t metadata = rank_metadata(s, 0, 1);
	pack_exception(s, "exit", "SystemExit", "no data", "check", time_ms);
	pack_close(&s->packed, metadata);
	script_member(s, RANK_PID, "died", time_ms + 20000);
	script_ten_steps(s);
	stay(s, "running", time_ms, time_ms + 20000, "[python]  0");
}

TEST(an_exit_with_a_failure_is_no_hang_however_long_it_takes)
{
	struct script s = script_start();
	exit_at(&s, 1010);
	assert_causes(&s, "crash 0 check:7", "exited with status 1: no data");

	s = script_start();
	exit_at(&s, 9000);
	stay(&s, "socket", 1000, 9000, "train t.py 9;upload t.py 3");
	assert_causes(&s, "crash 0 check:7", NULL);
}

TEST(a_kill_for_memory_has_the_curve_and_the_limit)
{
	struct script s = script_start();
	pack_text(&s.packed, "oom_kill", "cgroup");
	kill_rank(&s, 0, 1, SIGKILL, 1050);
	script_level(&s, "cgroup.memory_limit", 50, 1024 * MIB);
	script_level(&s, "process.anonymous", 50, 200 * MIB);
	script_level(&s, "process.anonymous", 1040, 1000 * MIB);
	script_level(&s, "cgroup.memory", 1040, 1020 * MIB);
	assert_causes(&s, "crash 0",
	              "Its memory was 200 MiB 1.00 s before the end, and 1000 MiB when last read.");
}

TEST(a_worker_that_takes_its_rank_with_it_is_the_first)
{
	struct script s = script_start();
	raise_in(&s, 0, 1, "RuntimeError", "DataLoader worker (pid 200) is killed by signal: Bus error.",
	         "train", 1010);
	pack_int(&s.packed, "signal", SIGBUS);
	script_worker(&s, 0, 0, "died", 1012);
	BEGIN(&s, OPERATOR, "aten::stack", AT(980));
	stay(&s, "running", 990, 1005, "collate data.py 4");
	assert_causes(&s, "crash 0 collate:4", "/dev/shm");

	s = script_start();
	pack_int(&s.packed, "exit_status", 1);
	script_rank_of(&s, 0, 1, "died", 1200);
	script_ten_steps(&s);
	pack_int(&s.packed, "signal", SIGSEGV);
	script_worker(&s, 0, 0, "died", 1012);
	assert_causes(&s, "crash 0", "Loader worker 0 was killed by SIGSEGV");
}

TEST(a_worker_that_is_dismissed_is_no_crash)
{
	struct script s = script_start();
	script_rank_of(&s, 0, 1, "exited", 1100);
	script_ten_steps(&s);
	pack_int(&s.packed, "signal", SIGTERM);
	script_worker(&s, 0, 0, "died", 1050);
	BEGIN(&s, LOADING, "fetch", AT(1000));
	assert_causes(&s, "", NULL);
}

TEST(a_rank_that_leaves_early_is_the_cause_of_the_lost_connection)
{
	struct script s = script_start();
	raise_in(&s, 0, 2, "RuntimeError", PEER_GONE, "train", 1200);
	script_rank_of(&s, 1, 2, "exited", 1250);
	script_ten_steps(&s);
	assert_causes(&s, "crash 1 train:7", "same number of batches");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_first_exception_is_told_from_those_that_follow),
		cmocka_unit_test(a_signal_is_named_with_the_last_stack),
		cmocka_unit_test(an_abort_in_mismatched_collectives_blames_the_odd_rank),
		cmocka_unit_test(a_mismatch_is_named_though_the_other_rank_fails_at_once),
		cmocka_unit_test(a_line_that_the_job_had_left_is_not_called_the_fault),
		cmocka_unit_test(an_exit_with_a_failure_is_no_hang_however_long_it_takes),
		cmocka_unit_test(a_kill_for_memory_has_the_curve_and_the_limit),
		cmocka_unit_test(a_worker_that_takes_its_rank_with_it_is_the_first),
		cmocka_unit_test(a_worker_that_is_dismissed_is_no_crash),
		cmocka_unit_test(a_rank_that_leaves_early_is_the_cause_of_the_lost_connection),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
