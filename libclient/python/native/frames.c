/* Python stacks and module spans, from the interpreter's profile function.
 *
 * Each thread's open frames belong to the argument of its profile function, so they end when the thread does.
 * A thread removes the function itself, at its first event after the capture: no other profiler is
 * displaced. */
#include "native.h"

#include <dlfcn.h>

/* The profile function is outside the stable ABI, but the same in every CPython since 3.9. */
enum {
	EVENT_CALL = 0,
	EVENT_RETURN = 3,
	EVENT_C_CALL = 4
};
typedef int profile_function(PyObject *argument, PyObject *frame, int event, PyObject *detail);

struct builtin_head {
	PyObject base;
	PyMethodDef *definition;
	PyObject *self;
};

static struct {
	void (*set_profile)(profile_function *, PyObject *);
	void (*set_profile_of_all)(profile_function *, PyObject *);             /* from 3.12 */
	int (*set_profile_of)(PyThreadState *, profile_function *, PyObject *); /* before 3.13 */
	PyThreadState *(*first_thread)(PyInterpreterState *);
	PyThreadState *(*next_thread)(PyThreadState *);
	PyObject *(*code_of)(PyObject *frame);
} api;

struct call {
	const void *identity; /* the frame, or the built-in's definition */
	profd_span_t function, module;
	bool partial_module; /* a module that was running when recording began */
};

struct stack {
	struct call *calls;
	size_t depth, capacity;
	size_t partial_modules;
	unsigned generation;
};

static unsigned generation; /* odd while frames are wanted */

/* For each framework, the code that calls its modules and the function that names them. */
static struct framework {
	PyObject *call, *namer;
} frameworks[4];
static size_t framework_count;

static PyObject *frames_join_callable(PyObject *self, PyObject *values);
static PyMethodDef join_definition = {"profd_profile", frames_join_callable, METH_VARARGS, NULL};

/* The path without its longest prefix in sys.path. */
static PyObject *path_shorten(PyObject *path)
{
	PyObject *roots = PySys_GetObject("path");
	Py_ssize_t longest = 0, length = PyUnicode_GetLength(path);
	for (Py_ssize_t i = 0; roots && PyList_Check(roots) && i < PyList_Size(roots); i++) {
		PyObject *root = PyList_GetItem(roots, i);
		Py_ssize_t prefix = PyUnicode_Check(root) ? PyUnicode_GetLength(root) : 0;
		if (prefix && prefix >= longest && prefix < length &&
		    PyUnicode_ReadChar(path, prefix) == '/' &&
		    PyUnicode_Tailmatch(path, root, 0, length, -1) == 1)
			longest = prefix + 1;
	}
	return PyUnicode_Substring(path, longest, length);
}

static const struct label *code_label(PyObject *code)
{
	if (label_slot(code)->key == code)
		return label_slot(code);
	AUTO_OBJECT PyObject *path = PyObject_GetAttrString(code, "co_filename");
	AUTO_OBJECT PyObject *file = path ? path_shorten(path) : NULL;
	AUTO_OBJECT PyObject *line = file ? PyObject_GetAttrString(code, "co_firstlineno") : NULL;
	AUTO_OBJECT PyObject *name = line ? PyObject_GetAttrString(code, "co_name") : NULL;
	AUTO_OBJECT PyObject *text = name ? PyUnicode_FromFormat("%S(%S): %S", file, line, name) : NULL;
	return label_store(code, code, text);
}

static const struct label *builtin_label(const struct builtin_head *builtin)
{
	const PyMethodDef *definition = builtin->definition;
	if (label_slot(definition)->key == definition)
		return label_slot(definition);
	bool is_function = !builtin->self || PyModule_Check(builtin->self);
	AUTO_OBJECT PyObject *text = PyUnicode_FromFormat(
		"<built-in %s %s>", is_function ? "function" : "method", definition->ml_name);
	return label_store(definition, NULL, text);
}

static profd_span_t module_begin(PyObject *frame, PyObject *namer)
{
	AUTO_OBJECT PyObject *locals = PyObject_GetAttrString(frame, "f_locals");
	AUTO_OBJECT PyObject *module = locals ? PyMapping_GetItemString(locals, "self") : NULL;
	AUTO_OBJECT PyObject *name = module ? PyObject_CallFunctionObjArgs(namer, module, NULL) : NULL;
	if (name)
		return label_begin(label_of_text(name), PROFD_KIND_MODULE);
	error_discard();
	return 0;
}

