/* The character encodings that the tools read and write. None has a state between characters. */
#pragma once

#include "alcove/schema/field.h"

struct encoding {
    const char *name;    /* as messages give it */
    const char *charset; /* iconv's */
    const char *aliases;
    const char *mark; /* its byte order mark, if it is written with one */
    size_t mark_length;
};

/* Has the one field `encoding`. */
extern const struct field encoding_fields[];

/* Letter case, "-", "_" and spaces don't count. NULL stands for UTF-8. */
const struct encoding *encoding_named(const char *name);
/* The one whose byte order mark the bytes begin with, or NULL. */
const struct encoding *encoding_marked(const char *bytes, size_t length);
