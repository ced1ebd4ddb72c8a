#include "http/preview/browser_call.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_browser.h"
#include "alcove/http/handler/websocket.h"
#include "alcove/service/interactive/preview.h"

static bool is_below_domain(const struct service *service, const char *authority)
{
    struct host host;
    uint16_t port;

    return authority && host_parse_authority(authority, strlen(authority), &host, &port) &&
           host_is_below(host.text, doc_text(service->options, "previews.domain"));
}

/*
 * The host and port of the page that sent it, or NULL. A page can hide these, but not forge them.
 */
static char *find_sender(const struct request *request)
{
    static const char *const names[] = {"Origin", "Referer"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *url = request_header(request, names[i]);
        const char *start = url ? strstr(url, "://") : NULL;

        if (start)
            return mem_strndup(start + 3, strcspn(start + 3, "/"));
    }
    return NULL;
}

/* Whether a browser says that it is a call of another origin's script. */
static bool is_foreign_call(const struct request *request)
{
    const char *site = request_header(request, "Sec-Fetch-Site");

    if (text_equal(site, "same-origin") || text_equal(site, "none"))
        return false;
    if (websocket_is_wanted(request))
        return request_header(request, "Origin") != NULL;
    for (const char *const *kind = FIELD_CHOICES("empty", "json", "text"); *kind; kind++)
        if (text_equal(request_header(request, "Sec-Fetch-Dest"), *kind))
            return true;
    return false;
}

static int check_preview(struct service *service, const struct preview_name *sender,
                         const char *target, struct error *err)
{
    int64_t from = preview_find_conversation(service, sender, err), to = 0;
    AUTO(egress_free) struct egress *policy = NULL;
    struct preview_name name;

    if (from < 0 || (preview_address_parse(service, target, &name) &&
                     (to = preview_find_conversation(service, &name, err)) < 0))
        return -1;
    if (from && from == to)
        return 0;
    if (!(policy = preview_load_policy(service, from, err)))
        return -1;
    if (egress_browser_is_open(policy))
        return 0;
    return egress_refuse(err, "A preview's page may reach only its own conversation's previews, "
                              "unless network.default is \"allow_public\".");
}

int browser_call_check(const struct request *request, struct error *err)
{
    AUTO_FREE char *target = request_copy_header(request, "Host"), *sender = NULL;
    struct preview_name name;

    if (!is_below_domain(request->service, target))
        return 0;
    sender = find_sender(request);
    if (!sender && is_foreign_call(request))
        return egress_refuse(err, "A script's call to a preview must tell its origin. Use the mode "
                                  "\"cors\", and give a sandboxed frame allow-same-origin.");
    if (!sender || text_equal(sender, target) ||
        !preview_address_parse(request->service, sender, &name))
        return 0;
    return check_preview(request->service, &name, target, err);
}
