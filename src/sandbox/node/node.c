#include "sandbox/node/node.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_fields.h"
#include "alcove/net/url.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define BODY_MAX (8U << 20)
#define PROBE_EVERY_MS 1000
#define LONGEST_POLL_MS 60000
#define QUOTED_MAX 400

struct transfer {
    struct node *node;
    const struct node_request *request;
    struct node_reply *reply;
    CURL *curl;
    struct curl_slist *headers;
    curl_mime *form;
    bool satisfied;
};

struct node *node_new(struct remote *remote, const char *id, const json_t *connection)
{
    struct node *node = NEW(struct node);

    node->remote = remote;
    TEXT_COPY(node->id, id);
    node->connection = field_show(remote_connection_fields, connection, FIELD_VIEW_INTERNAL);
    node->timeout_ms = doc_duration_ms(node->connection, "timeout_s");
    node->lock = (struct lock)LOCK_INIT(LOCK_NODE);
    return node;
}

void node_free(struct node *node)
{
    if (!node)
        return;
    while (node->idle_count)
        curl_multi_cleanup(node->idle[--node->idle_count]);
    json_decref(node->connection);
    free(node);
}

const char *node_url(const struct node *node)
{
    return doc_text(node->connection, "url");
}

void node_reply_release(struct node_reply *reply)
{
    buf_release(&reply->body);
}

/* A client keeps its connections open between requests. */
static CURLM *take_client(struct node *node)
{
    LOCK(&node->lock);

    return node->idle_count ? node->idle[--node->idle_count] : curl_multi_init();
}

static void return_client(struct node *node, CURLM *client)
{
    LOCK(&node->lock);

    if (node->idle_count < NODE_IDLE_CLIENTS)
        node->idle[node->idle_count++] = client;
    else
        curl_multi_cleanup(client);
}

static size_t take_bytes(const char *bytes, size_t unit, size_t count, void *data)
{
    struct transfer *transfer = data;
    const struct node_request *request = transfer->request;
    size_t length = unit * count;

    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
    if (!request->take || transfer->reply->status != 200)
        return buf_append(&transfer->reply->body, bytes, length) < 0 ? 0 : length;
    transfer->satisfied = !request->take(request->data, bytes, length);
    return transfer->satisfied ? 0 : length;
}

/* So that a cut link shows in that time, however long the answer may take. */
static int limit_silence(void *data, curl_socket_t socket, curlsocktype purpose)
{
    const struct transfer *transfer = data;
    unsigned timeout_ms = (unsigned)transfer->node->timeout_ms;

    (void)purpose;
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
    return CURL_SOCKOPT_OK;
}

static const char *choose_proxy(const json_t *gateway, const char *link)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    const char *proxy = doc_text(gateway, "proxy");
    struct egress_entries direct = {0};

    if (!proxy || !url_parse(link, url) || host_is_localhost(url->host.text) ||
        (egress_fields_read_entries(doc_get(gateway, "proxy_bypass"), &direct,
                                    &(struct error){0}) == 0 &&
         egress_entry_any_matches(&direct, &url->host, url->port)))
        proxy = "";
    egress_entry_release_all(&direct);
    return proxy;
}

static void set_body(struct transfer *transfer)
{
    const struct node_request *request = transfer->request;
    curl_mimepart *part;

    if (request->file_name) {
        transfer->form = curl_mime_init(transfer->curl);
        part = curl_mime_addpart(transfer->form);
        curl_mime_name(part, "file");
        curl_mime_filename(part, request->file_name);
        curl_mime_data(part, request->body, request->length);
        curl_easy_setopt(transfer->curl, CURLOPT_MIMEPOST, transfer->form);
    } else if (request->body) {
        curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->length);
        curl_easy_setopt(transfer->curl, CURLOPT_POSTFIELDS, request->body);
    }
}

static void set_options(struct transfer *transfer)
{
    const struct node_request *request = transfer->request;
    const struct remote_options *options = &transfer->node->remote->options;
    struct curl_blob trusted = {(void *)options->trusted_pem, strlen(options->trusted_pem),
                                CURL_BLOB_NOCOPY};
    long timeout_ms = (long)transfer->node->timeout_ms, probe_s = timeout_ms / 3000 + 1;
    CURL *curl = transfer->curl;

    transfer->headers = curl_slist_append(NULL, "Expect:");
    for (const char *const *header = request->headers; *header; header++)
        transfer->headers = curl_slist_append(transfer->headers, *header);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_PROXY, choose_proxy(options->gateway, request->url));
    curl_easy_setopt(curl, CURLOPT_NOPROXY, ""); /* the environment has no say */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* or it would wait for a slow lookup */
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "Alcove");
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &trusted);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL); /* or it would trust its own folder too */
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, timeout_ms);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, probe_s);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, probe_s);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, limit_silence);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    set_body(transfer);
}

