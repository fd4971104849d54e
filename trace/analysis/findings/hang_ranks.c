#include "hang_ranks.h"

#include "user_code.h"

/* ---- Who waits ---- */

/* A backward pass that has made no progress since before the capture waits for its exchange. In one that the
 * capture saw, the collective's span would show. */
static bool stack_waits_for_ranks(const struct member *member)
{
	const struct ending *ending = member_ending(member);
	enum wait_kind wait = wait_kind_of(stack_of(member));
	if (wait == WAIT_BACKWARD)
		return ending->last_event_ns == ending->process->begin_ns;
	return wait == WAIT_COLLECTIVE || wait == WAIT_RENDEZVOUS;
}

/* A collective that runs in the background may be open while its rank is stuck somewhere else. */
static bool is_stuck_beside_collective(const struct ending *ending)
{
	const struct position *position = ending_position(ending);
	if (ending_open_span(ending, TRACE_KIND_LOADING))
		return true;
	if (!position || !position->stack || !position->stack->file.size)
		return false;
	return position->state == THREAD_SLEEP && is_user_file(position->stack->file);
}

bool waits_for_ranks(const struct job_grid *job, const struct member *member)
{
	const struct ending *ending = member_ending(member);
	if (ending_open_span(ending, TRACE_KIND_COMMUNICATION))
		return !is_stuck_beside_collective(ending);
	bool has_peers = job->members.count > 1 || member->source->world_size > 1;
	return has_peers && !has_left(ending) && stack_waits_for_ranks(member);
}

const struct last_collective *last_in_group(const struct member *member, const char *group)
{
	ARRAY_EACH (last, &member_ending(member)->collectives)
		if (strcmp(last->group, group) == 0)
			return last;
	return NULL;
}

/* In the first group in which the member is behind, finds the nearest collective that another entered. */
struct missed_collective find_missed(const struct job_grid *job, const struct member *member)
{
	ARRAY_EACH (own, &member_ending(member)->collectives) {
		const struct last_collective *nearest = NULL;
		ARRAY_EACH (other_member, &job->members) {
			const struct last_collective *other = last_in_group(*other_member, own->group);
			if (!other || other->sequence <= own->sequence)
				continue;
			if (!nearest || other->sequence < nearest->sequence)
				nearest = other;
		}
		if (nearest)
			return (struct missed_collective){.entered = nearest, .reached = own->sequence};
	}
	return (struct missed_collective){0};
}

bool anyone_waits(const struct job_grid *job)
{
	ARRAY_EACH (member, &job->members)
		if (waits_for_ranks(job, *member) || find_missed(job, *member).entered)
			return true;
	return false;
}

enum suspicion suspicion_of(const struct job_grid *job, const struct member *member)
{
	bool is_behind = find_missed(job, member).entered != NULL;
	if (waits_for_ranks(job, member))
		return is_behind ? WAITS_AND_IS_BEHIND : WAITS;
	return is_behind ? IS_ELSEWHERE_AND_BEHIND : IS_ELSEWHERE;
}

static size_t ranks_at(const struct job_grid *job, const struct trace_frame *stack)
{
	size_t count = 0;
	ARRAY_EACH (member, &job->members)
		if (stack_of(*member) == stack)
			count++;
	return count;
}

/* Ranks that wait for their GPUs are in no collective, but they all wait at one line. */
static bool is_more_suspect(const struct job_grid *job, const struct member *a, const struct member *b)
{
	size_t with_a = ranks_at(job, stack_of(a)), with_b = ranks_at(job, stack_of(b));
	if (with_a != with_b)
		return with_a < with_b;
	if (member_ending(a)->last_step != member_ending(b)->last_step)
		return member_ending(a)->last_step < member_ending(b)->last_step;
	return member_ending(a)->last_event_ns < member_ending(b)->last_event_ns;
}

const struct member *find_culprit(const struct job_grid *job)
{
	const struct member *culprit = job->members.items[0];
	enum suspicion highest = suspicion_of(job, culprit);
	ARRAY_EACH (member, &job->members) {
		enum suspicion suspicion = suspicion_of(job, *member);
		if (suspicion > highest || (suspicion == highest && is_more_suspect(job, *member, culprit))) {
			culprit = *member;
			highest = suspicion;
		}
	}
	return culprit;
}

/* ---- Collectives that do not match ---- */

static const struct entered_collective *call_of(const struct member *member, const char *group,
                                                int64_t sequence)
{
	const struct last_collective *last = last_in_group(member, group);
	const struct entered_collective *call = last ? &last->recent[sequence % RECENT_COLLECTIVES] : NULL;
	return call && call->name != TRACE_NAME_NONE && call->sequence == sequence ? call : NULL;
}

