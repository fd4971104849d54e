/* Running statistics of one quantity, which any thread adds to without a lock. Zeroed means no sample.
 * Fields are independent totals, so every access is relaxed: a reader may be one sample out. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Sixteen buckets to each doubling from 2^-10 to 2^46, so a bucket's middle is within 3.2% of its values. */
#define SHM_BUCKETS (16 * 56)

struct shm_totals {
	_Atomic uint64_t count;
	/* The bits of doubles. Sums are of differences from the first sample, which keeps the deviation of
	 * large, nearly equal values from cancelling to noise. */
	_Atomic uint64_t inverted_first, sum, sum_of_squares, inverted_min, max;
	_Atomic uint64_t buckets[SHM_BUCKETS];
};

struct summary {
	uint64_t count;
	double mean, deviation, min, max, p50, p99;
};

/* `value` is finite and not negative. */
void shm_totals_add(struct shm_totals *totals, double value);
struct summary shm_totals_read(const struct shm_totals *totals);
