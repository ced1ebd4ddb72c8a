#include "alcove/mask/mask.h"

#include <stdatomic.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/mask/secret_encodings.h"

#define NO_LIMIT (SIZE_MAX / 4) /* the text grows by a bounded factor */
#define BLOOM_BITS 18
#define BLOOM_PATTERNS 16
#define BLOOM_LENGTH 512

_Static_assert(MASK_SHORTEST == sizeof(uint32_t),
               "the Bloom filter reads that many bytes of a pattern");

struct pattern {
    char *bytes, *label;
    size_t length;
    bool known;
    struct mask *owner; /* referenced; NULL if the texts are its own mask's */
};

struct mask {
    atomic_uint refs;
    struct pattern *patterns;
    size_t count, longest;
    bool given;
};

struct addition {
    struct mask *mask;
    size_t first; /* of this value's patterns */
    const char *name;
    bool known;
};

struct mask *mask_new(void)
{
    struct mask *mask = NEW(struct mask);

    mask->refs = 1;
    return mask;
}

static void append(struct mask *mask, struct pattern pattern)
{
    if ((mask->count & (mask->count - 1)) == 0)
        mask->patterns = mem_resize(mask->patterns, 2 * mask->count + 1, sizeof(struct pattern));
    mask->patterns[mask->count++] = pattern;
    if (pattern.length > mask->longest)
        mask->longest = pattern.length;
}

static void add_pattern(void *data, const char *bytes, size_t length)
{
    const struct addition *addition = data;
    struct mask *mask = addition->mask;

    if (length < MASK_SHORTEST)
        return;
    for (size_t i = addition->first; i < mask->count; i++)
        if (mask->patterns[i].length == length && !memcmp(mask->patterns[i].bytes, bytes, length))
            return;
    append(mask,
           (struct pattern){mem_strndup(bytes, length), mem_printf("[secret:%s]", addition->name),
                            length, addition->known, NULL});
}

void mask_add(struct mask *mask, const char *name, const char *value, bool knows)
{
    secret_encodings_each(value, add_pattern, &(struct addition){mask, mask->count, name, knows});
}

void mask_include(struct mask *mask, struct mask *other)
{
    for (size_t i = 0; i < other->count; i++) {
        struct pattern pattern = other->patterns[i];

        pattern.owner = mask_ref(other);
        append(mask, pattern);
    }
}

void mask_set_given(struct mask *mask)
{
    mask->given = true;
}

bool mask_is_given(const struct mask *mask)
{
    return mask && mask->given;
}

struct mask *mask_ref(struct mask *mask)
{
    if (mask)
        atomic_fetch_add(&mask->refs, 1);
    return mask;
}

void mask_unref(struct mask *mask)
{
    if (!mask || atomic_fetch_sub(&mask->refs, 1) > 1)
        return;
    for (size_t i = 0; i < mask->count; i++) {
        if (mask->patterns[i].owner) {
            mask_unref(mask->patterns[i].owner);
            continue;
        }
        explicit_bzero(mask->patterns[i].bytes, mask->patterns[i].length);
        free(mask->patterns[i].bytes);
        free(mask->patterns[i].label);
    }
    free(mask->patterns);
    free(mask);
}

static uint32_t bloom_bit(const char *bytes)
{
    uint32_t four;

    memcpy(&four, bytes, sizeof(four));
    return four * 2654435761U >> (32 - BLOOM_BITS);
}

/* A Bloom filter, with a bit for each four bytes that occur in the text. NULL where searching costs
 * less. */
static unsigned char *make_bloom(const struct mask *mask, const struct buf *text)
{
    unsigned char *bloom;

    if (!mask || mask->count < BLOOM_PATTERNS || text->length < BLOOM_LENGTH)
        return NULL;
    bloom = mem_zero(1U << BLOOM_BITS >> 3, 1);
    for (size_t at = 0; at + MASK_SHORTEST <= text->length; at++) {
        uint32_t bit = bloom_bit(text->data + at);

        bloom[bit >> 3] |= 1U << (bit & 7);
    }
    return bloom;
}

static bool may_occur(const unsigned char *bloom, const struct pattern *pattern)
{
    for (size_t at = 0; bloom && at + MASK_SHORTEST <= pattern->length; at += MASK_SHORTEST) {
        uint32_t bit = bloom_bit(pattern->bytes + at);

        if (!(bloom[bit >> 3] >> (bit & 7) & 1))
            return false;
    }
    return true;
}

/* For each byte, one more than the index of the longest pattern that begins there; or NULL. */
static uint32_t *find_all(const struct mask *mask, const struct buf *text)
{
    const char *start = buf_text(text), *end = start + text->length;
    AUTO_FREE unsigned char *bloom = make_bloom(mask, text);
    uint32_t *found = NULL;

    for (uint32_t i = 0; mask && i < mask->count; i++) {
        const struct pattern *pattern = &mask->patterns[i];

        if (!may_occur(bloom, pattern))
            continue;
        for (const char *at = start;
             (at = memmem(at, (size_t)(end - at), pattern->bytes, pattern->length));
             at += pattern->length) {
            uint32_t *best;

            found = found ? found : mem_zero(text->length, sizeof(*found));
            best = &found[at - start];
            if (!*best || mask->patterns[*best - 1].length < pattern->length)
                *best = i + 1;
        }
    }
    return found;
}

