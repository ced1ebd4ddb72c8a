/*
 * Finding secret values in text, in all the encodings of secret_encodings.h, and covering them.
 * Once its values are added a mask never changes, so any thread may use it. NULL is a mask with no
 * values.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/doc.h"

/* A shorter value is not looked for: it would cover ordinary text. */
#define MASK_SHORTEST 4

struct mask *mask_new(void);
/*
 * A stream delays what may be the beginning of a value only if the writer `knows` that value.
 * Any other writer could learn it byte by byte, from what is delayed and what is not.
 */
void mask_add(struct mask *mask, const char *name, const char *value, bool knows);
/* Adds another's values, without the cost of encoding them again. */
void mask_include(struct mask *mask, struct mask *other);
/* Whether code was given any of the values, and so may have packed one into an archive. */
void mask_set_given(struct mask *mask);
bool mask_is_given(const struct mask *mask);
struct mask *mask_ref(struct mask *mask);
void mask_unref(struct mask *mask);
DEFINE_AUTO(struct mask *, mask_unref);

/* A copy with "[secret:NAME]" for each value. The caller frees it. */
char *mask_text(const struct mask *mask, const char *text);
/* The same for every string of a document, which is taken over, and may be NULL. */
json_t *mask_doc(const struct mask *mask, json_t *doc);

/* Bytes that come in pieces. Start with MASK_STREAM, and release `pending` at the end. */
struct mask_stream {
    struct buf pending;
    size_t covered; /* the first of those bytes, which belong to a value that was replaced */
};

#define MASK_STREAM ((struct mask_stream){.pending = {.limit = SIZE_MAX / 4, .secret = true}})

/* These append to `out` what can no longer be part of a value: with `last`, all that is left. */
void mask_pass(const struct mask *mask, struct mask_stream *stream, const char *bytes,
               size_t length, bool last, struct buf *out);
/*
 * Gives the label of a value that ends within these bytes, or NULL. It lasts as long as the mask.
 * It writes nothing, and `pending` is only what the next piece could complete.
 */
const char *mask_search(const struct mask *mask, struct mask_stream *stream, const char *bytes,
                        size_t length);
/*
 * For a reader who must learn nothing, and values without control characters. It writes a "*" for
 * each byte, and delays the end of an unfinished line, whatever that is.
 */
void mask_overwrite(const struct mask *mask, struct mask_stream *stream, const char *bytes,
                    size_t length, bool last, struct buf *out);
