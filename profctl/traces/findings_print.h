/* Finding what is wrong in a trace and saying it, for `diagnose` and the verbs that end with findings. */
#pragma once

#include <stdio.h>

#include "findings.h"

/* Measures what findings_find() needs, with progress on a terminal. `steps` may be NULL. */
int findings_analyse(struct trace *trace, const struct number_set *steps, struct analysis **ret_analysis,
                     struct error *err);

/* Prints the first few, briefly, and how to see the rest of the trace at `path`. */
void findings_print_top(const struct findings *findings, const char *path, FILE *out);

/* Prints them all in full, with their notes, on stdout. */
void findings_print_all(const struct findings *findings);
