#include "alcove/service/runs/capture.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/text.h"
#include <sys/param.h>

/* Each byte of a chunk may become a replacement character, and so may a partial one. */
#define MAX_GROWTH (3 * ((size_t)CAPTURE_CHUNK + 1))

static size_t character_start(const char *text, size_t at)
{
    while (((unsigned char)text[at] & 0xc0) == 0x80)
        at--;
    return at;
}

static void drop_middle(struct capture *capture)
{
    struct buf *text = &capture->text;
    size_t tail = character_start(text->data, text->length - CAPTURE_TAIL);

    if (!capture->gap_at)
        capture->gap_at = character_start(text->data, CAPTURE_HEAD);
    capture->gap_bytes += tail - capture->gap_at;
    memmove(text->data + capture->gap_at, text->data + tail, text->length - tail + 1);
    text->length -= tail - capture->gap_at;
}

static void append(struct capture *capture, const char *valid, size_t length, size_t characters)
{
    if (capture->text.length + length > CAPTURE_MAX)
        drop_middle(capture);
    buf_append(&capture->text, valid, length);
    capture->characters += characters;
}

static void append_replacement(struct capture *capture)
{
    append(capture, TEXT_REPLACEMENT, strlen(TEXT_REPLACEMENT), 1);
    capture->not_utf8 = true;
}

/* The length of the whole characters at the start. *stop is what text_decode() said of the next. */
static size_t measure_valid(const char *bytes, size_t length, size_t *characters, int *stop)
{
    size_t at = 0;
    uint64_t eight;
    uint32_t character;

    for (*characters = 0;; at += (size_t)*stop, ++*characters) {
        for (; length - at >= sizeof(eight); at += sizeof(eight), *characters += sizeof(eight)) {
            memcpy(&eight, bytes + at, sizeof(eight));
            if (eight & UINT64_C(0x8080808080808080))
                break;
        }
        *stop = text_decode(bytes + at, length - at, &character);
        if (*stop <= 0)
            return at;
    }
}

/* Gives how many of the bytes went into ending the partial character. */
static size_t complete_partial(struct capture *capture, const char *bytes, size_t length)
{
    size_t used = 0;
    uint32_t character;

    while (capture->partial_length && used < length) {
        int size;

        capture->partial[capture->partial_length++] = bytes[used];
        size = text_decode(capture->partial, capture->partial_length, &character);
        used += size >= 0; /* a byte that doesn't belong begins something else */
        if (size > 0)
            append(capture, capture->partial, (size_t)size, 1);
        else if (size < 0)
            append_replacement(capture);
        if (size != 0)
            capture->partial_length = 0;
    }
    return used;
}

void capture_add(struct capture *capture, const char *bytes, size_t length)
{
    for (size_t at = complete_partial(capture, bytes, length); at < length;) {
        size_t characters, valid;
        int stop;

        valid = measure_valid(bytes + at, length - at, &characters, &stop);
        append(capture, bytes + at, valid, characters);
        at += valid;
        if (stop == 0) {
            capture->partial_length = length - at;
            memcpy(capture->partial, bytes + at, capture->partial_length);
            return;
        }
        append_replacement(capture);
        at += (size_t)-stop;
    }
}

void capture_add_all(struct capture *capture, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += CAPTURE_CHUNK)
        capture_add(capture, bytes + at, MIN(length - at, CAPTURE_CHUNK));
}

void capture_end(struct capture *capture)
{
    if (capture->partial_length)
        append(capture, TEXT_REPLACEMENT, strlen(TEXT_REPLACEMENT), 1);
    capture->partial_length = 0;
}

void capture_restore(struct capture *capture, const json_t *text, size_t gap_at,
                     uint64_t characters)
{
    buf_append(&capture->text, json_string_value(text), json_string_length(text));
    capture->gap_at = gap_at < capture->text.length ? gap_at : 0;
    capture->gap_bytes = capture->gap_at > 0;
    capture->characters = characters;
}

size_t capture_find_tail(const struct capture *capture, size_t bytes)
{
    size_t length = capture->text.length;

    return MAX(character_start(buf_text(&capture->text), length - MIN(length, bytes)),
               capture->gap_at);
}

struct capture capture_copy_start(const struct capture *capture, size_t length)
{
    const char *text = buf_text(&capture->text);
    struct capture copy = *capture;

    copy.text = CAPTURE_INIT.text;
    buf_append(&copy.text, text, length);
    copy.characters -= text_count(text + length, capture->text.length - length);
    copy.partial_length = 0;
    return copy;
}

static size_t write_marker(char marker[64], uint64_t left_out)
{
    return (size_t)snprintf(marker, 64, "\n[... %" PRIu64 " characters left out ...]\n", left_out);
}

json_t *capture_cut(const struct capture *capture, size_t most, bool *truncated)
{
    const char *text = buf_text(&capture->text);
    size_t length = capture->text.length, gap = capture->gap_at, room, head, tail;
    AUTO_BUF struct buf cut = BUF_INIT(2 * (size_t)CAPTURE_MAX);
    char marker[64];

    *truncated = gap || capture->characters > most;
    if (!*truncated)
        return json_stringn_nocheck(text, length);
    /* Where the line would take most of the room, the end says more. */
    room = write_marker(marker, capture->characters);
    if (most < 2 * room) {
        tail = text_tail(text + gap, length - gap, most);
        return json_stringn_nocheck(text + length - tail, tail);
    }
    room = most - room;
    head = text_head(text, gap ? gap : length, room / 2);
    room -= text_count(text, head);
    tail = text_tail(text + gap, length - gap, room);
    write_marker(marker, capture->characters - text_count(text, head) -
                             text_count(text + length - tail, tail));
    buf_append(&cut, text, head);
    buf_puts(&cut, marker);
    buf_append(&cut, text + length - tail, tail);
    return json_stringn_nocheck(cut.data, cut.length);
}

json_t *capture_follow(const struct capture *capture, uint64_t *position)
{
    uint64_t tail_start = capture->gap_at + capture->gap_bytes;
    bool in_head = *position < capture->gap_at;
    size_t from, to;

    if (!in_head && *position < tail_start) {
        *position = tail_start;
        return json_string("\n[... output left out ...]\n");
    }
    from = (size_t)(in_head ? *position : *position - capture->gap_bytes);
    to = MIN(from + CAPTURE_CHUNK, in_head ? capture->gap_at : capture->text.length);
    if (to == from)
        return NULL;
    to = character_start(capture->text.data, to);
    *position += to - from;
    return json_stringn_nocheck(capture->text.data + from, to - from);
}

bool capture_would_outrun(const struct capture *capture, uint64_t position)
{
    return capture->gap_bytes + capture->text.length + MAX_GROWTH - position > CAPTURE_TAIL;
}
