/* Drives a target where there is no libFuzzer: runs its seeds, then mutants of them, the same ones each time.
 * Usage: fuzz_NAME MUTANTS SEED_FILE... */
#include "files.h"
#include "fuzz.h"

enum {
	MAX_GROWTH_BYTES = 256,
	MAX_SEED_BYTES = 1 << 20
};

static unsigned state = 1;

static size_t below(size_t limit)
{
	return rand_r(&state) % MAX(limit, 1);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size)
{
	static const uint8_t awkward[] = {0, 1, 0x7f, 0x80, 0xff, '9', '-', '"', '\n'};
	size_t at = below(size), from = below(size), bytes = below(MIN(size - MAX(at, from), 16) + 1);
	size_t change = size ? below(8) : SIZE_MAX;
	if (change < 3) {
		data[at] = below(256);
	} else if (change == 3) {
		memset(data + at, awkward[below(sizeof awkward)], bytes);
	} else if (change == 4) {
		data[at] ^= 1 << below(8);
	} else if (change == 5) {
		memmove(data + at, data + from, bytes);
	} else if (change == 6) {
		memmove(data + at, data + at + bytes, size - at - bytes);
		size -= bytes;
	} else if (size + bytes <= max_size) {
		memmove(data + at + bytes, data + at, size - at);
		size += bytes;
	}
	return size;
}

__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size,
                                                     __attribute__((unused)) unsigned seed)
{
	return LLVMFuzzerMutate(data, size, max_size);
}

static void run(const char *path, size_t mutations)
{
	AUTO_BUFFER struct buffer input = {0};
	REQUIRE(file_read(path, MAX_SEED_BYTES, &input) == 0, path);
	size_t max_size = input.size + MAX_GROWTH_BYTES;
	buffer_room(&input, MAX_GROWTH_BYTES);
	while (mutations--)
		input.size =
			LLVMFuzzerCustomMutator((uint8_t *)input.data, input.size, max_size, rand_r(&state));
	/* Of the exact size, so that a read past its end is seen. */
	AUTO_FREE uint8_t *exact = memcpy(xrealloc(NULL, input.size), input.data, input.size);
	LLVMFuzzerTestOneInput(exact, input.size);
}

int main(int count, char **arguments)
{
	REQUIRE(count > 2, "give a number of mutants, and seed files");
	for (int i = 2; i < count; i++)
		run(arguments[i], 0);
	for (long left = strtol(arguments[1], NULL, 10); left > 0; left--)
		run(arguments[2 + left % (count - 2)], 1 + below(6));
	return 0;
}
