#include "alcove/base/buf.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "alcove/base/mem.h"

static void discard(struct buf *buf)
{
    if (buf->secret && buf->data)
        explicit_bzero(buf->data, buf->capacity);
    free(buf->data);
}

static int reserve(struct buf *buf, size_t more)
{
    size_t capacity = buf->capacity ? buf->capacity : 64;
    char *data;

    if (more > buf->limit - buf->length) {
        buf->overflow = true;
        return -1;
    }
    if (buf->data && buf->length + more < buf->capacity)
        return 0;
    while (capacity <= buf->length + more)
        capacity *= 2;
    if (capacity - 1 > buf->limit)
        capacity = buf->limit + 1;
    /* Not realloc, which would leave a secret's old copy behind. */
    data = mem_resize(NULL, capacity, 1);
    if (buf->data)
        memcpy(data, buf->data, buf->length);
    discard(buf);
    buf->data = data;
    buf->capacity = capacity;
    return 0;
}

int buf_append(struct buf *buf, const void *bytes, size_t length)
{
    if (reserve(buf, length) < 0)
        return -1;
    if (length)
        memcpy(buf->data + buf->length, bytes, length);
    buf->length += length;
    buf->data[buf->length] = '\0';
    return 0;
}

int buf_puts(struct buf *buf, const char *text)
{
    return buf_append(buf, text, strlen(text));
}

int buf_printf(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    int length;

    va_start(arguments, format);
    length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0 || reserve(buf, (size_t)length) < 0)
        return -1;
    va_start(arguments, format);
    vsnprintf(buf->data + buf->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buf->length += (size_t)length;
    return 0;
}

int buf_read_fd(struct buf *buf, int fd, struct error *err)
{
    char chunk[8192];
    ssize_t got;

    while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)))) > 0) {
        int appended = buf_append(buf, chunk, (size_t)got);

        if (buf->secret)
            explicit_bzero(chunk, (size_t)got);
        if (appended < 0)
            return error_set(err, ERROR_TOO_LARGE, "too_large", "it is longer than %zu bytes",
                             buf->limit);
    }
    return got < 0 ? error_errno(err, "read") : 0;
}

void buf_consume(struct buf *buf, size_t length)
{
    if (!buf->data)
        return;
    if (length > buf->length)
        length = buf->length;
    buf->length -= length;
    memmove(buf->data, buf->data + length, buf->length + 1);
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *data = buf->data ? buf->data : mem_zero(1, 1);

    buf->data = NULL;
    buf_release(buf);
    return data;
}

void buf_release(struct buf *buf)
{
    discard(buf);
    *buf = (struct buf){.limit = buf->limit, .secret = buf->secret};
}
