#include "shm_layout.h"

enum {
	LOAD_ATTEMPTS = 16
};

uint64_t shm_store(_Atomic uint64_t *sequence, _Atomic uint64_t *words, const void *value, size_t bytes)
{
	uint64_t changing = (atomic_load_explicit(sequence, memory_order_relaxed) + 1) | 1;
	atomic_store_explicit(sequence, changing, memory_order_relaxed);
	for (size_t i = 0; i * sizeof *words < bytes; i++) {
		uint64_t word;
		memcpy(&word, (const char *)value + i * sizeof word, sizeof word);
		/* [guard] Release: whoever sees a new word sees the odd sequence too. */
		atomic_store_explicit(&words[i], word, memory_order_release);
	}
	atomic_store_explicit(sequence, changing + 1, memory_order_release);
	return changing + 1;
}

uint64_t shm_load(const _Atomic uint64_t *sequence, const _Atomic uint64_t *words, void *value, size_t bytes)
{
	for (int attempt = 0; attempt < LOAD_ATTEMPTS; attempt++) {
		/* [guard] Acquire, here and below: the words are read between two sequence checks. */
		uint64_t before = atomic_load_explicit(sequence, memory_order_acquire);
		for (size_t i = 0; i * sizeof *words < bytes; i++) {
			uint64_t word = atomic_load_explicit(&words[i], memory_order_acquire);
			memcpy((char *)value + i * sizeof word, &word, sizeof word);
		}
		if (before % 2 == 0 && atomic_load_explicit(sequence, memory_order_relaxed) == before)
			return before;
	}
	return 1;
}
