/* Records PyTorch's operators and record_function ranges, on all threads, through a global RecordFunction
 * callback that is installed only while a capture wants it. */
#include <atomic>

#include <ATen/record_function.h>

#include "adapter.h"
#include "forks.h"
#include "inputs.h"

namespace
{

constexpr uint32_t input_sources = PROFD_SOURCE_SHAPES | PROFD_SOURCE_FLOPS;

/* PyTorch deletes a context after each operator. A few per thread are kept, so that none is allocated. */
struct open_span final : at::ObserverContext {
	profd_span_t token;

	explicit open_span(profd_span_t span) : token(span)
	{
	}

	struct spares {
		void *blocks[32];
		size_t count;
		size_t room; /* 0 before the thread's first operator and after its end */
	};
	static inline thread_local spares spare;

	struct thread_end {
		~thread_end()
		{
			while (spare.count)
				::operator delete(spare.blocks[--spare.count]);
			spare.room = 0;
		}
	};

	static void *operator new(size_t bytes)
	{
		if (spare.count)
			return spare.blocks[--spare.count];
		static thread_local thread_end cleanup = (spare.room = std::size(spare.blocks), thread_end());
		return ::operator new(bytes);
	}

	static void operator delete(void *block)
	{
		if (spare.count < spare.room)
			spare.blocks[spare.count++] = block;
		else
			::operator delete(block);
	}
};

/* Finds a name's handle by its address, which is cheaper than hashing it. PyTorch reuses addresses for other
 * names, so a hit is checked against a copy. Returns 0 for a name that must travel inline. */
profd_name_t name_handle(const char *text)
{
	constexpr int slot_bits = 12;
	static std::atomic<profd_name_t> slots[1 << slot_bits];
	static std::atomic<const char *> copies[1 << 16];
	auto &slot = slots[address_hash(text, slot_bits)];
	/* Relaxed is enough for a guess. */
	profd_name_t name = slot.load(std::memory_order_relaxed);
	/* [name-copy] Acquire. */
	const char *copy = copies[name].load(std::memory_order_acquire);
	if (copy && strcmp(copy, text) == 0)
		return name;
	name = profd_name_try(text, strlen(text));
	if (!name || name >= std::size(copies))
		return name;
	/* [name-copy] Release. Two threads may both copy, and then one copy is lost for good. */
	if (!copies[name].load(std::memory_order_relaxed))
		copies[name].store(strdup(text), std::memory_order_release);
	slot.store(name, std::memory_order_relaxed);
	return name;
}

class arguments
{
public:
	void add(const char *key, int64_t value, uint32_t source = 0)
	{
		next(key, PROFD_ARG_INT, source).value.integer = value;
	}

	void add(const char *key, const char *text)
	{
		next(key, PROFD_ARG_TEXT, 0).value.data = text;
	}

	/* With all inlined, the packer stays in registers. */
	template <void pack(packer *, const c10::IValue &)>
	__attribute__((flatten)) void add_each(const char *key, c10::ArrayRef<const c10::IValue> values,
	                                       uint32_t source)
	{
		packer out = {storage + used, std::end(storage), false};
		packer_array(&out, values.size());
		for (const c10::IValue &value : values)
			pack(&out, value);
		if (out.overflowed)
			return;
		profd_arg &argument = next(key, PROFD_ARG_PACKED, source);
		argument.value.data = storage + used;
		argument.count = out.next - (storage + used);
		used += argument.count;
	}

	profd_span_t begin(profd_event &event) const
	{
		event.args = list;
		event.arg_count = count;
		return profd_span_begin(&event);
	}

private:
	profd_arg &next(const char *key, uint32_t type, uint32_t source)
	{
		return list[count++] = {key, type, source, 0, {0}};
	}

