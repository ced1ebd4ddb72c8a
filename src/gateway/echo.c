#include "alcove/gateway/echo.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/policy/mask.h"

struct echo {
    struct mask *mask;
    struct mask_stream stream;
};

struct echo *echo_new(const struct destination *to)
{
    struct echo *echo = NULL;

    for (size_t i = 0; destination_has_credentials(to) && i < to->credentials->count; i++) {
        const struct credential *credential = &to->credentials->items[i];
        const char *value = doc_text(credential->doc, "value");

        if (strlen(value) < ECHO_SHORTEST || !credential_is_bound(credential, &to->host, to->port))
            continue;
        if (!echo) {
            echo = NEW(struct echo);
            *echo = (struct echo){mask_new(), MASK_STREAM};
        }
        mask_add(echo->mask, "", value, false);
    }
    return echo;
}

void echo_free(struct echo *echo)
{
    if (!echo)
        return;
    mask_release(echo->mask);
    buf_release(&echo->stream.held);
    free(echo);
}

void echo_pass(struct echo *echo, const char *bytes, size_t length, bool last, struct buf *out)
{
    mask_blot(echo->mask, &echo->stream, bytes, length, last, out);
}

void echo_pass_chunk(struct echo *echo, const char *bytes, size_t length, bool last,
                     struct buf *out)
{
    AUTO_BUF struct buf chunk = BUF_INIT(out->limit);

    echo_pass(echo, bytes, length, last, &chunk);
    if (chunk.length) {
        buf_printf(out, "%zx\r\n", chunk.length);
        buf_append(out, chunk.data, chunk.length);
        buf_puts(out, "\r\n");
    }
    if (last)
        buf_puts(out, "0\r\n\r\n");
}
