/* A text file as people save it, and as a model reads it: UTF-8, with LF and no byte order mark. */
#pragma once

#include "alcove/base/buf.h"

struct textfile {
    struct buf text; /* bytes that are no UTF-8 stay as they are */
    const struct textfile_form *form;
    bool crlf; /* every line ended so */
};

void textfile_release(struct textfile *file);
#define AUTO_TEXTFILE __attribute__((cleanup(textfile_release)))

/* Fails for what is not text. */
int textfile_decode(struct textfile *file, const char *bytes, size_t length, struct error *err);
/* In the form that it was read in. */
int textfile_encode(const struct textfile *file, struct buf *bytes, struct error *err);
/*
 * Replaces the one place where `old` stands, or with `all` every place, and gives how many. The two
 * texts may have either kind of line end.
 */
int textfile_replace(struct textfile *file, const char *old, const char *new, bool all,
                     struct error *err);
