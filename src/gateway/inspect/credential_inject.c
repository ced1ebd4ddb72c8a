#include "gateway/inspect/credential_inject.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/text.h"
#include "alcove/crypto/base64.h"
#include "alcove/mask/secret_encodings.h"

#define BASIC "Basic "
#define SECRET_BUF ((struct buf){.limit = HTTP_HEAD_MAX_SIZE, .secret = true})

struct injection {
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
static bool replace(struct injection *injection, const char *bytes, size_t length, bool in_url,
                    struct buf *out)
{
    const char *end = bytes + length, *at = bytes;
    bool any = false;

    while ((at = memmem(at, (size_t)(end - at), CREDENTIAL_PREFIX, strlen(CREDENTIAL_PREFIX)))) {
        const struct credential *credential = find(injection->to, at, (size_t)(end - at));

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
        injection->used = credential;
        injection->needs_tls =
            is_safe(credential, injection->to) ? injection->needs_tls : credential;
        any = true;
    }
    buf_append(out, bytes, (size_t)(end - bytes));
    injection->overflow |= out->overflow;
    return any;
}

static void put_basic(struct injection *injection, const struct buf *login)
{
    buf_puts(&injection->headers, BASIC);
    base64_append(&injection->headers, buf_text(login), login->length);
}

static bool replace_in_basic(struct injection *injection, const char *value)
{
    AUTO_BUF struct buf given = SECRET_BUF, login = SECRET_BUF;

    if (strncasecmp(value, BASIC, strlen(BASIC)) != 0)
        return false;
    value += strlen(BASIC);
    if (!base64_decode(value + strspn(value, " "), &given) ||
        !replace(injection, buf_text(&given), given.length, false, &login))
        return false;
    put_basic(injection, &login);
    return true;
}

static void copy_header(struct injection *injection, const char *name, const char *value)
{
    bool is_login = strcasecmp(name, "authorization") == 0;

    injection->has_login |= is_login;
    injection->from_git |= strcasecmp(name, "user-agent") == 0 && text_starts(value, "git");
    if (strcasecmp(name, "accept-encoding") == 0)
        return;
    buf_append(&injection->headers, name, strlen(name) + 1);
    if (strcasecmp(name, "host") == 0)
        buf_puts(&injection->headers, value);
    else if (!is_login || !replace_in_basic(injection, value))
        replace(injection, value, strlen(value), false, &injection->headers);
    buf_append(&injection->headers, "", 1);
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
static void add_authorization(struct injection *injection, const struct credential *account)
{
    const char *scheme = doc_text(account->doc, "scheme"), *value = doc_text(account->doc, "value");
    AUTO_BUF struct buf login = SECRET_BUF;

    buf_append(&injection->headers, "Authorization", sizeof("Authorization"));
    if (text_equal(scheme, "basic") || (text_equal(scheme, "auto") && injection->from_git)) {
        buf_printf(&login, "%s:%s", doc_text(account->doc, "username"), value);
        put_basic(injection, &login);
    } else {
        buf_printf(&injection->headers, "Bearer %s", value);
    }
    buf_append(&injection->headers, "", 1);
    injection->used = account;
}

static int check_injection(const struct injection *injection, const char *method, struct error *err)
{
    const struct destination *to = injection->to;

    if (injection->needs_tls)
        return egress_refuse(err,
                             "A request to %s would carry the secret %s unencrypted. Use https, or "
                             "its owner can bind it to \"%s\".",
                             to->label, doc_text(injection->needs_tls->doc, "name"), to->label);
    if (injection->used && text_equal(method, "TRACE"))
        return egress_refuse(err, "TRACE to %s is not allowed, since it would echo a secret.",
                             to->label);
    if (injection->overflow || injection->headers.overflow)
        return http_head_refuse_malformed(to, "it is too long", err);
    return 0;
}

int credential_inject_request(struct http_head *head, const struct destination *to,
                              const char *path, struct buf *new_path, struct error *err)
{
    /* So that a value which the host sends back can be found in its response. */
    static const char uncompressed[] = "Accept-Encoding\0identity";
    struct injection injection = {.to = to, .headers = SECRET_BUF};
    const struct credential *account = find_account(to);

    replace(&injection, path, strlen(path), true, new_path);
    for (struct http_head_header header = {0}; http_head_next(head, &header);)
        copy_header(&injection, header.name, header.value);
    /* A program that uses a placeholder has chosen its own way to sign in. */
    if (account && !injection.has_login && !injection.used)
        add_authorization(&injection, account);
    buf_append(&injection.headers, uncompressed, sizeof(uncompressed));
    buf_release(&head->headers);
    head->headers = injection.headers;
    return check_injection(&injection, head->method, err);
}
