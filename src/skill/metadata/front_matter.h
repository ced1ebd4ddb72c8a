/* The front matter of a SKILL.md, read as its author meant it even where it is not valid YAML. */
#pragma once

#include "alcove/schema/doc.h"

#define FRONT_MATTER_MAX_BYTES (128U << 10)

/*
 * `text` is from skill_text_decode(). Gives an object, which is empty where there is no front
 * matter, and points *body at what follows. JSON that is written as a string in `metadata` is
 * opened up.
 */
json_t *front_matter_read(const char *text, const char **body, json_t *warnings, struct error *err);

/* Whether it begins with front matter or a heading. */
bool front_matter_begins_document(const char *text);
