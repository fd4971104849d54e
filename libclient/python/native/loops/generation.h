/* A step for each iteration of transformers' generate(), with the tokens that its caller gets. */
#pragma once

#include "native.h"

extern PyMethodDef generation_functions[];
void generation_after_fork(void);
