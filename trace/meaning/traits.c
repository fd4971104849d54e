#include "traits.h"

#include <ctype.h>

#include "annotations.h"
#include "intern.h"
#include "kernel_names.h"
#include "text.h"

/* clang-format off */
static const char *const eligible_operators[] = {
	"conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
	"mm", "addmm", "addmm_", "bmm", "addbmm", "baddbmm", "mv", "addmv", "addr", "matmul",
	"linear", "chain_matmul", "linalg_multi_dot", "prelu", "lstm_cell", "gru_cell", "rnn_tanh_cell",
	"rnn_relu_cell", "_thnn_fused_lstm_cell", "_thnn_fused_gru_cell", "_scaled_mm", "_scaled_mm_v2",
	"_grouped_mm", "_scaled_grouped_mm", "_int_mm", NULL};
/* clang-format on */

static bool is_eligible(const char *name)
{
	if (!text_starts_with(name, "aten::"))
		return false;
	for (const char *const *known = eligible_operators; *known; known++)
		if (strcmp(name + strlen("aten::"), *known) == 0)
			return true;
	return strstr(name, "convolution") || strstr(name, "scaled_dot_product");
}

/* Before PyTorch 1.10 nothing was around a node such as "MmBackward0". */
static bool is_backward(const char *name)
{
	size_t end = strlen(name), suffix = strlen("Backward");
	while (end && isdigit((unsigned char)name[end - 1]))
		end--;
	return text_starts_with(name, "autograd::engine::evaluate_function") ||
	       text_starts_with(name, "torch::autograd::") ||
	       (end >= suffix && text_starts_with(name + end - suffix, "Backward"));
}

static unsigned traits_of_call(const char *name)
{
	unsigned traits = 0;
	if (strstr(name, "Synchronize") || (strstr(name, "Memcpy") && !strstr(name, "Async")))
		traits |= TRAIT_WAITS;
	if (strstr(name, "Launch") && (strstr(name, "Kernel") || strstr(name, "Graph")))
		traits |= TRAIT_LAUNCHES;
	if (strstr(name, "Query") || strstr(name, "ExchangeStreamCaptureMode") || strstr(name, "LastError"))
		traits |= TRAIT_POLLS;
	return traits;
}

bool names_sends_or_receives(const char *name)
{
	return strcasestr(name, "send") || strcasestr(name, "recv") || strstr(name, "batch_op_issue");
}

static unsigned traits_of_collective(const char *name)
{
	unsigned traits = 0;
	const struct annotation *annotation = annotation_find((struct trace_bytes){name, strlen(name)});
	if (annotation && annotation->backend == BACKEND_ON_HOST)
		traits |= TRAIT_HOST_BACKEND;
	if (annotation && annotation->backend == BACKEND_ON_DEVICE)
		traits |= TRAIT_DEVICE_BACKEND;
	if (names_sends_or_receives(name))
		traits |= TRAIT_POINT_TO_POINT;
	if (strcmp(name, "coalesced") == 0 || text_ends_with(name, ":coalesced"))
		traits |= TRAIT_BATCH;
	if (text_starts_with(name, "c10d::"))
		traits |= TRAIT_ISSUES;
	if (text_ends_with(name, "c10d_functional::wait_tensor"))
		traits |= TRAIT_AWAITS;
	return traits;
}

static unsigned traits_of_name(const char *name)
{
	unsigned traits = TRAIT_KNOWN | traits_of_call(name) | traits_of_collective(name);
	if (names_tensor_core_kernel(name))
		traits |= TRAIT_TENSOR_CORE;
	if (is_eligible(name))
		traits |= TRAIT_ELIGIBLE;
	if (is_backward(name))
		traits |= TRAIT_BACKWARD;
	if (strstr(name, "Pageable"))
		traits |= TRAIT_PAGEABLE;
	if (text_starts_with(name, "Torch-Compiled Region") || text_starts_with(name, "CompiledFunction"))
		traits |= TRAIT_COMPILED;
	if (text_starts_with(name, "aten::_fused_ada") || text_starts_with(name, "aten::_fused_sgd"))
		traits |= TRAIT_FUSED_OPTIMIZER;
	return traits;
}

unsigned traits_learn(struct traits *traits, const struct trace_event *event)
{
	AUTO_FREE char *name = xmemdup(event->text.data, event->text.size);
	unsigned found = traits_of_name(name);
	if (event->name != TRACE_NAME_EXCESS)
		*ARRAY_AT(&traits->by_name, event->name) = found;
	return found;
}

bool names_copy_or_memset(const char *name)
{
	return strcasestr(name, "memcpy") || strcasestr(name, "memorycopy") || strcasestr(name, "memset") ||
	       strcmp(name, "aten::copy_") == 0;
}

bool is_native_operator(struct trace_bytes name)
{
	return TEXT_BEGINS(name, "aten::") || TEXT_BEGINS(name, "c10d::");
}

bool names_runtime_call(const char *name)
{
	static const char *const prefixes[] = {"cuda", "cu", "hip"};
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (text_starts_with(name, prefixes[i]) && isupper((unsigned char)name[strlen(prefixes[i])]))
			return true;
	return false;
}

bool names_launch_call(const char *name)
{
	return names_runtime_call(name) && (strstr(name, "Launch") || strstr(name, "Load"));
}

bool names_allocation_call(const char *name)
{
	if (text_starts_with(name, "aten::empty"))
		return true;
	return names_runtime_call(name) &&
	       (strstr(name, "Malloc") || strstr(name, "Alloc") || strstr(name, "Free"));
}
