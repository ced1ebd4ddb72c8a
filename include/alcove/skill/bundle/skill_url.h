/* What to download for a link to a skill. Nothing here connects. */
#pragma once

#include "alcove/schema/doc.h"

/*
 * Gives an object with:
 *
 *     label     the link without its login, query and fragment
 *     registry  true if the download may give a hand-off in place of an archive
 *     places    [{url, top, folder, skill, label}]: an archive or a SKILL.md, and the members of a
 *               skill_select_params that apply. A link does not show where a branch's name ends, so
 * there may be several, of which the first that exists is meant.
 */
json_t *skill_url_read(const char *given, struct error *err);

/* The `places` for ClawHub's answer that a skill's files are on GitHub. */
json_t *skill_url_read_handoff(const json_t *handoff, struct error *err);
