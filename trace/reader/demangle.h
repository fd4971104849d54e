/* Turns C++ symbols into the names that people wrote, with libstdc++ where it is installed. */
#pragma once

#include <stdbool.h>

#include "buffer.h"

struct demangler;

struct demangler *demangler_new(void);
void demangler_free(struct demangler *demangler);

/* Ends the helper process, which the next symbol starts again. */
void demangler_rest(struct demangler *demangler);

/* Appends the plain name. False, with nothing appended, if the text is no C++ symbol or cannot be read. */
bool demangle(struct demangler *demangler, const char *symbol, size_t bytes, struct buffer *out);
