/* The event loop, on both backends, with more descriptors than its queues hold. */
#include <sys/eventfd.h>

#include "files.h"
#include "io.h"
#include "unit.h"

enum {
	WATCHES = 900
};

static struct io_loop *loop;
static int fds[WATCHES], calls[WATCHES];

static void count_call(void *fd)
{
	calls[(int *)fd - fds]++;
}

static void watch_all(int first_value, void (*ready)(void *))
{
	for (int i = 0; i < WATCHES; i++) {
		assert_true((fds[i] = eventfd(first_value, EFD_CLOEXEC)) >= 0);
		calls[i] = 0;
		io_watch(loop, fds[i], POLLIN, ready, &fds[i]);
	}
}

static void close_all(__attribute__((unused)) void *fd)
{
	for (int i = 0; i < WATCHES; i++) {
		io_unwatch(loop, fds[i]);
		fd_close(&fds[i]);
	}
}

static void check_backend(const char *choice)
{
	setenv("PROFD_IO", choice, 1);
	assert_int_equal(io_loop_new(&loop, &(struct error){0}), 0);
	watch_all(1, count_call);
	for (int i = 0; i < WATCHES; i++)
		while (calls[i] < 2)
			io_loop_wait(loop, INT64_MAX);
	close_all(NULL);

	/* News of a closed descriptor must not reach the one that takes its number. */
	watch_all(1, close_all);
	while (fds[0] >= 0)
		io_loop_wait(loop, INT64_MAX);
	watch_all(0, count_call);
	assert_int_equal(eventfd_write(fds[WATCHES - 1], 1), 0);
	while (!calls[WATCHES - 1])
		io_loop_wait(loop, INT64_MAX);
	for (int i = 0; i < WATCHES - 1; i++)
		assert_int_equal(calls[i], 0);
	close_all(NULL);
	io_loop_free(loop);
}

TEST(every_ready_descriptor_is_called_again_and_again_and_no_other)
{
	check_backend("");
	check_backend("epoll");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_ready_descriptor_is_called_again_and_again_and_no_other),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
