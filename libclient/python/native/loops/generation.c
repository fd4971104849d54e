#include "generation.h"

#include "activities.h"
#include "attach.h"
#include "evaluation.h"
#include "finished_rows.h"
#include "forward.h"
#include "objects.h"
#include "rivals.h"
#include "steps.h"
#include "tensors.h"
#include "wrappers.h"

static struct {
	unsigned requests; /* under way, on all threads */

	/* For steps that are calls of a model. The model's address is only compared. */
	PyObject *gradients_are_on, *key_training, *key_generate;
	const PyObject *model;
	bool generates; /* whether its class has generate() */
	struct rivals rivals;
	long last_length;
	bool last_was_prefill;
} state;

/* The call of generate() that this thread is in. */
static _Thread_local struct request {
	unsigned depth; /* an assistant model generates inside the main one's request */
	bool takes_steps;
	bool has_token;
	long sequences; /* that the caller will get */
	long length;    /* of the sequences so far, if an iteration may add several tokens; else 0 */
	bool pads;      /* sequences that have ended stay in the batch */
	struct finished_rows finished;
} request;

/* The job's own steps and those of training come first. A trainer's evaluation is no serving either. */
static bool takes_steps(void)
{
	return steps_are_automatic() && !steps_expect_training() && !activity_is_on(ACTIVITY_EVALUATION) &&
	       !activity_is_on(ACTIVITY_COMPILATION);
}

static void request_begin(void)
{
	attach_once();
	if (state.requests++ == 0)
		profd_idle_end();
}

/* A job that has a loader works through its data, and has always something to do. */
static void request_end(bool is_served)
{
	if (state.requests == 0) /* a fork in between has reset it */
		return;
	if (--state.requests == 0 && is_served && !steps_have_loaded() && takes_steps())
		profd_idle_begin();
}

static void end_iteration(enum profd_stage stage, long tokens)
{
	profd_set_stage(stage);
	if (tokens > 0)
		profd_add_tokens((uint64_t)tokens);
	step_after_inference();
}

void generation_after_fork(void)
{
	state.requests = 0;
	state.model = NULL;
	state.rivals.count = 0;
	request = (struct request){0};
}

/* ---- Calls of a model ---- */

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
	if (!takes_steps() || !is_model(module) || !infers(module))
		return false;
	request_begin();
	return true;
}

/* A model that generates is given one new token of each sequence or, without a cache, all so far. */
static void end_language_call(long sequences, long length)
{
	bool is_prefill = length != 1 && length != state.last_length + 1;
	/* A loop that only ever fills in prompts has no other steps to watch. */
	if (is_prefill && !state.last_was_prefill)
		profd_excuse_step();
	state.last_length = length;
	state.last_was_prefill = is_prefill;
	end_iteration(is_prefill ? PROFD_STAGE_PREFILL : PROFD_STAGE_DECODE, sequences);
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
	end_iteration(PROFD_STAGE_NONE, 0);
}

