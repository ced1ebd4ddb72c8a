#include "alcove/gateway/fetch/fetch.h"

#include <inttypes.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "alcove/egress/egress_http.h"
#include "alcove/gateway/inspect/ca.h"
#include "alcove/net/url.h"
#include "gateway/proxy/gateway_state.h"

#define MAX_REDIRECTS 10
#define TICK_MS 50
#define RENEW_MS 250
#define CONNECT_MS 20000L

/* One request: the first, or one that a redirect asked for. */
struct hop {
    struct gateway *gateway;
    const struct fetch_params *params;
    int64_t deadline_ms;
    int64_t next_check_ms, next_renewal_ms;
    struct url url;
    struct destination to;
    struct destination second; /* the same place under the second policy; or zeros */
    const struct upstream_proxy *proxy;
    char address[ADDRESS_TEXT_SIZE];
    struct address peer; /* what is connected to, or what the proxy is asked for */
    bool has_peer;

    struct lock mutex; /* guards the next two, which the gateway's thread sets */
    struct resolver_lookup *lookup;
    struct resolver_answer answer;
    pthread_cond_t answered;

    CURL *curl;
    struct curl_slist *pins;
    struct curl_slist *headers;
    struct curl_slist *proxy_headers;
    uint64_t size;
    bool failed; /* a callback has filled `err` */
    struct error *err;
};

static void release_hop(struct hop *hop)
{
    curl_easy_cleanup(hop->curl);
    curl_slist_free_all(hop->pins);
    curl_slist_free_all(hop->headers);
    curl_slist_free_all(hop->proxy_headers);
    url_release(&hop->url);
}

/* Whether one policy allows a GET or a POST of the URL, and which headers it adds. */
static int check_request(const struct egress *policy, const struct url *url, bool is_post,
                         struct egress_added *added, struct error *err)
{
    AUTO_FREE char *path = url_part(url, CURLUPART_PATH, 0);
    struct egress_request request = {.host = &url->host,
                                     .port = url->port,
                                     .encrypted = url->encrypted,
                                     .method = is_post ? "POST" : "GET",
                                     .path = path ? path : "/",
                                     .has_body = is_post};

    if (egress_check_host(policy, &url->host, url->port, err) < 0)
        return -1;
    return egress_http_check(policy, &request, added, err);
}

static int check_peer(const struct hop *hop, struct error *err)
{
    if (upstream_check(hop->gateway->upstream, &hop->to, &hop->peer, err) < 0)
        return -1;
    return hop->second.policy
               ? upstream_check(hop->gateway->upstream, &hop->second, &hop->peer, err)
               : 0;
}

static int renew_policies(struct hop *hop, struct error *err)
{
    const struct fetch_params *params = hop->params;

    hop->next_renewal_ms = clock_mono_ms() + RENEW_MS;
    if (params->renew && params->renew(params->data, err) < 0)
        return -1;
    destination_init(&hop->to, params->policy, &hop->url.host, hop->url.port);
    hop->second.policy = NULL;
    if (params->second_policy)
        destination_init(&hop->second, params->second_policy, &hop->url.host, hop->url.port);
    return 0;
}

static int check_still_allowed(struct hop *hop, struct error *err)
{
    bool is_post = hop->params->json != NULL;
    struct egress_added unused;

    if (renew_policies(hop, err) < 0 ||
        check_request(hop->to.policy, &hop->url, is_post, &unused, err) < 0 ||
        (hop->second.policy &&
         check_request(hop->second.policy, &hop->url, is_post, &unused, err) < 0))
        return -1;
    return hop->has_peer ? check_peer(hop, err) : 0;
}

static int check_still_wanted(struct hop *hop, struct error *err)
{
    int64_t now_ms = clock_mono_ms();

    if (hop->params->check && now_ms >= hop->next_check_ms) {
        hop->next_check_ms = now_ms + TICK_MS;
        if (hop->params->check(hop->params->data, err) < 0)
            return -1;
    }
    if (hop->params->renew && now_ms >= hop->next_renewal_ms && check_still_allowed(hop, err) < 0)
        return -1;
    if (now_ms >= hop->deadline_ms)
        return destination_fail(err, "The %s %s took longer than %g s.",
                                hop->params->json ? "request to" : "download from", hop->to.label,
                                (double)hop->params->timeout_ms / 1000);
    return 0;
}

static void on_answer(void *data, const struct resolver_answer *answer)
{
    struct hop *hop = data;
    LOCK(&hop->mutex);

    hop->lookup = NULL;
    hop->answer = *answer;
    pthread_cond_signal(&hop->answered);
}

