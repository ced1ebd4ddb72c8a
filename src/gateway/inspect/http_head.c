#include "alcove/gateway/inspect/http_head.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_http.h"
#include "gateway/inspect/credential_inject.h"
#include "gateway/rules/history.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* By these, many servers let a request be for another method, path or host than it says. */
static const char *const overrides[] = {
    "x-http-method-override", "x-http-method",    "x-method-override", "x-original-url",
    "x-rewrite-url",          "x-forwarded-host", "forwarded",
};

/* What is to change on the way. */
struct edits {
    const char *path;
    struct egress_added added;
    bool drop_upgrade;
    bool close;
};

bool http_head_next(const struct http_head *head, struct http_head_header *header)
{
    const char *start = buf_text(&head->headers);
    const char *name = header->value ? strchr(header->value, '\0') + 1 : start;

    if (name >= start + head->headers.length)
        return false;
    *header = (struct http_head_header){name, strchr(name, '\0') + 1};
    return true;
}

size_t http_head_find(const struct http_head *head, const char *name, const char **value)
{
    size_t count = 0;

    *value = "";
    for (struct http_head_header header = {0}; http_head_next(head, &header);) {
        if (strcasecmp(header.name, name) == 0) {
            *value = header.value;
            count++;
        }
    }
    return count;
}

bool http_head_status_has_body(const struct http_head *response)
{
    return response->status >= 200 && response->status != 204 && response->status != 304;
}

int http_head_refuse_malformed(const struct destination *to, const char *fault, struct error *err)
{
    const char *remedy = " An administrator can limit those rules to one port.";

    if (egress_http_only_downloads(to->policy, &to->host, to->port))
        remedy = "";
    else if (destination_has_credentials(to))
        remedy = " The secret's owner can bind it to one port.";
    if (to->inspected)
        return egress_refuse(err, "%s %s, so only well-formed HTTP/1 may reach it (%s).%s",
                             to->label, to->inspected_because, fault, remedy);
    return egress_refuse(err,
                         "The gateway could not tell which host an HTTP request to %s was for "
                         "(%s). Use https, or well-formed HTTP/1.",
                         to->label, fault);
}

static bool has_body(const struct http_head *head)
{
    return head->chunked || head->length > 0;
}

static const char *find_fault(const struct http_head *head)
{
    const char *target = buf_text(&head->target);
    const char *value;
    size_t encodings = http_head_find(head, "transfer-encoding", &value);

    if (head->major_version != 1 || head->minor_version > 1)
        return "it is not HTTP/1.0 or 1.1";
    if (encodings != head->chunked ||
        (encodings && (strcasecmp(value, "chunked") != 0 || head->minor_version == 0)))
        return "its Transfer-Encoding is not plain chunked";
    if (http_head_find(head, "content-length", &value) + encodings > 1)
        return "it gives its length twice";
    /* Some servers read it, and others take it for the tunnel's first bytes. */
    if (has_body(head) && text_equal(head->method, "CONNECT"))
        return "it is a CONNECT with a body";
    if (http_head_find(head, "host", &value) > 1)
        return "it has two Host headers";
    for (; *target; target++)
        if ((unsigned char)*target <= ' ' || *target == '#')
            return "its URL has a space or a fragment";
    for (struct http_head_header header = {0}; http_head_next(head, &header);)
        if (!egress_http_is_token(header.name, strlen(header.name)) ||
            strpbrk(header.value, "\r\n"))
            return "a header is malformed";
    return NULL;
}

/* `default_port` is 0 where the port in the text has no say in where the request goes. */
static int check_authority(const struct destination *to, const char *text, size_t length,
                           uint16_t default_port, struct error *err)
{
    struct host host;
    uint16_t port;

    if (!host_parse_authority(text, length, &host, &port))
        return http_head_refuse_malformed(to, "it names no valid host", err);
    if (!default_port)
        port = to->port;
    return destination_check_mention(to, &host, port ? port : default_port, err);
}

/* Checks each host that the request names, and finds its path. */
static int check_hosts(const struct http_head *head, const struct destination *to,
                       const char **path, struct error *err)
{
    const char *target = buf_text(&head->target);
    const char *scheme_end = strstr(target, "://");
    const char *host;

    *path = target;
    if (http_head_find(head, "host", &host) && check_authority(to, host, strlen(host), 0, err) < 0)
        return -1;
    if (text_equal(head->method, "CONNECT")) {
        if (to->inspected || to->proxy_headers)
            return http_head_refuse_malformed(to, "CONNECT would hide what follows", err);
        return check_authority(to, target, strlen(target), to->port, err);
    }
    if (target[0] == '/' || (text_equal(target, "*") && text_equal(head->method, "OPTIONS")))
        return 0;
    if (!scheme_end || target + strspn(target, LETTERS) != scheme_end ||
        !(*path = strchr(scheme_end + 3, '/')))
        return http_head_refuse_malformed(to, "its URL has no path", err);
    return check_authority(to, scheme_end + 3, (size_t)(*path - scheme_end - 3),
                           strncasecmp(target, "https:", 6) == 0 ? HTTPS_PORT : HTTP_PORT, err);
}

/*
 * A WebSocket stays with the host and path that were checked. HTTP/2 and TLS would carry further
 * requests unseen, and a client that offers them goes on without.
 */
static bool may_upgrade(const struct http_head *head, const struct destination *to)
{
    const char *protocol;

    if (http_head_find(head, "upgrade", &protocol) != 1 || !head->wants_upgrade)
        return false;
    if (strcasecmp(protocol, "websocket") == 0)
        return true;
    return !to->inspected && !strcasestr(protocol, "h2") && !strcasestr(protocol, "tls") &&
           !strcasestr(protocol, "http");
}

