/* HTTP that is passed on: through the gateway, to and from a preview, and by a reverse proxy. */
#include <strings.h>

#include "alcove/egress/egress_fields.h"
#include "alcove/egress/egress_http.h"
#include "alcove/http/handler/origin.h"
#include "alcove/service/interactive/preview.h"
#include "exchange.h"
#include "fuzz.h"
#include "gateway/inspect/protocol_filter.h"
#include "http/handler/exchange.h"
#include "http/preview/proxy_head.h"

#define SECRET "a-bound-value"
#define PLACEHOLDER CREDENTIAL_PREFIX "00000000000000000000000000000000"

static struct destination destination_for(uint8_t choice)
{
    static const char *const names[] = {"plain.test", "ruled.test", "bound.test", "account.test"};
    static struct credentials credentials;
    static struct egress *policy;
    const char *name = names[choice % 4];
    struct destination to;
    struct error err;
    struct host host;

    if (!policy) {
        AUTO_JSON json_t *network = fuzz_json(
            "{'default': 'deny', 'allow': ['*.test'], 'http_rules': ["
            " {'host': 'ruled.test', 'action': 'deny', 'path': '/admin/*'},"
            " {'host': 'ruled.test', 'action': 'allow', 'methods': ['GET', 'POST', 'HEAD'],"
            "  'headers': [{'name': 'X-Added', 'value': 'ours'}]}]}");
        AUTO_JSON json_t *list =
            fuzz_json("[{'name': 'A', 'placeholder': '" PLACEHOLDER "', 'value': '" SECRET "',"
                      "  'hosts': ['bound.test']},"
                      " {'name': 'B', 'placeholder': '" PLACEHOLDER "', 'value': '" SECRET "',"
                      "  'hosts': ['account.test'], 'scheme': 'basic', 'username': 'me'}]");

        policy = egress_fields_read(network, "network", &err);
        REQUIRE(policy && credential_read_all(list, &credentials, &err) == 0);
    }
    REQUIRE(host_parse(name, strlen(name), &host));
    destination_init(&to, policy, &host, choice & 4 ? 443 : 80);
    destination_bind(&to, &credentials);
    to.encrypted = to.inspected && choice & 4;
    to.proxy_headers = (choice & 12) == 8 ? "" : NULL;
    return to;
}

/* NULL at the end, and where the line is not whole. */
static char *take_line(struct input *sent)
{
    struct input line;

    if (!sent->bytes || !memchr(sent->bytes, '\n', sent->length))
        return NULL;
    line = fuzz_until(sent, '\n');
    REQUIRE(line.length && memchr(line.bytes, '\r', line.length) == line.bytes + line.length - 1);
    REQUIRE(!memchr(line.bytes, '\0', line.length));
    return mem_strndup(line.bytes, line.length - 1);
}

/* By their names in lower case. Those that frame or route a request come at most once. */
static json_t *take_headers(struct input *sent)
{
    json_t *headers = json_object();

    for (;;) {
        AUTO_FREE char *name = take_line(sent);
        char *value = name;

        REQUIRE(name);
        if (!*name)
            return headers;
        strsep(&value, ":");
        REQUIRE(value && egress_http_is_token(name, strlen(name)));
        for (char *at = name; *at; at++)
            *at = (char)(*at >= 'A' && *at <= 'Z' ? *at | 0x20 : *at);
        if (text_equal(name, "host") || text_equal(name, "content-length") ||
            text_equal(name, "transfer-encoding"))
            REQUIRE(!json_object_get(headers, name));
        doc_set_text(headers, name, value + strspn(value, " \t"));
    }
}

static void take_body(struct input *sent, const json_t *headers, struct buf *body)
{
    const char *length = doc_text(headers, "content-length");
    const char *coding = doc_text(headers, "transfer-encoding");
    struct input piece = fuzz_piece(sent, length ? strtoull(length, NULL, 10) : 0);

    REQUIRE(!length || (!coding && *length && !length[strspn(length, "0123456789")]));
    REQUIRE(!coding || strcasecmp(coding, "chunked") == 0);
    buf_append(body, piece.bytes, piece.length);
    while (coding && sent->length) {
        AUTO_FREE char *size = take_line(sent), *end = NULL;

        REQUIRE(size && *size && !size[strspn(size, "0123456789abcdef")]);
        piece = fuzz_piece(sent, strtoull(size, NULL, 16));
        buf_append(body, piece.bytes, piece.length);
        REQUIRE((end = take_line(sent)) && !*end);
        coding = piece.length ? coding : NULL;
    }
}

