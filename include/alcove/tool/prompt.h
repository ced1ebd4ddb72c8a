/* What a model should know of its sandbox, as text for a system prompt. */
#pragma once

#include "alcove/tool/tool.h"

/* The caller frees it. */
char *prompt_write(const struct toolbox *box, struct error *err);
