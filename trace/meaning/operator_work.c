#include "operator_work.h"

#include <math.h>

#include "trace_args.h"
#include "work_formulas.h"

/* No real call comes near it, and sums of such figures stay finite. */
#define MAX_AMOUNT 1e24

const char *formula_kind_name(enum formula_kind kind)
{
	static const char *const names[FORMULA_KINDS] = {"product",     "convolution", "attention",
	                                                 "stated",      "norm",        "reduction",
	                                                 "elementwise", "fused",       "copy"};
	return names[kind];
}

static const struct work_formula *find_exactly(struct trace_bytes name)
{
	static const struct work_formula *const tables[] = {element_formulas, product_formulas,
	                                                    convolution_formulas, attention_formulas};
	for (size_t i = 0; i < COUNT_OF(tables); i++)
		for (const struct work_formula *formula = tables[i]; formula->name; formula++)
			if (strlen(formula->name) == name.size &&
			    memcmp(formula->name, name.data, name.size) == 0)
				return formula;
	return NULL;
}

static struct trace_bytes without_first(struct trace_bytes text, size_t bytes)
{
	return (struct trace_bytes){text.data + bytes, text.size - bytes};
}

/* An operator does the same work in place, and on each tensor of a list. */
const struct work_formula *work_formula_find(struct trace_bytes name)
{
	if (TEXT_BEGINS(name, "triton_"))
		return &fused_formula;
	if (TEXT_BEGINS(name, "aten::_foreach_"))
		name = without_first(name, strlen("aten::_foreach_"));
	else if (TEXT_BEGINS(name, "aten::"))
		name = without_first(name, strlen("aten::"));
	else if (!memmem(name.data, name.size, "::", strlen("::")))
		return NULL;
	if (name.size && name.data[name.size - 1] == '_')
		name.size--;
	return find_exactly(name);
}

/* A kernel that works on a list of tensors has their type, or its size, in its name. */
static const char *type_in_kernel(const char *kernel)
{
	if (strstr(kernel, "BFloat16") || strstr(kernel, "OpaqueType<2"))
		return "c10::BFloat16";
	if (strstr(kernel, "Half"))
		return "c10::Half";
	if (strstr(kernel, "<float") || strstr(kernel, "OpaqueType<4"))
		return "float";
	return "";
}

static bool is_amount(double value)
{
	return value >= 0 && value < MAX_AMOUNT;
}

/* Whichever of these an operator states is taken in the place of its formula's. */
static double stated_flops(const struct trace_event *span, const struct work_formula *formula)
{
	const char *key = formula == &fused_formula ? "kernel_flop" : "FLOPs";
	return trace_args_may_have(span->args, key) ? trace_arg_double(span->args, key, 0) : 0;
}

/* Scripted modules call the second directly. Elsewhere it only repeats the first, whose name people know. */
bool operator_repeats_parent(const struct trace_event *span)
{
	return TEXT_IS(span->text, "aten::_convolution") && span->parent &&
	       TEXT_IS(span->parent->text, "aten::convolution");
}

bool operator_work_of(const struct work_formula *formula, const struct trace_event *span, const char *kernel,
                      struct operator_work *ret_work)
{
	double stated = stated_flops(span, formula);
	bool is_stated = stated > 0 && is_amount(stated);
	if (!formula && !is_stated)
		return false;
	struct operands inputs;
	inputs.roles = formula && formula->roles ? formula->roles : "";
	bool has_inputs = operands_read(&inputs, span->args, type_in_kernel(kernel));
	*ret_work = (struct operator_work){
		.kind = formula ? formula->kind : FORMULA_STATED,
		.precision = has_inputs && inputs.count ? inputs.items[0].precision : PRECISIONS,
	};
	if (formula && has_inputs)
		formula->count(formula, &inputs, ret_work);
	if (is_stated && TEXT_BEGINS(span->text, "triton_tem_"))
		ret_work->kind = FORMULA_PRODUCT;
	if (is_stated) {
		ret_work->flops = stated;
		ret_work->bytes = is_amount(ret_work->bytes) ? ret_work->bytes : 0;
		return true;
	}
	/* A template is a product or attention, of which the bytes alone would say the wrong thing. */
	if (TEXT_BEGINS(span->text, "triton_tem_"))
		return false;
	if (formula_is_matrix(ret_work->kind) && (ret_work->flops == 0 || ret_work->precision == PRECISIONS))
		return false;
	return is_amount(ret_work->flops) && is_amount(ret_work->bytes) && ret_work->bytes > 0;
}

bool work_lacks_values(const struct work_formula *formula, const struct trace_event *span)
{
	if (!formula || (formula->kind != FORMULA_CONVOLUTION && formula->kind != FORMULA_ATTENTION))
		return false;
	return trace_arg_packed(span->args, "Input Dims").size &&
	       !trace_arg_packed(span->args, "Concrete Inputs").size;
}
