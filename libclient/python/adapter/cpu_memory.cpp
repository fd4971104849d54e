/* Records tensor memory on the host, by wrapping PyTorch's CPU allocator. It sees every thread, and leaves
 * the per-thread slot of torch.profiler free. Only blocks allocated while recording are followed. */
#include <mutex>
#include <pthread.h>
#include <unordered_map>

#include <c10/core/CPUAllocator.h>

#include "adapter.h"

namespace
{

/* A deleter is given no size, so the sizes are kept here. */
class ledger
{
public:
	std::mutex lock;

	void add(void *block, size_t bytes)
	{
		std::lock_guard<std::mutex> guard(lock);
		sizes[block] = bytes;
		report(block, (int64_t)bytes);
	}

	void remove(void *block)
	{
		if (total.load(std::memory_order_relaxed) ==
		    0) /* whoever frees a block has seen its allocation */
			return;
		std::lock_guard<std::mutex> guard(lock);
		if (auto entry = sizes.extract(block))
			report(block, -(int64_t)entry.mapped());
	}

private:
	void report(void *block, int64_t bytes)
	{
		uint64_t now = total.load(std::memory_order_relaxed) + bytes; /* written under the lock */
		total.store(now, std::memory_order_relaxed);
		profd_memory_event event = {sizeof event, -1, (uintptr_t)block, bytes, now, 0};
		if (profd_recording(PROFD_SOURCE_MEMORY))
			profd_memory(&event);
	}

	std::unordered_map<void *, size_t> sizes;
	std::atomic<uint64_t> total{0};
};

/* Never freed: tensors outlive static destructors. */
ledger *blocks;
c10::Allocator *inner;

void release(void *block)
{
	blocks->remove(block);
	inner->raw_deleter()(block);
}

struct recording_allocator final : c10::Allocator {
	c10::DataPtr allocate(size_t bytes) override
	{
		c10::DataPtr block = inner->allocate(bytes);
		if (profd_recording(PROFD_SOURCE_MEMORY) && block.get() &&
		    block.compare_exchange_deleter(inner->raw_deleter(), release))
			blocks->add(block.get_context(), bytes);
		return block;
	}

	c10::DeleterFnPtr raw_deleter() const override
	{
		return release;
	}

	void copy_data(void *to, const void *from, size_t bytes) const override
	{
		inner->copy_data(to, from, bytes);
	}
};

} // namespace

void watch_cpu_memory()
{
	if (inner)
		return;
	inner = c10::GetCPUAllocator();
	blocks = new ledger;
	auto unlock = [] { blocks->lock.unlock(); };
	pthread_atfork([] { blocks->lock.lock(); }, unlock, unlock);
	auto *wrapper = new recording_allocator;
	/* Other threads read the allocator with no lock, so all of the above must be visible first. */
	std::atomic_thread_fence(std::memory_order_release);
	if (inner->raw_deleter())
		c10::SetCPUAllocator(wrapper);
	if (c10::GetCPUAllocator() != wrapper)
		profd_set_metadata_text("note.memory",
		                        "no host memory events: the program has replaced PyTorch's CPU "
		                        "allocator; use the default one");
}
