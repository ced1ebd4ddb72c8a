#include "gateway/inspect/credential_inject.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/text.h"
#include "alcove/mask/secret_encodings.h"
#include "crypto/base64.h"

#define BASIC "Basic "
#define SECRET_BUF ((struct buf){.limit = HTTP_HEAD_MAX_SIZE, .secret = true})

struct swap {
    const struct destination *to;
    struct buf headers;
    const struct credential *used;
    const struct credential *needs_tls; /* and the request has none */
    bool has_login, from_git, overflow;
};

static bool is_safe(const struct credential *credential, const struct destination *to)
{
    return to->encrypted || credential_may_go_unencrypted(credential, &to->host, to->port);
}

/* The one that is bound here, and whose placeholder the bytes begin with. */
static const struct credential *find(const struct destination *to, const char *bytes, size_t length)
{
    for (size_t i = 0; length >= CREDENTIAL_PLACEHOLDER_LENGTH && i < to->credentials->count; i++) {
        const struct credential *credential = &to->credentials->items[i];

        if (text_starts(bytes, doc_text(credential->doc, "placeholder")) &&
            credential_is_bound(credential, &to->host, to->port))
            return credential;
    }
    return NULL;
}

/* Gives whether there was a placeholder. The bytes are followed by a NUL. */
static bool replace(struct swap *swap, const char *bytes, size_t length, bool in_url,
                    struct buf *out)
{
    const char *end = bytes + length, *at = bytes;
    bool any = false;

    while ((at = memmem(at, (size_t)(end - at), CREDENTIAL_PREFIX, strlen(CREDENTIAL_PREFIX)))) {
        const struct credential *credential = find(swap->to, at, (size_t)(end - at));

        if (!credential) {
            at++;
            continue;
        }
        buf_append(out, bytes, (size_t)(at - bytes));
        if (in_url)
            secret_encodings_percent(doc_text(credential->doc, "value"), ":@", out);
        else
            buf_puts(out, doc_text(credential->doc, "value"));
        bytes = at += CREDENTIAL_PLACEHOLDER_LENGTH;
        swap->used = credential;
        swap->needs_tls = is_safe(credential, swap->to) ? swap->needs_tls : credential;
        any = true;
    }
    buf_append(out, bytes, (size_t)(end - bytes));
    swap->overflow |= out->overflow;
    return any;
}

static void put_basic(struct swap *swap, const struct buf *login)
{
    buf_puts(&swap->headers, BASIC);
    base64_append(&swap->headers, buf_text(login), login->length);
}

static bool replace_in_basic(struct swap *swap, const char *value)
{
    AUTO_BUF struct buf given = SECRET_BUF, login = SECRET_BUF;

    if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return false;
    value += strlen(BASIC);
    if (!base64_decode(value + strspn(value, " "), &given) ||
        !replace(swap, buf_text(&given), given.length, false, &login))
        return false;
    put_basic(swap, &login);
    return true;
}

static void copy_header(struct swap *swap, const char *name, const char *value)
{
    bool is_login = strcasecmp(name, "authorization") == 0;

    swap->has_login |= is_login;
    swap->from_git |= strcasecmp(name, "user-agent") == 0 && text_starts(value, "git");
    if (strcasecmp(name, "accept-encoding") == 0)
        return;
    buf_append(&swap->headers, name, strlen(name) + 1);
    if (strcasecmp(name, "host") == 0)
        buf_puts(&swap->headers, value);
    else if (!is_login || !replace_in_basic(swap, value))
        replace(swap, value, strlen(value), false, &swap->headers);
    buf_append(&swap->headers, "", 1);
}

static const struct credential *find_account(const struct destination *to)
{
    for (size_t i = 0; i < to->credentials->count; i++) {
        const struct credential *credential = &to->credentials->items[i];

        if (doc_text(credential->doc, "scheme") &&
            credential_is_bound(credential, &to->host, to->port) && is_safe(credential, to))
            return credential;
    }
    return NULL;
}

/* Git hosts take a token as a password from git, and as a bearer's from their API's clients. */
static void sign(struct swap *swap, const struct credential *account)
{
    const char *scheme = doc_text(account->doc, "scheme"), *value = doc_text(account->doc, "value");
    AUTO_BUF struct buf login = SECRET_BUF;

    buf_append(&swap->headers, "Authorization", sizeof("Authorization"));
    if (text_equal(scheme, "basic") || (text_equal(scheme, "auto") && swap->from_git)) {
        buf_printf(&login, "%s:%s", doc_text(account->doc, "username"), value);
        put_basic(swap, &login);
    } else {
        buf_printf(&swap->headers, "Bearer %s", value);
    }
    buf_append(&swap->headers, "", 1);
    swap->used = account;
}

static int judge(const struct swap *swap, const char *method, struct error *err)
{
    const struct destination *to = swap->to;

    if (swap->needs_tls)
        return egress_refuse(err,
                             "A request to %s would carry the secret %s unencrypted. Use https, or "
                             "its owner can bind it to \"%s\".",
                             to->label, doc_text(swap->needs_tls->doc, "name"), to->label);
    if (swap->used && text_equal(method, "TRACE"))
        return egress_refuse(err, "TRACE to %s is not allowed, since it would echo a secret.",
                             to->label);
    if (swap->overflow || swap->headers.overflow)
        return http_head_refuse_malformed(to, "it is too long", err);
    return 0;
}

int credential_inject_request(struct http_head *head, const struct destination *to,
                              const char *path, struct buf *new_path, struct error *err)
{
    /* So that a value which the host sends back can be found in its response. */
    static const char uncompressed[] = "Accept-Encoding\0identity";
    struct swap swap = {.to = to, .headers = SECRET_BUF};
    const struct credential *account = find_account(to);

    replace(&swap, path, strlen(path), true, new_path);
    for (struct http_head_header header = {0}; http_head_next(head, &header);)
        copy_header(&swap, header.name, header.value);
    /* A program that uses a placeholder has chosen its own way to sign in. */
    if (account && !swap.has_login && !swap.used)
        sign(&swap, account);
    buf_append(&swap.headers, uncompressed, sizeof(uncompressed));
    buf_release(&head->headers);
    head->headers = swap.headers;
    return judge(&swap, head->method, err);
}
