#include "engines.h"

#include "attach.h"
#include "requests.h"
#include "steps.h"

static PyObject *end_engine_iteration(PyObject *Py_UNUSED(module), PyObject *values)
{
	int is_prefill;
	long tokens;
	if (!PyArg_ParseTuple(values, "pl:end_engine_iteration", &is_prefill, &tokens))
		return NULL;
	if (!requests_take_steps())
		Py_RETURN_NONE;
	attach_once();
	if (is_prefill)
		profd_excuse_step();
	requests_end_step(is_prefill ? PROFD_STAGE_PREFILL : PROFD_STAGE_DECODE, tokens);
	Py_RETURN_NONE;
}

static PyObject *serves(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	return PyBool_FromLong(requests_take_steps());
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

PyMethodDef engine_functions[] = {
	{"end_engine_iteration", end_engine_iteration, METH_VARARGS, NULL},
	{"serves", serves, METH_NOARGS, NULL},
	{"expect_training", expect_training, METH_NOARGS, NULL},
	{"idle_begin", idle_begin, METH_NOARGS,
         "idle_begin()\n--\n\nSays that the process has nothing to do until idle_end() or its next step."},
	{"idle_end", idle_end, METH_NOARGS,
         "idle_end()\n--\n\nSays that work has come. The wait for it is no part of the current step."},
	{0},
};