static void end_call(PyObject *const *values, size_t count)
{
	if (!PyErr_Occurred() && takes_steps() && follows(values[0]))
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

/* ---- generate() ---- */

static PyObject *call_generate(PyObject *settings, PyObject *values, PyObject *keywords)
{
	bool begins = request.depth == 0 && takes_steps();
	if (begins) {
		forwards_stop_following();
		request = (struct request){.takes_steps = true};
		request_begin();
	}
	request.depth++;
	PyObject *result = PyObject_Call(PyTuple_GetItem(settings, 0), values, keywords);
	if (request.depth) /* a fork in between has reset it */
		request.depth--;
	if (begins) {
		request.takes_steps = false;
		finished_rows_done(&request.finished);
		request_end(true);
	}
	return result;
}
WRAPPER_MAKER(generating, call_generate, 1)

static bool is_in_main_request(void)
{
	return request.takes_steps && request.depth == 1;
}

/* The second argument has the tokens so far, a row for each sequence. */
static bool read_sequences(PyObject *values, long sizes[2])
{
	return PyTuple_Size(values) > 1 && tensor_sizes(PyTuple_GetItem(values, 1), sizes) == 2;
}

/* A count among the loop's settings, or 1. */
static long read_setting(PyObject *keywords, const char *name)
{
	PyObject *configuration = keywords ? PyDict_GetItemString(keywords, "generation_config") : NULL;
	AUTO_OBJECT PyObject *attributes = configuration ? instance_attributes(configuration) : NULL;
	PyObject *value = attributes ? PyDict_GetItemString(attributes, name) : NULL;
	int overflow;
	long count = value && PyLong_Check(value) ? PyLong_AsLongAndOverflow(value, &overflow) : 1;
	return count > 0 ? count : 1;
}

static PyObject *call_decoding_loop(PyObject *settings, PyObject *values, PyObject *keywords)
{
	long sizes[2];
	if (is_in_main_request() && read_sequences(values, sizes)) {
		/* A beam search has a row for each beam, and returns only the best. */
		long beams = read_setting(keywords, "num_beams");
		request.sequences = sizes[0];
		if (beams > 1)
			request.sequences = sizes[0] / beams * read_setting(keywords, "num_return_sequences");
		request.pads = beams == 1 && sizes[0] > 1;
		request.length = PyTuple_GetItem(settings, 1) == Py_True ? sizes[1] : 0;
	}
	return PyObject_Call(PyTuple_GetItem(settings, 0), values, keywords);
}
WRAPPER_MAKER(decoding, call_decoding_loop, 2)

/* Reading a shape costs more than the rest of a step, so it is done only where it is needed. */
static long count_new_tokens(PyObject *values, PyObject *is_done)
{
	long sequences = request.sequences;
	if (request.pads)
		sequences -= finished_rows_add(&request.finished, is_done);
	long sizes[2];
	if (!request.length || !read_sequences(values, sizes))
		return sequences;
	long added = sizes[1] - request.length;
	request.length = sizes[1];
	return sequences * added;
}

static PyObject *call_stopping_criteria(PyObject *settings, PyObject *values, PyObject *keywords)
{
	PyObject *result = PyObject_Call(PyTuple_GetItem(settings, 0), values, keywords);
	if (!result || !is_in_main_request() || !steps_are_automatic())
		return result;
	if (!request.has_token)
		profd_excuse_step();
	long tokens = count_new_tokens(values, result);
	end_iteration(request.has_token ? PROFD_STAGE_DECODE : PROFD_STAGE_PREFILL, tokens);
	request.has_token = true;
	return result;
}
WRAPPER_MAKER(ending_token, call_stopping_criteria, 1)

/* ---- Engines ---- */

static PyObject *end_engine_iteration(PyObject *Py_UNUSED(module), PyObject *values)
{
	int is_prefill;
	long tokens;
	if (!PyArg_ParseTuple(values, "pl:end_engine_iteration", &is_prefill, &tokens))
		return NULL;
	if (!takes_steps())
		Py_RETURN_NONE;
	attach_once();
	if (is_prefill)
		profd_excuse_step();
	end_iteration(is_prefill ? PROFD_STAGE_PREFILL : PROFD_STAGE_DECODE, tokens);
	Py_RETURN_NONE;
}

static PyObject *serves(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	return PyBool_FromLong(takes_steps());
}

static PyObject *idle_begin(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	attach_once();
	profd_idle_begin();
	Py_RETURN_NONE;
}

static PyObject *idle_end(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	profd_idle_end();
	Py_RETURN_NONE;
}

static PyObject *expect_training(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	steps_see_training();
	Py_RETURN_NONE;
}

PyMethodDef generation_functions[] = {
	{"watch_model_calls", watch_model_calls, METH_O, NULL},
	{"ignore_model_calls", ignore_model_calls, METH_NOARGS, NULL},
	{"generating", generating, METH_VARARGS, NULL},
	{"decoding", decoding, METH_VARARGS, NULL},
	{"ending_token", ending_token, METH_VARARGS, NULL},
	{"end_engine_iteration", end_engine_iteration, METH_VARARGS, NULL},
	{"serves", serves, METH_NOARGS, NULL},
	{"expect_training", expect_training, METH_NOARGS, NULL},
	{"idle_begin", idle_begin, METH_NOARGS,
         "idle_begin()\n--\n\nSays that the process has nothing to do until idle_end() or its next step."},
	{"idle_end", idle_end, METH_NOARGS,
         "idle_end()\n--\n\nSays that work has come. The wait for it is no part of the current step."},
	{0},
};
