/* Asks a real CUPTI, without profd, what the module and its stand-in assume of it.
 *
 * Usage: cupti_probe LIBCUPTI FOLDER. It prints each return code and finding, and saves raw buffers and
 * kernel names in FOLDER. */
#include <cuda_runtime.h>
#include <cupti_activity.h>
#include <cupti_version.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

#define BUFFER_BYTES (256 << 10)
#define FUNCTION(name) ((decltype(&cupti##name))dlsym(library, "cupti" #name))
#define LOGGED(name, ...) printf("cupti%s(%s) = %d\n", #name, #__VA_ARGS__, FUNCTION(name)(__VA_ARGS__))

static void *library;
static std::string folder;
static std::atomic<int> lent, saved, calls, kernels, untimed;

extern "C" __global__ void spin(unsigned long long duration_ns)
{
	unsigned long long begin, now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(begin));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	while (now - begin < duration_ns);
}

static void save(const std::string &name, const char *mode, const void *data, size_t bytes)
{
	if (FILE *file = fopen((folder + "/" + name).c_str(), mode)) {
		fwrite(data, 1, bytes, file);
		fclose(file);
	}
}

static void CUPTIAPI request(uint8_t **buffer, size_t *bytes, size_t *max_records)
{
	lent++;
	*buffer = (uint8_t *)calloc(1, *bytes = BUFFER_BYTES);
	*max_records = 0;
}

static void CUPTIAPI complete(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t valid_bytes)
{
	int number = saved++;
	if (number < 8)
		save("buffer-" + std::to_string(number) + ".bin", "w", buffer, valid_bytes);
	CUpti_Activity *record = nullptr;
	while (FUNCTION(ActivityGetNextRecord)(buffer, valid_bytes, &record) == CUPTI_SUCCESS) {
		auto kernel = (const CUpti_ActivityKernel9 *)record;
		calls += record->kind == CUPTI_ACTIVITY_KIND_RUNTIME ||
		         record->kind == CUPTI_ACTIVITY_KIND_DRIVER;
		if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			continue;
		(kernel->start && kernel->end ? kernels : untimed)++;
		std::string name = std::string(kernel->name ? kernel->name : "") + "\n";
		if (number < 8)
			save("names.txt", "a", name.data(), name.size());
	}
	free(buffer);
	lent--;
}

static void CUPTIAPI ignore(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *)
{
}

static void flush(const char *moment, uint32_t flags)
{
	auto begin = std::chrono::steady_clock::now();
	int result = FUNCTION(ActivityFlushAll)(flags);
	std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - begin;
	printf("flush(%u) %s = %d in %.0f us: %d calls, %d kernels, %d untimed, %d buffers still lent\n",
	       flags, moment, result, spent.count(), calls.exchange(0), kernels.exchange(0),
	       untimed.exchange(0), lent.load());
}

static void enable()
{
	LOGGED(SetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	LOGGED(ActivityRegisterCallbacks, request, complete);
	LOGGED(ActivityEnableAndDump, CUPTI_ACTIVITY_KIND_DEVICE);
	LOGGED(ActivityEnableAndDump, CUPTI_ACTIVITY_KIND_CONTEXT);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_RUNTIME);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_DRIVER);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_MEMCPY2);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_MEMSET);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
	LOGGED(ActivityEnable, CUPTI_ACTIVITY_KIND_MEMORY2);
}

static void observe_delivery()
{
	void *device;
	char host[4096];
	cudaMalloc(&device, sizeof host);
	cudaMemsetAsync(device, 0, sizeof host);
	spin<<<1, 1>>>(1000);
	cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDeviceToHost);
	cudaDeviceSynchronize();
	flush("when idle", 0);

	spin<<<1, 1>>>(1000);
	spin<<<1, 1>>>(2000000000);
	usleep(100000);
	flush("behind a 2 s kernel", 0);
	flush("behind a 2 s kernel", CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
	cudaDeviceSynchronize();
	flush("after that kernel", 0);

	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 200; i++)
			spin<<<1, 1>>>(1000000);
		usleep(150000);
		flush("under steady load, 200 launches later", 0);
	}
	cudaDeviceSynchronize();
	flush("after the load", 0);
}

int main(int count, char **args)
{
	if (count != 3 || cudaFree(nullptr) != cudaSuccess || !(library = dlopen(args[1], RTLD_LAZY)))
		return 1;
	folder = args[2];
	uint32_t version = 0;
	size_t dropped = 0;
	CUpti_SubscriberHandle subscriber;
	LOGGED(GetVersion, &version);
	LOGGED(Subscribe, &subscriber, ignore, nullptr);
	enable();
	observe_delivery();
	LOGGED(ActivityGetNumDroppedRecords, nullptr, 0, &dropped);
	LOGGED(Unsubscribe, subscriber);
	printf("version %u, %zu records dropped\n", version, dropped);
	return 0;
}
