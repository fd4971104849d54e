/* A collector for an accelerator other than NVIDIA's: all that a vendor has to write for its device to show
 * in traces. The "device" here is made up, and multiplies on the CPU.
 *
 *     profctl record -o traces -- build/examples/vendor_collector
 *
 * It is also built as the library libacme.so, which paddle_vendor.py loads. */
#include <profd.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define MAX_HELD 64

__attribute__((visibility("default"))) void acme_start(void);
__attribute__((visibility("default"))) double acme_launch(double value);

/* What the vendor's own tracer would keep of each launch. */
static struct launch {
	uint64_t id, called_ns, started_ns, finished_ns;
	uint32_t thread_id;
} held[MAX_HELD];
static size_t held_count;
static uint64_t dropped;
static int tracing;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void prepare(void *context, uint32_t sources)
{
	(void)context;
	pthread_mutex_lock(&lock);
	tracing = (sources & PROFD_SOURCE_GPU) != 0;
	pthread_mutex_unlock(&lock);
}

/* The correlation ties the kernel to its call, and the thread and time tie the call to a span. */
static void submit(const struct launch *launch)
{
	profd_submit_call(&(struct profd_device_call){
		.struct_size = sizeof(struct profd_device_call),
		.name = profd_name("acmeLaunch"),
		.begin_ns = launch->called_ns,
		.end_ns = launch->finished_ns,
		.correlation = launch->id,
		.thread_id = launch->thread_id,
		.flags = PROFD_CALL_LAUNCHES,
	});
	profd_submit_activity(&(struct profd_device_activity){
		.struct_size = sizeof(struct profd_device_activity),
		.type = PROFD_ACTIVITY_KERNEL,
		.name = profd_name("acme_multiply"),
		.begin_ns = launch->started_ns,
		.end_ns = launch->finished_ns,
		.correlation = launch->id,
		.stream = 1,
	});
}

static void flush(void *context)
{
	(void)context;
	pthread_mutex_lock(&lock);
	for (size_t i = 0; i < held_count; i++)
		submit(&held[i]);
	profd_submit_losses(dropped, 0);
	held_count = dropped = 0;
	pthread_mutex_unlock(&lock);
}

double acme_launch(double value)
{
	static uint64_t last_id;
	struct launch launch = {.called_ns = now_ns(), .thread_id = gettid()};
	launch.started_ns = now_ns();
	for (int i = 0; i < 100000; i++)
		value *= 1.000001;
	launch.finished_ns = now_ns();
	pthread_mutex_lock(&lock);
	launch.id = ++last_id;
	if (tracing && held_count < MAX_HELD)
		held[held_count++] = launch;
	else if (tracing)
		dropped++;
	pthread_mutex_unlock(&lock);
	return value;
}

void acme_start(void)
{
	profd_add_collector(&(struct profd_collector){
		.struct_size = sizeof(struct profd_collector), .prepare = prepare, .flush = flush});
	profd_describe_device(
		&(struct profd_device){.struct_size = sizeof(struct profd_device), .name = "Acme X1"});
}

int main(void)
{
	acme_start();
	profd_init(NULL);
	double value = 1;
	for (int step = 0; step < 10; step++) {
		profd_begin(profd_name("forward"));
		value = acme_launch(value);
		profd_end();
		profd_step(1);
	}
	printf("%.3f\n", value);
	return 0;
}
