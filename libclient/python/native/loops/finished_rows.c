#include "finished_rows.h"

#include "errors.h"
#include "package.h"

static void set_up(struct finished_rows *finished, PyObject *is_done)
{
	finished->is_set_up = true;
	AUTO_OBJECT PyObject *made = package_call("profd._frameworks.serving", "host_flags", "(O)", is_done);
	PyObject *start_copy;
	unsigned long long address;
	if (!made || made == Py_None ||
	    !PyArg_ParseTuple(made, "OKl", &start_copy, &address, &finished->rows)) {
		error_discard();
		return;
	}
	finished->ended = calloc((size_t)finished->rows, sizeof *finished->ended);
	if (!finished->ended)
		return;
	finished->start_copy = object_hold(start_copy);
	finished->newest = (const volatile bool *)(uintptr_t)address;
}

long finished_rows_add(struct finished_rows *finished, PyObject *is_done, long prompts)
{
	if (!finished->is_set_up)
		set_up(finished, is_done);
	if (!finished->start_copy || prompts < 1 || prompts > finished->rows)
		return 0;
	/* A flag is set only in the iteration that ends its sequence. */
	long rows_per_prompt = finished->rows / prompts;
	long count = 0;
	for (long prompt = 0; prompt < prompts; prompt++) {
		for (long row = prompt * rows_per_prompt; row < (prompt + 1) * rows_per_prompt; row++)
			finished->ended[prompt] |= finished->newest[row];
		count += finished->ended[prompt];
	}
	PyObject *non_blocking = Py_True;
	AUTO_OBJECT PyObject *copy =
		PyObject_CallFunctionObjArgs(finished->start_copy, is_done, non_blocking, NULL);
	if (!copy)
		error_discard();
	return count;
}

void finished_rows_done(struct finished_rows *finished)
{
	Py_XDECREF(finished->start_copy);
	free(finished->ended);
	*finished = (struct finished_rows){0};
}
