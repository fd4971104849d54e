#include "occupancy.h"

#include "trace_args.h"

enum {
	WARP_THREADS = 32,
	MAX_BLOCK_THREADS = 1024,
	REGISTER_UNIT = 256,         /* a warp's registers come in these */
	RESERVED_SHARED_BYTES = 1024 /* for each block, from compute capability 8 */
};

static uint64_t round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) / unit * unit;
}

static double volume(const uint32_t sides[3])
{
	return (double)sides[0] * sides[1] * sides[2];
}

static uint64_t limit_of_slots(const struct trace_device *device)
{
	if (device->blocks_per_multiprocessor)
		return device->blocks_per_multiprocessor;
	uint32_t major = device->compute_major, minor = device->compute_minor;
	if (major < 5 || (major == 7 && minor == 5) || (major == 8 && minor > 0 && minor < 9))
		return 16;
	return (major == 8 && minor == 9) || (major == 10 && minor == 1) || major > 10 ? 24 : 32;
}

/* The register file is split among the schedulers, and a warp takes from one part only. */
static uint64_t limit_of_registers(const struct trace_activity *kernel, const struct trace_device *device,
                                   uint64_t warps)
{
	if (kernel->registers == 0)
		return UINT64_MAX;
	uint64_t parts = device->compute_major == 6 && device->compute_minor == 0 ? 2 : 4;
	uint64_t per_warp = round_up((uint64_t)kernel->registers * WARP_THREADS, REGISTER_UNIT);
	return device->registers_per_multiprocessor / parts / per_warp * parts / warps;
}

/* The kernel did run, so one that needs more than the default limit of a block had opted in to more. */
static uint64_t limit_of_shared_memory(const struct trace_activity *kernel, const struct trace_device *device)
{
	bool recent = device->compute_major >= 8;
	uint64_t bytes = round_up((uint64_t)kernel->shared_bytes + (recent ? RESERVED_SHARED_BYTES : 0),
	                          recent ? 128 : 256);
	return bytes ? device->shared_bytes_per_multiprocessor / bytes : UINT64_MAX;
}

int64_t occupancy_resident_blocks(const struct trace_activity *kernel, const struct trace_device *device)
{
	double threads = volume(kernel->block);
	if (!device || device->warp_size != WARP_THREADS || !device->threads_per_multiprocessor ||
	    !device->registers_per_multiprocessor || !device->shared_bytes_per_multiprocessor ||
	    threads < 1 || threads > MAX_BLOCK_THREADS)
		return -1;
	uint64_t warps = round_up((uint64_t)threads, WARP_THREADS) / WARP_THREADS;
	uint64_t limits[] = {
		device->threads_per_multiprocessor / WARP_THREADS / warps,
		limit_of_registers(kernel, device, warps),
		limit_of_shared_memory(kernel, device),
	};
	uint64_t blocks = limit_of_slots(device);
	for (size_t i = 0; i < COUNT_OF(limits); i++)
		blocks = MIN(blocks, limits[i]);
	return (int64_t)blocks;
}

void occupancy_estimate(struct trace_activity *activity, const struct trace_device *device,
                        struct trace_bytes args)
{
	activity->blocks_per_sm = activity->warps_per_sm = activity->occupancy_percent = -1;
	if (activity->type != TRACE_ACTIVITY_KERNEL)
		return;
	double blocks = volume(activity->grid), threads = volume(activity->block);
	if (device && device->multiprocessors && blocks > 0) {
		activity->blocks_per_sm = blocks / device->multiprocessors;
		activity->warps_per_sm =
			activity->blocks_per_sm * threads / (device->warp_size ?: WARP_THREADS);
		int64_t resident = occupancy_resident_blocks(activity, device);
		if (resident >= 0)
			activity->occupancy_percent = 100 * MIN((double)resident, activity->blocks_per_sm) *
			                              threads / device->threads_per_multiprocessor;
	}
	activity->blocks_per_sm = trace_arg_double(args, "blocks per SM", activity->blocks_per_sm);
	activity->warps_per_sm = trace_arg_double(args, "warps per SM", activity->warps_per_sm);
	activity->occupancy_percent =
		trace_arg_double(args, "est. achieved occupancy %", activity->occupancy_percent);
}
