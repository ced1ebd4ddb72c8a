/*
 * One stream of a run's output, as valid UTF-8 in bounded memory. It is kept whole up to
 * CAPTURE_MAX bytes. Past that, the middle goes: the first CAPTURE_HEAD bytes stay, and at least
 * the last CAPTURE_TAIL.
 */
#pragma once

#include "alcove/base/buf.h"
#include "alcove/schema/doc.h"

#define CAPTURE_MAX (1U << 20)
#define CAPTURE_HEAD (256U << 10)
#define CAPTURE_TAIL (512U << 10)
#define CAPTURE_CHUNK (64U << 10) /* the most to add at a time */

struct capture {
    struct buf text;
    size_t gap_at;      /* where in the text the middle is missing, or 0 */
    uint64_t gap_bytes; /* how much, as far as is known */
    uint64_t characters;
    char partial[4]; /* the beginning of a character whose end is yet to come */
    size_t partial_length;
    bool not_utf8; /* bytes were replaced; a last character that is cut short does not count */
};

#define CAPTURE_INIT ((struct capture){.text = BUF_INIT(CAPTURE_MAX)})

void capture_add(struct capture *capture, const char *bytes, size_t length);
/* The same for any length. */
void capture_add_all(struct capture *capture, const char *bytes, size_t length);
void capture_end(struct capture *capture);
/* From what was stored: the text (a JSON string), `gap_at` and `characters`. */
void capture_restore(struct capture *capture, const json_t *text, size_t gap_at,
                     uint64_t characters);

/* Where in the text about its last `bytes`, at most CAPTURE_TAIL, begin. That is past the gap. */
size_t capture_find_tail(const struct capture *capture, size_t bytes);
/* As it was when its text had this length, which is past the gap. The caller releases `text`. */
struct capture capture_copy_start(const struct capture *capture, size_t length);

/* At most `most` characters: the start and the end, with a line between that says how many went. */
json_t *capture_cut(const struct capture *capture, size_t most, bool *truncated);

/* What follows *position, which starts at 0 and is advanced; NULL if nothing does yet. */
json_t *capture_follow(const struct capture *capture, uint64_t *position);
/* Whether adding a chunk could drop what a follower at this position has not seen. */
bool capture_would_outrun(const struct capture *capture, uint64_t position);
