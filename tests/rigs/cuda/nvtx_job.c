/* A program that emits NVTX through NVIDIA's own headers and knows nothing of profd. Built with
 * NVTX_JOB_LIBRARY it is a library that the program calls, with a copy of NVTX of its own. */
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define ATTRIBUTES(...)                                                                                      \
	(&(nvtxEventAttributes_t){                                                                           \
		.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define ASCII(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = (text)

__attribute__((visibility("default"))) int library_pop(void);

#ifdef NVTX_JOB_LIBRARY

int library_pop(void)
{
	return nvtxDomainRangePop(nvtxDomainCreateW(L"NCCL"));
}

#else

static void *end_range(void *range)
{
	nvtxRangeEnd(*(nvtxRangeId_t *)range);
	return NULL;
}

static void emit_forms(void)
{
	char reused[] = "copied";
	nvtxRangePushA(reused);
	memset(reused, 'x', strlen(reused));
	nvtxRangePushW(L"wide \u00e9\u20ac\U0001F600");
	nvtxMarkA("mark");
	nvtxMarkW(L"wide mark");
	nvtxMarkEx(ATTRIBUTES(ASCII("loss"), .payloadType = NVTX_PAYLOAD_TYPE_FLOAT, .payload.fValue = 0.5f));
	nvtxRangePop();
	nvtxRangePushEx(ATTRIBUTES(ASCII("payload"), .category = 3, .payloadType = NVTX_PAYLOAD_TYPE_INT32,
	                           .payload.iValue = -7));
	nvtxRangePop();
	nvtxRangePushA("aten::mm, seq = 4, op_id = 17, sizes = [[2, 3], [3, 4]]");
	nvtxRangePop();
	nvtxRangePushA(NULL);
	nvtxRangePop();
	nvtxRangePop();

	pthread_t other;
	nvtxRangeId_t range = nvtxRangeStartA("across threads");
	pthread_create(&other, NULL, end_range, &range);
	pthread_join(other, NULL);
}

static void emit_deep(void)
{
	int balance = 0;
	for (int i = 0; i < 300; i++)
		balance += nvtxRangePushA("deep") != i;
	for (int i = 299; i >= 0; i--)
		balance += nvtxRangePop() != i;
	printf("%d", balance);
}

/* Each line of input is a command, answered by a line with what NVTX returned. */
int main(void)
{
	nvtxDomainHandle_t nccl = nvtxDomainCreateA("NCCL");
	nvtxStringHandle_t registered = nvtxDomainRegisterStringA(nccl, "ncclAllReduce");
	for (char line[256]; fgets(line, sizeof line, stdin); printf("\n"), fflush(stdout)) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, "push ", 5) == 0)
			printf("%d", nvtxRangePushA(line + 5));
		else if (strcmp(line, "pop") == 0)
			printf("%d", nvtxRangePop());
		else if (strcmp(line, "nccl push") == 0)
			printf("%d", nvtxDomainRangePushEx(
					     nccl, ATTRIBUTES(.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
			                                      .message.registered = registered)));
		else if (strcmp(line, "nccl pop") == 0)
			printf("%d", library_pop());
		else if (strcmp(line, "forms") == 0)
			emit_forms();
		else if (strcmp(line, "deep") == 0)
			emit_deep();
	}
	return 0;
}

#endif