/* Reads a request as a strict server would. False if other bytes than HTTP may follow. */
static bool take_request(struct input *sent, const struct destination *to)
{
    AUTO_FREE char *method = take_line(sent);
    AUTO_JSON json_t *headers = take_headers(sent);
    AUTO_BUF struct buf body = FUZZ_BUF;
    const char *named = doc_text(headers, "host");
    char *version = method, *target;
    struct host host;
    uint16_t port;

    strsep(&version, " ");
    target = strsep(&version, " ");
    REQUIRE(text_equal(version, "HTTP/1.1") || text_equal(version, "HTTP/1.0"));
    REQUIRE(named && host_parse_authority(named, strlen(named), &host, &port));
    REQUIRE(text_equal(host.text, to->host.text));
    if (text_equal(host.text, "ruled.test")) {
        REQUIRE(strstr("GET POST HEAD", method) && strncasecmp(target, "/admin/", 7) != 0);
        REQUIRE(text_equal(doc_text(headers, "x-added"), "ours"));
    }
    take_body(sent, headers, &body);
    return !doc_get(headers, "upgrade");
}

/* False once the connection is refused. */
static bool pass(struct protocol_filter *filter, struct buf *sent)
{
    struct error err;
    int status;

    while ((status = protocol_filter_pass(filter, sent, &err)) > 0)
        continue;
    if (status < 0)
        fuzz_require_sound(&err);
    return status == 0;
}

static void answer(struct protocol_filter *filter, struct input bytes, size_t most,
                   struct buf *shown)
{
    while (bytes.length) {
        struct input piece = fuzz_piece(&bytes, most);

        if (protocol_filter_edits(filter))
            protocol_filter_edit(filter, piece.bytes, piece.length, false, shown);
        else
            protocol_filter_download(filter, piece.bytes, piece.length);
    }
}

/* A destination, a size of piece, the client's bytes, and after each 0xff one answer. */
static void check_gateway(struct input input)
{
    struct destination to = destination_for(fuzz_byte(&input));
    size_t most = (size_t)fuzz_byte(&input) + 1;
    struct input client = fuzz_until(&input, '\xff');
    bool knows = memmem(client.bytes, client.length, "bound", strlen("bound"));
    AUTO_BUF struct buf sent = BUF_INIT(PROTOCOL_FILTER_MAX_OUTPUT), shown = FUZZ_BUF;
    struct protocol_filter *filter = protocol_filter_new(&to);

    while (pass(filter, &sent) &&
           (protocol_filter_is_waiting(filter) ? input.length : client.length)) {
        struct input piece;

        if (protocol_filter_is_waiting(filter)) {
            answer(filter, fuzz_until(&input, '\xff'), most, &shown);
            continue;
        }
        piece = fuzz_piece(&client, most);
        protocol_filter_add(filter, piece.bytes, piece.length);
    }
    protocol_filter_free(filter);
    if (!to.encrypted && !knows)
        REQUIRE(!memmem(buf_text(&sent), sent.length, SECRET, strlen(SECRET)));
    for (struct input rest = {sent.data, sent.length};
         to.inspected && rest.length && take_request(&rest, &to);)
        continue;
}

/* However a host's answer is cut into chunks and pieces, it does not show the bound value. */
static void check_echo(struct input input)
{
    static const char request[] = "GET / HTTP/1.1\r\n\r\n";
    struct destination to = destination_for(6);
    size_t most = (size_t)fuzz_byte(&input) + 1, chunk = fuzz_byte(&input);
    AUTO_BUF struct buf sent = FUZZ_BUF, response = FUZZ_BUF, shown = FUZZ_BUF, body = FUZZ_BUF;
    struct protocol_filter *filter = protocol_filter_new(&to);
    AUTO_JSON json_t *headers = NULL;
    struct input rest = input;

    buf_printf(&response, "HTTP/1.1 200 OK\r\nX-Echo: " SECRET "\r\n");
    if (chunk)
        buf_puts(&response, "Transfer-Encoding: chunked\r\n\r\n");
    else
        buf_printf(&response, "Content-Length: %zu\r\n\r\n", input.length);
    for (struct input piece = {.length = 1}; piece.length;) {
        piece = fuzz_piece(&rest, chunk ? chunk : SIZE_MAX);
        if (chunk)
            buf_printf(&response, "%zx\r\n", piece.length);
        buf_append(&response, piece.bytes, piece.length);
        buf_puts(&response, chunk ? "\r\n" : "");
    }
    protocol_filter_add(filter, request, strlen(request));
    REQUIRE(pass(filter, &sent));
    answer(filter, (struct input){response.data, response.length}, most, &shown);
    protocol_filter_free(filter);
    rest = (struct input){shown.data, shown.length};
    free(take_line(&rest));
    take_body(&rest, headers = take_headers(&rest), &body);
    REQUIRE(!rest.length && body.length == input.length && *doc_text(headers, "x-echo") == '*');
    REQUIRE(!memmem(buf_text(&body), body.length, SECRET, strlen(SECRET)));
}

