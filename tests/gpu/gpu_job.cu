/* A CUDA program that does what each line of its input says, and answers with a line of JSON that tells what
 * a trace of it must hold. It knows nothing of profd, unless it is given the path of libprofd to attach. */
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#define CHECK(call)                                                                                          \
	do {                                                                                                 \
		cudaError_t error = (call);                                                                  \
		if (error != cudaSuccess) {                                                                  \
			fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error));                       \
			_exit(1);                                                                            \
		}                                                                                            \
	} while (0)

enum {
	KNOWN_KERNELS = 100,
	KNOWN_BYTES = 1 << 20,
	GRAPH_NODES = 5,
};

extern "C" __global__ void empty()
{
}

extern "C" __global__ void node()
{
}

extern "C" __global__ void known(float *values)
{
	values[threadIdx.x] += 1;
}

extern "C" __global__ void shared(float *values)
{
	extern __shared__ float room[];
	room[threadIdx.x] = values[threadIdx.x];
	__syncthreads();
	values[threadIdx.x] = room[blockDim.x - 1 - threadIdx.x];
}

extern "C" __global__ void spin(unsigned long long duration_ns)
{
	unsigned long long begin, now;
	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(begin));
	do
		asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	while (now - begin < duration_ns);
}

static cudaStream_t new_stream()
{
	cudaStream_t stream;
	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

static void known_work(int *ret_tid)
{
	*ret_tid = gettid();
	cudaStream_t stream = new_stream();
	float *device, *host;
	CHECK(cudaMalloc(&device, KNOWN_BYTES));
	CHECK(cudaMallocHost(&host, KNOWN_BYTES));
	CHECK(cudaMemsetAsync(device, 0, KNOWN_BYTES, stream));
	for (int i = 0; i < KNOWN_KERNELS; i++)
		known<<<dim3(4, 3, 2), 64, 0, stream>>>(device);
	CHECK(cudaMemcpyAsync(host, device, KNOWN_BYTES, cudaMemcpyDeviceToHost, stream));
	CHECK(cudaStreamSynchronize(stream));
	CHECK(cudaFree(device));
}

static void do_known()
{
	int tids[2];
	std::thread first(known_work, &tids[0]), second(known_work, &tids[1]);
	first.join();
	second.join();
	printf("{\"tids\": [%d, %d], \"kernels\": %d, \"bytes\": %d}", tids[0], tids[1], KNOWN_KERNELS,
	       KNOWN_BYTES);
}

/* Launches grids that fill the GPU, and prints the runtime's own occupancy for each size of shared memory. */
static void do_occupancy()
{
	const int threads = 128, sizes[] = {1 << 10, 20 << 10, 60 << 10};
	int most_threads, blocks;
	float *device;
	CHECK(cudaMalloc(&device, KNOWN_BYTES));
	CHECK(cudaDeviceGetAttribute(&most_threads, cudaDevAttrMaxThreadsPerMultiProcessor, 0));
	CHECK(cudaFuncSetAttribute((void *)shared, cudaFuncAttributeMaxDynamicSharedMemorySize, sizes[2]));
	for (int bytes : sizes) {
		CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, (void *)shared, threads, bytes));
		shared<<<1 << 16, threads, bytes>>>(device);
		printf("%s\"%d\": %f", bytes == sizes[0] ? "{" : ", ", bytes,
		       100.0 * blocks * threads / most_threads);
	}
	CHECK(cudaDeviceSynchronize());
	printf("}");
}

static void do_launches(long count)
{
	static cudaStream_t stream = new_stream();
	auto begin = std::chrono::steady_clock::now();
	for (long i = 0; i < count; i++)
		empty<<<1, 1, 0, stream>>>();
	std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - begin;
	CHECK(cudaStreamSynchronize(stream));
	printf("{\"ns\": %.1f}", spent.count() / count);
}

static std::atomic<cudaGraphExec_t> graph;

static void do_graph()
{
	static cudaStream_t stream = new_stream();
	cudaGraph_t captured;
	cudaGraphExec_t ready;
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	for (int i = 0; i < GRAPH_NODES; i++)
		node<<<1, 1, 0, stream>>>();
	CHECK(cudaStreamEndCapture(stream, &captured));
	CHECK(cudaGraphInstantiate(&ready, captured, 0));
	graph = ready;
	printf("{\"nodes\": %d}", GRAPH_NODES);
}

/* Keeps launching the newest graph, among calls that a trace must leave out, until the process ends. */
static void keep_busy()
{
	cudaStream_t stream = new_stream();
	for (int device; cudaGetDevice(&device) == cudaSuccess; usleep(500)) {
		cudaGraphLaunch(graph, stream);
		empty<<<1, 1, 0, stream>>>();
		cudaStreamSynchronize(stream);
	}
}

int main(int count, char **args)
{
	CHECK(cudaFree(nullptr));
	if (count > 1)
		((int (*)(void *))dlsym(dlopen(args[1], RTLD_NOW), "profd_init"))(nullptr);
	char line[64], verb[16];
	while (fgets(line, sizeof line, stdin)) {
		long number = 0;
		sscanf(line, "%15s %ld", verb, &number);
		if (!strcmp(verb, "known")) {
			do_known();
		} else if (!strcmp(verb, "occupancy")) {
			do_occupancy();
		} else if (!strcmp(verb, "launches")) {
			do_launches(number);
		} else if (!strcmp(verb, "graph")) {
			do_graph();
		} else {
			if (!strcmp(verb, "busy"))
				std::thread(keep_busy).detach();
			else if (!strcmp(verb, "spin"))
				spin<<<1, 1>>>(number * 1000000ULL);
			else if (!strcmp(verb, "sync"))
				CHECK(cudaDeviceSynchronize());
			printf("{\"pid\": %d}", getpid());
		}
		CHECK(cudaGetLastError());
		printf("\n");
		fflush(stdout);
	}
	return 0;
}
