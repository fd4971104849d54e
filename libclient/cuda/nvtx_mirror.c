#include "nvtx_mirror.h"

static nvtxDomainHandle_t domain;
static __thread bool opening;

bool nvtx_is_mirror(void)
{
	return opening;
}

#define NAMED(name)                                                                                          \
	(&(nvtxEventAttributes_t){.version = NVTX_VERSION,                                                   \
	                          .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,                                     \
	                          .messageType = NVTX_MESSAGE_TYPE_ASCII,                                    \
	                          .message.ascii = (name)})

static void push(const char *name)
{
	nvtxDomainRangePushEx(domain, NAMED(name));
}

static void pop(void)
{
	nvtxDomainRangePop(domain);
}

static uint64_t start(const char *name)
{
	return nvtxDomainRangeStartEx(domain, NAMED(name));
}

static void end(uint64_t range)
{
	nvtxDomainRangeEnd(domain, range);
}

static void mark(const char *name)
{
	nvtxDomainMarkEx(domain, NAMED(name));
}

const struct mirror_sink *profd_module_mirror(void)
{
	static const struct mirror_sink sink = {push, pop, start, end, mark};
	opening = true;
	domain = nvtxDomainCreateA("profd");
	opening = false;
	return &sink;
}
