/* A step for each call of the outermost model, in a process that trains none. */
#pragma once

#include "native.h"

extern PyMethodDef model_call_functions[];
void model_calls_after_fork(void);
