/* Writes the other formats beside each trace that has been fetched. */
#pragma once

#include "collect.h"

/* Whether the exports of a trace with so many events take long enough to be felt. */
bool collect_exports_are_slow(int64_t events);

/* `fd` is the trace, and `stem` the path of its copy without the suffix. */
int collect_exports(struct collection *collection, int fd, const char *stem, int64_t events,
                    struct error *err);

/* Writes the exports that were put off, so that the findings could come first. */
int collect_owed_exports(struct collection *collection, struct error *err);

/* Says so if an export is not the whole trace as JSON, although no format was named. */
void collect_explain_exports(const struct collection *collection);