static CURLcode perform(CURLM *client, const struct transfer *transfer)
{
    const int *cancel = transfer->request->cancel;
    struct curl_waitfd ends[] = {{transfer->node->remote->ending, CURL_WAIT_POLLIN, 0},
                                 {cancel ? *cancel : -1, CURL_WAIT_POLLIN, 0}};
    int going, waiting;

    while (curl_multi_perform(client, &going) == CURLM_OK) {
        const CURLMsg *end = curl_multi_info_read(client, &waiting);

        if (end)
            return end->data.result;
        if (curl_multi_poll(client, ends, cancel ? 2 : 1, LONGEST_POLL_MS, NULL) != CURLM_OK ||
            ends[0].revents || ends[1].revents)
            break;
    }
    return CURLE_ABORTED_BY_CALLBACK;
}

int node_exchange(struct node *node, const struct node_request *request, struct node_reply *reply,
                  struct error *err)
{
    struct transfer transfer = {node, request, reply, curl_easy_init(), NULL, NULL, false};
    CURLM *client = take_client(node);
    CURLcode result = CURLE_FAILED_INIT;
    struct curl_header *next;

    node_reply_release(reply);
    *reply = (struct node_reply){.body = {.limit = BODY_MAX, .secret = true}};
    if (client && transfer.curl) {
        set_options(&transfer);
        if (curl_multi_add_handle(client, transfer.curl) == CURLM_OK)
            result = perform(client, &transfer);
        curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &reply->status);
        if (curl_easy_header(transfer.curl, "X-Next-Token", 0, CURLH_HEADER, -1, &next) ==
            CURLHE_OK)
            TEXT_COPY(reply->next_token, next->value);
        curl_multi_remove_handle(client, transfer.curl);
    }
    curl_easy_cleanup(transfer.curl);
    curl_mime_free(transfer.form);
    curl_slist_free_all(transfer.headers);
    if (client)
        return_client(node, client);
    if (result == CURLE_OK || transfer.satisfied)
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, NODE_UNAVAILABLE,
                     "the service that runs this configuration's sandboxes did not answer (%s); "
                     "try again, or ask a system administrator to test the configuration",
                     reply->body.overflow ? "its reply is too long" : curl_easy_strerror(result));
}

/* Gives 1 to the one call that may try a service which is down. */
static int admit(struct node *node, struct error *err)
{
    LOCK(&node->lock);

    if (!node->down)
        return 0;
    if (node->probing || clock_mono_ms() < node->probe_at) {
        *err = node->outage;
        return -1;
    }
    node->probing = true;
    return 1;
}

int node_ask(struct node *node, const struct node_request *request, struct node_reply *reply,
             struct error *err)
{
    int probes = request->even_if_down ? 0 : admit(node, err), result;

    if (probes < 0)
        return -1;
    result = node_exchange(node, request, reply, err);
    if (result == 0)
        node->rejected = reply->status == 401;

    LOCK(&node->lock);

    node->probing &= !probes;
    node->down = result < 0;
    if (node->down) {
        node->outage = *err;
        node->probe_at = clock_mono_ms() + PROBE_EVERY_MS;
    }
    return result;
}

int node_explain(const struct node *node, const char *doing, const struct node_reply *reply,
                 struct error *err)
{
    AUTO_JSON json_t *answer = doc_parse(buf_text(&reply->body), reply->body.length, err);
    const char *message = doc_text(answer, "message"), *key = doc_text(node->connection, "key");
    bool passing = reply->status == 429 || reply->status >= 500;

    if (reply->status == 401 || (message && key && *key && strstr(message, key)))
        message = "it does not accept the configuration's key";
    return error_set(err, passing ? ERROR_UNAVAILABLE : ERROR_UPSTREAM,
                     passing ? NODE_UNAVAILABLE : NODE_REFUSED,
                     "the service that runs this configuration's sandboxes could not %s (status "
                     "%ld): %.*s",
                     doing, reply->status, QUOTED_MAX, message ? message : "it gave no reason");
}
