/* Gives each collective its group, size and a sequence number that is equal on all ranks.
 *
 * A backend's span knows none of these, and a callback that sees the c10d operator would slow down every
 * other operator too. So a kernel in front of each c10d operator leaves them where the span will find them.
 */
#include <dlfcn.h>
#include <link.h>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/library.h>

#include "adapter.h"

namespace
{

constexpr auto dispatch_key = c10::DispatchKey::BackendSelect;

/* The numbers are positions among the operator's arguments; -1 is none. */
struct operation {
	const char *op, *name;
	int input, output, group;
	bool point_to_point = false;
	const char *peer_key = nullptr; /* of the argument after the group */
};

constexpr operation operations[] = {
	{"allreduce_", "allreduce", 0, 0, 1},
	{"allreduce_coalesced_", "allreduce_coalesced", 0, 0, 1},
	{"broadcast_", "broadcast", 0, 0, 1},
	{"reduce_", "reduce", 0, 0, 1},
	{"allgather_", "all_gather", 1, 0, 2},
	{"_allgather_base_", "_allgather_base", 1, 0, 2},
	{"allgather_coalesced_", "allgather_coalesced", 1, 0, 2},
	{"allgather_into_tensor_coalesced_", "allgather_into_tensor_coalesced", 1, 0, 2},
	{"reduce_scatter_", "reduce_scatter", 1, 0, 2},
	{"_reduce_scatter_base_", "_reduce_scatter_base", 1, 0, 2},
	{"reduce_scatter_tensor_coalesced_", "reduce_scatter_tensor_coalesced", 1, 0, 2},
	{"gather_", "gather", 1, 0, 2},
	{"scatter_", "scatter", 1, 0, 2},
	{"alltoall_", "all_to_all", 1, 0, 2},
	{"alltoall_base_", "all_to_allv", 1, 0, 2},
	{"barrier", "barrier", -1, -1, 1},
	{"monitored_barrier_", "monitored_barrier", -1, -1, 1, true},
	{"send", "send", 0, -1, 1, true, "Dst Rank"},
	{"recv_", "recv", -1, 0, 1, true, "Src Rank"},
	{"recv_any_source_", "recv", -1, 0, 1, true},
};

template <typename Visit> void each_tensor(const c10::IValue &value, const Visit &visit)
{
	if (value.isTensor() && value.toTensor().defined())
		visit(value.toTensor());
	else if (value.isList())
		for (const c10::IValue &item : value.toListRef())
			each_tensor(item, visit);
}

/* Gloo's sequence number also counts sends and receives, so it differs between the ranks of a pipeline. Its
 * tag counts collectives alone, but the class's header needs others that PyTorch does not ship. The accessor
 * that increments the tag, run once on scratch memory, shows where it lies. Returns 0 if that fails. */
size_t find_gloo_tag()
{
	void *library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
	void *next_tag = library ? dlsym(library, "_ZN4c10d16ProcessGroupGloo7nextTagEv") : nullptr;
	Dl_info place;
	ElfW(Sym) *symbol = nullptr;
	constexpr size_t bytes_of_a_plain_increment = 32;
	if (!next_tag || !dladdr1(next_tag, &place, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
	    symbol->st_size > bytes_of_a_plain_increment)
		return 0;
	std::vector<uint32_t> scratch(4096);
	((uint32_t(*)(void *))next_tag)(scratch.data());
	size_t index = std::find(scratch.begin(), scratch.end(), 1) - scratch.begin();
	return index < scratch.size() ? index * sizeof(uint32_t) : 0;
}

size_t gloo_tag_offset;

int64_t collectives_so_far(c10d::Backend &backend)
{
	if (gloo_tag_offset && std::string_view(typeid(backend).name()) == "N4c10d16ProcessGroupGlooE")
		return *(const uint32_t *)((const char *)dynamic_cast<void *>(&backend) + gloo_tag_offset);
	return (int64_t)backend.getSequenceNumberForGroup();
}

void describe(collective &call, const operation &operation, c10::ArrayRef<c10::IValue> values)
{
	auto group = values[operation.group].toCustomClass<c10d::ProcessGroup>();
	call.name = operation.name;
	call.group = group->getGroupName();
	call.group_size = group->getSize();
	auto measure = [&](int position, int64_t &elements) {
		int64_t bytes = 0;
		each_tensor(position < 0 ? c10::IValue() : values[position], [&](const at::Tensor &tensor) {
			elements += tensor.numel();
			bytes += tensor.numel() * tensor.element_size();
			call.dtype = c10::toString(tensor.scalar_type());
		});
		return bytes;
	};
	int64_t sent = measure(operation.input, call.in_elements);
	int64_t received = measure(operation.output, call.out_elements);
	call.bytes = sent ? sent : received;
	if (operation.peer_key)
		call.peer = values[operation.group + 1].toInt();
	call.peer_key = operation.peer_key;
	if (operation.point_to_point)
		return;
	c10::DeviceType device = c10::DeviceType::CPU;
	for (int position = 0; position < operation.group; position++)
		each_tensor(values[position],
		            [&](const at::Tensor &tensor) { device = tensor.device().type(); });
	call.next_sequence = collectives_so_far(*group->getBackend(device)) + 1;
}

struct describing_kernel final : c10::OperatorKernel {
	const operation &described;

	explicit describing_kernel(const operation &operation) : described(operation)
	{
	}

	void operator()(const c10::OperatorHandle &op, c10::DispatchKeySet keys,
	                torch::jit::Stack *stack) const
	{
		auto call = profd_recording(PROFD_SOURCE_SPANS) ? std::make_shared<collective>() : nullptr;
		try {
			if (call)
				describe(*call, described,
				         torch::jit::last(*stack, op.schema().arguments().size()));
		} catch (const std::exception &) { // NOLINT(bugprone-empty-catch): it keeps what was found
		}
		c10::DebugInfoGuard guard(collective::slot(), std::move(call));
		op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, dispatch_key),
		                   stack);
	}
};

void register_kernels()
{
	gloo_tag_offset = find_gloo_tag();
	/* Never freed: a kernel cannot be removed safely while another thread may be calling it. */
	auto *library = new torch::Library(torch::Library::IMPL, "c10d", dispatch_key, __FILE__, __LINE__);
	for (const operation &operation : operations) {
		auto op = c10::Dispatcher::singleton().findSchema({std::string("c10d::") + operation.op, ""});
		if (op && !op->hasKernelForDispatchKey(dispatch_key))
			library->impl(operation.op, torch::CppFunction::makeFromBoxedFunctor(
							    std::make_unique<describing_kernel>(operation)));
	}
}

} // namespace

void profd_torch_watch_collectives()
{
	static bool watching;
	try {
		if (!std::exchange(watching, true))
			register_kernels();
	} catch (const std::exception &) {
		profd_set_metadata_text("note.collectives",
		                        "collectives have no keys or sizes with this PyTorch; update profd");
	}
}
