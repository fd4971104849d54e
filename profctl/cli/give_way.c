/* A nice value counts only against processes of the same cgroup and session, and launchers such as torchrun
 * give each rank a session of its own. So the work also pauses now and then, to see whether the core that it
 * leaves falls idle. If none does, the work had taken one from somebody, and goes on in short slices. */
#include "give_way.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "files.h"
#include "units.h"

/* Of CPU time. Most traces need less than the first. */
#define FIRST_SLICE_NS (250 * NS_PER_MS)
#define SHORTEST_SLICE_NS (7 * NS_PER_MS)
#define LONGEST_SLICE_NS NS_PER_S

#define PAUSE_NS (50 * NS_PER_MS) /* the kernel reports idle time in hundredths of a second */
#define LEAST_IDLE_CORES 0.7      /* ranks leave theirs for a moment in each step, which frees none */

enum {
	SLICE_GROWTH = 4,
	WALL_TIME_PER_WORK = 8, /* with no free core */
	NICE_BESIDE_JOB = 10,   /* which gets about as much; the lowest priority would hardly finish */
	MAX_LINE_BYTES = 256,
};

struct moment {
	int64_t wall_ns, cpu_ns;
	int64_t idle_ns; /* of all cores; 0 in a sandbox that does not count it */
};

static struct {
	int64_t slice_ns; /* 0 unless the process gives way */
	struct moment began;
} pace;

static struct moment moment_now(void)
{
	AUTO_BUFFER struct buffer text = {0};
	file_read("/proc/stat", MAX_LINE_BYTES, &text);
	long long idle = 0, waiting_for_disk = 0;
	sscanf(buffer_text(&text), "cpu %*s %*s %*s %lld %lld", &idle, &waiting_for_disk);
	return (struct moment){
		.wall_ns = clock_ns(CLOCK_MONOTONIC),
		.cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID),
		.idle_ns = (idle + waiting_for_disk) * (NS_PER_S / sysconf(_SC_CLK_TCK)),
	};
}

static bool had_idle_core(struct moment from, struct moment to)
{
	double idle_cores = (double)(to.idle_ns - from.idle_ns) / (double)(to.wall_ns - from.wall_ns);
	return idle_cores >= LEAST_IDLE_CORES || to.idle_ns == 0;
}

static void sleep_until(int64_t wall_ns)
{
	struct timespec until = {.tv_sec = wall_ns / NS_PER_S, .tv_nsec = wall_ns % NS_PER_S};
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

void give_way_begin(void)
{
	if (getpriority(PRIO_PROCESS, 0) < NICE_BESIDE_JOB)
		setpriority(PRIO_PROCESS, 0, NICE_BESIDE_JOB);
	pace.slice_ns = FIRST_SLICE_NS;
	pace.began = moment_now();
}

void give_way_now(void)
{
	if (!pace.slice_ns)
		return;
	int64_t worked_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - pace.began.cpu_ns;
	if (worked_ns < 0)
		pace.began = moment_now(); /* a fork's clock starts from zero */
	if (worked_ns < pace.slice_ns)
		return;

	struct moment ended = moment_now();
	bool lacked_core = pace.slice_ns == SHORTEST_SLICE_NS;
	if (!lacked_core && had_idle_core(pace.began, ended)) {
		pace.began = ended;
		return;
	}
	int64_t until_ns = ended.wall_ns + PAUSE_NS;
	if (lacked_core)
		until_ns = MAX(until_ns, pace.began.wall_ns + WALL_TIME_PER_WORK * worked_ns);
	sleep_until(until_ns);
	pace.began = moment_now();
	if (had_idle_core(ended, pace.began))
		pace.slice_ns = MIN(SLICE_GROWTH * pace.slice_ns, LONGEST_SLICE_NS);
	else
		pace.slice_ns = SHORTEST_SLICE_NS;
}
