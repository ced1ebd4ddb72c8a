/* Which of a skill's files are scripts, and how they are run. */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/base/language.h"
#include "alcove/schema/field.h"

struct script_kind {
    const char *suffix; /* NULL for what is no script; empty if only its first line tells */
    const struct language *language; /* NULL if runs have none for it */
};

extern const struct field script_argument_fields[];

/* By the "#!" line at the start of `text`, or else by the name. */
struct script_kind script_kind_of(const char *path, const char *text);

/* Removes a byte-order mark and CRLF, which stop a shell and a "#!" line. True if there was any. */
bool script_mend(struct buf *text);
/* Its entry in a skill's `scripts`, with what `metadata.alcove.scripts` says about it. */
json_t *script_describe(const char *path, const struct language *language, const json_t *front);