static struct call *stack_push(struct stack *stack, const void *identity)
{
	if (stack->depth == stack->capacity) {
		size_t capacity = stack->capacity ? 2 * stack->capacity : 64;
		struct call *calls = realloc(stack->calls, capacity * sizeof *calls);
		if (!calls)
			return NULL;
		stack->calls = calls;
		stack->capacity = capacity;
	}
	stack->calls[stack->depth] = (struct call){.identity = identity};
	return &stack->calls[stack->depth++];
}

static void stack_pop(struct stack *stack)
{
	const struct call *call = &stack->calls[--stack->depth];
	if (call->module)
		profd_span_end(call->module);
	if (call->function)
		profd_span_end(call->function);
	stack->partial_modules -= call->partial_module;
}

/* Also closes the calls above it, whose ends were missed. */
static void stack_leave(struct stack *stack, const void *identity)
{
	size_t depth = stack->depth;
	while (depth && stack->calls[depth - 1].identity != identity)
		depth--;
	while (depth && stack->depth >= depth)
		stack_pop(stack);
}

/* Modules are numbered as they are first seen. A pass that is under way gets none, or the numbers would
 * depend on the moment at which each rank began to record. */
static void stack_enter_frame(struct stack *stack, PyObject *frame, bool under_way)
{
	struct call *call = stack_push(stack, frame);
	if (!call)
		return;
	AUTO_OBJECT PyObject *code = api.code_of(frame);
	if (profd_recording(PROFD_SOURCE_STACKS))
		call->function = label_begin(code_label(code), PROFD_KIND_FUNCTION);
	const struct framework *framework = frameworks;
	while (framework < frameworks + framework_count && framework->call != code)
		framework++;
	if (framework == frameworks + framework_count)
		return;
	call->partial_module = under_way;
	stack->partial_modules += under_way;
	if (!stack->partial_modules && profd_recording(PROFD_SOURCE_MODULES))
		call->module = module_begin(frame, framework->namer);
}

static void stack_enter_callers(struct stack *stack, PyObject *frame)
{
	AUTO_OBJECT PyObject *frames = PyList_New(0);
	for (PyObject *next = frame; frames && next && next != Py_None && PyList_Append(frames, next) == 0;) {
		next = PyObject_GetAttrString(next, "f_back");
		Py_XDECREF(next); /* a running frame outlives the frames that it calls */
	}
	PyErr_Clear();
	for (Py_ssize_t i = frames ? PyList_Size(frames) : 0; i > 0; i--)
		stack_enter_frame(stack, PyList_GetItem(frames, i - 1), true);
}

static void stack_free(PyObject *capsule)
{
	struct stack *stack = PyCapsule_GetPointer(capsule, NULL);
	while (stack->depth)
		stack_pop(stack);
	free(stack->calls);
	free(stack);
}

static int frames_join(PyObject *argument, PyObject *frame, int event, PyObject *detail);

static int frames_event(PyObject *argument, PyObject *frame, int event, PyObject *detail)
{
	struct stack *stack = PyCapsule_GetPointer(((struct builtin_head *)argument)->self, NULL);
	if (stack->generation != generation)
		return frames_join(NULL, frame, event, detail);
	if (event == EVENT_CALL) {
		stack_enter_frame(stack, frame, false);
	} else if (event == EVENT_RETURN) {
		stack_leave(stack, frame);
	} else if (profd_recording(PROFD_SOURCE_STACKS) && PyCFunction_Check(detail)) {
		const struct builtin_head *builtin = (const struct builtin_head *)detail;
		struct call *call = event == EVENT_C_CALL ? stack_push(stack, builtin->definition) : NULL;
		if (call)
			call->function = label_begin(builtin_label(builtin), PROFD_KIND_FUNCTION);
		else
			stack_leave(stack, builtin->definition);
	}
	return 0;
}

/* A thread's first event. The argument that it installs is a callable which joins again, for programs that
 * save sys.getprofile() and restore it. */
