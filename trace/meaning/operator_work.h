/* The arithmetic that one call of an operator does, and the least memory that it must read and write. */
#pragma once

#include "peaks.h"
#include "trace.h"

enum formula_kind {
	FORMULA_PRODUCT,
	FORMULA_CONVOLUTION,
	FORMULA_ATTENTION,
	FORMULA_STATED, /* an operator that gives its own FLOPs */
	FORMULA_NORM,
	FORMULA_REDUCTION,
	FORMULA_ELEMENTWISE,
	FORMULA_FUSED, /* a kernel of torch.compile */
	FORMULA_COPY,
	FORMULA_KINDS,
};

/* "product", "convolution" and so on. */
const char *formula_kind_name(enum formula_kind kind);

/* Only these FLOPs count towards the MFU, as is the custom. */
static inline bool formula_is_matrix(enum formula_kind kind)
{
	return kind <= FORMULA_STATED;
}

struct operator_work {
	enum formula_kind kind;
	enum precision precision; /* of its main input; PRECISIONS if that has none */
	double flops, bytes;
};

struct work_formula;

/* By an operator's name; NULL if there is none. Look each name up once. */
const struct work_formula *work_formula_find(struct trace_bytes name);

/* Returns false if the span's arguments do not tell its work. `formula` may be NULL. `kernel` is the name of
 * one that the operator launched, or "". */
bool operator_work_of(const struct work_formula *formula, const struct trace_event *span, const char *kernel,
                      struct operator_work *ret_work);

/* Whether it only does again what its parent is counted for. */
bool operator_repeats_parent(const struct trace_event *span);

/* Whether its work is unknown because the trace has its shapes alone, and not its mask or its strides. */
bool work_lacks_values(const struct work_formula *formula, const struct trace_event *span);
