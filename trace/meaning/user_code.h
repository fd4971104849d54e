/* Tells the user's code from the standard library, installed packages, generated code and profd itself.
 * It goes by a file's path alone, since a trace is often read on another machine. These calls search text,
 * so make them once for each distinct stack and not for each sample. */
#pragma once

#include "trace.h"

bool is_user_file(struct trace_bytes file);

/* Whether the file belongs to profd's Python package. */
bool is_profd_file(struct trace_bytes file);

/* A child that multiprocessing forked keeps its parent's frames, though it never returns to them. This tells
 * the outermost frame that is its own. */
bool frame_starts_child(const struct trace_frame *frame);

/* The frame's caller, or NULL if that is the parent's. */
const struct trace_frame *own_caller(const struct trace_frame *frame);

/* The function that a thread of Python's `threading` was started to run, or NULL for any other stack. */
const struct trace_frame *thread_target_of(const struct trace_frame *stack);

/* Where a stack stands, as the user would name it. */
struct user_place {
	/* The innermost frame of the user's, or NULL if there is none. Those that a forked worker has from
	 * its parent do not count. */
	const struct trace_frame *user;
	/* What that frame called, or NULL if it called no Python. With no frame of the user's, this is the
	 * innermost frame. profd's own frames are looked through, and so are wrappers such as
	 * Module._call_impl. */
	const struct trace_frame *library;
};

/* `stack` may be NULL. */
struct user_place user_place_of(const struct trace_frame *stack);

/* Appends "train.py:7", or nothing for a frame with no file. A library's path is cut to what an import names,
 * and any other to its last part. */
void describe_line(struct buffer *out, const struct trace_frame *frame);

/* Appends "load (train.py:7)", with the path cut in the same way. */
void describe_frame(struct buffer *out, const struct trace_frame *frame);

/* The file as describe_line() shows it. */
struct trace_bytes short_file(struct trace_bytes file);

/* The one frame to show for a stack: the user's or else the library's. It is NULL only if `stack` is. */
const struct trace_frame *telling_frame(const struct trace_frame *stack);
