/* Turns the NVTX ranges and marks that a process emits into spans and instants. NVTX looks for its tool only
 * once, so the hooks stay in place for good and check whether a capture wants them. They run on the job's
 * threads. Neither CUDA nor CUPTI takes part. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "nvtx_mirror.h"
#include "profd.h"

#define MAX_DEPTH (1 << 16) /* bounds a program that never pops */
#define MAX_WIDE_BYTES 2048

/* Both kinds of handle point to one of these. They are never freed: NVTX's users keep them for good. */
struct text {
	struct text *next;
	char bytes[];
};

/* Pushed ranges nest within their domain, but not with other domains or with profd's own spans. They are
 * kept while nothing records too, so that a pop always finds its own push. */
static __thread struct {
	unsigned count, capacity;
	unsigned excess; /* pushes that found no room */
	struct range {
		const struct text *domain;
		profd_span_t span;
		int level;
	} * ranges;
} stack;

static pthread_key_t stack_key;

/* Equal texts get one handle, as each library in a process creates its domains anew. Takes no lock, so a
 * fork cannot leave one held. */
static struct text *intern(const char *bytes)
{
	static _Atomic(struct text *) buckets[1024];
	uint32_t hash = 0;
	for (const char *byte = bytes; *byte; byte++)
		hash = hash * 31 + (uint8_t)*byte;
	__auto_type bucket = &buckets[hash % (sizeof buckets / sizeof *buckets)];
	/* [text] Acquire, paired with the exchange below. */
	struct text *first = atomic_load_explicit(bucket, memory_order_acquire), *added = NULL;
	do {
		for (struct text *text = first; text; text = text->next)
			if (strcmp(text->bytes, bytes) == 0) {
				free(added);
				return text;
			}
		if (!added && !(added = malloc(sizeof *added + strlen(bytes) + 1)))
			return NULL;
		memcpy(added->bytes, bytes, strlen(bytes) + 1);
		added->next = first;
		/* [text] Release: whoever finds the text sees its bytes. */
	} while (!atomic_compare_exchange_weak_explicit(bucket, &first, added, memory_order_acq_rel,
	                                                memory_order_acquire));
	return added;
}

/* UTF-8 whatever the locale. */
static const char *narrow(const wchar_t *wide, char out[static MAX_WIDE_BYTES])
{
	char *next = out;
	for (; wide && *wide && next + 4 < out + MAX_WIDE_BYTES; wide++) {
		uint32_t code = (uint32_t)*wide > 0x10ffff ? 0xfffd : *wide;
		int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		*next++ = (char)(tail ? 0xff80 >> tail | code >> 6 * tail : code);
		while (tail--)
			*next++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
	}
	*next = '\0';
	return out;
}

static const char *message_of(const nvtxEventAttributes_t *attributes, char room[static MAX_WIDE_BYTES])
{
	const struct text *registered = (const void *)attributes->message.registered;
	switch (attributes->messageType) {
	case NVTX_MESSAGE_TYPE_ASCII:
		return attributes->message.ascii;
	case NVTX_MESSAGE_TYPE_UNICODE:
		return narrow(attributes->message.unicode, room);
	case NVTX_MESSAGE_TYPE_REGISTERED:
		return registered ? registered->bytes : NULL;
	default:
		return NULL;
	}
}

/* torch.autograd.profiler.emit_nvtx appends numbers that would make every name unique. */
static const char *find_details(const char *message)
{
	static const char *const keys[] = {", seq = ", ", op_id = ", ", sizes = ", ", input_op_ids = "};
	for (const char *comma = strchr(message, ','); comma; comma = strchr(comma + 1, ','))
		for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
			if (comma > message && strncmp(comma, keys[i], strlen(keys[i])) == 0)
				return comma;
	return NULL;
}

static struct profd_arg text_arg(const char *key, const char *text)
{
	return (struct profd_arg){.key = key, .type = PROFD_ARG_TEXT, .value.data = text};
}