static void start_lookup(void *data)
{
    struct hop *hop = data;
    struct resolver_question question = {hop, &hop->url.host,
                                         destination_is_listed_by_name(&hop->to)};

    hop->lookup = resolver_start(hop->gateway->resolver, &question, on_answer, hop);
}

static void cancel_lookup(void *data)
{
    struct hop *hop = data;

    if (hop->lookup)
        resolver_cancel(hop->gateway->resolver, hop->lookup);
    resolver_disown(hop->gateway->resolver, hop);
}

static bool await_answer(struct hop *hop)
{
    LOCK(&hop->mutex);

    if (hop->lookup)
        lock_wait(&hop->answered, &hop->mutex, clock_mono_ms() + TICK_MS);
    return !hop->lookup;
}

/* Leaves only addresses that the policy allows. */
static int resolve(struct hop *hop, struct error *err)
{
    reactor_call(hop->gateway->reactor, start_lookup, hop);
    while (!await_answer(hop)) {
        if (check_still_wanted(hop, err) < 0) {
            reactor_call(hop->gateway->reactor, cancel_lookup, hop);
            return -1;
        }
    }
    if (!hop->answer.count)
        return destination_fail(err, "The address of %s is unknown: %s.", hop->to.host.text,
                                hop->answer.failure);
    if (hop->second.policy &&
        upstream_filter(hop->gateway->upstream, &hop->second, &hop->answer, err) < 0)
        return -1;
    return upstream_filter(hop->gateway->upstream, &hop->to, &hop->answer, err);
}

/* libcurl is given the addresses that were checked, and looks up nothing itself. */
static void pin_addresses(struct hop *hop)
{
    AUTO_BUF struct buf pin = BUF_INIT(4096);
    char label[HOST_LABEL_SIZE];

    buf_printf(&pin, "%s:", hop->proxy ? ":" : hop->to.label);
    for (size_t i = 0; i < (hop->proxy ? 1 : hop->answer.count); i++) {
        struct host address = host_from_address(&hop->answer.addresses[i]);

        buf_printf(&pin, "%s%s", i ? "," : "",
                   host_label(&address, hop->proxy ? hop->to.port : 0, label));
    }
    hop->pins = curl_slist_append(NULL, buf_text(&pin));
    curl_easy_setopt(hop->curl, hop->proxy ? CURLOPT_CONNECT_TO : CURLOPT_RESOLVE, hop->pins);
}

/* The last word is on the address that is really connected to. */
static curl_socket_t open_socket(void *data, curlsocktype purpose, struct curl_sockaddr *peer)
{
    struct hop *hop = data;
    uint16_t port;

    (void)purpose;
    if (!hop->proxy) {
        if (!address_from_socket(&peer->addr, &hop->peer, &port) || port != hop->to.port ||
            check_peer(hop, hop->err) < 0)
            return CURL_SOCKET_BAD;
        hop->has_peer = true;
        address_format(&hop->peer, hop->address);
    }
    return socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol);
}

static long status_of(const struct hop *hop)
{
    long status = 0;

    curl_easy_getinfo(hop->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* The body of a redirect or an error ends the transfer unread. */
static size_t write_body(const char *bytes, size_t unit, size_t count, void *data)
{
    struct hop *hop = data;
    size_t length = unit * count;
    curl_off_t declared = -1;

    if (status_of(hop) / 100 != 2 && !hop->params->json)
        return 0;
    curl_easy_getinfo(hop->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &declared);
    hop->size += length;
    if (hop->size > hop->params->max_bytes ||
        (declared > 0 && (uint64_t)declared > hop->params->max_bytes)) {
        error_fill(hop->err, ERROR_TOO_LARGE, "too_large",
                   "The file at %s is larger than the limit of %" PRIu64 " bytes.",
                   hop->to.host.text, hop->params->max_bytes);
        hop->failed = true;
    } else {
        hop->failed = fs_write_all(hop->params->fd, bytes, length, hop->err) < 0;
    }
    return hop->failed ? 0 : length;
}

static void set_proxy(struct hop *hop, bool tunnelled)
{
    const struct upstream_proxy *proxy = hop->proxy;
    AUTO_FREE char *line = mem_strndup(proxy->headers, strcspn(proxy->headers, "\r"));
    char label[HOST_LABEL_SIZE];

    if (*line)
        hop->proxy_headers = curl_slist_append(NULL, line);
    curl_easy_setopt(hop->curl, CURLOPT_PROXY, host_label(&proxy->host, proxy->port, label));
    curl_easy_setopt(hop->curl, CURLOPT_PROXYHEADER, hop->proxy_headers);
    curl_easy_setopt(hop->curl, CURLOPT_HTTPPROXYTUNNEL, (long)tunnelled);
    curl_easy_setopt(hop->curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
}

static void set_post(struct hop *hop)
{
    const char *bearer = hop->params->bearer;

    hop->headers = curl_slist_append(hop->headers, "Content-Type: application/json");
    hop->headers = curl_slist_append(hop->headers, "Expect:");
    curl_easy_setopt(hop->curl, CURLOPT_POSTFIELDS, hop->params->json);
    if (bearer && *bearer) {
        curl_easy_setopt(hop->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(hop->curl, CURLOPT_XOAUTH2_BEARER, bearer);
    }
}

static void set_options(struct hop *hop)
{
    const char *roots = ca_roots(hop->gateway->ca);
    struct curl_blob trusted = {(void *)roots, strlen(roots), CURL_BLOB_NOCOPY};
    CURL *curl = hop->curl;

    curl_easy_setopt(curl, CURLOPT_CURLU, hop->url.handle);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* the environment has no say */
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_MS);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "Alcove");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, hop->headers);
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &trusted);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL); /* or it would trust its own folder too */
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, hop);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, write_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, hop);
}