/* A server that expects no body may read one as the next request, unless there is to be none. */
static bool has_unexpected_body(const struct http_head *head)
{
    static const char *const bodiless[] = {"GET", "HEAD", "OPTIONS", "TRACE", "DELETE"};

    for (size_t i = 0; i < COUNT_OF(bodiless); i++)
        if (text_equal(head->method, bodiless[i]))
            return has_body(head);
    return false;
}

/* CGI and its heirs read "_" in a header's name as "-". */
static bool same_header(const char *a, const char *b)
{
    for (; *a && *b; a++, b++)
        if (strncasecmp(a, b, 1) != 0 && !(strchr("-_", *a) && strchr("-_", *b)))
            return false;
    return *a == *b;
}

static bool is_dropped(const char *name, const struct destination *to, const struct edits *edits)
{
    for (size_t i = 0; i < edits->added.count; i++)
        if (same_header(name, edits->added.items[i]->name))
            return true;
    for (size_t i = 0; to->inspected && i < COUNT_OF(overrides); i++)
        if (same_header(name, overrides[i]))
            return true;
    return (edits->drop_upgrade && same_header(name, "upgrade")) ||
           (edits->close && same_header(name, "connection")) ||
           (to->proxy_headers && same_header(name, "proxy-authorization"));
}

/* A proxy in front of the server removes each header that Connection lists. */
static bool lists_needed_header(const char *list, const struct edits *edits)
{
    static const char *const framing[] = {"host", "content-length", "transfer-encoding"};
    AUTO_FREE char *copy = mem_strdup(list);
    bool needed = false;

    for (char *rest = copy, *name; (name = strsep(&rest, ", \t"));) {
        for (size_t i = 0; i < COUNT_OF(framing); i++)
            needed |= same_header(name, framing[i]);
        for (size_t i = 0; i < edits->added.count; i++)
            needed |= same_header(name, edits->added.items[i]->name);
    }
    return needed;
}

/* What a later hop could be made to do with the request. */
static int check_hops(const struct http_head *head, const struct destination *to,
                      const struct edits *edits, struct error *err)
{
    if (to->proxy_headers && text_equal(head->method, "TRACE"))
        return egress_refuse(
            err, "TRACE %s is not allowed: the upstream proxy would echo its login.", to->label);
    for (struct http_head_header header = {0}; http_head_next(head, &header);)
        if (same_header(header.name, "connection") && lists_needed_header(header.value, edits))
            return http_head_refuse_malformed(to, "Connection lists a header that must arrive",
                                              err);
    return 0;
}

/* Any member can choose a secret's value, so the rules must hold for the path that is sent. */
static int check_injected(const struct destination *to, const struct egress_request *sent,
                          struct egress_added *added, struct error *err)
{
    struct error quotes_the_value;

    if (egress_http_check(to->policy, sent, added, &quotes_the_value) == 0)
        return 0;
    return egress_refuse(err,
                         "A request to %s is not allowed by %s.http_rules once its path has a "
                         "secret's value in place of the placeholder.",
                         to->label, to->policy->field);
}

static void write_head(const struct http_head *head, const struct destination *to,
                       const struct edits *edits, struct buf *out)
{
    char label[HOST_LABEL_SIZE];
    const char *host;

    buf_printf(out, "%s ", head->method);
    if (to->proxy_headers) /* the proxy is told the host that was checked, and no other */
        buf_printf(out, "http://%s%s", host_label(&to->host, 0, label),
                   edits->path[0] == '/' ? edits->path : "");
    else
        buf_puts(out, to->inspected ? edits->path : buf_text(&head->target));
    buf_printf(out, " HTTP/1.%u\r\n", head->minor_version);
    if (to->inspected && !http_head_find(head, "host", &host))
        buf_printf(out, "Host: %s\r\n", to->label);
    for (struct http_head_header header = {0}; http_head_next(head, &header);)
        if (!is_dropped(header.name, to, edits))
            buf_printf(out, "%s: %s\r\n", header.name, header.value);
    for (size_t i = 0; i < edits->added.count; i++)
        buf_printf(out, "%s: %s\r\n", edits->added.items[i]->name, edits->added.items[i]->value);
    buf_printf(out, "%s%s\r\n", to->proxy_headers ? to->proxy_headers : "",
               edits->close ? "Connection: close\r\n" : "");
}

int http_head_forward(struct http_head *head, const struct destination *to, struct buf *out,
                      struct error *err)
{
    const char *fault = find_fault(head);
    AUTO_BUF struct buf injected_path = {.limit = HTTP_HEAD_MAX_SIZE, .secret = true};
    struct edits edits = {.close = has_unexpected_body(head),
                          .drop_upgrade = !may_upgrade(head, to)};
    struct egress_request asked = {.host = &to->host,
                                   .port = to->port,
                                   .encrypted = to->encrypted,
                                   .method = head->method,
                                   .has_body = has_body(head),
                                   .upgrades = !edits.drop_upgrade};

    if (fault)
        return http_head_refuse_malformed(to, fault, err);
    if (check_hosts(head, to, &edits.path, err) < 0)
        return -1;
    asked.path = edits.path;
    if (to->inspected && egress_http_check(to->policy, &asked, &edits.added, err) < 0)
        return -1;
    if (destination_has_credentials(to)) {
        if (credential_inject_request(head, to, edits.path, &injected_path, err) < 0)
            return -1;
        asked.path = edits.path = buf_text(&injected_path);
        if (check_injected(to, &asked, &edits.added, err) < 0)
            return -1;
    }
    if (check_hops(head, to, &edits, err) < 0)
        return -1;
    if (to->inspected)
        history_note_request(to->history, &asked);
    head->wants_upgrade = !edits.drop_upgrade;
    write_head(head, to, &edits, out);
    return 0;
}
