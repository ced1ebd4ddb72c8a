#include "gateway/inspect/tls_sni.h"

#include <string.h>

#define CLIENT_HELLO 1
#define MESSAGE_HEADER 4
#define VERSION_AND_RANDOM 34
#define EXTENSION_SERVER_NAME 0
#define NAME_TYPE_HOST 0

/* A read past the end gives nothing, and sets the flag that all parts of one message share. */
struct reader {
    const uint8_t *bytes;
    size_t length;
    bool *overrun;
};

static struct reader take(struct reader *from, size_t length)
{
    struct reader part = {from->bytes, length, from->overrun};

    if (length > from->length) {
        *from->overrun = true;
        from->length = part.length = 0;
    }
    from->bytes += part.length;
    from->length -= part.length;
    return part;
}

static size_t take_number(struct reader *from, size_t width)
{
    struct reader digits = take(from, width);
    size_t number = 0;

    for (size_t i = 0; i < digits.length; i++)
        number = number << 8 | digits.bytes[i];
    return number;
}

static struct reader take_vector(struct reader *from, size_t width)
{
    return take(from, take_number(from, width));
}

/* Exactly one name, since servers differ on which of several they take. */
static bool read_name(struct reader extension, struct host *name)
{
    struct reader list = take_vector(&extension, 2);
    size_t type = take_number(&list, 1);
    struct reader text = take_vector(&list, 2);

    return type == NAME_TYPE_HOST && !list.length && !extension.length &&
           host_parse((const char *)text.bytes, text.length, name);
}

static enum tls_sni_status read_hello(struct reader hello, struct host *name)
{
    enum tls_sni_status status = TLS_SNI_NAMELESS;
    struct reader extensions;

    take(&hello, VERSION_AND_RANDOM);
    take_vector(&hello, 1); /* session */
    take_vector(&hello, 2); /* ciphers */
    take_vector(&hello, 1); /* compression */
    extensions = hello.length ? take_vector(&hello, 2) : hello;
    while (extensions.length) {
        size_t type = take_number(&extensions, 2);
        struct reader extension = take_vector(&extensions, 2);

        if (type != EXTENSION_SERVER_NAME)
            continue;
        if (status == TLS_SNI_NAMED || !read_name(extension, name))
            return TLS_SNI_MALFORMED;
        status = TLS_SNI_NAMED;
    }
    return *hello.overrun || hello.length ? TLS_SNI_MALFORMED : status;
}

size_t tls_sni_record_size(const uint8_t *bytes, size_t length)
{
    size_t size;

    if (length < TLS_SNI_RECORD_HEADER)
        return 0;
    size = TLS_SNI_RECORD_HEADER + (size_t)(bytes[3] << 8 | bytes[4]);
    return size <= length ? size : 0;
}

enum tls_sni_status tls_sni_add_record(struct buf *message, const uint8_t *record, size_t size,
                                       struct host *name)
{
    bool overrun = false;
    struct reader reader = {.overrun = &overrun};
    size_t length;

    if (record[0] != TLS_SNI_RECORD_HANDSHAKE || size == TLS_SNI_RECORD_HEADER ||
        buf_append(message, record + TLS_SNI_RECORD_HEADER, size - TLS_SNI_RECORD_HEADER) < 0)
        return TLS_SNI_MALFORMED;
    if (message->length < MESSAGE_HEADER)
        return TLS_SNI_INCOMPLETE;
    reader.bytes = (const uint8_t *)message->data;
    reader.length = message->length;
    if (take_number(&reader, 1) != CLIENT_HELLO)
        return TLS_SNI_MALFORMED;
    length = take_number(&reader, 3);
    if (length > TLS_SNI_MAX_SIZE || reader.length > length)
        return TLS_SNI_MALFORMED;
    return reader.length < length ? TLS_SNI_INCOMPLETE : read_hello(reader, name);
}

bool tls_sni_is_retry_request(const uint8_t reply[TLS_SNI_REPLY_SIZE])
{
    /* RFC 8446, 4.1.3. */
    static const uint8_t marker[32] = {0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11,
                                       0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
                                       0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e,
                                       0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c};

    return memcmp(reply + TLS_SNI_REPLY_SIZE - sizeof(marker), marker, sizeof(marker)) == 0;
}
