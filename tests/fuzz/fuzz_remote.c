/* What comes from a sandbox on another host: its service's events, and its agent's packets. */
#include <fcntl.h>
#include <zlib.h>

#include "alcove/mux/mux.h"
#include "fuzz.h"
#include "sandbox/node/envd.h"

#define MESSAGE_MAX 300
#define SINK 1
#define SOURCE 2
#define PACKET_HEAD 20 /* after the checksum */

static void note_start(void *heard, int pid)
{
    REQUIRE(pid > 0);
    buf_printf(heard, "<%d>", pid);
}

static bool note_output(void *heard, const char *bytes, size_t length)
{
    return buf_append(heard, bytes, length) == 0;
}

static bool listen_to(struct input events, size_t most, struct buf *heard)
{
    struct envd_listener listener = {.started = note_start, .output = note_output, .data = heard};
    bool goes_on = true;

    while (goes_on && events.length) {
        struct input piece = fuzz_piece(&events, most);

        goes_on = envd_take(&listener, piece.bytes, piece.length);
    }
    REQUIRE(listener.errors.length <= ENVD_ERRORS_MAX);
    buf_append(heard, buf_text(&listener.errors), listener.errors.length);
    envd_listener_release(&listener);
    return goes_on;
}

/* Connect's frames mean the same in pieces of any size. */
static void check_frames(struct input input)
{
    size_t most = (size_t)fuzz_byte(&input) + 1;
    AUTO_BUF struct buf at_once = FUZZ_BUF, in_pieces = FUZZ_BUF;

    REQUIRE(listen_to(input, SIZE_MAX, &at_once) == listen_to(input, most, &in_pieces));
    REQUIRE(fuzz_same(&at_once, &in_pieces));
}

/* The same for lines of flags and JSON, which get the right lengths. */
static void check_events(struct input input)
{
    AUTO_BUF struct buf frames = FUZZ_BUF;

    buf_append(&frames, &(uint8_t){fuzz_byte(&input)}, 1);
    while (input.length) {
        uint8_t flags = fuzz_byte(&input);
        struct input text = fuzz_until(&input, '\n');

        buf_append(&frames, (uint8_t[]){flags, 0, 0, text.length >> 8, text.length & 0xff}, 5);
        buf_append(&frames, text.bytes, text.length);
    }
    check_frames((struct input){frames.data, frames.length});
}

static void note_message(void *heard, uint32_t id, const char *bytes, size_t length)
{
    REQUIRE(length <= MESSAGE_MAX);
    buf_printf(heard, "<%u>", id);
    buf_append(heard, bytes, length);
}

/* An agent that has been tampered with can work checksums out. */
static void seal(struct input packet, struct buf *wire)
{
    uint32_t sum = (uint32_t)crc32_z(0, (const Bytef *)packet.bytes, packet.length);

    buf_puts(wire, "\xc0");
    for (size_t i = 0; i < sizeof(sum) + packet.length; i++) {
        const char *byte = i < sizeof(sum) ? (char *)&sum + i : packet.bytes + i - sizeof(sum);

        if (*byte == '\xc0' || *byte == '\xdb')
            buf_append(wire, (char[]){'\xdb', (char)(*byte ^ 0x20)}, 2);
        else
            buf_append(wire, byte, 1);
    }
    buf_puts(wire, "\xc0");
}

/* Packets with any head, each after its length. What was not sent is never taken as received. */
static void check_hostile_agent(struct input input)
{
    AUTO_BUF struct buf heard = FUZZ_BUF;
    struct mux mux;
    const struct packets *packets = &mux.packets;
    struct error err;

    mux_open(&mux, MESSAGE_MAX, note_message, &heard);
    mux_add_sink(&mux, SINK, open("/dev/null", O_WRONLY | O_CLOEXEC));
    mux_add_source(&mux, SOURCE, open("/dev/null", O_RDONLY | O_CLOEXEC));
    mux_send(&mux, 0, "request", strlen("request"), NULL, 0);
    while (input.length) {
        AUTO_BUF struct buf wire = FUZZ_BUF, answer = FUZZ_BUF;

        seal(fuzz_piece(&input, PACKET_HEAD + (size_t)fuzz_byte(&input)), &wire);
        if (mux_receive(&mux, wire.data, wire.length, &err) < 0)
            break;
        mux_move(&mux);
        REQUIRE(packets->sent - packets->acknowledged <= packets->outbox.length);
        packet_make(&mux.packets, &answer);
    }
    mux_release(&mux);
}

static void carry(struct mux *from, struct mux *to, uint8_t mishap, size_t place)
{
    AUTO_BUF struct buf wire = FUZZ_BUF;
    struct error err;

    packet_make(&from->packets, &wire);
    place %= wire.length;
    if (mishap == 'c')
        wire.length = place;
    if (mishap == 'j')
        buf_consume(&wire, place);
    if (mishap == 'x')
        wire.data[place] ^= 1;
    for (int times = mishap == 'r' ? 2 : mishap != 'd'; times > 0; times--)
        REQUIRE(mux_receive(to, wire.data, wire.length, &err) >= 0);
}

/*
 * Messages, each after a letter for what befalls its packet: dropped, cut, joined late, changed or
 * repeated. Once the carrier is sound again, all have arrived once, in their order.
 */
static void check_bad_carrier(struct input input)
{
    AUTO_BUF struct buf sent = FUZZ_BUF, heard = FUZZ_BUF;
    struct mux sender, receiver;

    mux_open(&sender, MESSAGE_MAX, note_message, NULL);
    mux_open(&receiver, MESSAGE_MAX, note_message, &heard);
    for (uint32_t id = 0; input.length && id < 32; id++) {
        uint8_t there = fuzz_byte(&input), back = fuzz_byte(&input), place = fuzz_byte(&input);
        struct input line = fuzz_until(&input, '\n'), message = fuzz_piece(&line, MESSAGE_MAX);

        mux_send(&sender, id, message.bytes, message.length, NULL, 0);
        note_message(&sent, id, message.bytes, message.length);
        carry(&sender, &receiver, there, place);
        carry(&receiver, &sender, back, place);
    }
    for (int round = 0; round < 2; round++) {
        packet_start_over(&sender.packets);
        carry(&sender, &receiver, 0, 0);
        carry(&receiver, &sender, 0, 0);
    }
    REQUIRE(fuzz_same(&heard, &sent) && !sender.packets.outbox.length);
    mux_release(&sender);
    mux_release(&receiver);
}

const struct fuzz_part fuzz_parts[] = {{'f', check_frames},
                                       {'e', check_events},
                                       {'h', check_hostile_agent},
                                       {'c', check_bad_carrier},
                                       {0}};
