#include "view.h"

const struct sheet_type sheet_types[] = {
	{"processes", "processes", "Processes", fill_processes},
	{"breakdown", "overview", "Average step", fill_breakdown},
	{"overview", "overview", "Breakdown of each step", fill_overview},
	{"goodput", "goodput", "What the whole run went into", fill_goodput},
	{"startup", "goodput", "Start-up, by import and function", fill_startup},
	{"device", "device", "Devices", fill_device},
	{"device-time", "device", "GPU time, from its first work to its last", fill_device_time},
	{"model", "model", "Phases", fill_model},
	{"step-times", "steps", "Step time", fill_step_times},
	{"steps", "steps", "Steps", fill_steps},
	{"distributed", "distributed", "Computation and communication in the average step", fill_distributed},
	{"collectives", "distributed", "Collectives", fill_collectives},
	{"bandwidth", "distributed", "Bandwidth", fill_bandwidth},
	{"groups", "distributed", "Process groups, for their average rank", fill_groups},
	{"stages", "distributed", "Stages of the pipeline, in the average step", fill_stages},
	{"distributed-steps", NULL, "Computation and communication in each step", fill_distributed_steps},
	{"critical-path", "critical-path", "Critical path of the average step", fill_critical_path},
	{"critical-names", "critical-path", "Critical path, by name", fill_critical_names},
	{"critical-ranks", "critical-path", "Critical path, by rank", fill_critical_ranks},
	{"critical-steps", "critical-path", "Critical path of each step", fill_critical_steps},
	{"operator", "operator", "Operators", fill_operator},
	{"kernel", "kernel", "Kernels", fill_kernel},
	{"mfu", "efficiency", "FLOPs of the average step", fill_mfu},
	{"efficiency-kinds", "efficiency", "Computation by kind, in total", fill_work_kinds},
	{"efficiency", "efficiency", "Operators against the device's peaks", fill_efficiency},
	{"uncounted", "efficiency", "Computation whose work is unknown", fill_uncounted},
	{"peaks", "efficiency", "Peaks of the device", fill_peaks},
	{"idle", "idle", "GPU idle time in the average step", fill_idle},
	{"idle-streams", "idle", "Gaps on each stream", fill_idle_streams},
	{"launch-summary", "launch", "Launches in the average step", fill_launch_summary},
	{"launch", "launch", "Launch delay", fill_launch},
	{"memory-peaks", "memory", "Peak memory", fill_memory_peaks},
	{"memory", "memory", "Memory by operator", fill_memory},
	{"memory-curve", NULL, "Memory over time", fill_memory_curve},
	{"memory-manipulation", "memory-manipulation", "Copies and memsets", fill_memory_manipulation},
	{"user", "user", "User spans", fill_user},
	{"module", "module", "Modules", fill_module},
	{"function", "function", "Python functions", fill_function},
	{"hottest", "samples", "Hottest functions of your code, with the libraries that they call",
         fill_hottest},
	{"samples", "samples", "Samples", fill_samples},
	{"threads", "samples", "Threads", fill_threads},
	{"sampling", "samples", "Stacks that were read", fill_sampling},
	{"system", "system", "What each process used", fill_system},
	{"cgroups", "system", "The cgroup of each process", fill_cgroups},
	{"nodes", "system", "Nodes", fill_nodes},
	{"system-steps", "system", "What each step used", fill_system_steps},
	{"counters", "counters", "Counters", fill_counters},
	{"event", NULL, "Spans, calls and GPU work", fill_event},
	{"event-types", NULL, "Time by event type", fill_event_types},
	{0},
};

const struct sheet_type *sheet_type_find(const char *name)
{
	for (const struct sheet_type *type = sheet_types; type->name; type++)
		if (strcmp(type->name, name) == 0)
			return type;
	return NULL;
}

struct sheet sheet_make(const struct sheet_type *type, const struct analysis *analysis,
                        const struct view_options *options)
{
	struct sheet sheet = {.name = type->name, .title = type->title, .why_empty = "Nothing was recorded."};
	type->fill(&(struct view){analysis, options, &sheet, 0});
	return sheet;
}
