/*
 * How a context's kernel (src/guest/context/) is spoken to. It needs only the three standard
 * streams, so it works on any driver.
 *
 * A cell is one line of JSON on its input, with a random `marker`. An empty line interrupts it.
 * Amid the cell's output the kernel writes frames: the marker, four hex digits of length, and that
 * many bytes. Each is one write below PIPE_BUF, so no other output gets into it. The frames of
 * standard output make up the cell's report, in JSON, and an empty frame ends each stream.
 */
#pragma once

#include "alcove/base/buf.h"

#define KERNEL_PROTOCOL_MARKER_LENGTH 17
#define KERNEL_PROTOCOL_HEAD_LENGTH (KERNEL_PROTOCOL_MARKER_LENGTH + 4)

/* Parts one stream into output and frames. Its bytes are hostile. */
struct kernel_protocol {
    const char *marker;
    char head[KERNEL_PROTOCOL_HEAD_LENGTH]; /* what may be the start of a frame */
    size_t head_length;
    size_t left; /* of the frame that is being read */
    bool ended;
};

void kernel_protocol_new_marker(char marker[KERNEL_PROTOCOL_MARKER_LENGTH + 1]);
/* Appends to `output` and `report`. What follows the stream's end is dropped, and gives true. */
bool kernel_protocol_split(struct kernel_protocol *frames, const char *bytes, size_t length,
                           struct buf *output, struct buf *report);
