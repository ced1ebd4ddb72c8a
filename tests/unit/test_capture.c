/*
 * A capture against a model that keeps everything. The input is a seeded random series of pieces
 * whose decoding is known, split at random places.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "alcove/base/text.h"
#include "alcove/service/runs/capture.h"

#define BAD TEXT_REPLACEMENT
#define ROOM (16U << 20)
#define BYTES(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
#define CUT_START "\n[... "
#define CUT_END " characters left out ...]\n"
#define GAP "\n[... output left out ...]\n"

/* None begins with a continuation byte, so each decodes alike whatever comes before it. */
static const struct piece {
    struct {
        const char *at;
        size_t length;
    } given, decoded;
} pieces[] = {
    {BYTES("a"), BYTES("a")},
    {BYTES("\0"), BYTES("\0")},
    {BYTES("a line of plain text\n"), BYTES("a line of plain text\n")},
    {BYTES("é"), BYTES("é")},
    {BYTES("中"), BYTES("中")},
    {BYTES("😀"), BYTES("😀")},
    {BYTES("\xf4\x8f\xbf\xbf"), BYTES("\xf4\x8f\xbf\xbf")}, /* the last character */
    {BYTES("\xff"), BYTES(BAD)},
    {BYTES("é\x80"), BYTES("é" BAD)},
    {BYTES("\xc3"), BYTES(BAD)}, /* cut short, like the next two */
    {BYTES("\xe4\xb8"), BYTES(BAD)},
    {BYTES("\xf0\x9f\x98"), BYTES(BAD)},
    {BYTES("\xc0\xaf"), BYTES(BAD BAD)}, /* overlong, like the next */
    {BYTES("\xe0\x80\xaf"), BYTES(BAD BAD BAD)},
    {BYTES("\xed\xa0\x80"), BYTES(BAD BAD BAD)},         /* a surrogate */
    {BYTES("\xf4\x90\x80\x80"), BYTES(BAD BAD BAD BAD)}, /* past the last character */
};

struct trial {
    uint64_t random;
    struct buf given, whole, followed;
    struct capture capture;
    uint64_t position;
};

static size_t below(struct trial *trial, size_t bound)
{
    trial->random = trial->random * UINT64_C(6364136223846793005) + 1;
    return (size_t)(trial->random >> 33) % bound;
}

static size_t characters(const char *text, size_t length)
{
    size_t count = 0;

    for (size_t i = 0; i < length; i++)
        count += ((unsigned char)text[i] & 0xc0) != 0x80;
    return count;
}

static void follow(struct trial *trial)
{
    for (json_t *text; (text = capture_follow(&trial->capture, &trial->position));) {
        AUTO_JSON json_t *if_valid =
            json_stringn(json_string_value(text), json_string_length(text));

        assert_non_null(if_valid);
        buf_append(&trial->followed, json_string_value(text), json_string_length(text));
        json_decref(text);
    }
}

/* A follower who keeps up reads as late as the capture says that it may. */
static struct trial play(uint64_t seed, size_t size, size_t longest_chunk, bool keeping_up)
{
    struct trial trial = {seed, BUF_INIT(ROOM), BUF_INIT(ROOM), BUF_INIT(ROOM), CAPTURE_INIT, 0};

    while (trial.given.length < size) {
        const struct piece *piece = &pieces[below(&trial, COUNT_OF(pieces))];

        buf_append(&trial.given, piece->given.at, piece->given.length);
        buf_append(&trial.whole, piece->decoded.at, piece->decoded.length);
    }
    for (size_t at = 0, length; at < trial.given.length; at += length) {
        length = 1 + below(&trial, longest_chunk);
        length = length < trial.given.length - at ? length : trial.given.length - at;
        if (keeping_up && capture_would_outrun(&trial.capture, trial.position))
            follow(&trial);
        capture_add(&trial.capture, trial.given.data + at, length);
        assert_false(trial.capture.text.overflow);
    }
    capture_end(&trial.capture);
    follow(&trial);
    return trial;
}

static void release(struct trial *trial)
{
    buf_release(&trial->given);
    buf_release(&trial->whole);
    buf_release(&trial->followed);
    buf_release(&trial->capture.text);
}

/* The first `head` and the last `tail` bytes of the text are those of the whole. */
static void check_ends(const struct buf *whole, const char *text, size_t length, size_t head,
                       size_t tail)
{
    assert_true(head + tail <= whole->length);
    assert_memory_equal(text, buf_text(whole), head);
    assert_memory_equal(text + length - tail, buf_text(whole) + whole->length - tail, tail);
}

static void check_cut(const struct trial *trial, size_t most)
{
    bool truncated;
    AUTO_JSON json_t *cut = capture_cut(&trial->capture, most, &truncated);
    const char *text = json_string_value(cut);
    size_t length = json_string_length(cut), head, tail, left_out;
    size_t all = characters(trial->whole.data, trial->whole.length);
    const char *line = memmem(text, length, CUT_START, strlen(CUT_START));
    AUTO_JSON json_t *if_valid = json_stringn(text, length);
    char *end;

    assert_non_null(if_valid);
    assert_true(characters(text, length) <= most);
    assert_int_equal(truncated, all > most || trial->whole.length > CAPTURE_MAX);
    if (!line) {
        assert_true(!truncated || most < 100);
        assert_int_equal(characters(text, length), truncated ? most : all);
        check_ends(&trial->whole, text, length, 0, length);
        return;
    }
    left_out = strtoul(line + strlen(CUT_START), &end, 10);
    assert_true(text_starts(end, CUT_END));
    head = (size_t)(line - text);
    tail = length - (size_t)(end - text) - strlen(CUT_END);
    assert_true(truncated && head > 0 && tail > 0);
    check_ends(&trial->whole, text, length, head, tail);
    assert_int_equal(characters(text, head) + left_out + characters(text + length - tail, tail),
                     all);
}

static void check(struct trial *trial)
{
    size_t all = characters(trial->whole.data, trial->whole.length);
    const size_t limits[] = {0, below(trial, 200), 8000, all, all - (all > 0), CAPTURE_MAX};

    assert_int_equal(trial->followed.length, trial->whole.length);
    check_ends(&trial->whole, buf_text(&trial->followed), trial->followed.length, 0,
               trial->whole.length);
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        check_cut(trial, limits[i]);
}

static void short_output_decodes_alike_wherever_it_is_split(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 5000; seed++) {
        struct trial trial = play(seed, seed % 300, 1 + seed % 23, true);

        check(&trial);
        release(&trial);
    }
}

static void long_output_keeps_its_ends_and_a_follower_gets_all(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct trial trial = play(seed, seed * 250000, CAPTURE_CHUNK >> (seed % 4 * 4), true);

        check(&trial);
        release(&trial);
    }
}

static void a_late_follower_gets_both_ends_and_is_told_of_the_gap(void **state)
{
    struct trial trial = play(1, 3000000, CAPTURE_CHUNK, false);
    const struct buf *got = &trial.followed;
    const char *gap = memmem(got->data, got->length, GAP, strlen(GAP));
    size_t head, tail;

    (void)state;
    assert_non_null(gap);
    head = (size_t)(gap - got->data);
    tail = got->length - head - strlen(GAP);
    assert_true(head + 3 >= CAPTURE_HEAD && tail >= CAPTURE_TAIL);
    check_ends(&trial.whole, got->data, got->length, head, tail);
    release(&trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_output_decodes_alike_wherever_it_is_split),
        cmocka_unit_test(long_output_keeps_its_ends_and_a_follower_gets_all),
        cmocka_unit_test(a_late_follower_gets_both_ends_and_is_told_of_the_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
