#include "python_time.h"

#include "rows.h"
#include "user_code.h"

#define MIN_LIBRARY_SHARE 0.08
#define MIN_SPOT_SHARE 0.05
#define MIN_PURITY 0.85

void python_time_done(struct python_time *time)
{
	free(time->traits.by_stack.items);
	intern_done(&time->functions);
	free(time->by_function.items);
	stack_times_done(&time->pure);
	stack_times_done(&time->mixed);
}

static struct function_time *time_of(struct python_time *time, const struct trace_frame *frame)
{
	return ARRAY_AT(&time->by_function, intern_function(&time->functions, function_frame(frame)));
}

static bool computes(const struct ledger_key *key)
{
	struct ledger_filter filter = {STEADY_TRAINING, .causes = ONLY(CAUSE_PYTHON) | ONLY(CAUSE_OPERATORS)};
	return ledger_takes(filter, key) && key->stack->file.size;
}

static void sum_functions(struct python_time *time)
{
	size_t number = 0;
	ARRAY_EACH (stack, &time->ledger->stacks) {
		if (!computes(&stack->key))
			continue;
		number++;
		const struct trace_frame *user = user_place_of(stack->key.stack).user;
		for (const struct trace_frame *frame = stack->key.stack; frame; frame = frame->caller) {
			struct function_time *sum = time_of(time, frame);
			double ns = sum->last_stack == number ? 0 : stack->ns * ledger_per_step(time->ledger);
			sum->last_stack = number;
			if (stack->key.cause == CAUSE_PYTHON)
				sum->python_ns += ns;
			else
				sum->operators_ns += ns;
			if (frame == user)
				break;
		}
	}
}

static bool is_pure(const struct function_time *sum)
{
	return sum->python_ns >= MIN_PURITY * (sum->python_ns + sum->operators_ns);
}

static bool lies_in_pure_function(struct python_time *time, const struct trace_frame *stack)
{
	const struct trace_frame *user = user_place_of(stack).user;
	for (const struct trace_frame *frame = stack; frame; frame = frame->caller) {
		const struct function_time *sum = time_of(time, frame);
		double least_share = frame == user ? MIN_SPOT_SHARE : MIN_LIBRARY_SHARE;
		if (is_pure(sum) && sum->python_ns >= least_share * time->step_ns)
			return true;
		if (frame == user)
			break;
	}
	return false;
}

static bool is_explained(struct python_time *time, const struct job_grid *job,
                         const struct trace_frame *stack)
{
	if (job->grown_stack && same_spot(stack, job->grown_stack))
		return true;
	return job->reported_debug_mode && (stack_traits_of(&time->traits, stack) & STACK_TRACEBACK);
}

/* A loop in the script's own body shares its function with the model's calls, but not its lines. */
static void add_pure_lines(struct python_time *time, const struct stack_times *python,
                           const struct stack_times *operators)
{
	struct intern_table lines = {0};
	ARRAY(struct function_time) by_line = {0};
	ARRAY_EACH (sum, &python->list)
		ARRAY_AT(&by_line, intern_line(&lines, sum->stack))->python_ns += sum->ns;
	ARRAY_EACH (sum, &operators->list)
		ARRAY_AT(&by_line, intern_line(&lines, sum->stack))->operators_ns += sum->ns;
	ARRAY_EACH (sum, &python->list) {
		const struct function_time *line = ARRAY_AT(&by_line, intern_line(&lines, sum->stack));
		stack_times_add(is_pure(line) ? &time->pure : &time->mixed, sum->stack, sum->ns);
	}
	free(by_line.items);
	intern_done(&lines);
}

void python_time_measure(struct python_time *time, const struct job_grid *job, const struct member *member)
{
	*time = (struct python_time){.ledger = &member->ledger, .step_ns = unhindered_step_ns(member)};
	sum_functions(time);
	AUTO_STACK_TIMES struct stack_times own_python = {0}, own_operators = {0};
	ARRAY_EACH (stack, &member->ledger.stacks) {
		const struct ledger_key *key = &stack->key;
		if (!computes(key) || is_explained(time, job, key->stack))
			continue;
		double ns = stack->ns * ledger_per_step(&member->ledger);
		if (key->cause == CAUSE_PYTHON && lies_in_pure_function(time, key->stack)) {
			stack_times_add(&time->pure, key->stack, ns);
			continue;
		}
		if (!(stack_traits_of(&time->traits, key->stack) & STACK_USER_LEAF))
			continue;
		stack_times_add(key->cause == CAUSE_PYTHON ? &own_python : &own_operators, key->stack, ns);
		if (key->cause == CAUSE_OPERATORS && (key->inside & INSIDE_TINY_OPERATOR)) {
			stack_times_add(&time->mixed, key->stack, ns);
			time->tiny_operators_ns += ns;
		}
	}
	add_pure_lines(time, &own_python, &own_operators);
}
