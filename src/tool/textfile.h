/* A text file as people save it, and as a model reads it: UTF-8, with LF and no byte order mark. */
#pragma once

#include "tool/encoding.h"
#include "tool/lines.h"

#define TEXTFILE_NOT_TEXT "not_text"
#define TEXTFILE_WRONG_ENCODING "wrong_encoding"

struct textfile {
    /* The caller fills these, and keeps the bytes. */
    const char *bytes;
    size_t length;
    bool is_cut;       /* the file goes on, so half a character at the end is no fault */
    const char *named; /* valid by encoding_fields, or NULL */

    const struct encoding *encoding; /* that of a byte order mark, or else the named one */
    size_t mark_length;
    struct lines lines;
};

void textfile_release(struct textfile *file);
#define AUTO_TEXTFILE __attribute__((cleanup(textfile_release)))

/* Fails with one of the two codes above unless all of it is valid text. */
int textfile_decode(struct textfile *file, struct error *err);

struct textfile_edit {
    const char *old, *new; /* with any kind of line end */
    bool all;              /* or else `old` must stand in one place */
};

/*
 * Gives the number of places, and in `out` the edited file, in which all other bytes are as they
 * were. Fails with `not_encodable` if that would not read back as the edited text.
 */
int textfile_replace(const struct textfile *file, const struct textfile_edit *edit, struct buf *out,
                     struct error *err);
/*
 * Gives the bytes of `content` in place of a file, which was decoded or has no more than `named`.
 * They are in the named encoding, or else the file's. Content with no CR gets the file's line ends.
 */
int textfile_rewrite(const struct textfile *file, const char *content, struct buf *out,
                     struct error *err);
