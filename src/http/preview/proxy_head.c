#include "http/preview/proxy_head.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"
#include "alcove/service/e2b/e2b_token.h"
#include "alcove/service/tenancy/key.h"
#include "http/handler/exchange.h"
#include "http/preview/browser_headers.h"

#define HEX_DIGITS "0123456789abcdef"

/* A name that ends with "-" stands for all that begin so. */
static const char *const of_one_hop[] = {
    "Connection", "Content-Length",    "Keep-Alive", "Proxy-", "TE",
    "Trailer",    "Transfer-Encoding", "Upgrade",    NULL,
};

static const char *const not_for_the_server[] = {
    "Alcove-",   "E2B-",             /* the daemon's own, tokens among them */
    "Expect",                        /* the daemon has answered it */
    "Host",      "X-Forwarded-Host", /* these must agree with the origin that it is told */
    "Forwarded", "X-Forwarded-Proto",
    NULL,
};

static const char *const not_for_the_client[] = {
    "Alt-Svc",         /* it would send the browser elsewhere for good */
    "Clear-Site-Data", /* it clears the cookies of the whole domain */
    "X-Accel-",        /* a reverse proxy would obey these two */
    "X-Sendfile",      NULL,
};

struct writer {
    const struct proxy_origins *origins;
    struct buf *out;
};

static bool is_among(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strncasecmp(name, *names, strlen(*names) + !text_ends(*names, "-")) == 0)
            return true;
    return false;
}

static bool is_well_formed(const char *name, const char *value)
{
    return egress_http_is_token(name, strlen(name)) && !strpbrk(value, "\r\n");
}

/* What follows the origin, if the URL has that one. */
static const char *after_origin(const char *url, const char *origin)
{
    size_t length = strlen(origin);

    return strncasecmp(url, origin, length) == 0 && strchr("/?#", url[length]) ? url + length
                                                                               : NULL;
}

void proxy_head_find_origins(const struct request *request, uint16_t port,
                             struct proxy_origins *origins)
{
    AUTO_FREE char *host = request_copy_header(request, "Host");
    bool is_local = host_is_localhost(doc_text(request->service->options, "previews.domain"));

    origins->outer = mem_printf("%s://%s", request->service->scheme, host ? host : "");
    origins->inner =
        is_local ? mem_strdup(origins->outer) : mem_printf("http://localhost:%u", port);
    origins->port = port;
}

void proxy_head_release_origins(struct proxy_origins *origins)
{
    free(TAKE(origins->outer));
    free(TAKE(origins->inner));
}

/* A key in either of its spellings, or a sign-in's secret, which has the same form. */
static bool contains_key(const char *value)
{
    static const char *const prefixes[] = {KEY_PREFIX, "e2b_", "session_"};

    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        for (const char *at = value; (at = strstr(at, prefixes[i])); at++)
            if (strspn(at + strlen(prefixes[i]), HEX_DIGITS) == 2 * (size_t)KEY_RANDOM_BYTES)
                return true;
    return false;
}

/* Applications use this header for tokens of their own, too. */
static bool is_e2b_token(const char *name, const char *value)
{
    return strcasecmp(name, "X-Access-Token") == 0 &&
           strspn(value, HEX_DIGITS) == E2B_TOKEN_SIZE - 1;
}

static bool is_our_cookie(const char *cookie)
{
    AUTO_FREE char *name = mem_strndup(cookie, strcspn(cookie, "="));

    return strcasestr(name, "alcove") || contains_key(cookie);
}

static bool is_domain_attribute(const char *attribute)
{
    return strcspn(attribute, "= \t") == strlen("Domain") &&
           strncasecmp(attribute, "Domain", strlen("Domain")) == 0;
}

/* Of a list with ";" between its parts. The first `kept` stay whatever they are. */
static char *leave_out(const char *list, size_t kept, bool (*unwanted)(const char *))
{
    AUTO_FREE char *copy = mem_strdup(list);
    struct buf out = BUF_INIT(2 * (size_t)PROXY_HEAD_MAX);
    size_t seen = 0;

    for (char *rest = copy, *part; (part = strsep(&rest, ";")); seen++) {
        part += strspn(part, " \t");
        if (*part && (seen < kept || !unwanted(part)))
            buf_printf(&out, "%s%s", out.length ? "; " : "", part);
    }
    return buf_take(&out);
}

