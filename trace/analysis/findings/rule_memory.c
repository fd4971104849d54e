/* Memory that grows from step to step. Caches and optimizer state grow too, but only in a few steps. */
#include "rules.h"

#define MIN_GROWTH_BYTES (1024.0 * 1024)
#define MIN_GROWTH_SHARE 0.01

enum {
	MIN_STEPS = 4,
	PARTS = 3,
};

struct growth {
	size_t member;
	enum analysis_place place;
	double first_bytes, last_bytes, bytes_per_step;
};

static double least_held(const struct job *job, size_t member, enum analysis_place place, size_t first,
                         size_t end)
{
	double bytes = INFINITY;
	for (size_t step = first; step < end; step++)
		bytes = fmin(bytes, job_cell(job, step, member)->step->end_bytes[place]);
	return bytes;
}

/* The floor must rise from each quarter of the steps to the next, so no single jump or sawtooth counts. */
static struct growth measure_growth(const struct job *job, size_t member, enum analysis_place place)
{
	double floors[PARTS + 1];
	for (size_t i = 0; i <= PARTS; i++)
		floors[i] = least_held(job, member, place, job->steps * i / (PARTS + 1),
		                       job->steps * (i + 1) / (PARTS + 1));
	double rise = floors[PARTS] - floors[0];
	bool steady = isfinite(rise) && rise >= fmax(MIN_GROWTH_BYTES, MIN_GROWTH_SHARE * floors[0]);
	for (size_t i = 0; i < PARTS; i++)
		steady &= floors[i + 1] - floors[i] >= rise / (3 * PARTS);
	const struct analysis_step *first = job_cell(job, 0, member)->step;
	const struct analysis_step *last_part = job_cell(job, job->steps * PARTS / (PARTS + 1), member)->step;
	double steps = fmax((double)last_part->number - (double)first->number, 1);
	return (struct growth){member, place, first->end_bytes[place],
	                       job_cell(job, job->steps - 1, member)->step->end_bytes[place],
	                       steady ? rise / steps : 0};
}

static void report_growth(struct finding *finding, const struct job *job, struct growth growth)
{
	const struct member *member = job->members.items[growth.member];
	finding_title(finding, "%s memory grows by %s per step", growth.place == PLACE_HOST ? "Host" : "GPU",
	              SIZE(growth.bytes_per_step));
	finding_evidence(finding, "%s held %s after step %" PRId64 " and %s after step %" PRId64 ".",
	                 member_phrase(member).text, SIZE(growth.first_bytes),
	                 job_cell(job, 0, 0)->step->number, SIZE(growth.last_bytes),
	                 job_cell(job, job->steps - 1, 0)->step->number);
	finding_number(finding, "bytes_per_step", growth.bytes_per_step);
	const struct analysis_process *process = member->process;
	const struct trace_device *device =
		process->devices.count == 1 ? process->devices.items[0].properties : NULL;
	if (growth.place == PLACE_DEVICE && device && (double)device->memory_bytes > growth.last_bytes) {
		double steps =
			floor(((double)device->memory_bytes - growth.last_bytes) / growth.bytes_per_step);
		finding_evidence(finding, "At this rate the GPU's %s are full within %.0f steps.",
		                 SIZE((double)device->memory_bytes), steps);
		finding_number(finding, "steps_left", steps);
	}
	if (job->pytorch)
		finding_advice(
			finding,
			"Look for tensors that outlive their step, such as losses or outputs added to a list "
			"or a sum; keep loss.item() or a .detach() instead.");
	finding_advice(finding, "See who allocates, with 'profctl summary --view memory'.");
}

void rule_memory_growth(struct findings *findings, struct job *job)
{
	for (int place = PLACE_COUNT - 1; place >= 0 && job->steps >= MIN_STEPS; place--) {
		struct finding *finding = NULL;
		struct growth worst = {0};
		for (size_t i = 0; i < job->width; i++) {
			struct growth growth = measure_growth(job, i, place);
			if (growth.bytes_per_step == 0)
				continue;
			finding = finding ? finding : finding_add(findings, job, "memory_growth", NAN);
			finding_blame(finding, job->members.items[i]);
			worst = growth.bytes_per_step > worst.bytes_per_step ? growth : worst;
		}
		if (finding)
			report_growth(finding, job, worst);
	}
}
