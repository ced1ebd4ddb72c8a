#include "alcove/sandbox/kernel_protocol.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "alcove/base/id.h"

/* It is nowhere else in a frame's head, so a false start can't hide a true one. */
#define FIRST '\x1e'

void kernel_protocol_new_marker(char marker[KERNEL_PROTOCOL_MARKER_LENGTH + 1])
{
    char id[ID_SIZE];

    id_new(id);
    snprintf(marker, KERNEL_PROTOCOL_MARKER_LENGTH + 1, "%c%.*s", FIRST,
             KERNEL_PROTOCOL_MARKER_LENGTH - 1, id);
}

static bool continues_head(const struct kernel_protocol *frames, char byte)
{
    if (frames->head_length < KERNEL_PROTOCOL_MARKER_LENGTH)
        return byte == frames->marker[frames->head_length];
    return isxdigit((unsigned char)byte);
}

static void open_frame(struct kernel_protocol *frames)
{
    char digits[KERNEL_PROTOCOL_HEAD_LENGTH - KERNEL_PROTOCOL_MARKER_LENGTH + 1] = "";

    memcpy(digits, frames->head + KERNEL_PROTOCOL_MARKER_LENGTH, sizeof(digits) - 1);
    frames->left = strtoul(digits, NULL, 16);
    frames->ended = frames->left == 0;
    frames->head_length = 0;
}

/* Gives how many bytes it took, which may be none after a false start. */
static size_t split_some(struct kernel_protocol *frames, const char *bytes, size_t length,
                         struct buf *output, struct buf *report)
{
    const char *next;

    if (frames->left) {
        length = length < frames->left ? length : frames->left;
        frames->left -= length;
        buf_append(report, bytes, length);
        return length;
    }
    if (continues_head(frames, *bytes)) {
        frames->head[frames->head_length++] = *bytes;
        if (frames->head_length == KERNEL_PROTOCOL_HEAD_LENGTH)
            open_frame(frames);
        return 1;
    }
    buf_append(output, frames->head, frames->head_length);
    frames->head_length = 0;
    next = memchr(bytes, FIRST, length);
    length = next ? (size_t)(next - bytes) : length;
    buf_append(output, bytes, length);
    return length;
}

bool kernel_protocol_split(struct kernel_protocol *frames, const char *bytes, size_t length,
                           struct buf *output, struct buf *report)
{
    size_t at = 0;

    while (at < length && !frames->ended)
        at += split_some(frames, bytes + at, length - at, output, report);
    return at < length;
}