static bool has_header(const struct hop *hop, const char *name)
{
    for (const struct curl_slist *at = hop->headers; at; at = at->next)
        if (strncasecmp(at->data, name, strlen(name)) == 0 && at->data[strlen(name)] == ':')
            return true;
    return false;
}

static int apply_policy(struct hop *hop, const struct egress *policy, struct error *err)
{
    struct egress_added added;

    if (check_request(policy, &hop->url, hop->params->json != NULL, &added, err) < 0)
        return -1;
    for (size_t i = 0; i < added.count; i++) {
        AUTO_FREE char *line = mem_printf("%s: %s", added.items[i]->name, added.items[i]->value);

        if (!has_header(hop, added.items[i]->name))
            hop->headers = curl_slist_append(hop->headers, line);
    }
    return 0;
}

static int prepare(struct hop *hop, struct error *err)
{
    const struct destination *to = &hop->to;
    bool proxy_resolves;

    hop->proxy = upstream_proxy_for(hop->gateway->upstream, &to->host, to->port);
    proxy_resolves = hop->proxy && hop->proxy->resolves && !to->host.is_address;
    if (check_still_wanted(hop, err) < 0 || apply_policy(hop, to->policy, err) < 0 ||
        (hop->second.policy && apply_policy(hop, hop->second.policy, err) < 0) ||
        (!proxy_resolves && resolve(hop, err) < 0))
        return -1;
    hop->curl = curl_easy_init();
    if (!hop->curl)
        return error_internal(err, "libcurl could not start a download");
    if (hop->params->json)
        set_post(hop);
    set_options(hop);
    if (!proxy_resolves && !to->host.is_address)
        pin_addresses(hop);
    if (hop->proxy) {
        set_proxy(hop, hop->pins != NULL);
        hop->peer = hop->answer.addresses[0];
        hop->has_peer = !proxy_resolves;
    }
    return 0;
}

/* Gives libcurl's result, or -1. */
static int transfer(struct hop *hop, struct error *err)
{
    CURLM *multi = curl_multi_init();
    const CURLMsg *ending = NULL;
    int result = -1;

    curl_multi_add_handle(multi, hop->curl);
    while (check_still_wanted(hop, err) == 0) {
        if (curl_multi_perform(multi, &(int){0}) != CURLM_OK) {
            result = CURLE_FAILED_INIT;
            break;
        }
        if ((ending = curl_multi_info_read(multi, &(int){0}))) {
            result = (int)ending->data.result;
            break;
        }
        curl_multi_poll(multi, NULL, 0, TICK_MS, NULL);
    }
    curl_multi_remove_handle(multi, hop->curl);
    curl_multi_cleanup(multi);
    return hop->failed ? -1 : result;
}

static void name_file(const struct hop *hop, struct fetch_result *result)
{
    AUTO_FREE char *path = url_part(&hop->url, CURLUPART_PATH, 0);
    struct curl_header *header = NULL;

    curl_easy_header(hop->curl, "Content-Disposition", 0, CURLH_HEADER, -1, &header);
    fetch_name_choose(header ? header->value : NULL, path, result->name);
    result->size = hop->size;
}

static int take_answer(const struct hop *hop, CURLcode outcome, struct fetch_result *result,
                       struct error *err)
{
    struct curl_header *stated = NULL;
    curl_off_t seconds = 0;

