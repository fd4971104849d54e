/* A job with a result that can be checked. Each step is one span, `count`, with its number as an argument.
 * Usage: counting_job MILLISECONDS_A_STEP. At the end of its input it prints its steps and their hash. */
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "profd.h"

int main(int count, char **arguments)
{
	if (count != 2 || profd_init(NULL) < 0)
		return EXIT_FAILURE;
	int pause_ms = (int)strtol(arguments[1], NULL, 10);
	uint64_t hash = 0;
	int64_t steps = 0;
	for (bool over = false; !over; steps++) {
		profd_begin_event(
			&(struct profd_event){.struct_size = sizeof(struct profd_event),
		                              .name = profd_name("count"),
		                              .arg_count = 1,
		                              .args = &(struct profd_arg){"n", .value.integer = steps}});
		hash = hash * 31 + steps;
		profd_end();
		profd_step(1);
		over = poll(&(struct pollfd){.events = POLLIN}, 1, pause_ms) != 0;
	}
	printf("%" PRId64 " %" PRIu64 "\n", steps, hash);
	return 0;
}
