#include "process.h"

#include <dlfcn.h>

#include "arguments.h"
#include "attach.h"
#include "failures.h"
#include "generation.h"
#include "jitted.h"
#include "labels.h"
#include "marking.h"
#include "model_calls.h"
#include "phases.h"
#include "requests.h"
#include "results.h"
#include "steps.h"
#include "switches.h"
#include "threads.h"
#include "updates.h"
#include "watch_python.h"

static PyObject *result_of(int result)
{
	if (result == 0)
		Py_RETURN_NONE;
	errno = -result;
	return PyErr_SetFromErrno(PyExc_OSError);
}

/* Keeps the GIL while profd_init() waits for a capture, so that no other thread's first span is lost. */
static PyObject *attach_process(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	attach_tried = true;
	threads_hide();
	watch_python();
	int result = profd_init(NULL);
	return result_of(result < 0 ? result : switches_start());
}

/* A fork has its parent's hooks, and lacks only the connection. */
static void connect_fork(void)
{
	profd_init(NULL);
	switches_apply();
}

static PyObject *after_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	steps_after_fork();
	phases_after_fork();
	updates_after_fork();
	marking_after_fork();
	failures_after_fork();
	generation_after_fork();
	model_calls_after_fork();
	requests_after_fork();
	jitted_after_fork();
	results_after_fork();
	profd_set_metadata_text("role", NULL);
	profd_set_metadata_text("driver", NULL);
	switches_after_fork();
	attach_after_fork(connect_fork);
	Py_RETURN_NONE;
}

static PyObject *attach_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	attach_once();
	Py_RETURN_NONE;
}

static PyObject *library_path(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	Dl_info library;
	if (!dladdr((void *)profd_init, &library))
		return result_of(-ENOENT);
	return PyUnicode_DecodeFSDefault(library.dli_fname);
}

static PyObject *watch_cuda(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	PyThreadState *thread = PyEval_SaveThread();
	profd_watch_cuda();
	PyEval_RestoreThread(thread);
	Py_RETURN_NONE;
}

static PyObject *recording(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
	attach_once();
	return PyBool_FromLong(profd_recording(PROFD_SOURCE_SPANS));
}

static PyObject *counter(PyObject *Py_UNUSED(module), PyObject *values)
{
	PyObject *name;
	double value;
	if (!PyArg_ParseTuple(values, "Ud:counter", &name, &value))
		return NULL;
	attach_once();
	if (profd_recording(ANY_SOURCE))
		profd_counter(label_handle(name), value);
	Py_RETURN_NONE;
}

static PyObject *trigger(PyObject *Py_UNUSED(module), PyObject *values)
{
	PyObject *reason;
	if (!PyArg_ParseTuple(values, "U:trigger", &reason))
		return NULL;
	attach_once();
	AUTO_OBJECT PyObject *bytes = text_encode(reason);
	if (!bytes)
		return NULL;
	profd_trigger(PyBytes_AsString(bytes));
	Py_RETURN_NONE;
}

static PyObject *set_metadata(PyObject *Py_UNUSED(module), PyObject *values)
{
	const char *key;
	PyObject *value;
	if (!PyArg_ParseTuple(values, "sO:set_metadata", &key, &value))
		return NULL;
	attach_once();
	int result = metadata_set(key, value);
	if (result == -ENOSPC)
		return PyErr_Format(
			PyExc_ValueError,
			"no room for the metadata '%s': a process has 32 KiB in all, so store less", key);
	return result_of(result);
}

/* Unlike set_metadata(), this neither attaches nor fails. */
static PyObject *note(PyObject *Py_UNUSED(module), PyObject *values)
{
	const char *topic;
	PyObject *text;
	if (!PyArg_ParseTuple(values, "sO:note", &topic, &text))
		return NULL;
	char key[64];
	snprintf(key, sizeof key, "note.%s", topic);
	metadata_set(key, text);
	Py_RETURN_NONE;
}

static PyObject *set_rank(PyObject *Py_UNUSED(module), PyObject *values)
{
	int rank, world_size;
	if (!PyArg_ParseTuple(values, "ii:set_rank", &rank, &world_size))
		return NULL;
	if (rank < 0 || rank >= world_size)
		return PyErr_Format(PyExc_ValueError, "rank %d is outside a world of size %d", rank,
		                    world_size);
	attach_once();
	return result_of(profd_set_rank(rank, world_size));
}

PyMethodDef process_functions[] = {
	{"recording", recording, METH_NOARGS,
         "recording()\n--\n\nWhether a capture wants spans now: a way to skip work that only feeds one."},
	{"counter", counter, METH_VARARGS,
         "counter(name, value, /)\n--\n\nRecords a value to plot over time."},
	{"trigger", trigger, METH_VARARGS,
         "trigger(reason, /)\n--\n\nSaves the job's recent past, if a capture keeps its history."},
	{"set_metadata", set_metadata, METH_VARARGS,
         "set_metadata(key, value, /)\n--\n\nDescribes this process in profctl and in traces. None removes the key."},
	{"set_rank", set_rank, METH_VARARGS,
         "set_rank(rank, world_size, /)\n--\n\nSets the rank, where the launcher's environment does not."},
	{"attach_process", attach_process, METH_NOARGS, NULL},
	{"after_fork", after_fork, METH_NOARGS, NULL},
	{"attach_fork", attach_fork, METH_NOARGS, NULL},
	{"note", note, METH_VARARGS, NULL},
	{"watch_cuda", watch_cuda, METH_NOARGS, NULL},
	{"library_path", library_path, METH_NOARGS, NULL},
	{0},
};
