#include "annotations.h"

#include <strings.h>

#define PREFIX(text) .prefix = {text, sizeof(text) - 1}

/* The PyTorch adapter repeats some of these, which the daemon must know while the job runs. A test checks
 * that the two agree. */
static const struct annotation annotations[] = {
	{PREFIX("enumerate(DataLoader)#"), .kind = TRACE_KIND_LOADING},
	{PREFIX("enumerate(DataPipe)#"), .kind = TRACE_KIND_LOADING},
	{PREFIX("Optimizer.step#"), .kind = TRACE_KIND_OPTIMIZER},
	{PREFIX("Optimizer.zero_grad#"), .kind = TRACE_KIND_OPTIMIZER},
	{PREFIX("DataParallel.forward"), .kind = TRACE_KIND_FORWARD},
	{PREFIX("DistributedDataParallel.forward"), .kind = TRACE_KIND_FORWARD},
	{PREFIX("FullyShardedDataParallel.forward"), .kind = TRACE_KIND_FORWARD},
	{PREFIX("gloo:"), .kind = TRACE_KIND_COMMUNICATION, .backend = BACKEND_ON_HOST},
	{PREFIX("mpi:"), .kind = TRACE_KIND_COMMUNICATION, .backend = BACKEND_ON_HOST},
	{PREFIX("mccl:"), .kind = TRACE_KIND_COMMUNICATION, .backend = BACKEND_ON_HOST},
	{PREFIX("nccl:"), .kind = TRACE_KIND_COMMUNICATION, .backend = BACKEND_ON_DEVICE},
	{PREFIX("xccl:"), .kind = TRACE_KIND_COMMUNICATION, .backend = BACKEND_ON_DEVICE},
	{PREFIX("hccl:"), .kind = TRACE_KIND_COMMUNICATION, .backend = BACKEND_ON_DEVICE},
	{PREFIX("ucc:"), .kind = TRACE_KIND_COMMUNICATION},
};

static bool has_prefix(struct trace_bytes name, struct trace_bytes prefix)
{
	if (name.size < prefix.size || name.data[0] != prefix.data[0])
		return false;
	if (memcmp(name.data, prefix.data, prefix.size) != 0)
		return false;
	/* "nccl::" and the like start the name of an operator. */
	return name.size == prefix.size || name.data[prefix.size] != ':';
}

const struct annotation *annotation_find(struct trace_bytes name)
{
	for (size_t i = 0; i < COUNT_OF(annotations); i++)
		if (has_prefix(name, annotations[i].prefix))
			return &annotations[i];
	return NULL;
}

enum trace_kind annotation_kind(struct trace_bytes name, enum trace_kind fallback)
{
	const struct annotation *annotation = annotation_find(name);
	return annotation ? annotation->kind : fallback;
}

enum trace_kind python_frame_kind(struct trace_bytes name)
{
	if (TEXT_BEGINS(name, "nn.Module: "))
		return TRACE_KIND_MODULE;
	if (TEXT_BEGINS(name, "Python GC"))
		return TRACE_KIND_GC;
	return TRACE_KIND_FUNCTION;
}

static bool is_decoration(char character)
{
	return character == '#' || character == ' ';
}

enum trace_kind customary_phase_kind(struct trace_bytes decorated)
{
	const char *name = decorated.data;
	size_t bytes = decorated.size;
	for (; bytes && is_decoration(*name); bytes--)
		name++;
	while (bytes && is_decoration(name[bytes - 1]))
		bytes--;
	for (enum trace_kind kind = TRACE_KIND_FORWARD; kind <= TRACE_KIND_OPTIMIZER; kind++) {
		const char *word = trace_kind_name(kind);
		if (strlen(word) == bytes && strncasecmp(name, word, bytes) == 0)
			return kind;
	}
	return TRACE_KIND_USER;
}

bool is_pytorch_name(struct trace_bytes name)
{
	return TEXT_BEGINS(name, "aten::") || TEXT_BEGINS(name, "Optimizer.step#") ||
	       TEXT_BEGINS(name, "enumerate(DataLoader)");
}

bool clears_gradients(struct trace_bytes name)
{
	return TEXT_BEGINS(name, "Optimizer.zero_grad#");
}

bool is_computing_operator(struct trace_bytes name)
{
	return TEXT_BEGINS(name, "aten::");
}

bool is_hook_span(const struct trace_event *event)
{
	if (event->type != TRACE_EVENT_SPAN)
		return false;
	switch (event->kind) {
	case TRACE_KIND_FORWARD:
		return TEXT_BEGINS(event->text, "Forward#");
	case TRACE_KIND_BACKWARD:
		return TEXT_BEGINS(event->text, "Backward");
	case TRACE_KIND_LOADING:
		return TEXT_BEGINS(event->text, "iter(DataLoader)");
	case TRACE_KIND_GC:
		return TEXT_BEGINS(event->text, "Python GC");
	default:
		return false;
	}
}

enum loader_type loader_type_of(const char *name)
{
	if (strstr(name, "_SingleProcessDataLoaderIter"))
		return LOADER_PYTORCH_WITHOUT_WORKERS;
	return strstr(name, "DataLoader") ? LOADER_PYTORCH : LOADER_OTHER;
}
