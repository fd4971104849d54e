/* What the libFuzzer targets share. A broken promise aborts, and libFuzzer keeps the input. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

#define REQUIRE(condition, explanation)                                                                      \
	do {                                                                                                 \
		if (!(condition)) {                                                                          \
			fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, explanation);                     \
			abort();                                                                             \
		}                                                                                            \
	} while (0)

/* What is left of the fuzzer's input. */
struct input {
	const uint8_t *data;
	size_t size;
};

/* Zeros follow the end of the input. */
void input_copy(struct input *input, void *into, size_t bytes);
uint64_t input_number(struct input *input, size_t bytes);

/* A private folder, which is removed at exit. */
const char *scratch_folder(void);
void remove_files_in(const char *folder);

/* Returns a memory file that holds the bytes. */
int file_of(const void *data, size_t size);

/* Makes one thing of a trace that can be walked: its tables, its report, a diff, or one of the formats. */
void use_trace(struct trace *trace, size_t choice);
