/* The job that the C benchmarks measure. It prints one line of JSON for each line of input:
 *   cost            nanoseconds for a span, beside an empty loop and pairs of clock reads
 *   rate N PER_S    records N spans at that pace, or flat out if it is 0
 *   first           waits for recording to come on, records a span, and gives the monotonic time */
#include <stdio.h>

#include "alloc.h"
#include "profd.h"
#include "shm_clock.h"
#include "units.h"

enum {
	BATCH = 20000,
	BATCHES = 201,
};

static profd_name_t name;

static int64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* Defines a function that does the work BATCH times. The barrier keeps the compiler from merging rounds. */
#define LOOP(function, work)                                                                                 \
	__attribute__((noinline, aligned(64))) static void function(void)                                    \
	{                                                                                                    \
		for (int i = 0; i < BATCH; i++) {                                                            \
			work;                                                                                \
			__asm__ volatile("" ::: "memory");                                                   \
		}                                                                                            \
	}

LOOP(empty, (void)0)
LOOP(cycle_reads, (shm_cycles(), shm_cycles()))
LOOP(monotonic_reads, (now_ns(), now_ns()))
LOOP(spans, (profd_begin(name), profd_end()))

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The loops take turns, so that all see the same machine, and each reports its median batch. */
static void measure_cost(void)
{
	static const struct {
		const char *key;
		void (*run)(void);
	} loops[] = {
		{"empty", empty}, {"cycles", cycle_reads}, {"monotonic", monotonic_reads}, {"span", spans}};
	double ns[COUNT_OF(loops)][BATCHES];
	for (int batch = 0; batch < BATCHES; batch++)
		for (size_t i = 0; i < COUNT_OF(loops); i++) {
			int64_t start = now_ns();
			loops[i].run();
			ns[i][batch] = (double)(now_ns() - start) / BATCH;
		}
	printf("{\"spans\": %d, \"uses_cycles\": %d", BATCH * BATCHES, shm_cycles_trusted());
	for (size_t i = 0; i < COUNT_OF(loops); i++) {
		qsort(ns[i], BATCHES, sizeof ns[i][0], compare);
		printf(", \"%s\": %.3f", loops[i].key, ns[i][BATCHES / 2]);
	}
	printf("}\n");
}

/* It spins between batches, as a busy job would, and so leaves the daemon no more than its own core. */
static void keep_rate(double count, double per_second)
{
	int64_t start = now_ns(), done = 0;
	for (; (double)done < count; done += BATCH) {
		while (per_second > 0 && (double)(now_ns() - start) < (double)done / per_second * 1e9)
			continue;
		spans();
	}
	printf("{\"spans\": %lld, \"ns\": %lld}\n", (long long)done, (long long)(now_ns() - start));
}

static void await_first(void)
{
	while (!profd_recording(PROFD_SOURCE_SPANS))
		nanosleep(&(struct timespec){.tv_nsec = 20 * NS_PER_US}, NULL);
	profd_begin(name);
	profd_end();
	printf("{\"at_ns\": %lld}\n", (long long)now_ns());
}

int main(void)
{
	if (profd_init(NULL) < 0)
		return 1;
	name = profd_name("span");
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (char line[256], *rest; fgets(line, sizeof line, stdin);) {
		if (strcmp(line, "cost\n") == 0) {
			measure_cost();
		} else if (strcmp(line, "first\n") == 0) {
			await_first();
		} else if (strncmp(line, "rate ", 5) == 0) {
			double count = strtod(line + 5, &rest);
			keep_rate(count, strtod(rest, NULL));
		} else {
			return 2;
		}
	}
	return 0;
}
