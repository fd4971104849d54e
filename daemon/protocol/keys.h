/* The names of settings, as people write them. */
#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* HistorySize, HISTORYSIZE, history_size and "History size" are all "history-size". */
static inline bool key_is(const char *key, const char *known)
{
	for (;; key++, known++) {
		key += strspn(key, "-_ ");
		known += *known == '-';
		if (tolower((unsigned char)*key) != *known)
			return false;
		if (!*key)
			return true;
	}
}
