/* What the files and functions on a sampled stack say about it. Each stack is looked at once. */
#pragma once

#include "trace.h"

enum stack_trait {
	STACK_KNOWN = 1 << 0,
	STACK_NATIVE = 1 << 1,       /* its thread has no Python frames */
	STACK_AWAITS_BATCH = 1 << 2, /* it is in a loader, which waits for its workers */
	STACK_USER_LEAF = 1 << 3,    /* its innermost frame is the user's */
	STACK_IMPORTS = 1 << 4,      /* under the user's code, a library's module is being imported */
	STACK_PROMPT = 1 << 5,       /* a notebook or a shell runs, and none of the user's code */
	STACK_DISTRIBUTED = 1 << 6,  /* it is in a framework's call for talking to other ranks */
	STACK_COMPILED = 1 << 7,     /* it is in code that a compiler made, which calls its kernels */
	STACK_PYTHON_WAIT = 1 << 8,  /* it is in the standard library's locks, queues or futures */
	STACK_TRACEBACK = 1 << 9,    /* it formats a traceback, as anomaly detection does for each operator */
	STACK_GPU_THREAD = 1 << 10,  /* its thread is one that only a process with a GPU has */
	STACK_PINS_MEMORY = 1 << 11, /* its thread is the one that a loader with pin_memory starts */
	STACK_SAVES = 1 << 12,       /* the user's code has called a library to save arrays or objects */
	STACK_HAS_USER = 1 << 13,    /* some frame is the user's */
	STACK_DEVICE_BACKWARD = 1 << 14, /* its thread is autograd's for a device, which need not exist */
};

/* Zero it and free(traits.by_stack.items). */
struct stack_traits {
	ARRAY(uint16_t) by_stack;
};

unsigned stack_traits_of(struct stack_traits *traits, const struct trace_frame *stack);

/* The outermost frame of the library's module that a stack imports; NULL without STACK_IMPORTS. */
const struct trace_frame *imported_module(const struct trace_frame *stack);

/* Whether the user's code has called a library to read what is stored, such as a model's weights. */
bool stack_reads_stored_data(const struct trace_frame *stack);

/* The package that a library's file belongs to: "torch" for .../site-packages/torch/nn/functional.py. */
struct trace_bytes package_of(struct trace_bytes file);
