#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>

#include "alcove/base/scope.h"
#include "alcove/mux/mux.h"

#define STREAM 7
#define PLENTY (64U << 20)

static uint64_t seed;

static size_t draw(size_t below)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % below;
}

static void note_message(void *messages, uint32_t id, const char *bytes, size_t length)
{
    buf_printf(messages, "%u=%.*s ", id, (int)length, bytes);
}

/* With `spoils`, half of the packets are dropped, cut, changed or repeated. */
static void carry(struct mux *from, struct mux *to, bool spoils)
{
    struct error err;

    while (packet_is_due(&from->packets)) {
        AUTO_BUF struct buf wire = BUF_INIT(PLENTY);
        size_t fate = spoils ? draw(8) : 7, cut;

        packet_make(&from->packets, &wire);
        cut = draw(wire.length);
        if (fate == 0)
            wire.data[cut] ^= 1;
        if (fate != 1 && fate != 2)
            assert_true(mux_receive(to, wire.data, cut, &err) >= 0);
        if (fate != 1)
            assert_true(mux_receive(to, wire.data + cut, wire.length - cut, &err) >= 0);
        if (fate == 3)
            assert_true(mux_receive(to, wire.data, wire.length, &err) >= 0);
    }
}

struct pair {
    struct mux near, far;
    struct buf messages;
    int input, output;
};

static void open_pair(struct pair *pair)
{
    int in[2], out[2];

    pair->messages = BUF_INIT(PLENTY);
    mux_open(&pair->near, 100, note_message, &pair->messages);
    mux_open(&pair->far, 100, note_message, &pair->messages);
    assert_int_equal(pipe2(in, O_NONBLOCK | O_CLOEXEC) | pipe2(out, O_NONBLOCK | O_CLOEXEC), 0);
    mux_add_source(&pair->near, STREAM, in[0]);
    mux_add_sink(&pair->far, STREAM, out[1]);
    pair->input = in[1];
    pair->output = out[0];
}

static void close_pair(struct pair *pair)
{
    mux_release(&pair->near);
    mux_release(&pair->far);
    buf_release(&pair->messages);
    scope_close(&pair->input);
    scope_close(&pair->output);
}

static void exchange(struct pair *pair, bool spoils)
{
    mux_move(&pair->near);
    packet_start_over(&pair->near.packets);
    carry(&pair->near, &pair->far, spoils);
    mux_move(&pair->far);
    pair->far.packets.owes_ack = true;
    carry(&pair->far, &pair->near, spoils);
}

static void everything_arrives_once_over_a_bad_carrier(void **state)
{
    static char sent[3 * MUX_WINDOW], got[sizeof(sent) + 1];

    (void)state;
    for (uint64_t round = 0; round < 5; round++) {
        size_t written = 0, taken = 0;
        ssize_t moved = -1;
        struct pair pair;

        seed = round;
        for (size_t i = 0; i < sizeof(sent); i++)
            sent[i] = (char)draw(256);
        open_pair(&pair);
        mux_send(&pair.near, 1, "fir", 3, "st", 2);
        mux_send(&pair.near, 2, "second", 6, NULL, 0);
        for (int step = 0; step < 10000 && moved != 0; step++) {
            moved = write(pair.input, sent + written, sizeof(sent) - written);
            if ((written += moved > 0 ? (size_t)moved : 0) == sizeof(sent))
                scope_close(&pair.input);
            exchange(&pair, true);
            moved = read(pair.output, got + taken, sizeof(got) - taken);
            taken += moved > 0 ? (size_t)moved : 0;
        }
        assert_int_equal(moved, 0);
        assert_int_equal(taken, sizeof(sent));
        assert_memory_equal(got, sent, sizeof(sent));
        assert_string_equal(buf_text(&pair.messages), "1=first 2=second ");
        close_pair(&pair);
    }
}

static void a_stream_that_nobody_reads_is_bounded_and_holds_up_no_message(void **state)
{
    static const char zeros[4096];
    size_t written = 0;
    struct pair pair;

    (void)state;
    open_pair(&pair);
    for (int step = 0; step < 100; step++) {
        while (write(pair.input, zeros, sizeof(zeros)) > 0)
            written += sizeof(zeros);
        exchange(&pair, false);
    }
    assert_in_range(written, MUX_WINDOW, 2 * MUX_WINDOW);
    mux_send(&pair.near, 1, "through", 7, NULL, 0);
    scope_close(&pair.output);
    exchange(&pair, false);
    assert_string_equal(buf_text(&pair.messages), "1=through ");
    assert_false(mux_has(&pair.near, STREAM));
    close_pair(&pair);
}

static void a_peer_that_sends_too_much_is_refused(void **state)
{
    static const char message[101];
    AUTO_BUF struct buf wire = BUF_INIT(PLENTY);
    struct error err;
    struct pair pair;

    (void)state;
    open_pair(&pair);
    mux_send(&pair.near, 1, message, sizeof(message), NULL, 0);
    packet_make(&pair.near.packets, &wire);
    assert_int_equal(mux_receive(&pair.far, wire.data, wire.length, &err), -1);
    assert_int_equal(pair.messages.length, 0);
    close_pair(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_arrives_once_over_a_bad_carrier),
        cmocka_unit_test(a_stream_that_nobody_reads_is_bounded_and_holds_up_no_message),
        cmocka_unit_test(a_peer_that_sends_too_much_is_refused),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
