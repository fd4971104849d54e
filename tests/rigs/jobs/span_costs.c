/* The job that the C benchmarks measure. It prints one line of JSON for each line of input:
 *   cost            quartiles of the nanoseconds for a span, an empty loop, two clock reads, and a span of
 *                   each peer: a library, named in the arguments, that defines peer_spans()
 *   tail N          percentiles of N spans that are timed one by one
 *   rate N PER_S    records N spans at that pace, or flat out if it is 0
 *   first           waits for recording to come on, records a span, and gives the monotonic time */
#include <dlfcn.h>
#include <stdio.h>

#include "alloc.h"
#include "profd.h"
#include "shm_clock.h"
#include "units.h"

enum {
	BATCH = 20000,
	BATCHES = 201,
	MAX_LOOPS = 8,
};

static profd_name_t name;

static int64_t now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* Defines a function that does the work `count` times. The barrier keeps the compiler from merging rounds. */
#define LOOP(function, work)                                                                                 \
	__attribute__((noinline, aligned(64))) static void function(int count)                               \
	{                                                                                                    \
		for (int i = 0; i < count; i++) {                                                            \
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

static struct loop {
	const char *key;
	void (*run)(int count);
} loops[MAX_LOOPS] = {{"empty", empty}, {"clock", cycle_reads}, {"profd", spans}};
static int loop_count = 3;

static void load_peer(const char *path, int index)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library || loop_count == MAX_LOOPS)
		abort();
	loops[loop_count++] = (struct loop){xasprintf("peer%d", index), dlsym(library, "peer_spans")};
}

/* The loops take turns, so that all see the same machine. */
static void measure_cost(void)
{
	double ns[MAX_LOOPS][BATCHES];
	for (int batch = 0; batch < BATCHES; batch++)
		for (int i = 0; i < loop_count; i++) {
			int64_t start = now_ns();
			loops[i].run(BATCH);
			ns[i][batch] = (double)(now_ns() - start) / BATCH;
		}
	printf("{\"spans\": %d", BATCH * BATCHES);
	for (int i = 0; i < loop_count; i++) {
		qsort(ns[i], BATCHES, sizeof ns[i][0], compare);
		printf(", \"%s\": [%.3f, %.3f, %.3f]", loops[i].key, ns[i][BATCHES / 4], ns[i][BATCHES / 2],
		       ns[i][BATCHES * 3 / 4]);
	}
	printf("}\n");
}

static void measure_tail(size_t count)
{
	AUTO_FREE double *ns = xcalloc(count, sizeof *ns);
	for (size_t i = 0; i < count; i++) {
		int64_t start = now_ns();
		profd_begin(name);
		profd_end();
		ns[i] = (double)(now_ns() - start);
	}
	qsort(ns, count, sizeof *ns, compare);
	printf("{\"p50\": %.0f, \"p99\": %.0f, \"p99.9\": %.0f, \"p99.99\": %.0f}\n", ns[count / 2],
	       ns[count - count / 100], ns[count - count / 1000], ns[count - count / 10000 - 1]);
}

static void keep_rate(double count, double per_second)
{
	int64_t start = now_ns(), done = 0;
	for (; (double)done < count; done += BATCH) {
		int64_t due = start + (per_second > 0 ? (int64_t)((double)done / per_second * 1e9) : 0);
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
		                &(struct timespec){due / NS_PER_S, due % NS_PER_S}, NULL);
		spans(BATCH);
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

int main(int count, char **peers)
{
	if (profd_init(NULL) < 0)
		return 1;
	name = profd_name("span");
	if (!shm_cycles_trusted())
		loops[1].run = monotonic_reads;
	for (int i = 1; i < count; i++)
		load_peer(peers[i], i - 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (char line[256], *rest; fgets(line, sizeof line, stdin);) {
		if (strcmp(line, "cost\n") == 0) {
			measure_cost();
		} else if (strcmp(line, "first\n") == 0) {
			await_first();
		} else if (strncmp(line, "tail ", 5) == 0) {
			measure_tail(strtoul(line + 5, NULL, 10));
		} else if (strncmp(line, "rate ", 5) == 0) {
			double total = strtod(line + 5, &rest);
			keep_rate(total, strtod(rest, NULL));
		} else {
			return 2;
		}
	}
	return 0;
}