static void preview(struct request *request, void *data)
{
    AUTO_BUF struct buf head = BUF_INIT(PROXY_HEAD_MAX);
    AUTO_JSON json_t *headers = NULL;
    struct proxy_origins origins;
    const json_t *value;
    struct input rest;
    struct error err;
    const char *name;

    (void)data;
    if (origin_check(request, &err) < 0)
        fuzz_require_refusal(&err);
    proxy_head_find_origins(request, 8000, &origins);
    REQUIRE(proxy_head_write_request(request, &origins, false, &head, &err) == 0);
    proxy_head_release_origins(&origins);
    rest = (struct input){head.data, head.length};
    free(take_line(&rest));
    headers = take_headers(&rest);
    REQUIRE(!rest.length && text_equal(doc_text(headers, "host"), "localhost:8000"));
    json_object_foreach (headers, name, value)
        REQUIRE(!text_starts(name, "alcove-") && !text_starts(name, "proxy-"));
}

/* A server in a sandbox gets one request, and none of the daemon's own headers. */
static void check_preview_request(struct input input)
{
    AUTO_FREE char *headers = fuzz_text(input);

    exchange_with(headers, preview, NULL);
}

/* The linker puts this in place of the one that asks the database. */
__typeof__(preview_find_conversation) __wrap_preview_find_conversation;

int64_t __wrap_preview_find_conversation(struct service *service, const struct preview_name *name,
                                         struct error *err)
{
    (void)service;
    (void)err;
    return name->port % 2;
}

/* Lines are names and values in turn. No answer sets a cookie for other previews. */
static void check_preview_answer(struct input input)
{
    const struct proxy_origins origins = {"https://a.previews.test", "http://localhost:8000", 8000};
    AUTO_JSON json_t *options = fuzz_json("{'previews': {'domain': 'previews.test'}}");
    const struct browser_policy policy = {.service = &(struct service){.options = options}};
    AUTO_BUF struct buf given = FUZZ_BUF, out = FUZZ_BUF;
    struct error err;

    for (size_t i = 0; input.length || i % 2; i++) {
        AUTO_FREE char *text = fuzz_text(fuzz_until(&input, '\n'));

        buf_append(&given, text, strlen(text) + 1);
    }
    if (proxy_head_filter_response(&(struct http_head){.status = 302, .headers = given}, &origins,
                                   &policy, &out, &err) < 0)
        return;
    for (const char *name = out.data, *value; name < out.data + out.length;
         name = strchr(value, '\0') + 1) {
        value = strchr(name, '\0') + 1;
        REQUIRE(egress_http_is_token(name, strlen(name)) && *value && !strpbrk(value, "\r\n\t"));
        REQUIRE(strcasecmp(name, "Content-Length") != 0 && strcasecmp(name, "Alt-Svc") != 0);
        for (const char *at = value; !strcasecmp(name, "Set-Cookie") && (at = strchr(at, ';'));) {
            at += 1 + strspn(at + 1, " ");
            REQUIRE(strncasecmp(at, "domain", 6) != 0 || at[6 + strspn(at + 6, " ")] != '=');
        }
    }
}

static void find_client(struct request *request, void *address)
{
    *(struct address *)address = client_addr_of(request);
}

/* What a client claims, before the proxies that are trusted have added to it, changes nothing. */
static void check_forwarded(struct input input)
{
    AUTO_FREE char *claim = fuzz_text(fuzz_until(&input, '\n')), *alone = NULL, *relayed = NULL;
    struct address address = {0};

    claim[strcspn(claim, "\r")] = '\0';
    alone = mem_printf("X-Forwarded-For:%s\r\n", claim);
    relayed = mem_printf("%sX-Forwarded-For: 198.51.100.1:80, 192.0.2.1\r\n", alone);
    exchange_with(alone, find_client, &address);
    exchange_with(relayed, find_client, &address);
    REQUIRE(address_is_v4(&address) && address_to_v4(&address) == 0xc6336401);
}

const struct fuzz_part fuzz_parts[] = {{'g', check_gateway},         {'e', check_echo},
                                       {'q', check_preview_request}, {'a', check_preview_answer},
                                       {'f', check_forwarded},       {0}};
