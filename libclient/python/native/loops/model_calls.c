#include "model_calls.h"

#include "evaluation.h"
#include "forward.h"
#include "objects.h"
#include "requests.h"
#include "rivals.h"
#include "steps.h"
#include "tensors.h"

static struct {
	PyObject *gradients_are_on, *key_training, *key_generate;
	const PyObject *model; /* only compared */
	bool generates;        /* whether its class has generate() */
	struct rivals rivals;
	long last_length;
	bool last_was_prefill;
} state;

/* A request may keep to one thread while others run, or go from thread to thread. */
static _Thread_local long own_last_length;

void model_calls_after_fork(void)
{
	state.model = NULL;
	state.rivals.count = 0;
}

static bool infers(PyObject *module)
{
	AUTO_OBJECT PyObject *training = instance_attribute(module, state.key_training);
	if (training == Py_False)
		return true;
	AUTO_OBJECT PyObject *has_gradients = PyObject_CallNoArgs(state.gradients_are_on);
	PyErr_Clear();
	return has_gradients == Py_False;
}

/* One call may only try the model out, so the first model that is called again is followed. */
static bool follows(PyObject *module)
{
	if (module != state.model) {
		unsigned calls = rivals_add(&state.rivals, module);
		if (calls < (state.model ? CALLS_TO_TAKE_OVER : 2))
			return false;
		state.model = module;
		state.generates = class_overrides(Py_TYPE(module), &PyBaseObject_Type, state.key_generate);
	}
	state.rivals.count = 0;
	return true;
}

static bool begin_call(PyObject *module)
{
	if (!requests_take_steps() || !is_model(module) || !infers(module))
		return false;
	request_begin();
	return true;
}

/* A model that generates is given one new token of each sequence or, without a cache, all so far. */
static void end_language_call(long sequences, long length)
{
	bool is_prefill = length != 1 && length != state.last_length + 1 && length != own_last_length + 1;
	/* A loop that only ever fills in prompts has no other steps to watch. */
	if (is_prefill && !state.last_was_prefill)
		profd_excuse_step();
	state.last_length = length;
	own_last_length = length;
	state.last_was_prefill = is_prefill;
	request_end_iteration(is_prefill ? PROFD_STAGE_PREFILL : PROFD_STAGE_DECODE, sequences);
}

static void end_model_call(PyObject *const *values, size_t count)
{
	size_t input = 1;
	while (input < count && !is_tensor(values[input]))
		input++;
	long sizes[2] = {0};
	long dimensions = input < count ? tensor_sizes(values[input], sizes) : 0;
	if (dimensions == 2 && state.generates) {
		end_language_call(sizes[0], sizes[1]);
		return;
	}
	if (dimensions > 1 && !steps_have_loaded())
		samples_add((uint64_t)sizes[0]);
	request_end_iteration(PROFD_STAGE_NONE, 0);
}

static void end_call(PyObject *const *values, size_t count)
{
	if (!PyErr_Occurred() && requests_take_steps() && follows(values[0]))
		end_model_call(values, count);
	request_end(state.model != NULL);
}

static PyObject *watch_model_calls(PyObject *Py_UNUSED(module), PyObject *gradients_are_on)
{
	state.key_training = PyUnicode_InternFromString("training");
	state.key_generate = PyUnicode_InternFromString("generate");
	if (!state.key_training || !state.key_generate)
		return NULL;
	state.gradients_are_on = object_hold(gradients_are_on);
	static const struct forward_follower follower = {begin_call, end_call};
	forwards_follow(&follower);
	Py_RETURN_NONE;
}

static PyObject *ignore_model_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	forwards_stop_following();
	Py_RETURN_NONE;
}

PyMethodDef model_call_functions[] = {
	{"watch_model_calls", watch_model_calls, METH_O, NULL},
	{"ignore_model_calls", ignore_model_calls, METH_NOARGS, NULL},
	{0},
};
