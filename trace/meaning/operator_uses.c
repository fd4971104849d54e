#include "operator_uses.h"

static bool begins_with_any(struct trace_bytes name, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (name.size >= strlen(*prefixes) && memcmp(name.data, *prefixes, strlen(*prefixes)) == 0)
			return true;
	return false;
}

bool operator_draws_random_numbers(struct trace_bytes name)
{
	static const char *const prefixes[] = {"aten::rand", "aten::normal", "aten::uniform",
	                                       "aten::bernoulli", NULL};
	return begins_with_any(name, prefixes);
}

bool operator_leaves_elements_alone(struct trace_bytes name)
{
	static const char *const prefixes[] = {
		"aten::_local_scalar_dense",
		"aten::_reshape_alias",
		"aten::_unsafe_view",
		"aten::alias",
		"aten::as_strided",
		"aten::broadcast_tensors",
		"aten::contiguous",
		"aten::detach",
		"aten::dropout",
		"aten::empty",
		"aten::expand",
		"aten::flatten",
		"aten::is_",
		"aten::lift_fresh",
		"aten::resize_",
		"aten::resolve_",
		"aten::result_type",
		"aten::set_",
		"aten::type_as",
		"aten::view",
		"detach",
		NULL,
	};
	return TEXT_IS(name, "aten::to") || begins_with_any(name, prefixes);
}

bool operator_fills_new_tensor(struct trace_bytes name)
{
	static const char *const prefixes[] = {"aten::clone", "aten::cat",  "aten::stack",  "aten::ones",
	                                       "aten::zeros", "aten::full", "aten::repeat", NULL};
	return TEXT_IS(name, "aten::to") || begins_with_any(name, prefixes);
}
