#include "shm_clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool shm_cycles_trusted(void)
{
	const char *choice = getenv("PROFD_CLOCK");
	if (choice && strcmp(choice, "monotonic") == 0)
		return false;
	int fd = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
	              O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	char source[32] = {0};
	ssize_t bytes = read(fd, source, sizeof source - 1);
	close(fd);
	return bytes > 0 && (strcmp(source, "tsc\n") == 0 || strcmp(source, "arch_sys_counter\n") == 0);
}
