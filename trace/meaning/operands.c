#include "operands.h"

#include <math.h>
#include <strings.h>

#include "trace_args.h"

struct element_type {
	const char *names[5];
	double bytes;
	enum precision precision;
};

/* PyTorch spells a type one way in "dtype" and another in "Input type". The commonest come first. */
static const struct element_type *find_type(struct trace_bytes name)
{
	static const struct element_type types[] = {
		{{"float"}, 4, PRECISION_FP32},
		{{"c10::BFloat16", "BFloat16"}, 2, PRECISION_BF16},
		{{"c10::Half", "half"}, 2, PRECISION_FP16},
		{{"long int", "long", "ComplexFloat", "c10::complex<float>"}, 8, PRECISIONS},
		{{"double"}, 8, PRECISION_FP64},
		{{"int"}, 4, PRECISIONS},
		{{"bool"}, 1, PRECISIONS},
		{{"unsigned char", "signed char", "byte", "char"}, 1, PRECISION_INT8},
		{{"short int", "short"}, 2, PRECISIONS},
		{{"ComplexDouble", "c10::complex<double>"}, 16, PRECISIONS},
	};
	static const struct element_type fp8 = {{0}, 1, PRECISION_FP8};
	static const struct element_type two_fp4 = {{0}, 1, PRECISION_FP4};
	static const struct element_type unknown = {{0}, 0, PRECISIONS};
	if (name.size == 0 || TEXT_BEGINS(name, "Scalar"))
		return &unknown;
	for (size_t i = 0; i < COUNT_OF(types); i++)
		for (const char *const *known = types[i].names; *known; known++)
			if (strlen(*known) == name.size && strncasecmp(*known, name.data, name.size) == 0)
				return &types[i];
	if (memmem(name.data, name.size, "Float8", strlen("Float8")))
		return &fp8;
	return memmem(name.data, name.size, "Float4", strlen("Float4")) ? &two_fp4 : &unknown;
}

double type_element_bytes(struct trace_bytes type)
{
	return find_type(type)->bytes;
}

/* The items of a packed list; none if the value is no list. */
static struct trace_bytes items_of(struct trace_bytes value)
{
	return value.size && trace_packed_enter(&value, false) ? value : (struct trace_bytes){0};
}

/* Takes the next item off a list, or gives one of size 0. */
static struct trace_bytes next_item(struct trace_bytes *items)
{
	struct trace_bytes item = {0};
	trace_packed_next(items, &item);
	return item;
}

static void read_tensor(struct operand *tensor, struct trace_bytes dims, struct trace_bytes strides)
{
	struct trace_bytes sizes = items_of(dims);
	strides = items_of(strides);
	tensor->elements = tensor->stored_elements = 1;
	for (int64_t size; trace_packed_int(next_item(&sizes), &size);) {
		int64_t stride;
		bool is_expanded = trace_packed_int(next_item(&strides), &stride) && stride == 0 && size > 0;
		double length = (double)MAX(size, 0);
		tensor->elements *= length;
		tensor->stored_elements *= is_expanded ? 1 : length;
		if (tensor->rank < MAX_OPERAND_RANK)
			tensor->sizes[tensor->rank++] = length;
		else
			tensor->sizes[MAX_OPERAND_RANK - 1] *= length;
	}
}

static void read_list(struct operand *list, struct trace_bytes dims)
{
	struct trace_bytes tensors = items_of(dims);
	for (struct trace_bytes each; trace_packed_next(&tensors, &each);) {
		struct operand tensor = {0};
		read_tensor(&tensor, each, (struct trace_bytes){0});
		list->elements += tensor.elements;
	}
	list->stored_elements = list->elements;
}

/* The packed values that describe an operator's inputs; of size 0 where the arguments lack one. */
struct input_lists {
	struct trace_bytes dims, types, strides, values;
};

