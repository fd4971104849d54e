/* Sorts the processes that will be walked next on a thread, while the caller walks the one before.
 *
 * Only one sort runs at a time, so most of the reader's state needs no guard; turn.h covers the rest. The
 * ranks of a job seldom need a turn after the first, as they have the same names. */
#include "reader.h"
#include "turn.h"

/* The thread goes past small processes, such as a loader's workers, and stops after a large one. */
enum {
	MAX_READY = 32,
	MAX_READY_BYTES = 128 << 10,
};

struct planned {
	struct reader_process *process;
	struct sorted_process sorted;
};

struct sort_ahead {
	struct trace_reader *reader;
	ARRAY(struct planned) plan;
	pthread_t thread;

	struct turn turn;   /* its mutex guards what follows too */
	size_t done, taken; /* of the plan */
	bool is_sorting;
	int result; /* a failure ends the plan */
	struct error error;
};

static void wait_for_change(struct sort_ahead *ahead)
{
	pthread_cond_wait(&ahead->turn.changed, &ahead->turn.mutex);
}

/* ---- The thread ---- */

static bool may_sort(const struct sort_ahead *ahead)
{
	uint64_t ready_bytes = 0;
	for (size_t i = ahead->taken; i < ahead->done; i++)
		ready_bytes += ahead->plan.items[i].process->bytes;
	return !ahead->turn.is_paused && ahead->done - ahead->taken < MAX_READY &&
	       ready_bytes < MAX_READY_BYTES;
}

static int sort(struct sort_ahead *ahead, struct planned *next)
{
	int result = reader_sort_process(ahead->reader, next->process, &next->sorted, &ahead->error);
	if (result == 0)
		sorter_rewind(next->sorted.rows); /* this sorts what is still in memory */
	return result;
}

static void *follow_plan(void *context)
{
	struct sort_ahead *ahead = context;
	turn_join(&ahead->turn);
	pthread_mutex_lock(&ahead->turn.mutex);
	while (ahead->done < ahead->plan.count && ahead->result == 0 && !ahead->turn.is_abandoned) {
		if (!may_sort(ahead)) {
			wait_for_change(ahead);
			continue;
		}
		ahead->is_sorting = true;
		pthread_mutex_unlock(&ahead->turn.mutex);
		int result = sort(ahead, &ahead->plan.items[ahead->done]);
		pthread_mutex_lock(&ahead->turn.mutex);
		ahead->is_sorting = false;
		ahead->turn.is_granted = false;
		ahead->result = result;
		ahead->done += result == 0;
		pthread_cond_broadcast(&ahead->turn.changed);
	}
	pthread_mutex_unlock(&ahead->turn.mutex);
	return NULL;
}

/* ---- The caller ---- */

/* A trainer is walked again after its loader's small workers, so it is not thrown away for them. */
static bool is_worth_sparing(const struct trace_reader *reader, const struct reader_process *process)
{
	return process && process->bytes > reader->event_bytes / 2;
}

static void put_away_sorted(struct trace_reader *reader)
{
	if (!is_worth_sparing(reader, reader->sorted.process)) {
		sorted_process_done(&reader->sorted);
		return;
	}
	sorted_process_done(&reader->spared);
	reader->spared = reader->sorted;
	reader->sorted = (struct sorted_process){0};
}

void reader_forget_sorted(struct trace_reader *reader)
{
	sorted_process_done(&reader->sorted);
	sorted_process_done(&reader->spared);
}

static bool will_be_sorted_still(const struct trace_reader *reader, const struct reader_process *process)
{
	if (process == reader->sorted.process)
		return !reader->ahead->plan.count || is_worth_sparing(reader, process);
	return process == reader->spared.process;
}

void trace_read_ahead(struct trace *trace, const struct trace_process *process)
{
	struct trace_reader *reader = trace->reader;
	if (!reader->ahead) {
		reader->ahead = xcalloc(1, sizeof *reader->ahead);
		*reader->ahead = (struct sort_ahead){.reader = reader,
		                                     .turn.mutex = PTHREAD_MUTEX_INITIALIZER,
		                                     .turn.changed = PTHREAD_COND_INITIALIZER};
	}
	struct reader_process *planned = (struct reader_process *)trace->processes.items[process->index];
	if (!will_be_sorted_still(reader, planned))
		*ARRAY_PUSH(&reader->ahead->plan) = (struct planned){.process = planned};
}

void trace_stop_reading_ahead(struct trace *trace)
{
	struct trace_reader *reader = trace->reader;
	AUTO_FREE struct sort_ahead *ahead = reader->ahead;
	if (reader->reads_ahead) {
		pthread_mutex_lock(&ahead->turn.mutex);
		ahead->turn.is_abandoned = true;
		ahead->turn.is_granted = true;
		pthread_cond_broadcast(&ahead->turn.changed);
		pthread_mutex_unlock(&ahead->turn.mutex);
		pthread_join(ahead->thread, NULL);
		for (size_t i = ahead->taken; i < ahead->done; i++)
			sorted_process_done(&ahead->plan.items[i].sorted);
	}
	if (ahead)
		free(ahead->plan.items);
	reader->ahead = NULL;
	reader->reads_ahead = false;
}

static int take_next(struct sort_ahead *ahead, struct sorted_process *ret_sorted, struct error *err)
{
	pthread_mutex_lock(&ahead->turn.mutex);
	while (ahead->taken == ahead->done && ahead->result == 0) {
		ahead->turn.is_granted = true;
		pthread_cond_broadcast(&ahead->turn.changed);
		wait_for_change(ahead);
	}
	int result = 0;
	if (ahead->taken < ahead->done) {
		*ret_sorted = ahead->plan.items[ahead->taken++].sorted;
	} else {
		result = ahead->result;
		*err = ahead->error;
	}
	pthread_cond_broadcast(&ahead->turn.changed);
	pthread_mutex_unlock(&ahead->turn.mutex);
	return result;
}

/* A pause begins once the current sort has ended. */
static void set_paused(struct sort_ahead *ahead, bool is_paused)
{
	pthread_mutex_lock(&ahead->turn.mutex);
	ahead->turn.is_paused = is_paused;
	ahead->turn.is_granted = ahead->is_sorting;
	pthread_cond_broadcast(&ahead->turn.changed);
	while (ahead->is_sorting)
		wait_for_change(ahead);
	pthread_mutex_unlock(&ahead->turn.mutex);
}

int reader_make_sorted(struct trace_reader *reader, struct reader_process *process, struct error *err)
{
	struct sort_ahead *ahead = reader->ahead;
	bool is_next = ahead && ahead->taken < ahead->plan.count &&
	               ahead->plan.items[ahead->taken].process == process;
	if (is_next && !reader->reads_ahead && ahead->plan.count > 1)
		reader->reads_ahead = pthread_create(&ahead->thread, NULL, follow_plan, ahead) == 0;
	if (is_next && reader->reads_ahead) {
		put_away_sorted(reader);
		return take_next(ahead, &reader->sorted, err);
	}
	if (reader->sorted.process == process)
		return 0;
	put_away_sorted(reader);
	if (reader->spared.process == process) {
		reader->sorted = reader->spared;
		reader->spared = (struct sorted_process){0};
		return 0;
	}
	if (!ahead || !reader->reads_ahead)
		return reader_sort_process(reader, process, &reader->sorted, err);
	set_paused(ahead, true);
	int result = reader_sort_process(reader, process, &reader->sorted, err);
	set_paused(ahead, false);
	return result;
}
