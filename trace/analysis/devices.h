/* Measures each device and stream of one process, from its work in the order of time. */
#pragma once

#include "measure.h"

struct devices;

struct devices *devices_new(struct measure *measure);
void devices_add(struct devices *devices, const struct trace_event *work);

/* Adds the results to the process, and frees `devices`. */
void devices_finish(struct devices *devices);

/* Why a stream or device that fell idle at `since_ns` stayed so until `work` began. */
enum idle_cause idle_cause_of(const struct trace_event *work, int64_t since_ns);
