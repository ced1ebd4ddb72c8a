/* Which of a skill's files are scripts, and how they are run. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/field.h"

struct script_kind {
    const char *extension;
    const char *program;  /* as a "#!" line names it */
    const char *language; /* of a run; NULL if runs have none for it */
};

extern const struct field script_argument_fields[];

/* By the "#!" line at the start of `text`, or else by the name. NULL for what is no script. */
const struct script_kind *script_kind_of(const char *path, const char *text);
/* The usual kind of a run's language. */
const struct script_kind *script_kind_for(const char *language);
/* Removes a byte-order mark and CRLF, which stop a shell and a "#!" line. True if there was any. */
bool script_mend(struct buf *text);
/* Its entry in a skill's `scripts`, with what `metadata.alcove.scripts` says about it. */
json_t *script_describe(const char *path, const struct script_kind *kind, const json_t *front);