static enum MHD_Result write_header(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    const struct writer *writer = context;
    bool names_origin = is_among(name, FIELD_CHOICES("Origin", "Referer"));
    AUTO_FREE char *cookies = NULL;
    const char *path;

    (void)kind;
    if (!value || !is_well_formed(name, value) || is_among(name, of_one_hop) ||
        is_among(name, not_for_the_server))
        return MHD_YES;
    if (strcasecmp(name, "Cookie") == 0) {
        value = cookies = leave_out(value, 0, is_our_cookie);
        if (!*cookies)
            return MHD_YES;
    }
    if (contains_key(value) || is_e2b_token(name, value))
        return MHD_YES;
    if (names_origin && (path = after_origin(value, writer->origins->outer)))
        buf_printf(writer->out, "%s: %s%s\r\n", name, writer->origins->inner, path);
    else
        buf_printf(writer->out, "%s: %s\r\n", name, value);
    return MHD_YES;
}

static bool is_path(const char *target)
{
    for (const char *at = target; *at; at++)
        if ((unsigned char)*at <= ' ')
            return false;
    return *target == '/';
}

int proxy_head_write_request(const struct request *request, const struct proxy_origins *origins,
                             bool upgrade, struct buf *out, struct error *err)
{
    const struct exchange *exchange = request->exchange;
    const char *host = strstr(origins->inner, "://");

    if (!is_path(exchange->target) || !is_well_formed(exchange->method, origins->inner))
        return error_set(err, ERROR_INVALID, EXCHANGE_MALFORMED,
                         "a preview takes a method and a percent-encoded path");
    buf_printf(out, "%s %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: %.*s\r\n", exchange->method,
               exchange->target, host + strlen("://"), (int)(host - origins->inner),
               origins->inner);
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, write_header,
                              &(struct writer){origins, out});
    if (request_length(request) < 0)
        buf_puts(out, "Transfer-Encoding: chunked\r\n");
    else if (request_header(request, "Content-Length"))
        buf_printf(out, "Content-Length: %" PRId64 "\r\n", request_length(request));
    buf_puts(out, upgrade ? "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
                          : "Connection: close\r\n\r\n");
    if (out->overflow)
        return error_set(err, ERROR_TOO_LARGE, "too_large", "the request's headers are too long");
    return 0;
}

/* A server may name itself by its own address, whatever it was told. */
static char *rewrite_location(const char *url, const struct proxy_origins *origins)
{
    static const char *const own_names[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]"};

    for (size_t i = 0; i < COUNT_OF(own_names); i++) {
        AUTO_FREE char *own = mem_printf("http://%s:%u", own_names[i], origins->port);
        const char *path = after_origin(url, own);

        if (path)
            return mem_printf("%s%s", origins->outer, path);
    }
    return mem_strdup(url);
}

static char *rewrite_value(const char *name, const char *value, const struct proxy_origins *origins)
{
    if (strcasecmp(name, "Set-Cookie") == 0)
        return leave_out(value, 1, is_domain_attribute);
    if (strcasecmp(name, "Location") == 0)
        return rewrite_location(value, origins);
    return mem_strdup(value);
}

/* libmicrohttpd takes no tab and no empty value. */
static void add_header(struct buf *out, const char *name, const char *value)
{
    buf_append(out, name, strlen(name) + 1);
    for (const char *at = *value ? value : " "; *at; at++)
        buf_append(out, *at == '\t' ? " " : at, 1);
    buf_append(out, "", 1);
}

static void add_policy(const struct browser_policy *policy, struct buf *out)
{
    DOC_EACH_MEMBER (name, value, policy->headers)
        add_header(out, name, json_string_value(value));
}

int proxy_head_filter_response(const struct http_head *response,
                               const struct proxy_origins *origins,
                               const struct browser_policy *policy, struct buf *out,
                               struct error *err)
{
    /* The origin is the secret, so other sites aren't told it. A later header of the page wins. */
    add_header(out, "Referrer-Policy", "same-origin");
    add_header(out, "X-Robots-Tag", "noindex");
    add_header(out, "X-Accel-Buffering", "no");
    add_policy(policy, out);
    for (struct http_head_header header = {0}; http_head_next(response, &header);) {
        AUTO_FREE char *value = rewrite_value(header.name, header.value, origins);

        if (!is_well_formed(header.name, header.value) || is_among(header.name, of_one_hop) ||
            is_among(header.name, not_for_the_client))
            continue;
        if (browser_headers_filter(policy, response, header.name, &value, err) < 0)
            return -1;
        if (value)
            add_header(out, header.name, value);
    }
    if (out->overflow)
        return error_set(err, ERROR_UPSTREAM, "preview_failed",
                         "the headers from the server in the sandbox are too long");
    return 0;
}