/* Writes the first `settled` pending bytes. Values that overlap share one label. */
static void release(const struct mask *mask, struct mask_stream *stream, size_t settled,
                    bool overwrite, struct buf *out)
{
    AUTO_FREE uint32_t *found = find_all(mask, &stream->pending);
    size_t covered = stream->covered;

    for (size_t at = 0, next; at < settled; at = next) {
        const struct pattern *pattern = found && found[at] ? &mask->patterns[found[at] - 1] : NULL;

        if (pattern && at >= covered && !overwrite)
            buf_puts(out, pattern->label);
        if (pattern && at + pattern->length > covered)
            covered = at + pattern->length;
        next = at + 1;
        if (at < covered) {
            buf_append(out, "*", overwrite);
            continue;
        }
        while (next < settled && !(found && found[next]))
            next = found ? next + 1 : settled;
        buf_append(out, stream->pending.data + at, next - at);
    }
    stream->covered = covered > settled ? covered - settled : 0;
    buf_consume(&stream->pending, settled);
}

/* Where the longest end of the text begins that more bytes could make into a known value. */
static size_t find_unfinished(const struct mask *mask, const struct buf *text)
{
    const char *start = buf_text(text), *end = start + text->length, *earliest = end;

    for (size_t i = 0; mask && i < mask->count; i++) {
        const struct pattern *pattern = &mask->patterns[i];
        const char *at = text->length < pattern->length ? start : end - pattern->length + 1;

        for (; pattern->known && at < earliest &&
               (at = memchr(at, pattern->bytes[0], (size_t)(earliest - at)));
             at++)
            if (memcmp(at, pattern->bytes, (size_t)(end - at)) == 0)
                earliest = at;
    }
    return (size_t)(earliest - start);
}

void mask_pass(const struct mask *mask, struct mask_stream *stream, const char *bytes,
               size_t length, bool last, struct buf *out)
{
    buf_append(&stream->pending, bytes, length);
    release(mask, stream, last ? stream->pending.length : find_unfinished(mask, &stream->pending),
            false, out);
}

void mask_overwrite(const struct mask *mask, struct mask_stream *stream, const char *bytes,
                    size_t length, bool last, struct buf *out)
{
    const struct buf *pending = &stream->pending;
    size_t settled;

    buf_append(&stream->pending, bytes, length);
    settled = pending->length;
    while (!last && mask && settled && pending->length - settled + 1 < mask->longest &&
           (unsigned char)pending->data[settled - 1] >= ' ')
        settled--;
    release(mask, stream, settled, true, out);
}

const char *mask_search(const struct mask *mask, struct mask_stream *stream, const char *bytes,
                        size_t length)
{
    struct buf *pending = &stream->pending;
    AUTO_FREE uint32_t *found = NULL;

    if (!mask || !mask->count)
        return NULL;
    buf_append(pending, bytes, length);
    found = find_all(mask, pending);
    for (size_t at = 0; found && at < pending->length; at++)
        if (found[at])
            return mask->patterns[found[at] - 1].label;
    if (pending->length >= mask->longest)
        buf_consume(pending, pending->length - mask->longest + 1);
    return NULL;
}

static void pass_whole(const struct mask *mask, const char *bytes, size_t length, struct buf *out)
{
    struct mask_stream stream = MASK_STREAM;

    mask_pass(mask, &stream, bytes, length, true, out);
    buf_release(&stream.pending);
}

char *mask_text(const struct mask *mask, const char *text)
{
    AUTO_BUF struct buf masked = BUF_INIT(NO_LIMIT);

    if (!mask || !*text)
        return mem_strdup(text);
    pass_whole(mask, text, strlen(text), &masked);
    return buf_take(&masked);
}

json_t *mask_doc(const struct mask *mask, json_t *doc)
{
    AUTO_JSON json_t *given = doc;
    AUTO_BUF struct buf masked = BUF_INIT(NO_LIMIT);
    json_t *copy;

    if (mask && json_is_string(doc)) {
        pass_whole(mask, json_string_value(doc), json_string_length(doc), &masked);
        return doc_stringn(buf_text(&masked), masked.length);
    }
    if (!mask || (!json_is_array(doc) && !json_is_object(doc)))
        return TAKE(given);
    copy = json_is_array(doc) ? json_array() : json_object();
    DOC_EACH (member, doc)
        json_array_append_new(copy, mask_doc(mask, json_incref(member)));
    DOC_EACH_MEMBER (name, member, doc)
        json_object_set_new(copy, name, mask_doc(mask, json_incref(member)));
    return copy;
}
