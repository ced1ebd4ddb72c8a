/* A growing byte buffer with a cap. Untrusted bytes go through it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "alcove/base/error.h"

struct buf {
    char *data; /* NULL until the first append, then always followed by a NUL */
    size_t length;
    size_t capacity;
    size_t limit;
    bool secret;   /* wipe the bytes when they are moved or released */
    bool overflow; /* an append was refused; stays set, so one check can follow many appends */
};

#define BUF_INIT(most) ((struct buf){.limit = (most)})
#define AUTO_BUF __attribute__((cleanup(buf_release)))

/* These give -1 and append nothing when the limit would be passed. */
int buf_append(struct buf *buf, const void *bytes, size_t length);
int buf_puts(struct buf *buf, const char *text);
PRINTF(2, 3) int buf_printf(struct buf *buf, const char *format, ...);

/* Appends all that is left to read from fd. */
int buf_read_fd(struct buf *buf, int fd, struct error *err);
/* Drops bytes from the front. */
void buf_consume(struct buf *buf, size_t length);
/* The contents as a string; never NULL. */
const char *buf_text(const struct buf *buf);
/* Hands the contents to the caller, who frees them, and leaves the buffer empty. */
char *buf_take(struct buf *buf);
void buf_release(struct buf *buf);