	profd_arg list[16];
	unsigned char storage[3584];
	size_t count = 0, used = 0;
};

profd_kind range_kind(std::string_view name)
{
	static constexpr std::pair<std::string_view, profd_kind> prefixes[] = {
		{"enumerate(DataLoader)#", PROFD_KIND_LOADING},
		{"Optimizer.step#", PROFD_KIND_OPTIMIZER},
		{"Optimizer.zero_grad#", PROFD_KIND_OPTIMIZER},
		{"DistributedDataParallel.forward", PROFD_KIND_FORWARD},
		{"gloo:", PROFD_KIND_COMMUNICATION},
		{"nccl:", PROFD_KIND_COMMUNICATION},
		{"xccl:", PROFD_KIND_COMMUNICATION},
		{"ucc:", PROFD_KIND_COMMUNICATION},
		{"mpi:", PROFD_KIND_COMMUNICATION},
	};
	for (const auto &[prefix, kind] : prefixes)
		if (starts_with(name, prefix))
			return kind;
	return PROFD_KIND_USER;
}

void add_collective(arguments &out, const collective_span &span)
{
	out.add("Collective name", span.name);
	out.add("Process Group Name", span.group.c_str());
	out.add("Group size", span.group_size);
	if (span.sequence >= 0)
		out.add("Seq", span.sequence);
	if (span.peer_key)
		out.add(span.peer_key, span.peer);
	if (span.dtype.empty())
		return;
	out.add("In msg nelems", span.in_elements);
	out.add("Out msg nelems", span.out_elements);
	out.add("dtype", span.dtype.c_str());
	out.add("Bytes", span.bytes);
}

void add_inputs(arguments &out, c10::ArrayRef<const c10::IValue> values)
{
	out.add_each<inputs::pack_dims<inputs::sizes_of>>("Input Dims", values, PROFD_SOURCE_SHAPES);
	out.add_each<inputs::pack_type>("Input type", values, PROFD_SOURCE_SHAPES);
	if (profd_recording(PROFD_SOURCE_FLOPS))
		out.add_each<inputs::pack_concrete>("Concrete Inputs", values, PROFD_SOURCE_FLOPS);
	/* Last, so that it is the first to be left out if there is no room. */
	out.add_each<inputs::pack_dims<inputs::strides_of>>("Input Strides", values, PROFD_SOURCE_SHAPES);
}

__attribute__((noinline)) profd_span_t begin_with_arguments(const at::RecordFunction &function,
                                                            profd_event &event,
                                                            const collective_span *collective)
{
	arguments out;
	if (collective)
		add_collective(out, *collective);
	if (profd_recording(PROFD_SOURCE_LINKS) && function.seqNr() >= 0) {
		out.add("Sequence number", function.seqNr(), PROFD_SOURCE_LINKS);
		out.add("Fwd thread id", (int64_t)function.forwardThreadId(), PROFD_SOURCE_LINKS);
	}
	try {
		if (profd_recording(input_sources) && !function.inputs().empty())
			add_inputs(out, function.inputs());
	} catch (const std::exception
	                 &) { // NOLINT(bugprone-empty-catch): a tensor subclass may refuse its sizes
	}
	return out.begin(event);
}

profd_span_t begin_span(const at::RecordFunction &function, const char *name, profd_kind kind,
                        const collective_span *collective = nullptr)
{
	profd_event event = {sizeof event, name_handle(name), name, 0, kind, 0, nullptr, 0};
	if (collective || profd_recording(input_sources | PROFD_SOURCE_LINKS))
		return begin_with_arguments(function, event, collective);
	return profd_span_begin(&event);
}

__attribute__((noinline)) profd_span_t begin_range(const at::RecordFunction &function)
{
	const char *name = function.name();
	profd_kind kind = range_kind(name);
	collective_span collective;
	bool has_prefix = kind == PROFD_KIND_COMMUNICATION;
	if (!profd_torch_describe_span || !profd_torch_describe_span(name, has_prefix, &collective))
		return begin_span(function, name, kind);
	if (!collective.new_name.empty())
		name = collective.new_name.c_str();
	return begin_span(function, name, PROFD_KIND_COMMUNICATION, &collective);
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction &function)
{
	profd_span_t token = function.scope() == at::RecordScope::USER_SCOPE
	                             ? begin_range(function)
	                             : begin_span(function, function.name(), PROFD_KIND_OPERATOR);
	return std::unique_ptr<at::ObserverContext>(token ? new open_span(token) : nullptr);
}

void on_end(const at::RecordFunction &, at::ObserverContext *context)
{
	if (context)
		profd_span_end(static_cast<open_span *>(context)->token);
}

void toggle(void *, uint32_t sources)
{
	static uint32_t installed;
	static at::CallbackHandle handle;
	bool operators = sources & PROFD_SOURCE_OPERATORS;
	uint32_t wanted = sources & (operators ? PROFD_SOURCE_OPERATORS | input_sources : PROFD_SOURCE_SPANS);
	if (wanted == installed)
		return;
	if (installed)
		at::removeCallback(handle);
	installed = wanted;
	if (!wanted)
		return;
	at::RecordFunctionCallback callback(on_begin, on_end);
	callback.needsInputs(wanted & input_sources);
	if (!operators)
		callback.scopes({at::RecordScope::USER_SCOPE});
	handle = at::addGlobalCallback(callback);
}

void prepare(void *, uint32_t sources)
{
	if (sources & PROFD_SOURCE_SPANS && profd_torch_watch_collectives)
		profd_torch_watch_collectives();
	if (sources & PROFD_SOURCE_MEMORY)
		watch_cpu_memory();
	if (sources & PROFD_SOURCE_MEMORY && profd_torch_watch_cuda_memory)
		profd_torch_watch_cuda_memory();
}

} // namespace

ADAPTER_EXPORT int profd_torch_start()
{
	/* Makes PyTorch's list of callbacks now, so that at exit libprofd stops toggling before the list is
	 * gone. */
	(void)at::hasGlobalCallbacks();
	forks::watch();
	profd_collector collector = {sizeof collector, 0, nullptr, prepare, toggle, nullptr, nullptr};
	return profd_add_collector(&collector);
}
