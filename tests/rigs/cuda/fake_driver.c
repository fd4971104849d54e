/* A stand-in for libcuda.so.1. cuInit loads the injection library while it holds a lock that every other
 * call needs. */
#include <cupti_driver_cbid.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "fake_gpu.h"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Atomic pid_t owner;
static __thread bool in_cuinit;

static bool enter(void)
{
	if (owner && owner != getpid())
		return false;
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	return owner;
}

static void make_call(const struct fake_call *call)
{
	REQUIRE(!in_cuinit, "a CUDA call from inside cuInit");
	REQUIRE(enter(), "a CUDA call before cuInit");
	const struct fake_tracer *tracer = fake_driver.tracer;
	if (tracer)
		tracer->trace(call);
}

struct fake_driver fake_driver = {.call = make_call, .enter = enter};

static void inject(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
	REQUIRE(initialize, dlerror());
	in_cuinit = true;
	REQUIRE(initialize() == 1, "InitializeInjection failed");
	in_cuinit = false;
}

EXPORT CUresult cuInit(unsigned flags)
{
	(void)flags;
	const char *injection = getenv("CUDA_INJECTION64_PATH");
	pthread_mutex_lock(&lock);
	if (!owner) {
		owner = getpid();
		if (injection && *injection)
			inject(injection);
	}
	pthread_mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetCount(int *count)
{
	if (!enter())
		return CUDA_ERROR_NOT_INITIALIZED;
	make_call(&(struct fake_call){.driver = true, .id = CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount});
	*count = 2;
	return CUDA_SUCCESS;
}
