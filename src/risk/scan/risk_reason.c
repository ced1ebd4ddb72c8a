/* The sentences of an approval card. */
#include <string.h>

#include "alcove/base/buf.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "risk/scan/risk_scan.h"

enum {
    KINDS = 6,
    QUOTE_BYTES = 80,
    READ_BYTES = 4 * QUOTE_BYTES,
    MASKED_BYTES = READ_BYTES + (96 << 10), /* and the longest encoding of a secret */
};

#define ELLIPSIS "\xe2\x80\xa6"

/* Controls, and marks that are invisible or reorder the text around them. */
static bool hides(uint32_t c)
{
    return c <= ' ' || (c >= 0x7f && c <= 0xa0) || c == 0x61c || c == 0x200b || c == 0x200e ||
           c == 0x200f || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) ||
           c == 0xfeff;
}

/* Appends the start of the text, as one line. */
static void quote(struct buf *line, const char *text, size_t length)
{
    size_t start = line->length, at = 0;
    bool gap = false;

    while (at < length && at < READ_BYTES && line->length - start < QUOTE_BYTES) {
        uint32_t character;
        int size = text_decode(text + at, length - at, &character);

        if (size > 0 && hides(character)) {
            gap = line->length > start;
        } else {
            buf_puts(line, gap ? " " : "");
            gap = false;
            if (size > 0)
                buf_append(line, text + at, (size_t)size);
            else
                buf_puts(line, ELLIPSIS);
        }
        at += size > 0 ? (size_t)size : 1;
    }
    if (at < length)
        buf_puts(line, ELLIPSIS);
}

/* Masked before it is cut, since half a secret would not be found. */
static void quote_masked(struct buf *line, const struct mask *mask, const char *text, size_t length)
{
    AUTO_FREE char *start =
        mask && length ? mem_strndup(text, length < MASKED_BYTES ? length : MASKED_BYTES) : NULL;
    AUTO_FREE char *masked = start ? mask_text(mask, start) : NULL;

    quote(line, masked ? masked : text, masked ? strlen(masked) : length);
}

static void write_reason(char text[RISK_REASON_SIZE], const struct mask *mask,
                         struct risk_span piece, const char *why, const char *subject)
{
    AUTO_BUF struct buf line = BUF_INIT(RISK_REASON_SIZE - 1);

    quote_masked(&line, mask, piece.start, piece.length);
    buf_printf(&line, "%s%s%s", line.length ? ": " : "", why, subject ? " " : "");
    if (subject)
        quote_masked(&line, mask, subject, strnlen(subject, mask ? MASKED_BYTES : READ_BYTES + 1));
    text_copy(text, RISK_REASON_SIZE, buf_text(&line));
}

void risk_reason_add(struct risk_scan *scan, unsigned kinds, const char *why, const char *subject)
{
    char line[RISK_REASON_SIZE];
    struct risk_report *report = scan->report;
    /* A place is kept for each kind, so that many small risks can't crowd out a grave one. */
    bool full = report->count >= RISK_MOST_REASONS - KINDS && !(kinds & ~report->kinds);

    if (full && report->more)
        return;
    write_reason(line, NULL, scan->piece, why, subject);
    report->kinds |= kinds;
    for (size_t i = 0; i < report->count; i++) {
        if (text_equal(scan->unmasked[i], line)) {
            report->reasons[i].kinds |= kinds;
            return;
        }
    }
    if (full) {
        report->more = true;
        return;
    }
    report->reasons[report->count].kinds = kinds;
    TEXT_COPY(scan->unmasked[report->count], line);
    write_reason(report->reasons[report->count].text, scan->mask, scan->piece, why, subject);
    report->count++;
}

const char *risk_reason_for(const struct risk_report *report, unsigned kinds)
{
    for (size_t i = 0; i < report->count; i++)
        if (report->reasons[i].kinds & kinds)
            return report->reasons[i].text;
    return NULL;
}
