#include "stack_times.h"

#include "order.h"
#include "user_code.h"

void stack_times_add(struct stack_times *times, const struct trace_frame *stack, double ns)
{
	uint32_t index = intern(&times->keys, &stack->number, sizeof stack->number);
	struct stack_time *time = ARRAY_AT(&times->list, index);
	time->stack = stack;
	time->ns += ns;
	times->total_ns += ns;
}

void stack_times_done(struct stack_times *times)
{
	intern_done(&times->keys);
	free(times->list.items);
	*times = (struct stack_times){0};
}

static bool same_bytes(struct trace_bytes a, struct trace_bytes b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool same_function(const struct trace_frame *a, const struct trace_frame *b)
{
	return same_bytes(a->function, b->function) && same_bytes(a->file, b->file);
}

static bool is_comprehension(struct trace_bytes function)
{
	static const char *const endings[] = {"<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"};
	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		size_t bytes = strlen(endings[i]);
		if (function.size >= bytes &&
		    memcmp(function.data + function.size - bytes, endings[i], bytes) == 0)
			return true;
	}
	return false;
}

const struct trace_frame *function_frame(const struct trace_frame *frame)
{
	const struct trace_frame *holder = frame;
	/* A library may stand between a generator and its function, as statistics.mean() does. */
	for (const struct trace_frame *outer = frame->caller; outer; outer = outer->caller) {
		if (!is_comprehension(holder->function))
			break;
		if (same_bytes(outer->file, frame->file))
			holder = outer;
	}
	return holder;
}

const struct trace_frame *spot_frame(const struct trace_frame *stack)
{
	return function_frame(telling_frame(stack));
}

static bool is_top_level(const struct trace_frame *frame)
{
	return TEXT_IS(frame->function, "<module>");
}

bool same_spot(const struct trace_frame *stack, const struct trace_frame *other)
{
	const struct trace_frame *a = spot_frame(stack), *b = spot_frame(other);
	return same_function(a, b) && (!is_top_level(a) || a->line == b->line);
}

static struct buffer key_of(const struct trace_frame *frame, const void *rest, size_t rest_bytes)
{
	struct buffer key = {0};
	buffer_add(&key, frame->file.data, frame->file.size);
	buffer_add_byte(&key, 0);
	buffer_add(&key, rest, rest_bytes);
	return key;
}

uint32_t intern_function(struct intern_table *functions, const struct trace_frame *frame)
{
	AUTO_BUFFER struct buffer key = key_of(frame, frame->function.data, frame->function.size);
	return intern(functions, key.data, key.size);
}

uint32_t intern_line(struct intern_table *lines, const struct trace_frame *frame)
{
	AUTO_BUFFER struct buffer key = key_of(frame, &frame->line, sizeof frame->line);
	return intern(lines, key.data, key.size);
}

bool knows_function(const struct intern_table *functions, const struct trace_frame *frame)
{
	AUTO_BUFFER struct buffer key = key_of(frame, frame->function.data, frame->function.size);
	return intern_find(functions, key.data, key.size, &(uint32_t){0});
}

bool knows_line(const struct intern_table *lines, const struct trace_frame *frame)
{
	AUTO_BUFFER struct buffer key = key_of(frame, &frame->line, sizeof frame->line);
	return intern_find(lines, key.data, key.size, &(uint32_t){0});
}

struct line_time {
	uint32_t function;
	double ns;
	struct stack_time heaviest;
};

static int compare_spots(const void *left, const void *right)
{
	const struct code_spot *a = left, *b = right;
	return COMPARE(b->ns, a->ns) ?: COMPARE(a->stack->number, b->stack->number);
}

code_spots code_spots_of(const struct stack_times *times)
{
	struct intern_table functions = {0}, line_keys = {0};
	ARRAY(struct line_time) lines = {0};
	ARRAY_EACH (time, &times->list) {
		const struct trace_frame *frame = telling_frame(time->stack);
		const struct trace_frame *holder = function_frame(frame);
		uint32_t spot = is_top_level(holder) ? intern_line(&functions, holder)
		                                     : intern_function(&functions, holder);
		uint32_t key[] = {spot, frame->line};
		struct line_time *line = ARRAY_AT(&lines, intern(&line_keys, key, sizeof key));
		line->function = key[0];
		line->ns += time->ns;
		if (!line->heaviest.stack || time->ns > line->heaviest.ns)
			line->heaviest = *time;
	}

	code_spots spots = {0};
	ARRAY_EACH (line, &lines) {
		struct code_spot *spot = ARRAY_AT(&spots, line->function);
		spot->ns += line->ns;
		if (!spot->stack || line->ns > spot->line_ns) {
			spot->stack = line->heaviest.stack;
			spot->line_ns = line->ns;
		}
	}
	if (spots.count)
		qsort(spots.items, spots.count, sizeof *spots.items, compare_spots);
	while (spots.count && !(spots.items[spots.count - 1].ns > 0))
		spots.count--;
	free(lines.items);
	intern_done(&line_keys);
	intern_done(&functions);
	return spots;
}

struct code_spot heaviest_spot(const struct stack_times *times)
{
	code_spots spots = code_spots_of(times);
	struct code_spot heaviest = spots.count ? spots.items[0] : (struct code_spot){0};
	free(spots.items);
	return heaviest;
}
