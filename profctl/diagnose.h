/* Findings for the verbs that end with them. */
#pragma once

#include <stdio.h>

#include "findings.h"

/* Analyses a trace, with progress on a terminal. `steps` may be NULL. Free the result after a failure too. */
int diagnose_trace(struct trace *trace, const struct number_set *steps, struct findings *ret_findings,
                   struct error *err);

/* Prints the first few, briefly, and how to see the rest of the trace at `path`. */
void diagnose_print_top(const struct findings *findings, const char *path, FILE *out);
