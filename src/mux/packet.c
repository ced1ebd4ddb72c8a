/* On the wire a packet stands between two marks, as in SLIP, so a reader can join at any byte. */
#include "alcove/mux/packet.h"

#include <string.h>
#include <zlib.h>

#define MARK '\xc0'
#define ESCAPE '\xdb'
#define FLIP 0x20

struct head {
    uint32_t checksum; /* of all that follows it */
    uint32_t asks_again;
    uint64_t position;
    uint64_t received;
};

static uint32_t checksum(const struct head *head, const char *payload, size_t length)
{
    const size_t skipped = sizeof(head->checksum);
    uLong sum = crc32_z(0, (const Bytef *)head + skipped, sizeof(*head) - skipped);

    return (uint32_t)crc32_z(sum, (const Bytef *)payload, length);
}

static size_t plain_span(const char *bytes, size_t length)
{
    size_t span = 0;

    while (span < length && bytes[span] != MARK && bytes[span] != ESCAPE)
        span++;
    return span;
}

static void append_escaped(struct buf *wire, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        size_t span = plain_span(bytes + at, length - at);

        buf_append(wire, bytes + at, span);
        if ((at += span) < length)
            buf_append(wire, (char[]){ESCAPE, (char)(bytes[at] ^ FLIP)}, 2);
    }
}

static size_t unsent(const struct packets *packets)
{
    return packets->outbox.length - (packets->sent - packets->acknowledged);
}

bool packet_is_due(const struct packets *packets)
{
    return unsent(packets) || packets->owes_ack || packets->asks_again;
}

void packet_make(struct packets *packets, struct buf *wire)
{
    const char *payload = buf_text(&packets->outbox) + (packets->sent - packets->acknowledged);
    size_t length = unsent(packets) < PACKET_PAYLOAD_MAX ? unsent(packets) : PACKET_PAYLOAD_MAX;
    struct head head = {0, packets->asks_again, packets->sent, packets->received};

    head.checksum = checksum(&head, payload, length);
    buf_append(wire, &(char){MARK}, 1);
    append_escaped(wire, (const char *)&head, sizeof(head));
    append_escaped(wire, payload, length);
    buf_append(wire, &(char){MARK}, 1);
    packets->sent += length;
    packets->owes_ack = packets->asks_again = false;
}

static void note_receipt(struct packets *packets, const struct head *head)
{
    if (head->received > packets->acknowledged &&
        head->received - packets->acknowledged <= packets->outbox.length) {
        buf_consume(&packets->outbox, head->received - packets->acknowledged);
        packets->acknowledged = head->received;
    }
    if (head->asks_again || packets->sent < packets->acknowledged)
        packets->sent = packets->acknowledged;
}

static bool take_whole(struct packets *packets, struct buf *inbox)
{
    const struct buf *bytes = &packets->arriving;
    const char *payload;
    struct head head;
    size_t length;

    if (bytes->length < sizeof(head))
        return false;
    memcpy(&head, bytes->data, sizeof(head));
    payload = bytes->data + sizeof(head);
    length = bytes->length - sizeof(head);
    if (head.checksum != checksum(&head, payload, length))
        return false;
    note_receipt(packets, &head);
    if (head.position > packets->received) {
        /* Once for each gap, though every packet behind it shows it. */
        packets->asks_again |= packets->asked_at != packets->received + 1;
        packets->asked_at = packets->received + 1;
    } else if (packets->received - head.position < length) {
        size_t known = packets->received - head.position;

        if (buf_append(inbox, payload + known, length - known) == 0)
            packets->received += length - known;
    }
    return true;
}

size_t packet_take(struct packets *packets, const void *wire, size_t length, struct buf *inbox)
{
    struct buf *arriving = &packets->arriving;
    const char *bytes = wire;
    size_t whole = 0;

    arriving->limit = sizeof(struct head) + PACKET_PAYLOAD_MAX; /* past it, the checksum fails */
    for (size_t at = 0, span; at < length; at += span) {
        span = 1;
        if (bytes[at] == MARK) {
            whole += take_whole(packets, inbox);
            buf_consume(arriving, arriving->length);
        } else if (packets->escaped) {
            buf_append(arriving, &(char){(char)(bytes[at] ^ FLIP)}, 1);
        } else if (bytes[at] != ESCAPE) {
            span = plain_span(bytes + at, length - at);
            buf_append(arriving, bytes + at, span);
        }
        packets->escaped = bytes[at] == ESCAPE;
    }
    return whole;
}

void packet_start_over(struct packets *packets)
{
    packets->sent = packets->acknowledged;
    packets->asks_again = true;
}

void packet_release(struct packets *packets)
{
    buf_release(&packets->outbox);
    buf_release(&packets->arriving);
}