static bool read_payload(const nvtxEventAttributes_t *attributes, struct profd_arg *arg)
{
	*arg = (struct profd_arg){.key = "payload", .type = PROFD_ARG_INT};
	switch (attributes->payloadType) {
	case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
	case NVTX_PAYLOAD_TYPE_INT64:
		arg->value.integer = attributes->payload.llValue;
		return true;
	case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
		arg->value.integer = attributes->payload.uiValue;
		return true;
	case NVTX_PAYLOAD_TYPE_INT32:
		arg->value.integer = attributes->payload.iValue;
		return true;
	case NVTX_PAYLOAD_TYPE_DOUBLE:
	case NVTX_PAYLOAD_TYPE_FLOAT:
		arg->type = PROFD_ARG_DOUBLE;
		arg->value.real = attributes->payloadType == NVTX_PAYLOAD_TYPE_FLOAT
		                          ? attributes->payload.fValue
		                          : attributes->payload.dValue;
		return true;
	default:
		return false;
	}
}

static profd_span_t record(const struct text *domain, const nvtxEventAttributes_t *attributes, bool instant)
{
	static const nvtxEventAttributes_t none;
	if (!attributes || attributes->size < sizeof none)
		attributes = &none;
	char room[MAX_WIDE_BYTES];
	const char *message = message_of(attributes, room);
	if (!message || !*message)
		message = "(unnamed NVTX event)";
	const char *details = find_details(message);
	struct profd_arg args[4];
	size_t count = read_payload(attributes, args);
	if (domain)
		args[count++] = text_arg("domain", domain->bytes);
	if (attributes->category)
		args[count++] = (struct profd_arg){.key = "category", .value.integer = attributes->category};
	if (details)
		args[count++] = text_arg("details", details + 2);
	struct profd_event event = {
		.struct_size = sizeof event,
		.text = message,
		.text_bytes = details ? details - message : 0,
		.source = PROFD_SOURCE_NVTX,
		.args = args,
		.arg_count = count,
	};
	if (!instant)
		return profd_span_begin(&event);
	profd_instant_event(&event);
	return 0;
}

static void domain_mark(const struct text *domain, const nvtxEventAttributes_t *attributes)
{
	if (profd_recording(PROFD_SOURCE_NVTX))
		record(domain, attributes, true);
}

static nvtxRangeId_t domain_start(const struct text *domain, const nvtxEventAttributes_t *attributes)
{
	return profd_recording(PROFD_SOURCE_NVTX) ? record(domain, attributes, false) : 0;
}

static void domain_end(const struct text *domain, nvtxRangeId_t range)
{
	(void)domain;
	profd_span_end(range);
}

static int innermost(const struct text *domain)
{
	int index = (int)stack.count - 1;
	while (index >= 0 && stack.ranges[index].domain != domain)
		index--;
	return index;
}

static void free_stack(void *ranges)
{
	free(ranges);
	memset(&stack, 0, sizeof stack);
}

__attribute__((constructor)) static void watch_threads(void)
{
	pthread_key_create(&stack_key, free_stack);
}

static bool grow_stack(void)
{
	int saved_errno = errno;
	unsigned capacity = stack.capacity ? 2 * stack.capacity : 64;
	struct range *ranges = capacity > MAX_DEPTH ? NULL : realloc(stack.ranges, capacity * sizeof *ranges);
	if (ranges) {
		stack.ranges = ranges;
		stack.capacity = capacity;
		pthread_setspecific(stack_key, ranges);
	}
	errno = saved_errno;
	return ranges;
}

/* A push and its pop both return the range's level in its domain, from 0. */
static int domain_push(const struct text *domain, const nvtxEventAttributes_t *attributes)
{
	if (stack.excess || (stack.count == stack.capacity && !grow_stack()))
		return (int)(stack.count + stack.excess++);
	int outer = innermost(domain);
	struct range *range = &stack.ranges[stack.count++];
	range->domain = domain;
	range->level = outer < 0 ? 0 : stack.ranges[outer].level + 1;
	range->span = domain_start(domain, attributes);
	return range->level;
}

static int domain_pop(const struct text *domain)
{
	if (stack.excess)
		return (int)(stack.count + --stack.excess);
	int index = innermost(domain);
	if (index < 0)
		return -1;
	struct range *range = &stack.ranges[index];
	int level = range->level;
	if (range->span)
		profd_span_end(range->span);
	if (--stack.count > (unsigned)index)
		memmove(range, range + 1, (stack.count - index) * sizeof *range);
	return level;
}

