/* Steps and idle time for an engine such as vLLM's, which says itself when it iterates and rests. */
#pragma once

#include "native.h"

extern PyMethodDef engine_functions[];
