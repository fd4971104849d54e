/* Random numbers that are the same in every run, and on every C library. */
#pragma once

#include <stdint.h>

static inline uint64_t chance_below(uint64_t limit)
{
	static uint64_t seed = 1;
	seed = seed * UINT64_C(6364136223846793005) + 1442695040888963407;
	return (seed >> 24) % limit;
}
