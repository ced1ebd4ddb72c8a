#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "alcove/sandbox/kernel_protocol.h"

#define START "\036"
#define MARKER START "0123456789abcdef"

static void expect_however_split(const char *stream, const char *output, const char *report,
                                 bool ended)
{
    size_t length = strlen(stream);

    for (size_t step = 1; step <= length; step++) {
        AUTO_BUF struct buf got_output = BUF_INIT(1000), got_report = BUF_INIT(1000);
        struct kernel_protocol frames = {.marker = MARKER};

        for (size_t at = 0; at < length; at += step)
            kernel_protocol_split(&frames, stream + at, step < length - at ? step : length - at,
                                  &got_output, &got_report);
        assert_string_equal(buf_text(&got_output), output);
        assert_string_equal(buf_text(&got_report), report);
        assert_int_equal(frames.ended, ended);
    }
}

static void frames_are_taken_out_of_the_output(void **state)
{
    (void)state;
    expect_however_split("a" MARKER "0002{\"b" MARKER "0001}c" MARKER "0000late", "abc", "{\"}",
                         true);
    expect_however_split("no end" MARKER "0001x", "no end", "x", false);
}

static void a_false_start_is_output_and_hides_no_frame(void **state)
{
    (void)state;
    expect_however_split(START START "0123" MARKER "00zz" MARKER MARKER "0000",
                         START START "0123" MARKER "00zz" MARKER, "", true);
}

static void a_frame_may_hold_the_marker(void **state)
{
    (void)state;
    expect_however_split(MARKER "0015" MARKER "0000a", "a", MARKER "0000", false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_are_taken_out_of_the_output),
        cmocka_unit_test(a_false_start_is_output_and_hides_no_frame),
        cmocka_unit_test(a_frame_may_hold_the_marker),
    };

    return cmocka_run_group_tests_name("frames", tests, NULL, NULL);
}
