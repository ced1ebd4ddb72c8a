#include "gateway/inspect/credential_redact.h"

#include "alcove/base/mem.h"

struct credential_redact {
    struct mask *mask;
    struct mask_stream stream;
    bool has_taken; /* since the last search */
};

static void look_for(struct credential_redact **redact, struct mask *mask)
{
    if (!mask)
        return;
    if (!*redact) {
        *redact = NEW(struct credential_redact);
        **redact = (struct credential_redact){mask_new(), MASK_STREAM, false};
    }
    mask_include((*redact)->mask, mask);
}

struct credential_redact *credential_redact_new(const struct destination *to)
{
    size_t count = destination_has_credentials(to) ? to->credentials->count : 0;
    struct credential_redact *redact = NULL;

    for (size_t i = 0; i < count; i++)
        if (credential_is_bound(&to->credentials->items[i], &to->host, to->port))
            look_for(&redact, to->credentials->items[i].mask);
    if (to->proxy_headers)
        look_for(&redact, to->proxy_login);
    return redact;
}

void credential_redact_free(struct credential_redact *redact)
{
    if (!redact)
        return;
    mask_unref(redact->mask);
    buf_release(&redact->stream.pending);
    free(redact);
}

void credential_redact_take(struct credential_redact *redact, const char *bytes, size_t length)
{
    buf_append(&redact->stream.pending, bytes, length);
    redact->has_taken = true;
}

void credential_redact_pass(struct credential_redact *redact, bool last, struct buf *out)
{
    if (redact->has_taken || last)
        mask_overwrite(redact->mask, &redact->stream, "", 0, last, out);
    redact->has_taken = false;
}

void credential_redact_pass_chunk(struct credential_redact *redact, bool last, struct buf *out)
{
    AUTO_BUF struct buf chunk = BUF_INIT(out->limit);

    credential_redact_pass(redact, last, &chunk);
    if (chunk.length) {
        buf_printf(out, "%zx\r\n", chunk.length);
        buf_append(out, chunk.data, chunk.length);
        buf_puts(out, "\r\n");
    }
    if (last)
        buf_puts(out, "0\r\n\r\n");
}
