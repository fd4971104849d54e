/* Describes an operator's inputs with the keys and spellings of torch.profiler. */
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <sstream>

#include <ATen/core/ivalue.h>

#include "packer.h"

namespace inputs
{

/* torch.profiler describes no longer list. */
constexpr size_t max_list_length = 30;

inline bool is_scalar_list(const c10::IValue &input)
{
	if (!input.isList())
		return false;
	auto items = input.toListRef();
	return items.size() <= max_list_length && (items.empty() || items[0].isScalar());
}

/* Nested and symbolic tensors have no sizes, and throw if asked. */
inline const c10::TensorImpl *described_tensor(const c10::IValue &input)
{
	if (!input.isTensor())
		return nullptr;
	const c10::TensorImpl *tensor = input.unsafeToTensorImpl();
	return tensor == c10::UndefinedTensorImpl::singleton() || tensor->is_nested() ? nullptr : tensor;
}

inline c10::IntArrayRef sizes_of(const c10::TensorImpl *tensor)
{
	if (!tensor || tensor->has_symbolic_sizes_strides())
		return {};
	/* A subclass in Python may answer the usual question with code of the job's. */
	return tensor->is_python_dispatch() ? tensor->sizes_default() : tensor->sizes();
}

/* Sparse and opaque tensors have no strides. */
inline c10::IntArrayRef strides_of(const c10::TensorImpl *tensor)
{
	if (!tensor || tensor->has_symbolic_sizes_strides())
		return {};
	if (tensor->is_sparse() || tensor->is_sparse_compressed() || tensor->is_mkldnn())
		return {};
	return tensor->is_python_dispatch() ? tensor->strides_default() : tensor->strides();
}

inline void pack_numbers(packer *out, c10::IntArrayRef numbers)
{
	packer_array(out, numbers.size());
	for (int64_t number : numbers)
		packer_int(out, number);
}

/* Packs the sizes or the strides of a tensor, or of each tensor in a list. */
template <c10::IntArrayRef numbers_of(const c10::TensorImpl *)>
inline void pack_dims(packer *out, const c10::IValue &input)
{
	if (!input.isList() || !input.isTensorList() || input.toListRef().size() > max_list_length)
		return pack_numbers(out, numbers_of(described_tensor(input)));
	packer_array(out, input.toListRef().size());
	for (const c10::IValue &item : input.toListRef())
		pack_numbers(out, numbers_of(described_tensor(item)));
}

inline void pack_type(packer *out, const c10::IValue &input)
{
	std::string_view type = "";
	if (const c10::TensorImpl *tensor = described_tensor(input))
		type = {tensor->dtype().name().data(), tensor->dtype().name().size()};
	else if (input.isScalar())
		type = "Scalar";
	else if (input.isList())
		type = input.isTensorList() ? "TensorList" : is_scalar_list(input) ? "ScalarList" : "";
	packer_text(out, type.data(), type.size());
}

inline void append(packer *text, std::string_view more)
{
	packer_bytes(text, more.data(), more.size());
}

inline void append_integer(packer *text, int64_t value)
{
	char digits[24];
	packer_bytes(text, digits, std::to_chars(digits, std::end(digits), value).ptr - digits);
}

inline void append_double(packer *text, double value)
{
	if (std::abs(value) < 0x1p63 && value == std::trunc(value)) {
		append_integer(text, (int64_t)value);
		append(text, ".");
		return;
	}
	char digits[32];
	int bytes = snprintf(digits, sizeof digits, "%.17g", value);
	std::replace(digits, digits + bytes, ',', '.'); /* the job may have set a locale */
	packer_bytes(text, digits, bytes);
}

/* For complex and symbolic numbers, which are rare enough for a stream and its allocations. */
__attribute__((noinline)) inline std::string printed(const c10::IValue &input)
{
	std::ostringstream stream;
	stream << input;
	return stream.str();
}

inline void append_scalar(packer *text, const c10::IValue &input)
{
	if (input.isInt())
		append_integer(text, input.toInt());
	else if (input.isBool())
		append(text, input.toBool() ? "True" : "False");
	else if (input.isDouble())
		append_double(text, input.toDouble());
	else
		append(text, printed(input));
}

inline void append_scalars(packer *text, c10::ArrayRef<c10::IValue> items)
{
	append(text, "[");
	for (size_t i = 0; i < items.size(); i++) {
		if (i > 0)
			append(text, ", ");
		append_scalar(text, items[i]);
	}
	append(text, "]");
}

inline void pack_concrete(packer *out, const c10::IValue &input)
{
	unsigned char room[2048];
	packer text = {room, std::end(room), false};
	if (input.isScalar())
		append_scalar(&text, input);
	else if (is_scalar_list(input) && !input.isTensorList())
		append_scalars(&text, input.toListRef());
	packer_text(out, (const char *)room, text.overflowed ? 0 : text.next - room);
}

} // namespace inputs
