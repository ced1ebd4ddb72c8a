/* What a SKILL.md says about its skill. */
#pragma once

#include "alcove/schema/doc.h"

#define SKILLMD_MAX_BYTES (1U << 20)

/*
 * `text` is from skill_text_decode(). `folder` is the name of the skill's folder, or "". Gives
 * name, title, description, instructions, keys and front_matter, as service/catalog/skill.h
 * describes them.
 */
json_t *skillmd_read(const char *text, const char *folder, json_t *warnings, struct error *err);

/* The skill's name for these words. Those without a letter or digit get one from their hash. */
char *skillmd_name(const char *words);
