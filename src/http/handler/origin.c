#include "alcove/http/handler/origin.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/service/daemon/options.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:[]"

static bool is_origin_of(const char *origin, const char *url)
{
    size_t length = strlen(origin);

    return url && strstr(origin, "://") && strncasecmp(url, origin, length) == 0 &&
           (!url[length] || url[length] == '/');
}

static bool needs_no_dns(const char *host)
{
    size_t length = strcspn(host, ":");

    return *host == '[' || strspn(host, "0123456789.") == length ||
           (length == strlen("localhost") && strncasecmp(host, "localhost", length) == 0);
}

static bool is_allowed(const struct request *request, const char *origin)
{
    const json_t *options = request->service->options;
    const char *host = request_header(request, "Host"), *authority = strstr(origin, "://");

    if (host && authority && needs_no_dns(host) && strcasecmp(authority + 3, host) == 0)
        return true;
    DOC_EACH (url, doc_get(options, "http.origins"))
        if (is_origin_of(origin, json_string_value(url)))
            return true;
    return is_origin_of(origin, doc_text(options, "public_url"));
}

int origin_check(const struct request *request, struct error *err)
{
    const char *origin = request_header(request, "Origin");

    if (!origin || is_allowed(request, origin))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "origin_not_allowed",
                     "pages of %.200s may not call this; an administrator can add it to "
                     "http.origins",
                     origin);
}

char *origin_of_api(const struct request *request)
{
    const char *known = doc_text(request->service->options, "public_url");
    const char *host = request_header(request, "Host");

    if (known)
        return mem_strdup(known);
    if (!host || !*host || host[strspn(host, HOST_CHARACTERS)])
        host = doc_text(request->service->options, "listen");
    return mem_printf("%s://%s", options_scheme(request->service->options), host);
}
