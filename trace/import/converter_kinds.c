/* What the category and the name of a span say about it. */
#include "converter.h"

#include <strings.h>

#include "trace.h"

#define PREFIX(text, kind)                                                                                   \
	{                                                                                                    \
		text, sizeof(text) - 1, kind                                                                 \
	}
#define STEP_PREFIX "ProfilerStep#"

enum {
	MAX_STEP_DIGITS = 18,
};

struct prefix {
	const char *text;
	size_t bytes;
	enum trace_kind kind;
};

/* PyTorch's own annotations. The 2021 dialect files them under operators. */
static const struct prefix annotations[] = {
	PREFIX("enumerate(DataLoader)#", TRACE_KIND_LOADING),
	PREFIX("enumerate(DataPipe)#", TRACE_KIND_LOADING),
	PREFIX("Optimizer.step#", TRACE_KIND_OPTIMIZER),
	PREFIX("Optimizer.zero_grad#", TRACE_KIND_OPTIMIZER),
	PREFIX("DataParallel.forward", TRACE_KIND_FORWARD),
	PREFIX("DistributedDataParallel.forward", TRACE_KIND_FORWARD),
	PREFIX("FullyShardedDataParallel.forward", TRACE_KIND_FORWARD),
	PREFIX("nccl:", TRACE_KIND_COMMUNICATION),
	PREFIX("gloo:", TRACE_KIND_COMMUNICATION),
	PREFIX("mpi:", TRACE_KIND_COMMUNICATION),
	PREFIX("ucc:", TRACE_KIND_COMMUNICATION),
	PREFIX("xccl:", TRACE_KIND_COMMUNICATION),
};

static const struct prefix frames[] = {
	PREFIX("nn.Module: ", TRACE_KIND_MODULE),
	PREFIX("Python GC", TRACE_KIND_GC),
};

static bool starts_with(const struct buffer *name, const char *text, size_t bytes)
{
	return name->size >= bytes && name->data[0] == text[0] && memcmp(name->data, text, bytes) == 0;
}

static enum trace_kind kind_by_prefix(const struct buffer *name, const struct prefix *prefixes, size_t count,
                                      enum trace_kind fallback)
{
	/* "nccl::" and the like would start the name of an operator. */
	for (const struct prefix *prefix = prefixes; prefix < prefixes + count; prefix++)
		if (starts_with(name, prefix->text, prefix->bytes) &&
		    (name->size == prefix->bytes || name->data[prefix->bytes] != ':'))
			return prefix->kind;
	return fallback;
}

/* Training loops mark their phases as "backward" or "## backward ##". */
static enum trace_kind kind_by_custom(struct buffer *name)
{
	const char *word = buffer_text(name);
	word += strspn(word, "# ");
	size_t bytes = strcspn(word, "# ");
	if (word + bytes + strspn(word + bytes, "# ") != name->data + name->size)
		return TRACE_KIND_USER;
	for (enum trace_kind kind = TRACE_KIND_FORWARD; kind <= TRACE_KIND_OPTIMIZER; kind++)
		if (strlen(trace_kind_name(kind)) == bytes &&
		    strncasecmp(word, trace_kind_name(kind), bytes) == 0)
			return kind;
	return TRACE_KIND_USER;
}

/* profd's export states each kind that its category does not, so names say nothing there. */
static enum trace_kind stated_kind(struct chrome_parser *parser, enum trace_kind fallback)
{
	const msgpack_object *stated = chrome_arg(parser, CHROME_ARG_KIND);
	for (enum trace_kind kind = TRACE_KIND_USER; stated && kind <= TRACE_KIND_GC; kind++) {
		if (object_text_is(stated, NULL, trace_kind_name(kind))) {
			chrome_drop_arg(&parser->event, CHROME_ARG_KIND);
			return kind;
		}
	}
	return fallback;
}

enum trace_kind converter_span_kind(struct converter *converter)
{
	struct chrome_event *event = &converter->parser.event;
	enum trace_kind kind = TRACE_KIND_USER;
	if (event->category == CHROME_OPERATOR)
		kind = TRACE_KIND_OPERATOR;
	else if (event->category == CHROME_PYTHON)
		kind = TRACE_KIND_FUNCTION;

	if (converter_reads_own_export(converter))
		return stated_kind(&converter->parser, kind);
	if (kind == TRACE_KIND_FUNCTION)
		return kind_by_prefix(&event->name, frames, COUNT_OF(frames), kind);
	kind = kind_by_prefix(&event->name, annotations, COUNT_OF(annotations), kind);
	return kind == TRACE_KIND_USER ? kind_by_custom(&event->name) : kind;
}

bool converter_step_number(const struct chrome_event *event, uint64_t *ret_number)
{
	const struct buffer *name = &event->name;
	size_t start = strlen(STEP_PREFIX);
	if (!starts_with(name, STEP_PREFIX, start) || name->size == start ||
	    name->size > start + MAX_STEP_DIGITS)
		return false;
	*ret_number = 0;
	for (size_t i = start; i < name->size; i++) {
		if (name->data[i] < '0' || name->data[i] > '9')
			return false;
		*ret_number = *ret_number * 10 + (name->data[i] - '0');
	}
	return true;
}
