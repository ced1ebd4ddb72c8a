/* What comes out of a sandbox, in pieces of any size: output, secrets in it, frames, text files. */
#include <unistr.h>

#include "alcove/crypto/base64.h"
#include "alcove/mask/mask.h"
#include "alcove/mask/secret_encodings.h"
#include "alcove/sandbox/kernel_protocol.h"
#include "alcove/service/runs/capture.h"
#include "fuzz.h"
#include "service/runs/screen.h"
#include "service/runs/traceback.h"
#include "tool/textfile.h"

#define MARKER \
    "\x1e"     \
    "0123456789abcdef"
#define LONGEST_VALUE 200

static bool holds(const struct buf *text, const char *part)
{
    return memmem(buf_text(text), text->length, part, strlen(part));
}

static void check_output(struct input input)
{
    size_t piece = (size_t)fuzz_byte(&input) + 1, most = fuzz_byte(&input);
    AUTO_JSON json_t *mended = doc_stringn(input.bytes, input.length), *whole = NULL, *cut = NULL;
    struct capture capture = CAPTURE_INIT;
    bool truncated;

    REQUIRE(text_valid(input.bytes, input.length) ==
            !u8_check((const uint8_t *)input.bytes, input.length));
    while (input.length) {
        struct input some = fuzz_piece(&input, piece);

        capture_add(&capture, some.bytes, some.length);
    }
    capture_end(&capture);
    whole = capture_cut(&capture, SIZE_MAX, &truncated);
    REQUIRE(json_equal(whole, mended));
    cut = capture_cut(&capture, most, &truncated);
    REQUIRE(text_valid(json_string_value(cut), json_string_length(cut)));
    REQUIRE(text_count(json_string_value(cut), json_string_length(cut)) <= most);
    REQUIRE(truncated == !json_equal(cut, whole));
    buf_release(&capture.text);
}

static struct capture draw(struct input text, size_t piece, struct mask *mask)
{
    AUTO(screen_free) struct screen *screen = screen_new(&CAPTURE_INIT, mask);

    while (text.length) {
        struct input some = fuzz_piece(&text, piece);

        screen_add(screen, some.bytes, some.length, mask);
    }
    return screen_show(screen);
}

static void check_screen(struct input input)
{
    size_t piece = (size_t)fuzz_byte(&input) + 1;
    AUTO(mask_unref) struct mask *mask = mask_new();
    AUTO_JSON json_t *mended = doc_stringn(input.bytes, input.length), *shown = NULL, *cut = NULL;
    struct capture whole, pieces;

    mask_add(mask, "", "hunter2", true);
    whole = draw(input, SIZE_MAX, mask);
    pieces = draw(input, piece, mask);
    REQUIRE(fuzz_same(&whole.text, &pieces.text) && !holds(&whole.text, "hunter2"));
    REQUIRE(!screen_is_needed(buf_text(&whole.text), whole.text.length));
    shown = capture_cut(&whole, SIZE_MAX, &(bool){false});
    REQUIRE(screen_is_needed(input.bytes, input.length) || holds(&whole.text, "[secret:") ||
            json_equal(shown, mended));
    cut = traceback_cut(&whole, piece);
    REQUIRE(text_valid(json_string_value(cut), json_string_length(cut)));
    REQUIRE(text_count(json_string_value(cut), json_string_length(cut)) <=
            piece + TRACEBACK_MAX_CHARS);
    buf_release(&whole.text);
    buf_release(&pieces.text);
}

static void mask_in_pieces(const struct mask *mask, __typeof__(mask_pass) pass, struct input text,
                           size_t piece, struct buf *out)
{
    struct mask_stream stream = MASK_STREAM;

    while (text.length) {
        struct input some = fuzz_piece(&text, piece);

        pass(mask, &stream, some.bytes, some.length, false, out);
    }
    pass(mask, &stream, "", 0, true, out);
    buf_release(&stream.pending);
}