static int frames_join(PyObject *Py_UNUSED(argument), PyObject *frame, int event, PyObject *detail)
{
	struct stack *stack = generation & 1 ? calloc(1, sizeof *stack) : NULL;
	AUTO_OBJECT PyObject *capsule = stack ? PyCapsule_New(stack, NULL, stack_free) : NULL;
	AUTO_OBJECT PyObject *owner = capsule ? PyCFunction_NewEx(&join_definition, capsule, NULL) : NULL;
	if (!owner) {
		free(capsule ? NULL : stack);
		PyErr_Clear();
		api.set_profile(NULL, NULL);
		return 0;
	}
	stack->generation = generation;
	api.set_profile(frames_event, owner);
	stack_enter_callers(stack, frame);
	return event == EVENT_CALL ? 0 : frames_event(owner, frame, event, detail);
}

static PyObject *frames_join_callable(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(values))
{
	api.set_profile(frames_join, NULL);
	Py_RETURN_NONE;
}

static bool api_load(void)
{
	api.set_profile = dlsym(RTLD_DEFAULT, "PyEval_SetProfile");
	api.set_profile_of_all = dlsym(RTLD_DEFAULT, "PyEval_SetProfileAllThreads");
	api.set_profile_of = dlsym(RTLD_DEFAULT, "_PyEval_SetProfile");
	api.first_thread = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
	api.next_thread = dlsym(RTLD_DEFAULT, "PyThreadState_Next");
	api.code_of = dlsym(RTLD_DEFAULT, "PyFrame_GetCode");
	return api.set_profile && api.code_of &&
	       (api.set_profile_of_all || (api.set_profile_of && api.first_thread && api.next_thread));
}

static bool is_ours(PyObject *function)
{
	return function && PyCFunction_Check(function) &&
	       ((struct builtin_head *)function)->definition == &join_definition;
}

static bool another_profiler_runs(void)
{
	PyObject *getter = PySys_GetObject("getprofile");
	AUTO_OBJECT PyObject *current = getter ? PyObject_CallNoArgs(getter) : NULL;
	return current != Py_None && !is_ours(current);
}

/* Threads that start later take their profile function from the threading module. */
static void new_threads_switch(bool on)
{
	AUTO_OBJECT PyObject *threading = PyImport_ImportModule("threading");
	AUTO_OBJECT PyObject *current = threading ? PyObject_GetAttrString(threading, "_profile_hook") : NULL;
	if (current != Py_None && !is_ours(current))
		return;
	AUTO_OBJECT PyObject *hook =
		on ? PyCFunction_NewEx(&join_definition, NULL, NULL) : object_hold(Py_None);
	if (hook)
		PyObject_SetAttrString(threading, "_profile_hook", hook);
}

static void running_threads_join(void)
{
	if (api.set_profile_of_all) {
		api.set_profile_of_all(frames_join, NULL);
		return;
	}
	for (PyThreadState *thread = api.first_thread(PyInterpreterState_Get()); thread;
	     thread = api.next_thread(thread))
		api.set_profile_of(thread, frames_join, NULL);
}

static const char *frames_obstacle(void)
{
	if (!api_load())
		return "no stacks or modules: this interpreter has no profile function; use CPython";
	if (another_profiler_runs())
		return "no stacks or modules: another profiler holds sys.setprofile; stop it and capture again";
	return NULL;
}

void frames_switch(bool on)
{
	const char *obstacle = on ? frames_obstacle() : NULL;
	PyErr_Clear();
	if (on)
		profd_set_metadata_text("note.stacks", obstacle);
	on = on && !obstacle;
	generation += (generation & 1) == on ? 2 : 1;
	new_threads_switch(on);
	PyErr_Clear();
	if (on)
		running_threads_join();
	PyErr_Clear();
}

static PyObject *watch_modules(PyObject *Py_UNUSED(module), PyObject *values)
{
	PyObject *code, *namer;
	if (!PyArg_ParseTuple(values, "OO:watch_modules", &code, &namer))
		return NULL;
	if (framework_count == Py_ARRAY_LENGTH(frameworks))
		return PyErr_Format(PyExc_RuntimeError, "too many frameworks have modules");
	frameworks[framework_count++] = (struct framework){object_hold(code), object_hold(namer)};
	Py_RETURN_NONE;
}

PyMethodDef frame_functions[] = {
	{"watch_modules", watch_modules, METH_VARARGS, NULL},
	{0},
};
