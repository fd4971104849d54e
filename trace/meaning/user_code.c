#include "user_code.h"

#include <ctype.h>

static const char *const package_folders[] = {"/site-packages/", "/dist-packages/", ".egg/"};

static const char *const generated_paths[] = {
	"/torchinductor_", "/torch_compile_cache/",       "/torch_extensions/",
	"/.triton/",       "/__autograph_generated_file", "/_remote_module_non_scriptable.py",
};

/* The package's modules are private, and lib/profd holds the file that starts it. */
static const char *const profd_paths[] = {"/profd/_", "/profd/compat/", "/lib/profd/"};

/* Code that has no file has a name in angle brackets. Of that, only what was typed in is the user's. */
static const char *const typed_names[] = {"<stdin", "<python-input-", "<ipython-input-", "<console>"};

/* Functions that only pass a call on. */
static const char *const dispatchers[] = {
	"__call__", "_call_impl", "_wrapped_call_impl", "decorate_context", "inner", "wrapped",
	"wrapper",  "_fn",        "wrapped_func",
};

static const char *find(struct trace_bytes text, const char *part)
{
	return text.size ? memmem(text.data, text.size, part, strlen(part)) : NULL;
}

static bool has_any(struct trace_bytes text, const char *const *parts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (find(text, parts[i]))
			return true;
	return false;
}

/* As in lib/python3.11/, lib64/python3.13t/ and lib/python311.zip/. Returns the version's place, or NULL. */
static const char *find_standard_library(struct trace_bytes file)
{
	static const char *const folders[] = {"/lib/python3", "/lib64/python3"};
	for (size_t i = 0; i < COUNT_OF(folders); i++) {
		const char *found = find(file, folders[i]);
		if (!found)
			continue;
		const char *rest = found + strlen(folders[i]);
		if (rest == file.data + file.size)
			continue;
		if (*rest == '.' || isdigit((unsigned char)*rest))
			return rest;
	}
	return NULL;
}

/* A package's command, such as bin/torchrun, has no suffix. */
static bool is_installed_command(struct trace_bytes file)
{
	const char *slash = memrchr(file.data, '/', file.size);
	if (!slash)
		return false;
	size_t folder_bytes = (size_t)(slash - file.data);
	if (memchr(slash, '.', file.size - folder_bytes))
		return false;
	size_t bin_bytes = strlen("/bin");
	return folder_bytes >= bin_bytes && memcmp(slash - bin_bytes, "/bin", bin_bytes) == 0;
}

bool is_profd_file(struct trace_bytes file)
{
	return has_any(file, profd_paths, COUNT_OF(profd_paths));
}

bool is_user_file(struct trace_bytes file)
{
	if (file.size == 0)
		return false;
	if (file.data[0] == '<')
		return has_any(file, typed_names, COUNT_OF(typed_names));
	if (has_any(file, package_folders, COUNT_OF(package_folders)))
		return false;
	if (has_any(file, generated_paths, COUNT_OF(generated_paths)))
		return false;
	return !find_standard_library(file) && !is_installed_command(file) && !is_profd_file(file);
}

bool frame_starts_child(const struct trace_frame *frame)
{
	return find(frame->file, "/multiprocessing/process.py") && find(frame->function, "_bootstrap");
}

const struct trace_frame *own_caller(const struct trace_frame *frame)
{
	return frame_starts_child(frame) ? NULL : frame->caller;
}

const struct trace_frame *thread_target_of(const struct trace_frame *stack)
{
	const struct trace_frame *target = NULL, *frame = stack;
	for (; frame->caller; frame = frame->caller)
		if (!find(frame->file, "/threading.py"))
			target = frame;
	return find(frame->file, "/threading.py") && find(frame->function, "_bootstrap") ? target : NULL;
}

/* From Python 3.11 a name has its class or its enclosing function before a dot. */
static bool only_dispatches(const struct trace_frame *frame)
{
	/* PyTorch names these decorators' frames after their context, such as no_grad. */
	if (find(frame->file, "/torch/utils/_contextlib.py"))
		return true;
	struct trace_bytes name = frame->function;
	const char *dot = name.size ? memrchr(name.data, '.', name.size) : NULL;
	if (dot)
		name = (struct trace_bytes){dot + 1, (size_t)(name.data + name.size - (dot + 1))};
	for (size_t i = 0; i < COUNT_OF(dispatchers); i++)
		if (strlen(dispatchers[i]) == name.size && memcmp(dispatchers[i], name.data, name.size) == 0)
			return true;
	return false;
}

struct user_place user_place_of(const struct trace_frame *stack)
{
	const struct trace_frame *innermost = NULL;
	const struct trace_frame *called = NULL;
	for (const struct trace_frame *frame = stack; frame; frame = frame->caller) {
		if (is_user_file(frame->file))
			return (struct user_place){.user = frame, .library = called};
		if (is_profd_file(frame->file))
			continue;
		if (!called || only_dispatches(called) || !only_dispatches(frame))
			called = frame;
		if (!innermost)
			innermost = frame;
		if (frame_starts_child(frame))
			break;
	}
	return (struct user_place){.library = innermost ?: stack};
}

/* Where the path that an import names begins, or NULL for a file of no library. */
static const char *find_module_path(struct trace_bytes file)
{
	for (size_t i = 0; i < COUNT_OF(package_folders); i++) {
		const char *folder = find(file, package_folders[i]);
		if (folder)
			return folder + strlen(package_folders[i]);
	}
	const char *version = find_standard_library(file);
	if (!version)
		return NULL;
	const char *slash = memchr(version, '/', (size_t)(file.data + file.size - version));
	return slash ? slash + 1 : NULL;
}

struct trace_bytes short_file(struct trace_bytes file)
{
	if (file.size == 0)
		return file;
	const char *begin = find_module_path(file);
	if (!begin) {
		const char *slash = memrchr(file.data, '/', file.size);
		begin = slash ? slash + 1 : file.data;
	}
	return (struct trace_bytes){begin, (size_t)(file.data + file.size - begin)};
}

void describe_line(struct buffer *out, const struct trace_frame *frame)
{
	struct trace_bytes file = short_file(frame->file);
	buffer_add(out, file.data, file.size);
	if (file.size && frame->line)
		buffer_printf(out, ":%u", frame->line);
}

void describe_frame(struct buffer *out, const struct trace_frame *frame)
{
	buffer_add(out, frame->function.data, frame->function.size);
	if (frame->file.size == 0)
		return;
	buffer_add_text(out, " (");
	describe_line(out, frame);
	buffer_add_byte(out, ')');
}

const struct trace_frame *telling_frame(const struct trace_frame *stack)
{
	struct user_place place = user_place_of(stack);
	return place.user ?: place.library;
}
