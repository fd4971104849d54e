/* libFuzzer target: any config file is loaded, or refused with a message that names it. */
#include "config.h"
#include "files.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_of(data, size);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	struct config config;
	struct error err;
	REQUIRE(config_load(&config, path, &err) == 0 || strstr(err.text, path), err.text);
	config_done(&config);
	return 0;
}
