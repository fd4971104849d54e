#include "measured_flops.h"

#include "efficiency.h"
#include "link.h"
#include "links.h"
#include "log.h"

/* Where less of the computation has a formula, as under CUDA graphs, the count would give far too low an MFU.
 */
#define MIN_COVERED_SHARE 0.5

static bool has_flops_source(const struct trace_file *file)
{
	msgpack_object_array sources = object_array(file->info, "sources");
	for (uint32_t i = 0; i < sources.size; i++)
		if (object_text_is(&sources.ptr[i], NULL, "flops"))
			return true;
	return false;
}

static bool is_worth_counting(const struct trace *trace)
{
	ARRAY_EACH (process, &trace->processes)
		if ((*process)->state == TRACE_PROCESS_RUNNING && has_flops_source((*process)->file))
			return true;
	return false;
}

static void pack_process(const struct process_efficiency *process, struct buffer *request)
{
	const struct trace_process *source = process->process->source;
	size_t steps = process->process->steady_steps;
	bool is_partial =
		process->process->has_device_work && step_efficiency_of(process).covered < MIN_COVERED_SHARE;
	if (steps == 0 || is_partial)
		return;
	size_t map = pack_map(request, NULL);
	pack_text(request, "host", source->host);
	pack_int(request, "pid", source->pid);
	pack_int(request, "inner_pid", source->inner_pid);
	size_t flops = pack_map(request, "flops");
	for (enum precision precision = 0; precision < PRECISIONS; precision++)
		pack_double(request, precision_name(precision),
		            process->steady.flops[precision] / (double)steps);
	pack_close(request, flops);
	pack_close(request, map);
}

static int hand_back(const struct analysis *analysis, struct error *err)
{
	AUTO_LINKS struct links links = {0};
	if (links_open(&links, err) < 0)
		return 0; /* with no daemon there is nothing to show them */
	AUTO_BUFFER struct buffer request = {0};
	link_request(&request, "measured", 0);
	size_t list = pack_array(&request, "processes");
	ARRAY_EACH (process, &analysis_efficiency(analysis)->processes)
		pack_process(process, &request);
	pack_close(&request, list);
	return links_call(&links, &request, REFUSALS_ARE_EXPECTED, err);
}

void measured_flops_hand_back(const struct analysis *analysis)
{
	struct error err;
	if (is_worth_counting(analysis->trace) && hand_back(analysis, &err) < 0)
		log_warning("'profctl top' will lack the FLOPs of this capture: %s", err.text);
}
