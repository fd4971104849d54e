/* Records tensor memory on CUDA devices, through the tracker of PyTorch's caching allocator. */
#include <deque>

#include <c10/cuda/CUDACachingAllocator.h>

#include "adapter.h"

namespace
{

namespace allocator = c10::cuda::CUDACachingAllocator;

/* Relaxed is enough: each device's events arrive under that device's lock. */
struct totals {
	std::atomic<int64_t> allocated{0}, reserved{0};
};

/* The tracker has no way to detach, so the totals stay right between captures. */
template <typename Entry> void track(totals &device, const Entry &entry)
{
	auto bytes = (int64_t)entry.size_;
	switch (entry.action_) {
	case Entry::SEGMENT_FREE:
	case Entry::SEGMENT_UNMAP:
		bytes = -bytes;
		[[fallthrough]];
	case Entry::SEGMENT_ALLOC:
	case Entry::SEGMENT_MAP:
		device.reserved.fetch_add(bytes, std::memory_order_relaxed);
		return;
	case Entry::FREE_COMPLETED:
		bytes = -bytes;
		break;
	case Entry::ALLOC:
		break;
	default:
		return;
	}
	int64_t allocated = device.allocated.fetch_add(bytes, std::memory_order_relaxed) + bytes;
	int64_t reserved = device.reserved.load(std::memory_order_relaxed);
	profd_memory_event event = {sizeof event,
	                            entry.device_,
	                            entry.addr_,
	                            bytes,
	                            (uint64_t)std::max<int64_t>(allocated, 0),
	                            (uint64_t)std::max<int64_t>(reserved, 0)};
	if (profd_recording(PROFD_SOURCE_MEMORY))
		profd_memory(&event);
}

void attach_tracker()
{
	auto *devices = new std::deque<totals>(c10::cuda::device_count()); /* lives as long as the tracker */
	for (size_t device = 0; device < devices->size(); device++) {
		auto statistics = allocator::getDeviceStats((c10::DeviceIndex)device);
		(*devices)[device].allocated = statistics.requested_bytes[0].current;
		(*devices)[device].reserved = statistics.reserved_bytes[0].current;
	}
	allocator::attachAllocatorTraceTracker([devices](const auto &entry) {
		if ((size_t)entry.device_ < devices->size())
			track((*devices)[entry.device_], entry);
	});
}

enum condition {
	CAPTURE_WANTS_IT = 1,
	CUDA_IS_INITIALISED = 2
};

/* Whichever condition is met last attaches. */
void meet(condition met)
{
	static std::atomic<int> conditions;
	int before = conditions.fetch_or(met, std::memory_order_seq_cst);
	if (before & met || !before)
		return;
	try {
		attach_tracker();
	} catch (const std::exception &) {
		profd_set_metadata_text("note.cuda_memory",
		                        "no CUDA memory events: this allocator has no tracker; "
		                        "use the native backend in PYTORCH_CUDA_ALLOC_CONF");
	}
}

} // namespace

void profd_torch_watch_cuda_memory()
{
	meet(CAPTURE_WANTS_IT);
}

ADAPTER_EXPORT void profd_torch_cuda_ready()
{
	meet(CUDA_IS_INITIALISED);
}
