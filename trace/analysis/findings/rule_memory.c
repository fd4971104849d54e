/* Memory that grows from step to step: the tensors that `--memory` counts, or else all that a rank or one of
 * its workers holds. */
#include "leak_line.h"
#include "memory_trend.h"
#include "party.h"
#include "rows.h"
#include "rules.h"

#define MEBIBYTE (1024.0 * 1024)
#define MIN_TENSOR_RISE_BYTES MEBIBYTE
#define MIN_RISE_SHARE 0.01

/* An allocator's pools add tens of mebibytes in a job's first steps, at a rate that may look steady. */
#define MIN_RESIDENT_RISE_BYTES (64 * MEBIBYTE)
#define MIN_LASTING_RISE_BYTES (16 * MEBIBYTE)
#define LASTING_STEPS 300

/* The job would then stop before anything else has cost it much. */
#define NEAR_LIMIT_NS (300.0 * NS_PER_S)
#define NEAR_LIMIT_STEPS 200

#define MIN_WORKER_LIFE_SHARE 0.75

enum {
	MIN_STEPS = 4,
	MIN_RESIDENT_STEPS = 10,
	MIN_READINGS = 8,
};

struct growth {
	struct party party;
	bool is_of_tensors;
	double first_bytes, last_bytes;
	double bytes_per_step; /* 0 unless it grows steadily */
};

/* ---- Measuring ---- */

static int64_t first_ns(const struct job_grid *job, size_t member)
{
	return job_cell(job, 0, member)->step->host_end_ns;
}

static int64_t last_ns(const struct job_grid *job, size_t member)
{
	return job_cell(job, job->steps - 1, member)->step->host_end_ns;
}

static double judged_steps(const struct job_grid *job)
{
	return fmax((double)job_step_number(job, job->steps - 1) - (double)job_step_number(job, 0), 1);
}

/* With the steps between that the grid leaves out. */
static double wall_step_ns(const struct job_grid *job)
{
	return ((double)last_ns(job, 0) - (double)first_ns(job, 0)) / judged_steps(job);
}

static struct growth growth_of_tensors(const struct job_grid *job, size_t member, enum analysis_place place)
{
	AUTO_FREE struct held *held = xcalloc(job->steps, sizeof *held);
	for (size_t step = 0; step < job->steps; step++) {
		double bytes = job_cell(job, step, member)->step->end_bytes[place];
		held[step] = (struct held){(double)job_step_number(job, step), bytes, bytes};
	}
	struct trend trend = trend_of(held, job->steps);
	if (!(trend.rise_bytes >= fmax(MIN_TENSOR_RISE_BYTES, MIN_RISE_SHARE * held[0].least_bytes)))
		return (struct growth){0};
	return (struct growth){
		.party.member = job->members.items[member],
		.is_of_tensors = true,
		.first_bytes = held[0].least_bytes,
		.last_bytes = held[job->steps - 1].least_bytes,
		.bytes_per_step = trend.slope,
	};
}

/* How many steps had passed at a time, with a part of one. `row` is where the search goes on from. */
static double steps_until(const struct job_grid *job, size_t member, int64_t time_ns, size_t *row)
{
	while (*row + 2 < job->steps && job_cell(job, *row + 1, member)->step->host_end_ns < time_ns)
		++*row;
	const struct analysis_step *before = job_cell(job, *row, member)->step;
	const struct analysis_step *after = job_cell(job, *row + 1, member)->step;
	double part = (double)(time_ns - before->host_end_ns) /
	              fmax((double)(after->host_end_ns - before->host_end_ns), 1);
	return (double)before->number + part * ((double)after->number - (double)before->number);
}

/* A leak adds the same to each step, however the speed of the steps varies. So it is measured by steps. */
static struct growth growth_of_process(const struct job_grid *job, size_t member, const struct worker *worker)
{
	struct party party = {job->members.items[member], worker};
	const struct resident *resident = party_resident(party);
	AUTO_FREE struct held *held = xcalloc(resident->points.count + 1, sizeof *held);
	size_t count = 0, row = 0;
	ARRAY_EACH (point, &resident->points)
		if (point->time_ns >= first_ns(job, member) && point->time_ns <= last_ns(job, member))
			held[count++] = (struct held){steps_until(job, member, point->time_ns, &row),
			                              point->least_bytes, point->most_bytes};
	if (count < MIN_READINGS || judged_steps(job) < MIN_RESIDENT_STEPS)
		return (struct growth){0};
	/* A worker that ends with its epoch takes its memory with it. */
	double life_steps = held[count - 1].at - held[0].at;
	if (worker && life_steps < MIN_WORKER_LIFE_SHARE * judged_steps(job))
		return (struct growth){0};
	struct trend trend = trend_of(held, count);
	double least_bytes =
		judged_steps(job) >= LASTING_STEPS ? MIN_LASTING_RISE_BYTES : MIN_RESIDENT_RISE_BYTES;
	if (trend.rise_bytes < fmax(least_bytes, MIN_RISE_SHARE * held[0].least_bytes))
		return (struct growth){0};
	return (struct growth){
		.party = party,
		.first_bytes = held[0].least_bytes,
		.last_bytes = held[count - 1].most_bytes,
		.bytes_per_step = trend.slope,
	};
}

typedef ARRAY(struct growth) growths;

static void keep_growth(growths *list, struct growth growth)
{
	if (growth.bytes_per_step > 0)
		*ARRAY_PUSH(list) = growth;
}

