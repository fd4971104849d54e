/* A program written against version 1 of profd.h, which lies beside it. It calls every function, and fails
 * with the line of a check that does not hold. Never change it. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "profd.h"

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))
#define SIZED(type, ...) (&(struct type){.struct_size = sizeof(struct type), __VA_ARGS__})

static uint32_t toggled;

static void toggle(void *context, uint32_t sources)
{
	*(uint32_t *)context |= sources;
}

static uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void launch(uint64_t correlation)
{
	uint64_t begin_ns = now_ns(), end_ns = now_ns() + 1;
	profd_submit_call(SIZED(profd_device_call, .name = profd_name("launch"), .begin_ns = begin_ns,
	                        .end_ns = end_ns, .correlation = correlation,
	                        .thread_id = (uint32_t)syscall(SYS_gettid), .flags = PROFD_CALL_LAUNCHES));
	profd_submit_activity(SIZED(profd_device_activity, .text = "gemm", .begin_ns = end_ns,
	                            .end_ns = end_ns + 500, .correlation = correlation, .stream = 7,
	                            .grid = {4, 2, 1}, .block = {64, 1, 1}, .registers = 32));
}

static void train(uint64_t step)
{
	static const int64_t sizes[] = {2, 3};
	static const struct profd_arg args[] = {
		{"int", PROFD_ARG_INT, .value.integer = -7},
		{"real", PROFD_ARG_DOUBLE, .value.real = 0.5},
		{"text", PROFD_ARG_TEXT, .value.data = "a \"b\""},
		{"ints", PROFD_ARG_INTS, PROFD_SOURCE_SHAPES, 2, {.data = sizes}},
		{"packed", PROFD_ARG_PACKED, 0, 2, {.data = "\x91\xc3"}},
	};
	profd_loading_begin(profd_name("load"));
	profd_loading_end();
	profd_loading_add(1);
	profd_begin_kind(profd_name_try("forward!", 7), PROFD_KIND_FORWARD);
	profd_begin_event(
		SIZED(profd_event, .text = "mm", .kind = PROFD_KIND_OPERATOR, .args = args, .arg_count = 5));
	launch(step);
	profd_memory(
		SIZED(profd_memory_event, .device = -1, .address = 4096, .bytes = 64, .total_allocated = 64));
	profd_end();
	profd_end();
	profd_mark_exchange();
	profd_span_end(
		profd_span_begin(SIZED(profd_event, .text = "reduce", .kind = PROFD_KIND_COMMUNICATION)));
	profd_instant(profd_name("mark"));
	profd_instant_event(SIZED(profd_event, .text = "note", .args = args, .arg_count = 1));
	profd_counter(profd_name("loss"), 0.25);
	CHECK(profd_timer_add(profd_name("timer"), 1000 * step) == 0);
	profd_step(8);
}

int main(void)
{
	CHECK(profd_set_metadata_text("command", "client") == 0 && profd_set_rank(0, 1) == 0);
	CHECK(profd_set_metadata(&(struct profd_arg){"seed", .value.integer = 42}) == 0);
	CHECK(profd_add_collector(SIZED(profd_collector, .context = &toggled, .toggle = toggle)) == 0);
	CHECK(profd_init(SIZED(profd_options, .ring_bytes = 1 << 16, .max_threads = 4)) == 0);
	CHECK(profd_recording(PROFD_SOURCE_GPU) && toggled & PROFD_SOURCE_MEMORY);
	CHECK(profd_describe_device(SIZED(profd_device, .name = "device", .multiprocessors = 4)) == 0);
	CHECK(profd_drive(SIZED(profd_drive, .capture = UINT32_MAX)) == -ENOENT);
	profd_set_step(10);
	profd_restart_step();
	profd_excuse_step();
	for (uint64_t step = 1; step <= 3; step++)
		train(step);
	struct profd_statistics timer = {.struct_size = sizeof timer};
	CHECK(profd_timer_read(profd_name("timer"), &timer) == 0 && timer.count == 3 &&
	      timer.mean_ns == 2000);
	CHECK(profd_current_step() == 13);
	profd_submit_losses(2, 1);
	profd_trigger("done");
	profd_begin(profd_name("left open"));
	profd_shutdown();
	return 0;
}