static bool calls_agree(const struct entered_collective *a, const struct entered_collective *b)
{
	return a->name == b->name && (a->bytes == b->bytes || a->bytes == 0 || b->bytes == 0);
}

/* How many of the job's recent calls in the group are like this one. The rarer of two is the odd one. */
static size_t calls_like(const struct job_grid *job, const char *group, const struct entered_collective *call)
{
	size_t count = 0;
	ARRAY_EACH (member, &job->members) {
		const struct entered_collective *same = call_of(*member, group, call->sequence);
		/* One more rank outweighs any number of earlier calls. */
		if (same && calls_agree(same, call))
			count += RECENT_COLLECTIVES * job->members.count;
		const struct last_collective *last = last_in_group(*member, group);
		for (size_t i = 0; last && i < RECENT_COLLECTIVES; i++)
			if (last->recent[i].sequence < call->sequence && calls_agree(&last->recent[i], call))
				count++;
	}
	return count;
}

/* The first at which the two disagree. */
static struct mismatch compare_calls(const struct member *a, const struct last_collective *last,
                                     const struct member *b)
{
	for (int64_t back = MIN(last->newest_recent, RECENT_COLLECTIVES - 1); back >= 0; back--) {
		const struct entered_collective *own = call_of(a, last->group, last->newest_recent - back);
		const struct entered_collective *other = own ? call_of(b, last->group, own->sequence) : NULL;
		if (other && !calls_agree(own, other))
			return (struct mismatch){.odd = a,
			                         .odd_call = own,
			                         .usual = b,
			                         .usual_call = other,
			                         .group = last->group};
	}
	return (struct mismatch){0};
}

static struct mismatch swapped(struct mismatch mismatch)
{
	return (struct mismatch){.odd = mismatch.usual,
	                         .odd_call = mismatch.usual_call,
	                         .usual = mismatch.odd,
	                         .usual_call = mismatch.odd_call,
	                         .group = mismatch.group};
}

/* If any two disagree, then one of them disagrees with the rank that is furthest in the group. */
static struct mismatch find_mismatch_in(const struct job_grid *job, const struct member *member,
                                        const struct last_collective *last)
{
	const struct member *furthest = member;
	ARRAY_EACH (other, &job->members) {
		const struct last_collective *other_last = last_in_group(*other, last->group);
		if (other_last &&
		    other_last->newest_recent >= last_in_group(furthest, last->group)->newest_recent)
			furthest = *other;
	}
	return compare_calls(member, last, furthest);
}

static struct mismatch find_mismatch_of_calls(const struct job_grid *job)
{
	ARRAY_EACH (member, &job->members) {
		ARRAY_EACH (last, &member_ending(*member)->collectives) {
			struct mismatch found = find_mismatch_in(job, *member, last);
			if (!found.odd)
				continue;
			bool is_odd = calls_like(job, found.group, found.odd_call) <=
			              calls_like(job, found.group, found.usual_call);
			return is_odd ? found : swapped(found);
		}
	}
	return (struct mismatch){0};
}

static bool wait_in_same_call(const struct member *a, const struct member *b)
{
	return same_function(stack_of(a), stack_of(b));
}

/* For a job that hung before the capture began. Its exchange of gradients is the usual collective. */
static struct mismatch find_mismatch_of_stacks(const struct job_grid *job)
{
	ARRAY_EACH (member, &job->members)
		if (member_ending(*member)->collectives.count || !stack_waits_for_ranks(*member))
			return (struct mismatch){0};
	struct mismatch found = {.usual = job->members.items[0]};
	size_t like_first = 0;
	ARRAY_EACH (member, &job->members) {
		if (wait_in_same_call(*member, found.usual))
			like_first++;
		else if (!found.odd)
			found.odd = *member;
	}
	if (!found.odd)
		return (struct mismatch){0};
	size_t unlike_first = job->members.count - like_first;
	if (like_first != unlike_first)
		return like_first > unlike_first ? found : swapped(found);
	return wait_kind_of(stack_of(found.odd)) == WAIT_BACKWARD ? swapped(found) : found;
}

struct mismatch find_mismatch(const struct job_grid *job)
{
	struct mismatch found = find_mismatch_of_calls(job);
	return found.odd ? found : find_mismatch_of_stacks(job);
}

bool sides_with_odd(const struct mismatch *mismatch, const struct member *member)
{
	if (!mismatch->odd_call)
		return wait_in_same_call(member, mismatch->odd);
	const struct entered_collective *call =
		call_of(member, mismatch->group, mismatch->odd_call->sequence);
	return call && calls_agree(call, mismatch->odd_call);
}
