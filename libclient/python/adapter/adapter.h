/* What the parts of the PyTorch adapter share. It is compiled on the user's machine, against their PyTorch.
 * The optional parts are weak, so the rest works when one of them does not compile. */
#pragma once

#include <atomic>
#include <string>

#include <c10/util/ThreadLocalDebugInfo.h>

#include "profd.h"

#define ADAPTER_EXPORT extern "C" __attribute__((visibility("default")))

inline size_t address_hash(const void *address, int bits)
{
	return (uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* The call that a backend's span belongs to. PyTorch carries it along to the backend's threads. */
struct collective final : c10::DebugInfoBase {
	static auto slot()
	{
		return c10::DebugInfoKind::PRODUCER_INFO;
	}

	std::string group, dtype;
	const char *name = "";
	const char *peer_key = nullptr;
	int64_t peer = 0, group_size = 0, in_elements = 0, out_elements = 0, bytes = 0;
	/* Negative if there is none. A backend may serve one call with several collectives. */
	std::atomic<int64_t> next_sequence{-1};
};

/* Each installs its hooks for good, so it is called when a capture first wants them. */
void watch_cpu_memory();
ADAPTER_EXPORT __attribute__((weak)) void profd_torch_watch_cuda_memory();
ADAPTER_EXPORT __attribute__((weak)) void profd_torch_watch_collectives();
