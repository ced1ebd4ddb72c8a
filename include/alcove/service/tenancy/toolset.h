/* Which tools a configuration leaves out. */
#pragma once

#include "alcove/sandbox/config_values.h"
#include "alcove/schema/doc.h"

/* Of every tool in src/tool/, then NULL. */
extern const char *const toolset_names[];

/* Fails if the configuration leaves that tool out. `tool` may be NULL. */
int toolset_check(const struct config *config, const char *tool, struct error *err);
