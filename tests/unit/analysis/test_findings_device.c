/* Causes on a GPU, in a job of one process that launches 100 kernels in each step. */
#include "written_job.h"

#define US(us) ((int64_t)(us)*NS_PER_US)

/* Microseconds. */
struct gpu_plan {
	int launch, kernel; /* of each operator on the host, and of its kernel */
	int loading, copy, host_work;
	bool waits;    /* for the GPU, after each tenth kernel */
	bool pageable; /* its copy */
	bool plain_math;
	int compute_major;
};

struct gpu_job {
	struct script script;
	int64_t host_ns, device_ns;
	uint64_t correlation;
};

static void launch(struct gpu_job *job, enum trace_activity_type type, const char *name, int64_t device_ns)
{
	struct script *s = &job->script;
	CALL(s, "cudaLaunch", job->host_ns + 1, job->host_ns + US(5), ++job->correlation, 7, 0);
	job->device_ns = MAX(job->device_ns, job->host_ns + US(5));
	RECORD(s, ACTIVITY, type, name, job->device_ns, device_ns, job->correlation, 0, 9, 0, 1 << 27);
	job->device_ns += device_ns;
}

static void wait_for_device(struct gpu_job *job)
{
	int64_t end_ns = MAX(job->device_ns, job->host_ns + US(2));
	SPAN(&job->script, OPERATOR, "aten::item", job->host_ns, end_ns);
	CALL(&job->script, "cudaStreamSynchronize", job->host_ns + 1, end_ns, ++job->correlation, 7, 0);
	job->host_ns = end_ns;
}

static void spend(struct gpu_job *job, enum trace_kind kind, const char *name, int us)
{
	if (us)
		RECORD(&job->script, SPAN, kind, name, job->host_ns, US(us));
	job->host_ns += US(us);
}

static void write_gpu_step(struct gpu_job *job, const struct gpu_plan *plan, int step)
{
	int64_t begin_ns = job->host_ns;
	spend(job, TRACE_KIND_LOADING, "load", plan->loading);
	spend(job, TRACE_KIND_USER, "tokenize", plan->host_work);
	if (plan->copy) {
		launch(job, TRACE_ACTIVITY_COPY,
		       plan->pageable ? "Memcpy HtoD (Pageable -> Device)" : "Memcpy HtoD (Pinned -> Device)",
		       US(plan->copy));
		spend(job, TRACE_KIND_OPERATOR, "aten::copy_", 10);
	}
	for (int i = 0; i < 100; i++) {
		launch(job, TRACE_ACTIVITY_KERNEL,
		       plan->plain_math ? "ampere_sgemm_128x64" : "ampere_h16816gemm", US(plan->kernel));
		spend(job, TRACE_KIND_OPERATOR, "aten::mm", plan->launch);
		if (plan->waits && i % 10 == 9) {
			wait_for_device(job);
			spend(job, TRACE_KIND_USER, "print", 900);
		}
	}
	STEP(&job->script, step, begin_ns, job->host_ns);
}

static struct script write_gpu_job(struct gpu_plan plan)
{
	struct gpu_job job = {script_start(), .host_ns = US(1)};
	struct script *s = &job.script;
	for (int step = 0; step < 8; step++)
		write_gpu_step(&job, &plan, step);
	size_t metadata = pack_map(&s->packed, "metadata");
	script_nested(s, "device.0", "computeMajor", plan.compute_major ?: 8);
	pack_close(&s->packed, metadata);
	script_process(s, 7, "running", 0, MAX(job.host_ns, job.device_ns) + 1);
	return job.script;
}

#define GPU_JOB(...) write_gpu_job((struct gpu_plan){__VA_ARGS__})

TEST(what_the_gpu_hides_is_no_finding)
{
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200), "", NULL);
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200, .loading = 9000, .host_work = 5000), "", NULL);
}

TEST(an_idle_gpu_is_put_down_to_one_cause)
{
	assert_findings(GPU_JOB(.launch = 40, .kernel = 4), "launch_bound 90%", "100 kernels of 4.00 us");
	assert_findings(GPU_JOB(.launch = 100, .kernel = 100, .loading = 10000), "input_bound loading 50%",
	                NULL);
	assert_findings(GPU_JOB(.launch = 100, .kernel = 100, .host_work = 10000), "host_bound 50%",
	                "'tokenize'");
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200, .waits = true), "blocking_sync 31%",
	                "in 'aten::item'");
}

TEST(only_pageable_copies_are_reported)
{
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200, .copy = 20000, .pageable = true),
	                "pageable_copies 50%", "128 MiB per step in 20.0 ms (6.7 GB/s)");
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200, .copy = 20000), "", NULL);
}

TEST(tensor_cores_are_missed_only_where_there_are_some)
{
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200, .plain_math = true), "tensor_cores_unused 50%",
	                "TF32");
	assert_findings(GPU_JOB(.launch = 20, .kernel = 200, .plain_math = true, .compute_major = 6), "",
	                NULL);
}

/* The host runs ahead and then waits, so on it both ranks look alike. */
static void write_rank(struct gpu_job *job, int rank, int late_ms)
{
	struct script *s = &job->script;
	describe_rank(s, rank, 2, "running", MS(1000));
	script_thread(s, 7);
	job->host_ns = job->device_ns = US(1);
	for (int step = 0; step < 8; step++) {
		int64_t begin_ns = job->host_ns;
		launch(job, TRACE_ACTIVITY_KERNEL, "forward", MS(10 + late_ms * rank));
		spend(job, TRACE_KIND_FORWARD, "forward", 100);
		launch(job, TRACE_ACTIVITY_KERNEL, "backward", MS(19));
		spend(job, TRACE_KIND_BACKWARD, "backward", 100);
		launch(job, TRACE_ACTIVITY_KERNEL, "ncclDevKernel_AllReduce", MS(1 + late_ms * !rank));
		spend(job, TRACE_KIND_COMMUNICATION, "nccl:all_reduce", 100);
		wait_for_device(job);
		STEP(s, step, begin_ns, job->host_ns);
	}
}

TEST(a_slow_gpu_is_a_straggler_and_not_a_slow_network)
{
	struct gpu_job job = {.script = script_start()};
	write_rank(&job, 0, 10);
	write_rank(&job, 1, 10);
	assert_findings(job.script, "straggler 1 forward 25%", "20.0 ms of GPU time");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_the_gpu_hides_is_no_finding),
		cmocka_unit_test(an_idle_gpu_is_put_down_to_one_cause),
		cmocka_unit_test(a_slow_gpu_is_a_straggler_and_not_a_slow_network),
		cmocka_unit_test(only_pageable_copies_are_reported),
		cmocka_unit_test(tensor_cores_are_missed_only_where_there_are_some),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
