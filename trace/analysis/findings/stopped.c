#include "stopped.h"

#include <stdio.h>

#include "text.h"
#include "user_code.h"

enum {
	MAX_NAMED_SPANS = 3,
	MAX_MESSAGE_BYTES = 300,
	MAX_PART_BYTES = 80,
};

static int shown_bytes(struct trace_bytes text, size_t max_bytes)
{
	return (int)utf8_prefix(text.data, text.size, max_bytes);
}

struct phrase place_phrase(const struct trace_frame *stack)
{
	const struct trace_frame *frame = telling_frame(stack);
	struct phrase phrase = {"a place that is not known"};
	if (!frame || !frame->file.size)
		return phrase;
	struct trace_bytes function = function_frame(frame)->function;
	const char *slash = memrchr(frame->file.data, '/', frame->file.size);
	struct trace_bytes file = frame->file;
	if (slash)
		file = (struct trace_bytes){slash + 1, (size_t)(file.data + file.size - slash - 1)};
	snprintf(phrase.text, sizeof phrase.text, "%.*s:%u in %.*s", shown_bytes(file, MAX_PART_BYTES),
	         file.data, frame->line, shown_bytes(function, MAX_PART_BYTES), function.data);
	return phrase;
}

/* A collective may run on a thread of its backend, for the training thread. */
static bool is_of_training(const struct ending *ending, const struct unfinished_span *span)
{
	return span->kind == TRACE_KIND_COMMUNICATION || ending_follows_thread(ending, span->lane);
}

/* The spans of two threads do not lie under each other, so those of one are named: the training thread's if
 * it has any, and otherwise those of the thread with the newest. */
static bool is_named(const struct ending *ending, const struct unfinished_span *span)
{
	ARRAY_EACH (other, &ending->open)
		if (is_of_training(ending, other))
			return is_of_training(ending, span);
	return span->lane == ending->open.items[ending->open.count - 1].lane;
}

static void add_open_spans(struct buffer *text, const struct job_grid *job, const struct ending *ending)
{
	if (!ending->open.count)
		buffer_add_text(text, "outside any span");
	/* Several collectives of one name may be open side by side. */
	uint32_t inner = TRACE_NAME_NONE;
	for (size_t i = ending->open.count, named = 0; i-- > 0 && named < MAX_NAMED_SPANS;) {
		if (!is_named(ending, &ending->open.items[i]))
			continue;
		uint32_t name = ending->open.items[i].name;
		if (named == 0 || name != inner)
			buffer_printf(text, "%s %s", named++ ? ", under" : "in", name_phrase(job, name).text);
		inner = name;
	}
}

void describe_party(struct finding *finding, const struct job_grid *job, struct party party)
{
	const struct ending *ending = party_ending(party);
	const struct trace_process *process = ending->process;
	AUTO_BUFFER struct buffer text = {0};
	buffer_printf(&text, "%s ", party_phrase(job, party).text);
	bool is_named_by_pid = party.worker ? !*process->role : process->rank < 0;
	if (!is_named_by_pid)
		buffer_printf(&text, "(pid %" PRId64 "%s%.64s) ", process->pid, *process->host ? " on " : "",
		              process->host);
	if (!party.worker && ending->last_step == TRACE_NO_STEP)
		buffer_add_text(&text, "finished no step in its last window and ");
	else if (!party.worker)
		buffer_printf(&text, "last finished step %" PRId64 " and ", ending->last_step);
	bool gone = process->state == TRACE_PROCESS_DIED || process->state == TRACE_PROCESS_EXITED;
	if (ending->until_ns < process->end_ns)
		buffer_add_text(&text, "was ");
	else
		buffer_printf(&text, "%s ", gone ? trace_process_state_name(process->state) : "is");
	add_open_spans(&text, job, ending);
	buffer_printf(&text, ", %s after its last progress",
	              TIME(fmax(ending_silence_ns(ending, INT64_MAX), 0)));
	if (ending->unfinished_launches)
		buffer_printf(&text, "; %zu of its GPU launches were never seen to finish",
		              ending->unfinished_launches);
	finding_evidence(finding, "%s.", buffer_text(&text));
}

void describe_stop(struct finding *finding, const struct member *member)
{
	if (member_ending(member)->last_step != TRACE_NO_STEP)
		pack_int(&finding->numbers, "last_step", member_ending(member)->last_step);
	AUTO_FREE char *reason = object_strdup(object_get(member->source->file->info, "trigger"), "text");
	if (reason && *reason)
		finding_evidence(finding, "The trace was saved because: %s", reason);
}

char *exception_text(struct trace_bytes type, struct trace_bytes message)
{
	const char *line_end = memchr(message.data, '\n', message.size);
	struct trace_bytes line = {message.data, line_end ? (size_t)(line_end - message.data) : message.size};
	int bytes = shown_bytes(line, MAX_MESSAGE_BYTES);
	return xasprintf("%.*s%s%.*s%s", shown_bytes(type, MAX_PART_BYTES), type.data, bytes ? ": " : "",
	                 bytes, line.data, (size_t)bytes < message.size ? "…" : "");
}

const struct trace_frame *exception_stack(const struct job_exception *exception,
                                          struct trace_frame **ret_frames)
{
	struct trace_frame *frames = xcalloc(exception->frame_count + 1, sizeof *frames);
	for (size_t i = 0; i < exception->frame_count; i++) {
		struct exception_frame frame = exception_frame(exception, i);
		frames[i] = (struct trace_frame){
			.file = frame.file, .function = frame.function, .line = (uint32_t)frame.line};
	}
	*ret_frames = frames;
	return link_frames(frames, exception->frame_count);
}

void locate_exception(struct finding *finding, const struct job_exception *exception, const char *label)
{
	AUTO_FREE struct trace_frame *frames = NULL;
	finding_locate_stack(finding, exception_stack(exception, &frames), NAN, label);
}

void add_stack_lines(struct buffer *out, const struct trace_frame *stack)
{
	for (; stack; stack = stack->caller)
		if (stack->file.size && !is_profd_file(stack->file))
			buffer_printf(out, "  File \"%.*s\", line %u, in %.*s\n", (int)stack->file.size,
			              stack->file.data, stack->line, (int)stack->function.size,
			              stack->function.data);
}