/* A value, another, and text in which 0x01 stands for the first. */
static void check_mask(struct input input)
{
    size_t piece = (size_t)fuzz_byte(&input) + 1;
    AUTO_FREE char *value = fuzz_line(&input), *other = fuzz_line(&input);
    AUTO_BUF struct buf text = FUZZ_BUF, masked = FUZZ_BUF, blotted = FUZZ_BUF;
    AUTO(mask_unref) struct mask *mask = mask_new();

    /* The labels could spell a value with these. */
    if (strlen(value) > LONGEST_VALUE || strpbrk(value, "[]:*") || strstr("secret", value) ||
        !text_printable(value, strlen(value)) || *value == ' ' || text_ends(value, " "))
        return;
    mask_add(mask, "", value, true);
    mask_add(mask, "", other, true);
    while (input.length && text.length < 2048) {
        struct input plain = fuzz_until(&input, 1);

        buf_append(&text, plain.bytes, plain.length);
        buf_puts(&text, value);
    }
    mask_in_pieces(mask, mask_pass, (struct input){text.data, text.length}, piece, &masked);
    mask_in_pieces(mask, mask_overwrite, (struct input){text.data, text.length}, piece, &blotted);
    REQUIRE(blotted.length == text.length);
    REQUIRE(strlen(value) < MASK_SHORTEST || (!holds(&masked, value) && !holds(&blotted, value)));
}

static void check_base64(struct input input)
{
    AUTO_BUF struct buf digits = FUZZ_BUF, back = FUZZ_BUF;

    base64_append(&digits, input.bytes, input.length);
    REQUIRE(base64_decode(buf_text(&digits), &back) && back.length == input.length);
    REQUIRE(memcmp(buf_text(&back), input.bytes, input.length) == 0);
}

static bool sift(struct input bytes, size_t piece, struct buf *output, struct buf *report)
{
    struct kernel_protocol frames = {.marker = MARKER};

    while (bytes.length) {
        struct input some = fuzz_piece(&bytes, piece);

        kernel_protocol_split(&frames, some.bytes, some.length, output, report);
    }
    return frames.ended;
}

/* Any bytes are parted alike whatever the pieces, and those without the marker are only output. */
static void check_frames(struct input input)
{
    size_t piece = (size_t)fuzz_byte(&input) + 1;
    AUTO_BUF struct buf output = FUZZ_BUF, report = FUZZ_BUF, output_again = FUZZ_BUF,
                        report_again = FUZZ_BUF, stream = FUZZ_BUF;
    bool ended;

    buf_append(&stream, input.bytes, input.length);
    buf_puts(&stream, MARKER "0002{}" MARKER "0000");
    ended = sift((struct input){stream.data, stream.length}, SIZE_MAX, &output, &report);
    REQUIRE(ended ==
            sift((struct input){stream.data, stream.length}, piece, &output_again, &report_again));
    REQUIRE(fuzz_same(&output, &output_again) && fuzz_same(&report, &report_again));
    if (memmem(input.bytes, input.length, MARKER, strlen(MARKER)))
        return;
    REQUIRE(ended && text_equal(buf_text(&report), "{}") && output.length == input.length);
    REQUIRE(memcmp(buf_text(&output), input.bytes, input.length) == 0);
}

/* A file that a model edits keeps every byte that it did not touch. */
static void check_text_file_in(struct input input, const char *encoding)
{
    AUTO_TEXTFILE struct textfile file = {input.bytes, input.length, .named = encoding};
    AUTO_BUF struct buf saved = BUF_INIT(input.length);
    struct error err;

    if (textfile_decode(&file, &err) < 0 ||
        textfile_replace(&file, &(struct textfile_edit){"a\n", "a\n", true}, &saved, &err) < 0) {
        fuzz_require_refusal(&err);
        REQUIRE(!text_equal(err.code, "not_encodable") && !saved.overflow);
        return;
    }
    REQUIRE(saved.length == input.length);
    REQUIRE(memcmp(buf_text(&saved), input.bytes, saved.length) == 0);
}

static void check_text_file(struct input input)
{
    check_text_file_in(input, NULL);
    check_text_file_in(input, "shift_jis");
}

const struct fuzz_part fuzz_parts[] = {{'o', check_output},
                                       {'m', check_mask},
                                       {'b', check_base64},
                                       {'f', check_frames},
                                       {'t', check_text_file},
                                       {'s', check_screen},
                                       {0}};
