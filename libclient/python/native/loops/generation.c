#include "generation.h"

#include "errors.h"
#include "finished_rows.h"
#include "forward.h"
#include "objects.h"
#include "package.h"
#include "requests.h"
#include "steps.h"
#include "tensors.h"
#include "wrappers.h"

/* The call of generate() that this thread is in. */
static _Thread_local struct request {
	unsigned depth; /* an assistant model generates inside the main one's request */
	bool takes_steps;
	bool has_token;
	bool searches;      /* with beams */
	bool has_iteration; /* whose token is chosen, but that has not ended */
	long prompts;
	long answers; /* that the caller will get for each prompt */
	long length;  /* of the sequences so far, if an iteration may add several tokens; else 0 */
	long iteration_tokens, counted_tokens;
	struct finished_rows finished;
} request;

void generation_after_fork(void)
{
	request = (struct request){0};
}

static PyObject *call_generate(PyObject *settings, PyObject *values, PyObject *keywords)
{
	bool begins = request.depth == 0 && requests_take_steps();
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
static long read_setting(PyObject *configuration, const char *name)
{
	AUTO_OBJECT PyObject *attributes = configuration ? instance_attributes(configuration) : NULL;
	PyObject *value = attributes ? PyDict_GetItemString(attributes, name) : NULL;
	int overflow;
	long count = value && PyLong_Check(value) ? PyLong_AsLongAndOverflow(value, &overflow) : 1;
	return count > 0 ? count : 1;
}

static void end_iteration(void)
{
	if (!request.has_iteration || !steps_are_automatic())
		return;
	if (!request.has_token)
		profd_excuse_step();
	request_end_iteration(request.has_token ? PROFD_STAGE_DECODE : PROFD_STAGE_PREFILL,
	                      request.iteration_tokens);
	request.has_token = true;
	request.has_iteration = false;
}

/* Once a beam has ended, only the search's result says how long the best ones are. The search has just waited
 * for its device, so reading that waits for nothing more. */
static void add_remaining_tokens(PyObject *result, long prompt_length, PyObject *keywords)
{
	AUTO_OBJECT PyObject *total = package_call("profd._frameworks.serving", "count_tokens", "(OlO)",
	                                           result, prompt_length, keywords);
	long remaining = total ? PyLong_AsLong(total) - request.counted_tokens : 0;
	if (remaining > 0)
		request.iteration_tokens += remaining;
}

static PyObject *call_decoding_loop(PyObject *settings, PyObject *values, PyObject *keywords)
{
	PyObject *loop = PyTuple_GetItem(settings, 0);
	long sizes[2];
	if (!is_in_main_request() || !read_sequences(values, sizes))
		return PyObject_Call(loop, values, keywords);
	PyObject *configuration = keywords ? PyDict_GetItemString(keywords, "generation_config") : NULL;
	/* A beam search has a row for each beam, and returns only the best. */
	long beams = read_setting(configuration, "num_beams");
	request.searches = beams > 1;
	request.prompts = sizes[0] / beams;
	request.answers = request.searches ? read_setting(configuration, "num_return_sequences") : 1;
	request.length = PyTuple_GetItem(settings, 1) == Py_True ? sizes[1] : 0;

	AUTO_OBJECT PyObject *result = PyObject_Call(loop, values, keywords);
	if (!result)
		return NULL;
	if (request.has_iteration)
		add_remaining_tokens(result, sizes[1], keywords);
	if (!hook_error_clear())
		return NULL;
	end_iteration();
	return object_hold(result);
}
WRAPPER_MAKER(decoding, call_decoding_loop, 2)

/* Reading a shape costs more than the rest of a step, so it is done only where it is needed. */
static long count_new_tokens(PyObject *values, PyObject *is_done)
{
	long prompts = request.prompts;
	if (prompts > 1 || request.searches)
		prompts -= finished_rows_add(&request.finished, is_done, request.prompts);
	long sequences = prompts * request.answers;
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
	end_iteration(); /* that of a search which never asked whether to go on */
	request.iteration_tokens = count_new_tokens(values, result);
	request.counted_tokens += request.iteration_tokens;
	request.has_iteration = true;
	/* A search's last iteration has tokens to come, and it is not known yet whether this is the last. */
	if (!request.searches)
		end_iteration();
	return result;
}
WRAPPER_MAKER(ending_token, call_stopping_criteria, 1)

static PyObject *call_loop_condition(PyObject *settings, PyObject *values, PyObject *keywords)
{
	PyObject *goes_on = PyObject_Call(PyTuple_GetItem(settings, 0), values, keywords);
	if (goes_on == Py_True && is_in_main_request())
		end_iteration();
	return goes_on;
}
WRAPPER_MAKER(going_on, call_loop_condition, 1)

PyMethodDef generation_functions[] = {
	{"generating", generating, METH_VARARGS, NULL},
	{"decoding", decoding, METH_VARARGS, NULL},
	{"ending_token", ending_token, METH_VARARGS, NULL},
	{"going_on", going_on, METH_VARARGS, NULL},
	{0},
};
