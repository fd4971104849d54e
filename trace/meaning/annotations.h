/* The names that frameworks give to their own spans. The importer, the reader and the analysis all go by this
 * one list, so a job's spans have the same kinds whoever recorded them. */
#pragma once

#include "trace.h"

/* Where a communication backend does its work. */
enum backend_place {
	BACKEND_UNKNOWN,
	BACKEND_ON_HOST,   /* even if there is a GPU */
	BACKEND_ON_DEVICE, /* so its span only launches the collective */
};

struct annotation {
	struct trace_bytes prefix;
	enum trace_kind kind;
	enum backend_place backend;
};

/* NULL if the name is none of a framework's. */
const struct annotation *annotation_find(struct trace_bytes name);

/* The kind of a span that would otherwise be of the kind `fallback`. */
enum trace_kind annotation_kind(struct trace_bytes name, enum trace_kind fallback);

/* The kind of what torch.profiler lists among Python's functions. */
enum trace_kind python_frame_kind(struct trace_bytes name);

/* Training loops mark their phases as "backward" or "## backward ##". Other names give TRACE_KIND_USER. Only
 * imported traces need this guess, since a live job's phases come from its hooks or its own calls. */
enum trace_kind customary_phase_kind(struct trace_bytes name);

/* Whether only a PyTorch job has a span of this name. */
bool is_pytorch_name(struct trace_bytes name);

/* Clearing the gradients is the optimizer's time, but no update. */
bool clears_gradients(struct trace_bytes name);

/* Whether it is one of the spans that profd's hooks add to what the framework itself marks. */
bool is_hook_span(const struct trace_event *event);

enum loader_type {
	LOADER_OTHER,
	LOADER_PYTORCH,
	LOADER_PYTORCH_WITHOUT_WORKERS,
};

/* Takes the name of a loading span. */
enum loader_type loader_type_of(const char *name);

/* Whether an operator is known to compute. Others may wait for a collective, or call Python that does. */
bool is_computing_operator(struct trace_bytes name);