    if (outcome != CURLE_OK)
        return destination_fail(err, "The request to %s failed: %s.", hop->to.label,
                                curl_easy_strerror(outcome));
    curl_easy_header(hop->curl, "Retry-After", 0, CURLH_HEADER, -1, &stated);
    curl_easy_getinfo(hop->curl, CURLINFO_RETRY_AFTER, &seconds);
    result->retry_after_s = stated ? seconds : -1;
    result->size = hop->size;
    return 0;
}

/* Sets *next to where a redirect leads. */
static int request(struct hop *hop, struct fetch_result *result, char **next, struct error *err)
{
    struct curl_header *location = NULL;
    int outcome = prepare(hop, err) < 0 ? -1 : transfer(hop, err);
    long status = outcome < 0 ? 0 : status_of(hop);

    result->status = (int)status;
    if (outcome < 0)
        return -1;
    if (hop->params->json)
        return take_answer(hop, (CURLcode)outcome, result, err);
    curl_easy_header(hop->curl, "Location", 0, CURLH_HEADER, -1, &location);
    if (status / 100 == 3 && location) {
        if (!url_resolve(&hop->url, location->value) ||
            !(*next = url_part(&hop->url, CURLUPART_URL, 0)))
            return destination_fail(err, "%s redirected to something that is no http or https URL.",
                                    hop->to.host.text);
        return 0;
    }
    if (status >= 300)
        return destination_fail(err, "%s answered with the status %ld.", hop->to.host.text, status);
    if (outcome != CURLE_OK)
        return destination_fail(err, "The download from %s failed: %s.", hop->to.label,
                                curl_easy_strerror((CURLcode)outcome));
    name_file(hop, result);
    return 0;
}

static int request_and_log(struct hop *hop, struct fetch_result *result, char **next,
                           struct error *err)
{
    struct gateway_record record = {.owner = hop->params->owner,
                                    .host = hop->to.host.text,
                                    .port = hop->to.port,
                                    .address = hop->address,
                                    .started_ms = clock_wall_ms()};
    int status = request(hop, result, next, err);
    curl_off_t body = 0;
    long sent = 0;

    if (hop->curl) {
        curl_easy_getinfo(hop->curl, CURLINFO_REQUEST_SIZE, &sent);
        curl_easy_getinfo(hop->curl, CURLINFO_SIZE_UPLOAD_T, &body);
    }
    record.duration_ms = clock_wall_ms() - record.started_ms;
    /* Some versions of libcurl leave a long body out of the request's size. */
    record.bytes_sent = (uint64_t)(sent > body ? sent : sent + body);
    record.bytes_received = hop->size;
    record.failure = status < 0 ? err : NULL;
    gateway_log(hop->gateway, hop->params->mask, record);
    return status;
}

int fetch_download(struct gateway *gateway, const struct fetch_params *params,
                   struct fetch_result *result, struct error *err)
{
    int64_t deadline_ms = clock_mono_ms() + params->timeout_ms;
    AUTO_FREE char *next = mem_strdup(params->url);

    for (int redirects = 0; next; redirects++) {
        AUTO_FREE char *text = TAKE(next);
        __attribute__((cleanup(release_hop))) struct hop hop = {
            .gateway = gateway,
            .params = params,
            .deadline_ms = deadline_ms,
            .mutex = LOCK_INIT(LOCK_FETCH),
            .answered = PTHREAD_COND_INITIALIZER,
            .err = err,
        };

        if (redirects > MAX_REDIRECTS)
            return destination_fail(err, "The link redirects more than %d times.", MAX_REDIRECTS);
        if (!url_parse(text, &hop.url))
            return redirects ? destination_fail(err, "The link redirects to something that is no "
                                                     "http or https URL.")
                             : error_field(err, "url", "url must be a whole http or https URL");
        if (renew_policies(&hop, err) < 0)
            return -1;
        if (request_and_log(&hop, result, &next, err) < 0)
            return redirects ? error_wrap(err, "After a redirect") : -1;
    }
    return 0;
}

int fetch_check_url(struct gateway *gateway, const struct fetch_params *params, struct error *err)
{
    AUTO(url_release) struct url *url = &(struct url){0};
    struct egress_added unused;

    if (!url_parse(params->url, url))
        return error_field(err, "url", "url must be a whole http or https URL");
    if (check_request(params->policy, url, false, &unused, err) == 0 &&
        (!params->second_policy ||
         check_request(params->second_policy, url, false, &unused, err) == 0))
        return 0;
    gateway_log(gateway, params->mask,
                (struct gateway_record){.owner = params->owner,
                                        .host = url->host.text,
                                        .port = url->port,
                                        .address = "",
                                        .started_ms = clock_wall_ms(),
                                        .failure = err});
    return -1;
}
