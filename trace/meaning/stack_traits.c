#include "stack_traits.h"

#include "intern.h"
#include "user_code.h"
#include "waits.h"

static const char *const compiled_files[] = {"/torchinductor_", "/torch_compile_cache/", NULL};
static const char *const waiting_files[] = {"/threading.py", "/queue.py", "/concurrent/futures/",
                                            "/multiprocessing/", NULL};
static const char *const traceback_files[] = {"/torch/fx/traceback.py", NULL};
static const char *const pinning_files[] = {"/torch/utils/data/_utils/pin_memory.py", NULL};
static const char *const gpu_threads[] = {"[cuda", NULL};
static const char *const backward_threads[] = {"[pt_autograd_", NULL};

/* Samples tell these, and no hook does: other libraries know NumPy's functions by their identity. */
static const char *const saving_files[] = {"/numpy/lib/_npyio_impl.py",
                                           "/numpy/lib/npyio.py",
                                           "<__array_function__ ",
                                           "/joblib/numpy_pickle.py",
                                           "/dill/_dill.py",
                                           "/cloudpickle/",
                                           "/safetensors/",
                                           NULL};
static const char *const saving_functions[] = {"save", "savez",     "savez_compressed",
                                               "dump", "save_file", NULL};

static const char *const reading_functions[] = {"load", "read", "from_pretrained", "restore", NULL};

static const char *find(struct trace_bytes text, const char *part)
{
	return text.size ? memmem(text.data, text.size, part, strlen(part)) : NULL;
}

static bool has_any(struct trace_bytes text, const char *const *parts)
{
	for (; *parts; parts++)
		if (find(text, *parts))
			return true;
	return false;
}

/* `python -m` and a package's command also run a library's module, but not by importing it. */
static bool is_imported(const struct trace_frame *frame)
{
	if (!TEXT_IS(frame->function, "<module>") || !frame->caller)
		return false;
	return !find(frame->caller->file, "runpy");
}

const struct trace_frame *imported_module(const struct trace_frame *stack)
{
	const struct trace_frame *module = NULL;
	for (const struct trace_frame *frame = stack; frame && !is_user_file(frame->file);
	     frame = frame->caller)
		if (is_imported(frame) || (!module && find(frame->file, "<frozen importlib")))
			module = frame;
	return module;
}

struct trace_bytes package_of(struct trace_bytes file)
{
	if (file.size == 0)
		return file;
	const char *end = file.data + file.size;
	const char *name = find(file, "-packages/");
	if (name) {
		name += strlen("-packages/");
	} else {
		/* The standard library's packages are told by the folder of their __init__.py. */
		end = find(file, "/__init__.py") ?: end;
		name = memrchr(file.data, '/', (size_t)(end - file.data));
		name = name ? name + 1 : file.data;
	}
	size_t bytes = 0;
	while (name + bytes < end && name[bytes] != '/' && name[bytes] != '.')
		bytes++;
	return (struct trace_bytes){name, bytes};
}

static unsigned traits_under_user_code(const struct trace_frame *stack)
{
	unsigned traits = 0;
	for (const struct trace_frame *frame = stack; frame && !is_user_file(frame->file);
	     frame = frame->caller) {
		if (has_any(frame->file, traceback_files))
			traits |= STACK_TRACEBACK;
		if (has_any(frame->file, pinning_files))
			traits |= STACK_PINS_MEMORY;
	}
	return traits;
}

static unsigned traits_of_wait(const struct trace_frame *stack)
{
	switch (wait_kind_of(stack)) {
	case WAIT_COLLECTIVE:
	case WAIT_RENDEZVOUS:
		return STACK_DISTRIBUTED;
	case WAIT_BATCH:
		return STACK_AWAITS_BATCH;
	case WAIT_COMMAND:
		/* An event loop that the user's code runs is waiting for that code's own requests. */
		return user_place_of(stack).user ? 0 : STACK_PROMPT;
	default:
		return 0;
	}
}

static bool saves(const struct trace_frame *call)
{
	if (!call || !has_any(call->file, saving_files))
		return false;
	for (const char *const *name = saving_functions; *name; name++)
		if (strlen(*name) == call->function.size && find(call->function, *name))
			return true;
	return false;
}

bool stack_reads_stored_data(const struct trace_frame *stack)
{
	const struct trace_frame *call = user_place_of(stack).library;
	return call && has_any(call->function, reading_functions);
}

static unsigned traits_of_native_thread(struct trace_bytes name)
{
	if (has_any(name, gpu_threads))
		return STACK_GPU_THREAD;
	return has_any(name, backward_threads) ? STACK_DEVICE_BACKWARD : 0;
}

static unsigned learn(const struct trace_frame *stack)
{
	if (stack->file.size == 0 && !stack->caller)
		return STACK_NATIVE | traits_of_native_thread(stack->function);
	if (is_user_file(stack->file))
		return STACK_USER_LEAF | STACK_HAS_USER;
	unsigned traits = traits_under_user_code(stack) | traits_of_wait(stack);
	struct user_place place = user_place_of(stack);
	if (place.user)
		traits |= STACK_HAS_USER;
	if (place.user && saves(place.library))
		traits |= STACK_SAVES;
	if (imported_module(stack))
		traits |= STACK_IMPORTS;
	if (has_any(stack->file, compiled_files))
		traits |= STACK_COMPILED;
	if (has_any(stack->file, waiting_files))
		traits |= STACK_PYTHON_WAIT;
	return traits;
}

unsigned stack_traits_of(struct stack_traits *traits, const struct trace_frame *stack)
{
	uint16_t *known = ARRAY_AT(&traits->by_stack, stack->number);
	if (!*known)
		*known = (uint16_t)(learn(stack) | STACK_KNOWN);
	return *known;
}
