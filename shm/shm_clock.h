/* The clock that stamps records. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* Whether the kernel keeps time by the cycle counter, and so vouches that it is steady and equal on all
 * CPUs. PROFD_CLOCK=monotonic makes the answer no. */
bool shm_cycles_trusted(void);

static inline uint64_t shm_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline uint64_t shm_cycles(void)
{
#if defined(__x86_64__)
	return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
	uint64_t cycles;
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(cycles));
	return cycles;
#else
	return shm_clock_ns(CLOCK_MONOTONIC);
#endif
}

static inline uint64_t shm_ticks(bool use_cycles)
{
	return __builtin_expect(use_cycles, 1) ? shm_cycles() : shm_clock_ns(CLOCK_MONOTONIC);
}
