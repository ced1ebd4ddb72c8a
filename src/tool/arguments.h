/*
 * A model's arguments, taken for what they plainly mean. A tool's field table says what they should
 * have been, and validates them afterwards, so all that follows sees only the table's own form.
 */
#pragma once

#include "alcove/tool/tool.h"

/* Gives them with their defaults, or NULL. Either way it adds unknown names to `ignored`. */
json_t *arguments_take(const struct tool *tool, json_t *given, json_t *ignored, struct error *err);
/* Adds a line that names those, if there are any. */
void arguments_tell_ignored(const json_t *ignored, struct buf *text);
