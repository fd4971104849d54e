#include "payload.h"

#include "writer.h"

/* With `bytes` 0, the text runs up to its NUL. NULL is the empty text. */
static void add_text(struct packer *packer, const char *text, size_t bytes)
{
	if (!text)
		bytes = 0;
	else if (bytes == 0)
		bytes = strlen(text);
	packer_text(packer, text, bytes);
}

void packer_add_arg(struct packer *packer, const struct profd_arg *arg)
{
	add_text(packer, arg->key, 0);
	switch (arg->type) {
	case PROFD_ARG_DOUBLE:
		packer_double(packer, arg->value.real);
		break;
	case PROFD_ARG_TEXT:
		add_text(packer, arg->value.data, arg->count);
		break;
	case PROFD_ARG_INTS:
		packer_array(packer, arg->count);
		for (size_t i = 0; i < arg->count && !packer->overflowed; i++)
			packer_int(packer, ((const int64_t *)arg->value.data)[i]);
		break;
	case PROFD_ARG_PACKED:
		packer_bytes(packer, arg->value.data, arg->count);
		break;
	default:
		packer_int(packer, arg->value.integer);
	}
}

/* Neighbouring arguments of one source share a group, so that the daemon can drop those of a source that a
 * capture does not want. Returns false if an argument had to be left out. */
static bool add_groups(struct packer *packer, const struct content *content, uint8_t event_source_bit)
{
	bool complete = true;
	struct shm_arg_group group = {0};
	unsigned char *group_at = NULL;
	for (const struct profd_arg *arg = content->args; arg < content->args + content->arg_count; arg++) {
		if (arg->source && !client_accepts(arg->source))
			continue;
		uint16_t bit = arg->source ? source_bit(arg->source) : event_source_bit;
		bool new_group = !group_at || group.source_bit != bit;
		unsigned char *start = packer->next;
		if (new_group)
			packer_bytes(packer, &group, sizeof group);
		packer_add_arg(packer, arg);
		if (packer->overflowed) {
			/* Take it back, as a smaller argument may still fit. */
			packer->next = start;
			packer->overflowed = false;
			complete = false;
			continue;
		}
		if (new_group)
			group_at = start;
		group.source_bit = bit;
		group.bytes = (uint16_t)(packer->next - group_at - sizeof group);
		memcpy(group_at, &group, sizeof group);
	}
	return complete;
}

/* With all inlined, the packer stays in registers. */
__attribute__((flatten)) void payload_build(struct payload *payload, struct shm_record *head,
                                            const struct content *content)
{
	size_t text_bytes = 0;
	if (!head->name && content->text) {
		text_bytes = content->text_bytes ? content->text_bytes : strlen(content->text);
		head->name = profd_name_try(content->text, text_bytes);
		if (head->name)
			text_bytes = 0; /* the text is stored only if it has no handle */
	}
	bool complete = text_bytes <= SHM_MAX_TEXT_BYTES;
	if (!complete)
		text_bytes = SHM_MAX_TEXT_BYTES;

	struct packer packer = {payload->bytes, payload->bytes + sizeof payload->bytes, false};
	packer_bytes(&packer, content->fields, content->field_count * sizeof *content->fields);
	packer_bytes(&packer, content->text, text_bytes);
	unsigned char *args = packer.next;
	if (content->arg_count && !add_groups(&packer, content, head->source_bit))
		complete = false;
	if (!complete)
		writer_count_loss(SHM_LOSS_TOO_LARGE, 1);
	if (packer.next == payload->bytes)
		return;
	payload->sizes = (struct shm_payload){content->field_count, text_bytes, packer.next - args, 0};
	size_t bytes = packer.next - (unsigned char *)payload;
	size_t cells = (bytes + SHM_CELL_BYTES - 1) / SHM_CELL_BYTES;
	head->payload_cells = cells;
	/* The last cell is copied whole, and the job's stack is not the daemon's to see. */
	memset(packer.next, 0, cells * SHM_CELL_BYTES - bytes);
}

void payload_emit(struct shm_record head, const struct content *content)
{
	struct payload payload;
	payload_build(&payload, &head, content);
	writer_emit(head, &payload);
}
