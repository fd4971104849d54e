/* Records tensor memory on the host, by wrapping PyTorch's CPU allocator. It sees every thread, and leaves
 * the per-thread slot of torch.profiler free. Only blocks allocated while recording are followed. */
#include <atomic>

#include <c10/core/CPUAllocator.h>

#include "adapter.h"

namespace
{

/* A deleter is given no size, so the sizes are kept here: in a fixed table, which needs no lock and no
 * allocation. A block lies within a few places of its hash. Untouched pages cost nothing. */
class ledger
{
public:
	bool add(void *block, size_t bytes)
	{
		for (entry &place : neighbourhood(block)) {
			void *free = nullptr;
			/* [ledger] Acquire: the last block's size has been read. */
			if (place.block.load(std::memory_order_relaxed) ||
			    !place.block.compare_exchange_strong(free, block, std::memory_order_acquire))
				continue;
			place.bytes = bytes;
			report(block, (int64_t)bytes);
			return true;
		}
		return false;
	}

	/* Relaxed loads are enough: whoever frees a block has seen its allocation. */
	void remove(void *block)
	{
		if (!block || total.load(std::memory_order_relaxed) == 0)
			return;
		for (entry &place : neighbourhood(block)) {
			if (place.block.load(std::memory_order_relaxed) != block)
				continue;
			report(block, -(int64_t)place.bytes);
			/* [ledger] Release. */
			place.block.store(nullptr, std::memory_order_release);
			return;
		}
	}

private:
	static constexpr int slot_bits = 20;
	static constexpr size_t reach = 32;

	struct entry {
		std::atomic<void *> block;
		size_t bytes;
	};

	entry (&neighbourhood(void *block))[reach]
	{
		return reinterpret_cast<entry(&)[reach]>(entries[address_hash(block, slot_bits)]);
	}

	void report(void *block, int64_t bytes)
	{
		uint64_t now = total.fetch_add(bytes, std::memory_order_relaxed) + bytes;
		profd_memory_event event = {sizeof event, -1, (uintptr_t)block, bytes, now, 0};
		if (profd_recording(PROFD_SOURCE_MEMORY))
			profd_memory(&event);
	}

	entry entries[(1 << slot_bits) + reach];
	std::atomic<uint64_t> total;
};

ledger blocks;
c10::Allocator *inner;

void release(void *block)
{
	blocks.remove(block);
	inner->raw_deleter()(block);
}

void note_overflow()
{
	static std::atomic<bool> noted;
	if (!noted.exchange(true))
		profd_set_metadata_text("note.memory",
		                        "some host memory events are missing: over half a million "
		                        "tensors were alive at once");
}

struct recording_allocator final : c10::Allocator {
	c10::DataPtr allocate(size_t bytes) override
	{
		c10::DataPtr block = inner->allocate(bytes);
		if (profd_recording(PROFD_SOURCE_MEMORY) && block.get() &&
		    block.compare_exchange_deleter(inner->raw_deleter(), release) &&
		    !blocks.add(block.get_context(), bytes))
			note_overflow();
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
