/* An NVTX tool, as Nsight is one, that prints the calls made in named domains. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

static char domain_name[64];

static const char *create(const char *name)
{
	snprintf(domain_name, sizeof domain_name, "%s", name);
	return domain_name;
}

static int push(const char *domain, const nvtxEventAttributes_t *attributes)
{
	return printf("%s push %s\n", domain, attributes->message.ascii);
}

static int pop(const char *domain)
{
	return printf("%s pop\n", domain);
}

static nvtxRangeId_t start(const char *domain, const nvtxEventAttributes_t *attributes)
{
	static int ranges;
	printf("%s start %d %s\n", domain, ++ranges, attributes->message.ascii);
	return ranges;
}

static void end(const char *domain, nvtxRangeId_t range)
{
	printf("%s end %d\n", domain, (int)range);
}

static void mark(const char *domain, const nvtxEventAttributes_t *attributes)
{
	printf("%s mark %s\n", domain, attributes->message.ascii);
}

__attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
	NvtxFunctionTable table;
	unsigned size;
	callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
	*table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create;
	*table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
	*table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
	*table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
	*table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
	*table[NVTX_CBID_CORE2_DomainMarkEx] = (NvtxFunctionPointer)mark;
	return 1;
}
