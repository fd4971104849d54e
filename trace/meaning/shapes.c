#include "shapes.h"

#include <math.h>
#include <strings.h>

#include "json.h"
#include "operands.h"
#include "trace_args.h"

enum {
	MAX_INPUTS = 3, /* that a formula looks at */
	MAX_RANK = 4,
	CONV_STRIDE = 3, /* places among the inputs of aten::conv2d */
	CONV_PADDING,
	CONV_DILATION,
};

struct shape {
	uint32_t rank;
	double sizes[MAX_RANK], elements;
};

static struct shape shape_of(const msgpack_object *dims)
{
	msgpack_object_array sizes = object_array(dims, NULL);
	struct shape shape = {.rank = sizes.size, .elements = 1};
	for (uint32_t i = 0; i < sizes.size; i++) {
		double size = (double)MAX(object_int(&sizes.ptr[i], NULL, 0), 0);
		shape.elements *= size;
		if (i < MAX_RANK)
			shape.sizes[i] = size;
	}
	return shape;
}

/* Reads "[2, 1]", or "[2]" for both. */
static bool parse_pair(msgpack_object_array inputs, uint32_t index, double pair[2])
{
	AUTO_FREE char *text = index < inputs.size ? object_strdup(&inputs.ptr[index], NULL) : NULL;
	if (!text || text[0] != '[')
		return false;
	char *end;
	pair[0] = pair[1] = (double)strtol(text + 1, &end, 10);
	if (*end == ',')
		pair[1] = (double)strtol(end + 1, NULL, 10);
	return end != text + 1;
}

/* The weight's second size is the input channels of one group. */
static double conv2d_flops(const struct shape *input, const struct shape *weight,
                           msgpack_object_array concrete)
{
	double stride[2], padding[2], dilation[2];
	if (input->rank != 4 || weight->rank != 4 || !parse_pair(concrete, CONV_STRIDE, stride) ||
	    !parse_pair(concrete, CONV_PADDING, padding) || !parse_pair(concrete, CONV_DILATION, dilation))
		return 0;
	double flops = 2 * input->sizes[0] * weight->elements;
	for (int i = 0; i < 2; i++) {
		double reach = dilation[i] * (weight->sizes[2 + i] - 1) + 1;
		double room = input->sizes[2 + i] + 2 * padding[i] - reach;
		flops *= stride[i] > 0 && room >= 0 ? floor(room / stride[i]) + 1 : 0;
	}
	return flops;
}

static double product_flops(const struct shape *left, const struct shape *right, uint32_t rank)
{
	return left->rank == rank && right->rank == rank ? 2 * left->elements * right->sizes[rank - 1] : 0;
}

static bool text_is(struct trace_bytes text, const char *other)
{
	return text.size == strlen(other) && strncasecmp(text.data, other, text.size) == 0;
}

static double estimate_flops(const struct trace_event *span, struct unpacked *storage)
{
	static const struct formula {
		const char *name;
		uint32_t left, rank; /* of a matrix product */
	} formulas[] = {{"aten::mm", 0, 2},      {"aten::addmm", 1, 2}, {"aten::bmm", 0, 3},
	                {"aten::baddbmm", 1, 3}, {"aten::add", 0, 0},   {"aten::mul", 0, 0},
	                {"aten::conv2d", 0, 4}};
	const struct formula *formula = formulas;
	while (!text_is(span->text, formula->name))
		if (++formula == formulas + COUNT_OF(formulas))
			return 0;
	msgpack_object_array dims = object_array(trace_arg(span->args, "Input Dims", storage), NULL);
	struct shape inputs[MAX_INPUTS] = {0};
	for (uint32_t i = 0; i < MIN(dims.size, MAX_INPUTS); i++)
		inputs[i] = shape_of(&dims.ptr[i]);
	if (formula->rank == 4)
		return conv2d_flops(&inputs[0], &inputs[1],
		                    object_array(trace_arg(span->args, "Concrete Inputs", storage), NULL));
	return formula->rank
	               ? product_flops(&inputs[formula->left], &inputs[formula->left + 1], formula->rank)
	               : inputs[0].elements;
}

static double finite_or_zero(double value)
{
	return isfinite(value) && value > 0 ? value : 0;
}

double shapes_flops(const struct trace_event *span, struct unpacked *storage)
{
	double given =
		trace_args_may_have(span->args, "FLOPs") ? trace_arg_double(span->args, "FLOPs", -1) : -1;
	return finite_or_zero(given >= 0 ? given : estimate_flops(span, storage));
}

static double input_bytes(struct trace_bytes args, struct unpacked *storage)
{
	AUTO_UNPACKED struct unpacked type_storage = {0};
	msgpack_object_array dims = object_array(trace_arg(args, "Input Dims", storage), NULL);
	msgpack_object_array types = object_array(trace_arg(args, "Input type", &type_storage), NULL);
	double bytes = 0;
	for (uint32_t i = 0; i < MIN(dims.size, types.size); i++) {
		msgpack_object_str type = object_text(&types.ptr[i], NULL);
		bytes += shape_of(&dims.ptr[i]).elements *
		         type_element_bytes((struct trace_bytes){type.ptr, type.size});
	}
	return bytes;
}

double shapes_message_bytes(struct trace_bytes args, struct unpacked *storage)
{
	double bytes = trace_arg_double(args, "Bytes", 0);
	if (bytes == 0)
		bytes = trace_arg_double(args, "In msg nelems", 0) *
		        type_element_bytes(trace_arg_text(args, "dtype"));
	return finite_or_zero(bytes != 0 ? bytes : input_bytes(args, storage));
}

void shapes_text(struct trace_bytes args, struct unpacked *storage, struct buffer *out)
{
	const msgpack_object *dims = trace_arg(args, "Input Dims", storage);
	if (dims)
		json_object(out, dims);
}