/* The tensors are counted exactly, so they speak for their process unless most of its growth is elsewhere. */
static void measure_host(growths *list, const struct job_grid *job, size_t member)
{
	struct growth tensors = growth_of_tensors(job, member, PLACE_HOST);
	struct growth all = growth_of_process(job, member, NULL);
	keep_growth(list, all.bytes_per_step > 2 * tensors.bytes_per_step ? all : tensors);
	ARRAY_EACH (worker, &job->members.items[member]->watched->workers.list)
		keep_growth(list, growth_of_process(job, member, *worker));
}

/* ---- The finding ---- */

static void describe_limit(struct finding *finding, const struct job_grid *job, const char *owner,
                           struct memory_limit limit, double bytes_per_step)
{
	double steps = floor(fmax(limit.limit_bytes - limit.used_bytes, 0) / bytes_per_step);
	double left_ns = steps * wall_step_ns(job);
	finding_evidence(finding, "At this rate the %s's %s are full within %.0f steps, or %s.", owner,
	                 SIZE(limit.limit_bytes), steps, TIME(left_ns));
	finding_number(finding, "steps_left", steps);
	finding_number(finding, "left_ns", left_ns);
	finding_number(finding, "limit_bytes", limit.limit_bytes);
	if (left_ns <= NEAR_LIMIT_NS || steps <= NEAR_LIMIT_STEPS)
		finding->order = ORDER_WILL_STOP_THE_JOB;
}

static void describe_device_limit(struct finding *finding, const struct job_grid *job,
                                  const struct growth *growth)
{
	const struct analysis_process *process = growth->party.member->process;
	const struct trace_device *device =
		process->devices.count == 1 ? process->devices.items[0].properties : NULL;
	if (device && (double)device->memory_bytes > growth->last_bytes)
		describe_limit(finding, job, "GPU",
		               (struct memory_limit){growth->last_bytes, (double)device->memory_bytes},
		               growth->bytes_per_step);
}

/* All that grows on the node counts against one limit. */
static void describe_host_limit(struct finding *finding, const struct job_grid *job, const growths *list,
                                const struct growth *worst)
{
	const struct resident *resident = &worst->party.member->watched->resident;
	const struct memory_limit *limit = resident_tightest_limit(resident);
	if (!limit)
		return;
	double bytes_per_step = 0;
	ARRAY_EACH (growth, list)
		if (trace_same_node(growth->party.member->source, worst->party.member->source))
			bytes_per_step += growth->bytes_per_step;
	describe_limit(finding, job, limit == &resident->cgroup ? "cgroup" : "node", *limit, bytes_per_step);
}

static void explain(struct finding *finding, const struct job_grid *job, enum analysis_place place,
                    const struct growth *growth)
{
	const struct member *member = growth->party.member;
	if (growth->party.worker) {
		finding_locate_workers(finding, member, (struct ledger_filter){STEADY_WORK});
		finding_advice(finding,
		               "Look in the data set for a cache or a list that grows with each sample. Each "
		               "worker has its own copy of it.");
		return;
	}
	if (place == PLACE_HOST)
		leak_explain(finding, job, member, growth->bytes_per_step, growth->is_of_tensors);
	else
		leak_explain_on_device(finding, job, member);
	if (growth->is_of_tensors)
		finding_advice(finding, "See who allocates, with 'profctl summary --view memory'.");
	else if (job->is_pytorch && !member->process->memory.count)
		finding_advice(finding,
		               "Record with --memory to see whether it is tensors, and who allocates them.");
}

static void report_growth(struct findings *findings, const struct job_grid *job, enum analysis_place place,
                          const growths *list)
{
	if (!list->count)
		return;
	struct finding *finding = finding_add(findings, job, "memory_growth", NAN);
	const struct growth *worst = list->items;
	ARRAY_EACH (growth, list) {
		finding_blame(finding, growth->party.member);
		if (growth->bytes_per_step > worst->bytes_per_step)
			worst = growth;
	}
	finding_title(finding, "%s memory grows by %s per step", place == PLACE_HOST ? "Host" : "GPU",
	              SIZE(worst->bytes_per_step));
	finding_evidence(finding, "%s held %s%s after step %" PRId64 " and %s after step %" PRId64 ".",
	                 party_phrase(job, worst->party).text, SIZE(worst->first_bytes),
	                 worst->is_of_tensors ? " of tensors" : "", job_step_number(job, 0),
	                 SIZE(worst->last_bytes), job_step_number(job, job->steps - 1));
	finding_number(finding, "bytes_per_step", worst->bytes_per_step);
	if (place == PLACE_HOST)
		describe_host_limit(finding, job, list, worst);
	else
		describe_device_limit(finding, job, worst);
	explain(finding, job, place, worst);
}

void rule_memory_growth(struct findings *findings, struct job_grid *job)
{
	if (job->steps < MIN_STEPS)
		return;
	growths on_devices = {0}, on_hosts = {0};
	for (size_t i = 0; i < job->width; i++) {
		keep_growth(&on_devices, growth_of_tensors(job, i, PLACE_DEVICE));
		measure_host(&on_hosts, job, i);
	}
	report_growth(findings, job, PLACE_DEVICE, &on_devices);
	report_growth(findings, job, PLACE_HOST, &on_hosts);
	free(on_devices.items);
	free(on_hosts.items);
}
