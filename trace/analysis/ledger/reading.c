/* Sums a ledger's rows and stacks, and names them. */
#include "ledger.h"

#define SURE_DEVIATIONS 1.5

static bool has(unsigned set, unsigned value)
{
	return set == 0 || (set & ONLY(value));
}

double ledger_ns(const struct ledger *ledger, struct ledger_filter filter)
{
	double ns = 0;
	for (enum ledger_period period = 0; period < LEDGER_PERIODS; period++)
		for (enum ledger_activity activity = 0; activity < LEDGER_ACTIVITIES; activity++)
			for (enum ledger_cause cause = 0; cause < LEDGER_CAUSES; cause++)
				if (has(filter.periods, period) && has(filter.activities, activity) &&
				    has(filter.causes, cause))
					ns += ledger->ns[period][activity][cause];
	return ns;
}

bool ledger_takes(struct ledger_filter filter, const struct ledger_key *key)
{
	if (filter.inside && !(filter.inside & key->inside))
		return false;
	return has(filter.periods, key->period) && has(filter.activities, key->activity) &&
	       has(filter.causes, key->cause) && has(filter.threads, key->thread) &&
	       has(filter.states, key->state) && has(filter.phases, key->phase) &&
	       has(filter.stretches, key->stretch);
}

void ledger_add_stacks(const struct ledger *ledger, struct ledger_filter filter, double scale,
                       struct stack_times *times)
{
	ARRAY_EACH (stack, &ledger->stacks)
		if (ledger_takes(filter, &stack->key))
			stack_times_add(times, stack->key.stack, stack->ns * scale);
}

double ledger_stacks_ns(const struct ledger *ledger, struct ledger_filter filter)
{
	double ns = 0;
	ARRAY_EACH (stack, &ledger->stacks)
		if (ledger_takes(filter, &stack->key))
			ns += stack->ns;
	return ns;
}

/* Shares `ns` out among the scene's stacks in some stretches. Returns false if it has none there. */
static bool add_scene(const struct ledger *ledger, int scene, unsigned stretches, double ns,
                      struct stack_times *times)
{
	struct ledger_filter filter = {STEADY_TRAINING, .stretches = stretches};
	double sampled_ns = 0;
	ARRAY_EACH (stack, &ledger->stacks)
		if (stack->key.scene == scene && ledger_takes(filter, &stack->key))
			sampled_ns += stack->ns;
	if (!(sampled_ns > 0))
		return false;
	filter.causes = ALL_BUT(CAUSE_CORE) & ALL_BUT(CAUSE_RANK);
	ARRAY_EACH (stack, &ledger->stacks)
		if (stack->key.scene == scene && ledger_takes(filter, &stack->key))
			stack_times_add(times, stack->key.stack, ns * stack->ns / sampled_ns);
	return true;
}

void ledger_add_growth(const struct ledger *ledger, double least_ns, struct stack_times *first,
                       struct stack_times *last)
{
	enum {
		LAST = LEDGER_STRETCHES - 1
	};
	for (int scene = 0; scene < LEDGER_MOST_SCENES; scene++) {
		double first_ns = ledger->stretch_ns[0][scene] / fmax(ledger->stretch_steps[0], 1);
		double last_ns = ledger->stretch_ns[LAST][scene] / fmax(ledger->stretch_steps[LAST], 1);
		if (last_ns - first_ns < least_ns)
			continue;
		/* Where a stretch has no sample of the scene, the whole run stands in. */
		if (!add_scene(ledger, scene, ONLY(0), first_ns, first))
			add_scene(ledger, scene, 0, first_ns, first);
		if (!add_scene(ledger, scene, ONLY(LAST), last_ns, last))
			add_scene(ledger, scene, 0, last_ns, last);
	}
}

double ledger_at_least_ns(const struct ledger *ledger, double ns)
{
	/* A count of chance events varies by its square root. */
	return fmax(ns - SURE_DEVIATIONS * sqrt(ns * ledger->tick_ns), 0);
}

struct row_name {
	const char *key, *title;
};

static const struct row_name activity_names[LEDGER_ACTIVITIES] = {
	[ACTIVITY_STARTUP] = {"startup", "start-up"},
	[ACTIVITY_COMPILATION] = {"compilation", "compilation"},
	[ACTIVITY_CHECKPOINT] = {"checkpoints", "checkpoints"},
	[ACTIVITY_EVALUATION] = {"evaluation", "evaluation"},
	[ACTIVITY_EPOCH_START] = {"epoch_start", "the starts of epochs"},
	[ACTIVITY_TRAINING] = {"training", NULL},
	[ACTIVITY_PROMPT] = {"prompt", "waiting for the user"},
	[ACTIVITY_REST] = {"rest", "the rest"},
};

static const struct row_name cause_names[LEDGER_CAUSES] = {
	[CAUSE_OPERATORS] = {"operators", "operators or native code"},
	[CAUSE_PYTHON] = {"python", "Python"},
	[CAUSE_GC] = {"gc", "garbage collection"},
	[CAUSE_INPUT] = {"input", "waiting for input"},
	[CAUSE_RANK] = {"rank", "waiting for other ranks"},
	[CAUSE_GPU] = {"gpu", "the GPU at work"},
	[CAUSE_GIL] = {"gil", "waiting for the GIL"},
	[CAUSE_CORE] = {"core", "waiting for a core"},
	[CAUSE_BLOCKED] = {"blocked", "blocked"},
	[CAUSE_UNSEEN] = {"unseen", "not sampled"},
};

const char *ledger_activity_key(enum ledger_activity activity)
{
	return activity_names[activity].key;
}

const char *ledger_activity_title(enum ledger_activity activity, const char *work_name)
{
	if (activity == ACTIVITY_TRAINING)
		return work_name;
	return activity_names[activity].title;
}

const char *ledger_cause_key(enum ledger_cause cause)
{
	return cause_names[cause].key;
}

const char *ledger_cause_title(enum ledger_cause cause)
{
	return cause_names[cause].title;
}
