/*
 * Every browser enforces the Content-Security-Policy. Connection-Allowlist, where it is known, also
 * covers what that cannot: navigation, WebRTC, and lookups and connections made in advance.
 *
 * The conversation's other ports are allowed by a wildcard, since their names are secrets of their
 * own. browser_call.h keeps other conversations out of it.
 */
#include "http/preview/browser_policy.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/egress/egress_browser.h"
#include "alcove/service/interactive/preview.h"

#define OWN "'self' data: blob:"
#define INLINE "'unsafe-inline' 'unsafe-eval'"
/* All that a page can do but open other windows. */
#define SANDBOX                                                                         \
    "sandbox allow-scripts allow-same-origin allow-forms allow-modals allow-downloads " \
    "allow-pointer-lock allow-orientation-lock"

/* Each is a list with a space before each item. */
struct sources {
    struct buf pages, sockets, libraries; /* for the Content-Security-Policy */
    struct buf ports;                     /* likewise, for calls alone */
    struct buf patterns;                  /* all of them, for the Connection-Allowlist */
};

static void release_sources(struct sources *sources)
{
    buf_release(&sources->pages);
    buf_release(&sources->sockets);
    buf_release(&sources->libraries);
    buf_release(&sources->ports);
    buf_release(&sources->patterns);
}

/* With any port, a source for http or ws also matches the encrypted scheme. */
static void add_source(struct buf *list, const char *scheme, const char *host, bool any_port)
{
    if (any_port)
        buf_printf(list, " %s://%s:*", scheme, host);
    else
        buf_printf(list, " %s://%s %ss://%s", scheme, host, scheme, host);
}

/* A pattern for http covers WebSockets too. */
static void add_patterns(struct buf *list, const char *host, bool any_port)
{
    const char *port = any_port ? ":*" : "";

    buf_printf(list, " \"http://%s%s\" \"https://%s%s\"", host, port, host, port);
}

static void add_previews(const struct request *request, uint16_t *port, struct sources *sources)
{
    AUTO_FREE char *own = request_copy_header(request, "Host");
    AUTO_FREE char *all = NULL;
    char label[HOST_LABEL_SIZE];
    struct host host;

    if (!host_parse_authority(own, strlen(own), &host, port))
        return;
    all = mem_printf("*%s", strchr(host_label(&host, *port, label), '.'));
    add_source(&sources->ports, "http", all, false);
    add_source(&sources->ports, "ws", all, false);
    add_patterns(&sources->patterns, all, false);
}

static void add_libraries(const json_t *hosts, struct sources *sources)
{
    DOC_EACH (host, hosts) {
        buf_printf(&sources->libraries, " https://%s", json_string_value(host));
        buf_printf(&sources->patterns, " \"https://%s\"", json_string_value(host));
    }
}

/* What the lists add to the headers, in which some of them stand several times. */
static size_t written_size(const struct sources *sources)
{
    return 6 * sources->pages.length + 3 * sources->libraries.length + sources->sockets.length +
           sources->ports.length + sources->patterns.length;
}

/* Hosts that no longer fit are left out. The margin is for one more, and for the fixed words. */
static void add_hosts(const struct egress_entries *hosts, struct sources *sources)
{
    const size_t margin = 6U << 10;

    for (size_t i = 0;
         i < hosts->count && written_size(sources) + margin < BROWSER_POLICY_MAX_HEADERS; i++) {
        AUTO_FREE char *host = egress_entry_format(&hosts->items[i]);
        bool any_port = !hosts->items[i].port;

        add_source(&sources->pages, "http", host, any_port);
        add_source(&sources->sockets, "ws", host, any_port);
        add_patterns(&sources->patterns, host, any_port);
    }
}

static json_t *write_security_policy(const struct sources *sources)
{
    const char *pages = buf_text(&sources->pages), *libraries = buf_text(&sources->libraries);

    return json_sprintf("default-src " OWN "%s; connect-src " OWN "%s%s%s; "
                        "script-src " OWN " " INLINE "%s%s; style-src " OWN " " INLINE "%s%s; "
                        "font-src " OWN "%s%s; form-action 'self'%s; " SANDBOX,
                        pages, buf_text(&sources->ports), pages, buf_text(&sources->sockets), pages,
                        libraries, pages, libraries, pages, libraries, pages);
}

static void write_headers(const struct request *request, struct browser_policy *policy)
{
    const struct buf empty = BUF_INIT(4 * (size_t)BROWSER_POLICY_MAX_HEADERS);
    __attribute__((cleanup(release_sources))) struct sources sources = {empty, empty, empty, empty,
                                                                        empty};

    add_previews(request, &policy->port, &sources);
    add_libraries(doc_get(policy->service->options, "previews.library_hosts"), &sources);
    add_hosts(&policy->hosts, &sources);
    json_object_set_new(policy->headers, "Content-Security-Policy",
                        write_security_policy(&sources));
    /* The sandbox's own redirects are checked on their way. */
    json_object_set_new(
        policy->headers, "Connection-Allowlist",
        json_sprintf("(response-origin%s); redirects=allow", buf_text(&sources.patterns)));
    /*
     * The HTTP library and a reverse proxy give error pages with no policy on the preview's origin.
     * This keeps a page from running its code in a frame that shows one.
     */
    doc_set_text(policy->headers, "Document-Isolation-Policy", "isolate-and-credentialless");
    doc_set_text(policy->headers, "X-DNS-Prefetch-Control", "off");
}

int browser_policy_load(const struct request *request, int64_t conversation,
                        struct browser_policy *policy, struct error *err)
{
    AUTO(egress_free)
    struct egress *network = preview_load_policy(request->service, conversation, err);
    const char *accepted = request_header(request, "Accept");

    if (!network)
        return -1;
    *policy = (struct browser_policy){request->service, conversation,
                                      egress_browser_is_open(network), .headers = json_object()};
    /*
     * Or a page or a worker from the browser's cache would have the policy of its day. Going back
     * to a page asks the server only if nothing was stored.
     */
    doc_set_text(policy->headers, "Cache-Control",
                 accepted && strstr(accepted, "text/html") ? "no-store" : "no-cache");
    if (policy->is_open)
        return 0;
    if (request_header(request, "Service-Worker"))
        return egress_refuse(err,
                             "A preview may have a service worker only if network.default is "
                             "\"allow_public\", since the pages that one makes have no policy.");
    policy->hosts = egress_browser_entries(network);
    write_headers(request, policy);
    return 0;
}

void browser_policy_release(struct browser_policy *policy)
{
    egress_entry_release_all(&policy->hosts);
    json_decref(policy->headers);
}
