/* Masks, on seeded random texts that are split at random places. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/mask/mask.h"

#define ROOM (1U << 20)
#define VALUES 40

static size_t below(size_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(state >> 33) % limit;
}

typedef void pass_fn(const struct mask *, struct mask_stream *, const char *, size_t, bool,
                     struct buf *);

static void pass_in_pieces(pass_fn *pass, const struct mask *mask, const struct buf *text,
                           size_t most, struct buf *out)
{
    struct mask_stream stream = MASK_STREAM;

    for (size_t at = 0, length; at < text->length; at += length) {
        length = 1 + below(most < text->length - at ? most : text->length - at);
        pass(mask, &stream, text->data + at, length, false, out);
    }
    pass(mask, &stream, "", 0, true, out);
    buf_release(&stream.pending);
}

/* Short pieces are searched directly, and long ones through the sieve. */
static void a_stream_is_masked_alike_wherever_it_is_split(void **state)
{
    static const size_t longest_pieces[] = {1, 7, 100, 5000, ROOM};
    AUTO(mask_unref) struct mask *mask = mask_new();
    AUTO_BUF struct buf text = BUF_INIT(ROOM), masked = BUF_INIT(ROOM), blotted = BUF_INIT(ROOM);
    char values[VALUES][32], names[VALUES][8];

    (void)state;
    for (size_t i = 0; i < VALUES; i++) {
        snprintf(names[i], sizeof(names[i]), "K%zu", i);
        snprintf(values[i], sizeof(values[i]), "sk-%02zu%.*s!", i, (int)below(17),
                 "abababababababab");
        mask_add(mask, names[i], values[i], true);
    }
    for (size_t count = 0; count < 1000; count++) {
        size_t i = below(VALUES), length = strlen(values[i]), part = below(length);

        buf_printf(&text, "%.*s%s", (int)part, values[i], values[i]);
        buf_printf(&masked, "%.*s[secret:%s]", (int)part, values[i], names[i]);
        buf_printf(&blotted, "%.*s%.*s", (int)part, values[i], (int)length,
                   "********************************");
    }
    for (size_t i = 0; i < COUNT_OF(longest_pieces); i++) {
        AUTO_BUF struct buf labels = BUF_INIT(ROOM), stars = BUF_INIT(ROOM);

        pass_in_pieces(mask_pass, mask, &text, longest_pieces[i], &labels);
        pass_in_pieces(mask_overwrite, mask, &text, longest_pieces[i], &stars);
        assert_string_equal(buf_text(&labels), buf_text(&masked));
        assert_string_equal(buf_text(&stars), buf_text(&blotted));
    }
}

static void values_that_overlap_are_both_covered(void **state)
{
    AUTO(mask_unref) struct mask *mask = mask_new();
    AUTO_FREE char *masked = NULL;

    (void)state;
    mask_add(mask, "A", "one-two", true);
    mask_add(mask, "B", "two-three", true);
    mask_add(mask, "LONGER", "one-two-four", true);
    mask_add(mask, "SHORT", "and", true);
    masked = mask_text(mask, "one-two-three and one-two-four");
    assert_string_equal(masked, "[secret:A] and [secret:LONGER]");
}

static void what_is_held_back_tells_nothing_of_a_value_that_the_writer_lacks(void **state)
{
    AUTO(mask_unref) struct mask *mask = mask_new();
    AUTO_BUF struct buf out = BUF_INIT(ROOM);
    struct mask_stream stream = MASK_STREAM;

    (void)state;
    mask_add(mask, "GIVEN", "given-value", true);
    mask_add(mask, "HIDDEN", "hidden-value", false);
    mask_pass(mask, &stream, "hidden-val", strlen("hidden-val"), false, &out);
    assert_string_equal(buf_text(&out), "hidden-val");
    mask_pass(mask, &stream, " hidden-value given-", strlen(" hidden-value given-"), false, &out);
    assert_string_equal(buf_text(&out), "hidden-val [secret:HIDDEN] ");
    buf_release(&stream.pending);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_is_masked_alike_wherever_it_is_split),
        cmocka_unit_test(values_that_overlap_are_both_covered),
        cmocka_unit_test(what_is_held_back_tells_nothing_of_a_value_that_the_writer_lacks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
