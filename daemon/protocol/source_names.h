/* The names that users give to sources. Their bits are those of enum profd_source. */
#pragma once

#include "pack.h"

enum {
	SOURCE_SPANS = 1 << 0,
	SOURCE_OPERATORS = 1 << 1,
	SOURCE_SHAPES = 1 << 2,
	SOURCE_MEMORY = 1 << 3,
	SOURCE_STACKS = 1 << 4,
	SOURCE_MODULES = 1 << 5,
	SOURCE_FLOPS = 1 << 6,
	SOURCE_LINKS = 1 << 7,
	SOURCE_GC = 1 << 8,
	SOURCE_GPU = 1 << 9,
	SOURCE_NVTX = 1 << 10,

	SOURCES_CHEAP = SOURCE_SPANS | SOURCE_GC,
	SOURCES_CPU = SOURCES_CHEAP | SOURCE_OPERATORS,
	SOURCES_DEFAULT = SOURCES_CPU | SOURCE_GPU | SOURCE_NVTX,
};

/* Adds the source or group `name`, and what it depends on, to *sources. */
int sources_add_named(const char *name, uint32_t *sources, struct error *err);

/* Writes a list of names. */
void pack_sources(struct buffer *out, const char *key, uint32_t sources);