/* One pass finds them all. The first of equal keys counts, as in a look-up. */
static struct input_lists find_lists(struct trace_bytes args)
{
	struct input_lists lists = {0};
	for (struct trace_bytes packed_key, value; trace_args_next(&args, &packed_key, &value);) {
		struct trace_bytes key = trace_packed_text(packed_key);
		if (TEXT_IS(key, "Input Dims") && !lists.dims.size)
			lists.dims = value;
		else if (TEXT_IS(key, "Input type") && !lists.types.size)
			lists.types = value;
		else if (TEXT_IS(key, "Input Strides") && !lists.strides.size)
			lists.strides = value;
		else if (TEXT_IS(key, "Concrete Inputs") && !lists.values.size)
			lists.values = value;
	}
	return lists;
}

bool operands_read(struct operands *operands, struct trace_bytes args, const char *list_type)
{
	struct input_lists lists = find_lists(args);
	struct trace_bytes dims = items_of(lists.dims);
	operands->count = 0;
	if (dims.size == 0)
		return false;
	struct trace_bytes types = items_of(lists.types);
	struct trace_bytes strides = items_of(lists.strides);
	struct trace_bytes values = items_of(lists.values);
	for (struct trace_bytes own_dims;
	     operands->count < MAX_OPERANDS && trace_packed_next(&dims, &own_dims);) {
		struct trace_bytes type_name = trace_packed_text(next_item(&types));
		struct trace_bytes own_strides = next_item(&strides);
		bool is_list = TEXT_IS(type_name, "TensorList");
		/* Traces of 2021 call their scalars "Int", "Double" and "Bool", which are no tensors' types.
		 */
		bool is_old_scalar = type_name.size && type_name.data[0] >= 'A' && type_name.data[0] <= 'Z';
		if (is_list)
			type_name = (struct trace_bytes){list_type, strlen(list_type)};
		else if (is_old_scalar)
			type_name.size = 0;
		const struct element_type *type = find_type(type_name);
		struct operand *operand = &operands->items[operands->count++];
		*operand = (struct operand){
			.element_bytes = type->bytes,
			.precision = type->precision,
			.value = trace_packed_text(next_item(&values)),
		};
		if (is_list)
			read_list(operand, own_dims);
		else if (type->bytes > 0)
			read_tensor(operand, own_dims, own_strides);
	}
	return true;
}

/* SIZE_MAX if no operand has the role. */
static size_t place_of(const struct operands *operands, const char *role)
{
	size_t length = strlen(role), place = 0;
	for (const char *word = operands->roles; *word; place++) {
		size_t word_length = strcspn(word, " ");
		if (word_length == length && memcmp(word, role, length) == 0)
			return place;
		word += word_length + (word[word_length] == ' ');
	}
	return SIZE_MAX;
}

bool operands_have_role(const struct operands *operands, const char *role)
{
	return place_of(operands, role) != SIZE_MAX;
}

const struct operand *operand_for(const struct operands *operands, const char *role)
{
	static const struct operand empty = {.precision = PRECISIONS};
	size_t place = place_of(operands, role);
	return place < operands->count ? &operands->items[place] : &empty;
}

bool operand_is_flag(const struct operand *operand)
{
	return TEXT_IS(operand->value, "True") || TEXT_IS(operand->value, "False");
}

double operand_number(const struct operand *operand, uint32_t index)
{
	char text[128];
	if (operand->value.size == 0 || operand->value.size >= sizeof text)
		return NAN;
	*(char *)mempcpy(text, operand->value.data, operand->value.size) = '\0';
	const char *item = text;
	if (!strchr(text, ','))
		index = 0;
	for (; index > 0; index--) {
		item = strchr(item, ',');
		if (!item)
			return NAN;
		item++;
	}
	item += strspn(item, "[ ");
	if (*item == 'T' || *item == 'F')
		return *item == 'T';
	char *end;
	double number = strtod(item, &end);
	return end == item ? NAN : number;
}
