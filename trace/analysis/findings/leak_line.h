/* Where a rank's leaked memory comes from. New memory must be filled, which takes time that samples see. */
#pragma once

#include "findings.h"
#include "grid.h"

/* Gives a finding of growth its lines and its advice. `is_of_tensors` says that tensors were seen to grow. */
void leak_explain(struct finding *finding, const struct job_grid *job, const struct member *member,
                  double bytes_per_step, bool is_of_tensors);

/* The same for a GPU's memory, which the host does not fill. */
void leak_explain_on_device(struct finding *finding, const struct job_grid *job, const struct member *member);
