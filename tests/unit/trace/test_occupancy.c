#include "reader/occupancy.h"
#include "unit.h"

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>
#define HAVE_ORACLE 1
#endif

static struct trace_device device_of(uint32_t major, uint32_t minor, uint32_t threads, uint32_t shared_kib)
{
	return (struct trace_device){.compute_major = major,
	                             .compute_minor = minor,
	                             .multiprocessors = 108,
	                             .warp_size = 32,
	                             .threads_per_multiprocessor = threads,
	                             .registers_per_multiprocessor = 65536,
	                             .shared_bytes_per_multiprocessor = shared_kib << 10};
}

TEST(estimates_are_capped_by_the_grid_and_give_way_to_imported_values)
{
	struct trace_device a100 = device_of(8, 0, 2048, 164);
	struct trace_activity kernel = {.grid = {54, 2, 2}, .block = {128, 2, 1}, .registers = 64};
	occupancy_estimate(&kernel, &a100, (struct trace_bytes){0});
	assert_true(kernel.blocks_per_sm == 2 && kernel.warps_per_sm == 16 && kernel.occupancy_percent == 25);
	kernel.grid[0] = 5400;
	occupancy_estimate(&kernel, &a100, (struct trace_bytes){0});
	assert_true(kernel.occupancy_percent == 50);

	AUTO_BUFFER struct buffer args = {0};
	pack_int(&args, "est. achieved occupancy %", 7);
	occupancy_estimate(&kernel, NULL, (struct trace_bytes){args.data, args.size});
	assert_true(kernel.occupancy_percent == 7 && kernel.blocks_per_sm < 0);
}

#ifdef HAVE_ORACLE
/* -1 if this toolkit does not know the device. */
static int oracle_blocks(const struct trace_activity *kernel, const struct trace_device *device)
{
	size_t reserved = device->compute_major >= 8 ? 1024 : 0;
	cudaOccDeviceProp properties = {
		.computeMajor = device->compute_major,
		.computeMinor = device->compute_minor,
		.maxThreadsPerBlock = 1024,
		.maxThreadsPerMultiprocessor = device->threads_per_multiprocessor,
		.regsPerBlock = 65536,
		.regsPerMultiprocessor = 65536,
		.warpSize = 32,
		.sharedMemPerBlock = 48 << 10,
		.sharedMemPerMultiprocessor = device->shared_bytes_per_multiprocessor,
		.numSms = device->multiprocessors,
		.sharedMemPerBlockOptin = device->shared_bytes_per_multiprocessor - reserved,
		.reservedSharedMemPerBlock = reserved,
	};
	cudaOccFuncAttributes function = {
		.maxThreadsPerBlock = 1024,
		.numRegs = kernel->registers,
		.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
		.maxDynamicSharedSizeBytes = properties.sharedMemPerBlockOptin,
	};
	cudaOccDeviceState settings = {.carveoutConfig = SHAREDMEM_CARVEOUT_DEFAULT};
	cudaOccResult result;
	cudaOccError status = cudaOccMaxActiveBlocksPerMultiprocessor(
		&result, &properties, &function, &settings, kernel->block[0], kernel->shared_bytes);
	return status == CUDA_OCC_SUCCESS ? result.activeBlocksPerMultiprocessor : -1;
}

static int compare_on(struct trace_device device)
{
	const uint32_t shared[] = {0, 1, 2500, 6000, 20000, 48 << 10, 60000, 100000, 200000};
	int compared = 0;
	for (uint32_t threads = 1; threads <= 1024; threads += 31) {
		for (uint32_t registers = 0; registers <= 255; registers += 5) {
			for (size_t i = 0; i < COUNT_OF(shared); i++) {
				struct trace_activity kernel = {.block = {threads, 1, 1},
				                                .registers = registers,
				                                .shared_bytes = shared[i]};
				int expected = oracle_blocks(&kernel, &device),
				    got = occupancy_resident_blocks(&kernel, &device);
				if (expected >= 0 && got != expected)
					fail_msg("cc %u.%u, %u threads, %u registers, %u bytes: %d, not %d",
					         device.compute_major, device.compute_minor, threads,
					         registers, shared[i], got, expected);
				compared += expected > 0;
			}
		}
	}
	return compared;
}
#endif

TEST(resident_blocks_equal_the_toolkits)
{
#ifdef HAVE_ORACLE
	const uint32_t devices[][4] = {{7, 0, 2048, 96},   {7, 5, 1024, 64},   {8, 0, 2048, 164},
	                               {8, 6, 1536, 100},  {8, 7, 1536, 164},  {8, 9, 1536, 100},
	                               {9, 0, 2048, 228},  {10, 0, 2048, 228}, {10, 3, 2048, 228},
	                               {11, 0, 1536, 228}, {12, 0, 1536, 100}};
	int compared = 0;
	for (size_t i = 0; i < COUNT_OF(devices); i++)
		compared += compare_on(device_of(devices[i][0], devices[i][1], devices[i][2], devices[i][3]));
	assert_true(compared > 40000);
#else
	print_message("cuda_occupancy.h is not installed\n");
	skip();
#endif
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(estimates_are_capped_by_the_grid_and_give_way_to_imported_values),
		cmocka_unit_test(resident_blocks_equal_the_toolkits),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
