/* For LD_PRELOAD: sets the wall clock WRONG_CLOCK_NS ahead, which a time namespace cannot do. */
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

#define NS_PER_S 1000000000LL

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static long long ahead_ns;

__attribute__((constructor)) static void prepare(void)
{
	real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
	ahead_ns = strtoll(getenv("WRONG_CLOCK_NS") ?: "0", NULL, 10);
}

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
	if (!real_clock_gettime)
		prepare();
	int result = real_clock_gettime(clock, now);
	if (result == 0 && clock == CLOCK_REALTIME) {
		long long ns = now->tv_sec * NS_PER_S + now->tv_nsec + ahead_ns;
		*now = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
	}
	return result;
}
