#include "payload.h"

#include "writer.h"

enum {
	PACK_ARRAY32 = 0xdd,
	PACK_DOUBLE = 0xcb,
	PACK_FIXSTR = 0xa0,
	PACK_INT32 = 0xd2,
	PACK_INT64 = 0xd3,
	PACK_STR32 = 0xdb,
};

static void add_bytes(struct packer *packer, const void *bytes, size_t count)
{
	if (count > (size_t)(packer->end - packer->next))
		packer->full = true;
	else if (count)
		packer->next = mempcpy(packer->next, bytes, count);
}

/* A type byte, then the low `width` bytes of `value`, most significant first. */
static void add_typed(struct packer *packer, uint8_t type, uint64_t value, int width)
{
	if (packer->end - packer->next <= width) {
		packer->full = true;
		return;
	}
	*packer->next++ = (char)type;
	while (width-- > 0)
		*packer->next++ = (char)(value >> 8 * width);
}

static void add_int(struct packer *packer, int64_t value)
{
	if (value >= -32 && value < 128)
		add_typed(packer, (uint8_t)value, 0, 0);
	else if (value == (int32_t)value)
		add_typed(packer, PACK_INT32, value, 4);
	else
		add_typed(packer, PACK_INT64, value, 8);
}

static void add_text(struct packer *packer, const char *text, size_t bytes)
{
	if (!text || !bytes)
		bytes = text ? strlen(text) : 0;
	if (bytes < 32)
		add_typed(packer, PACK_FIXSTR | bytes, 0, 0);
	else
		add_typed(packer, PACK_STR32, bytes, 4);
	add_bytes(packer, text, bytes);
}

void packer_add_arg(struct packer *packer, const struct profd_arg *arg)
{
	add_text(packer, arg->key, 0);
	switch (arg->type) {
	case PROFD_ARG_DOUBLE:
		add_typed(packer, PACK_DOUBLE, arg->value.integer, 8); /* the union gives its bits */
		break;
	case PROFD_ARG_TEXT:
		add_text(packer, arg->value.data, arg->count);
		break;
	case PROFD_ARG_INTS:
		add_typed(packer, PACK_ARRAY32, arg->count, 4);
		for (size_t i = 0; i < arg->count && !packer->full; i++)
			add_int(packer, ((const int64_t *)arg->value.data)[i]);
		break;
	case PROFD_ARG_PACKED:
		add_bytes(packer, arg->value.data, arg->count);
		break;
	default:
		add_int(packer, arg->value.integer);
	}
}

/* Returns false if an argument had to be left out. */
static bool add_groups(struct packer *packer, const struct content *content, uint8_t event_source_bit)
{
	bool complete = true;
	struct shm_arg_group group = {0};
	char *group_at = NULL;
	for (const struct profd_arg *arg = content->args; arg < content->args + content->arg_count; arg++) {
		if (arg->source && !client_accepts(arg->source))
			continue;
		uint16_t bit = arg->source ? source_bit(arg->source) : event_source_bit;
		bool new_group = !group_at || group.source_bit != bit;
		char *start = packer->next;
		if (new_group)
			add_bytes(packer, &group, sizeof group);
		packer_add_arg(packer, arg);
		if (packer->full) {
			*packer = (struct packer){start, packer->end, false};
			complete = false;
			continue;
		}
		group_at = new_group ? start : group_at;
		group = (struct shm_arg_group){bit, (uint16_t)(packer->next - group_at - sizeof group)};
		memcpy(group_at, &group, sizeof group);
	}
	return complete;
}

void payload_build(struct payload *payload, struct shm_record *head, const struct content *content)
{
	size_t text_bytes = 0;
	if (!head->name && content->text) {
		text_bytes = content->text_bytes ? content->text_bytes : strlen(content->text);
		if ((head->name = profd_name_try(content->text, text_bytes)))
			text_bytes = 0;
	}
	bool complete = text_bytes <= SHM_MAX_TEXT_BYTES;
	text_bytes = complete ? text_bytes : SHM_MAX_TEXT_BYTES;

	struct packer packer = {payload->bytes, payload->bytes + sizeof payload->bytes, false};
	add_bytes(&packer, content->fields, content->field_count * sizeof *content->fields);
	add_bytes(&packer, content->text, text_bytes);
	char *args = packer.next;
	if (content->arg_count)
		complete &= add_groups(&packer, content, head->source_bit);
	if (!complete)
		writer_count_loss(SHM_LOSS_TOO_LARGE, 1);
	if (packer.next == payload->bytes)
		return;
	payload->sizes = (struct shm_payload){content->field_count, text_bytes, packer.next - args, 0};
	size_t bytes = packer.next - (char *)payload;
	head->payload_cells = (bytes + SHM_CELL_BYTES - 1) / SHM_CELL_BYTES;
	/* The last cell is copied whole, and the job's stack is not the daemon's to see. */
	memset(packer.next, 0, -bytes % SHM_CELL_BYTES);
}

void payload_emit(struct shm_record head, const struct content *content)
{
	struct payload payload;
	payload_build(&payload, &head, content);
	writer_emit(head, &payload);
}