#define MESSAGE(type, field, text)                                                                           \
	&(nvtxEventAttributes_t)                                                                             \
	{                                                                                                    \
		.size = sizeof(nvtxEventAttributes_t), .messageType = (type), .message.field = (text)        \
	}

/* The three forms of a call in the default domain. */
#define DEFAULT_DOMAIN(type, verb)                                                                           \
	static type verb##_ex(const nvtxEventAttributes_t *attributes)                                       \
	{                                                                                                    \
		return domain_##verb(NULL, attributes);                                                      \
	}                                                                                                    \
	static type verb##_ascii(const char *text)                                                           \
	{                                                                                                    \
		return domain_##verb(NULL, MESSAGE(NVTX_MESSAGE_TYPE_ASCII, ascii, text));                   \
	}                                                                                                    \
	static type verb##_wide(const wchar_t *text)                                                         \
	{                                                                                                    \
		return domain_##verb(NULL, MESSAGE(NVTX_MESSAGE_TYPE_UNICODE, unicode, text));               \
	}

DEFAULT_DOMAIN(void, mark)
DEFAULT_DOMAIN(nvtxRangeId_t, start)
DEFAULT_DOMAIN(int, push)

static int pop(void)
{
	return domain_pop(NULL);
}

static struct text *create_ascii(const char *name)
{
	return intern(name ? name : "");
}

static struct text *create_wide(const wchar_t *name)
{
	char room[MAX_WIDE_BYTES];
	return intern(narrow(name, room));
}

static struct text *register_ascii(const struct text *domain, const char *text)
{
	(void)domain;
	return create_ascii(text);
}

static struct text *register_wide(const struct text *domain, const wchar_t *text)
{
	(void)domain;
	return create_wide(text);
}

#define HOOK(module, id, function)                                                                           \
	{                                                                                                    \
		NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##id, (NvtxFunctionPointer)(function)          \
	}

static const struct {
	NvtxCallbackModule module;
	unsigned id;
	NvtxFunctionPointer function;
} hooks[] = {
	HOOK(CORE, MarkEx, mark_ex),
	HOOK(CORE, MarkA, mark_ascii),
	HOOK(CORE, MarkW, mark_wide),
	HOOK(CORE, RangeStartEx, start_ex),
	HOOK(CORE, RangeStartA, start_ascii),
	HOOK(CORE, RangeStartW, start_wide),
	HOOK(CORE, RangeEnd, profd_span_end),
	HOOK(CORE, RangePushEx, push_ex),
	HOOK(CORE, RangePushA, push_ascii),
	HOOK(CORE, RangePushW, push_wide),
	HOOK(CORE, RangePop, pop),
	HOOK(CORE2, DomainMarkEx, domain_mark),
	HOOK(CORE2, DomainRangeStartEx, domain_start),
	HOOK(CORE2, DomainRangeEnd, domain_end),
	HOOK(CORE2, DomainRangePushEx, domain_push),
	HOOK(CORE2, DomainRangePop, domain_pop),
	HOOK(CORE2, DomainRegisterStringA, register_ascii),
	HOOK(CORE2, DomainRegisterStringW, register_wide),
	HOOK(CORE2, DomainCreateA, create_ascii),
	HOOK(CORE2, DomainCreateW, create_wide),
};

/* Called once by each binary that embeds NVTX, through $NVTX_INJECTION64_PATH. It never reports failure,
 * on which NVTX would unload this library. */
PROFD_API int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
	if (!callbacks || callbacks->struct_size < sizeof *callbacks || nvtx_is_mirror())
		return 1;
	for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++) {
		NvtxFunctionTable table = NULL;
		unsigned size = 0;
		if (callbacks->GetModuleFunctionTable(hooks[i].module, &table, &size) && hooks[i].id < size &&
		    table[hooks[i].id])
			*table[hooks[i].id] = hooks[i].function;
	}
	profd_init(NULL);
	return 1;
}
