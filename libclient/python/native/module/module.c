/* The extension module profd._native. It gathers the other files' functions and types. */
#include "native.h"

#include "batches.h"
#include "callers.h"
#include "engines.h"
#include "errors.h"
#include "evaluation.h"
#include "failures.h"
#include "forward.h"
#include "frames.h"
#include "generation.h"
#include "hang_calls.h"
#include "hook.h"
#include "jitted.h"
#include "marking.h"
#include "mindspore.h"
#include "model_calls.h"
#include "objects.h"
#include "paddle.h"
#include "phase_type.h"
#include "process.h"
#include "results.h"
#include "settings.h"
#include "shm_sources.h"
#include "span.h"
#include "steps.h"
#include "switches.h"
#include "tensors.h"
#include "timers.h"
#include "updates.h"
#include "work.h"
#include "wrappers.h"

static PyMethodDef *const function_tables[] = {
	batch_functions,      error_functions,      forward_functions, frame_functions,  mindspore_functions,
	object_functions,     paddle_functions,     process_functions, span_functions,   step_functions,
	switch_functions,     update_functions,     wrapper_functions, caller_functions, evaluation_functions,
	failure_functions,    marking_functions,    setting_functions, tensor_functions, hang_functions,
	work_functions,       generation_functions, jitted_functions,  result_functions, engine_functions,
	model_call_functions,
};

/* Returns NULL, with an exception, on failure. */
static PyTypeObject *add_type(PyObject *module, const char *name, PyType_Spec *spec)
{
	AUTO_OBJECT PyObject *type = PyType_FromSpec(spec);
	if (!type || PyObject_SetAttrString(module, name, type) < 0)
		return NULL;
	return (PyTypeObject *)object_hold(type);
}

static bool add_types(PyObject *module)
{
	report_type = add_type(module, "Report", &report_spec);
	if (!report_type)
		return false;
	span_type = add_type(module, "Span", &span_spec);
	if (!span_type)
		return false;
	return add_type(module, "Timers", &timers_spec) && add_type(module, "Hook", &hook_spec) &&
	       add_type(module, "Phase", &phase_spec);
}

#define FORMAT_OF_ROW(...) "si"
#define VALUES_OF_ROW(id, bit, name, ...) , name, SOURCE_##id

/* Adds `sources`, a dict from each source's name to its bit. */
static bool add_sources(PyObject *module)
{
	AUTO_OBJECT PyObject *sources =
		Py_BuildValue("{" SOURCE_TABLE(FORMAT_OF_ROW) "}" SOURCE_TABLE(VALUES_OF_ROW));
	return sources && PyObject_SetAttrString(module, "sources", sources) == 0;
}

PyMODINIT_FUNC PyInit__native(void)
{
	static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "profd._native", .m_size = -1};
	AUTO_OBJECT PyObject *module = PyModule_Create(&definition);
	if (!module || PyModule_AddStringConstant(module, "version", PROFD_VERSION) < 0)
		return NULL;
	for (size_t i = 0; i < Py_ARRAY_LENGTH(function_tables); i++)
		if (PyModule_AddFunctions(module, function_tables[i]) < 0)
			return NULL;
	if (!add_types(module) || !add_sources(module))
		return NULL;
	return object_hold(module);
}
