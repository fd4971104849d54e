/* Finds a text in a short, fixed list of words, fast enough to run on every key of a trace. */
#pragma once

#include "json_stream.h"

#define KEYWORD_SLOTS 256

struct keyword {
	const char *text;
	uint8_t value; /* not 0 */
};

struct keywords {
	struct keyword_slot {
		uint64_t head;
		const char *text;
		uint8_t bytes, value;
	} slots[KEYWORD_SLOTS];
};

static inline uint8_t keyword_slot(uint64_t head, size_t bytes)
{
	return (head + bytes) * 0x9e3779b97f4a7c15 >> 56;
}

/* `keywords` starts zeroed, and `count` is far below KEYWORD_SLOTS. */
static inline void keywords_add(struct keywords *keywords, const struct keyword *list, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct keyword_slot word = {0, list[i].text, strlen(list[i].text), list[i].value};
		memcpy(&word.head, word.text, MIN(word.bytes, sizeof word.head));
		uint8_t at = keyword_slot(word.head, word.bytes);
		while (keywords->slots[at].text)
			at++;
		keywords->slots[at] = word;
	}
}

/* The word's value, or 0. Eight bytes are read however short the text is. */
static inline uint8_t keywords_find(const struct keywords *keywords, struct json_text text)
{
	uint64_t head;
	memcpy(&head, text.data, sizeof head);
	if (text.bytes < sizeof head)
		head &= (UINT64_C(1) << 8 * text.bytes) - 1;
	for (uint8_t at = keyword_slot(head, text.bytes);; at++) {
		const struct keyword_slot *slot = &keywords->slots[at];
		if (!slot->text)
			return 0;
		if (slot->head == head && slot->bytes == text.bytes &&
		    (text.bytes <= sizeof head || memcmp(slot->text, text.data, text.bytes) == 0))
			return slot->value;
	}
}
