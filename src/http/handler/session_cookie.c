#include "alcove/http/handler/session_cookie.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/handler/reply.h"
#include "alcove/service/daemon/options.h"
#include "alcove/service/tenancy/session.h"

#define CONVERSATION "/v1/workspaces/{workspace}/conversations/{conversation}"

/* What the panel needs. Its token can't share, fork, delete or publish from the conversation. */
static const char *const panel_parts[] = {"/runs",  "/attachments", "/artifacts", "/files",
                                          "/ports", "/terminal",    "/desktop"};

static bool is_secure(const struct request *request)
{
    return text_equal(options_scheme(request->service->options), "https");
}

/* With the prefix, no sibling domain, such as a preview's, can plant a cookie of that name. */
static const char *cookie_name(const struct request *request)
{
    return is_secure(request) ? "__Host-alcove_session" : "alcove_session";
}

void session_cookie_set(struct request *request, const char *secret)
{
    AUTO_FREE char *cookie = mem_printf(
        "%s=%s; Path=/; Max-Age=%d; HttpOnly; SameSite=Strict%s", cookie_name(request),
        secret ? secret : "", secret ? SESSION_LIFE_S : 0, is_secure(request) ? "; Secure" : "");

    reply_header(request, "Set-Cookie", cookie);
}

static bool is_own_origin(const struct request *request, const char *origin)
{
    const char *url = doc_text(request->service->options, "public_url");
    const char *host = request_header(request, "Host"), *authority = strstr(origin, "://");

    return (url && strcasecmp(url, origin) == 0) ||
           (host && authority && strcasecmp(authority + strlen("://"), host) == 0);
}

/* Browsers send Sec-Fetch-Site only over TLS and to loopback. `none` is the address bar. */
static bool comes_from_here(const struct request *request)
{
    const char *site = request_header(request, "Sec-Fetch-Site");
    const char *origin = request_header(request, "Origin");

    if (site)
        return text_equal(site, "same-origin") || text_equal(site, "none");
    return !origin || is_own_origin(request, origin);
}

int session_cookie_check_same_origin(const struct request *request, struct error *err)
{
    if (comes_from_here(request) && (text_equal(request->route->method, "GET") ||
                                     request_header(request, SESSION_COOKIE_HEADER)))
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "cross_site_request",
                     "a sign-in serves only Alcove's own pages, which send the header "
                     "" SESSION_COOKIE_HEADER "; other programs use a key");
}

static bool panel_may_call(const struct request *request)
{
    const struct route *route = request->route;
    const char *rest;

    if (text_equal(route->pattern, "/v1/session"))
        return true;
    if (!text_starts(route->pattern, CONVERSATION) ||
        !text_equal(request_param(request, "conversation"), request->caller.only_conversation))
        return false;
    rest = route->pattern + strlen(CONVERSATION);
    for (size_t i = 0; i < COUNT_OF(panel_parts); i++)
        if (text_starts(rest, panel_parts[i]))
            return true;
    return !*rest && text_equal(route->method, "GET");
}

static int by_token(struct request *request, const char *token, struct error *err)
{
    if (session_authenticate(request->db, token, &request->caller, err) < 0)
        return -1;
    if (*request->caller.only_conversation && panel_may_call(request))
        return 1;
    return error_set(err, ERROR_FORBIDDEN, "forbidden",
                     "this token is only for the panel of one conversation");
}

static int by_cookie(struct request *request, const char *secret, struct error *err)
{
    if (session_cookie_check_same_origin(request, err) < 0 ||
        session_authenticate(request->db, secret, &request->caller, err) < 0)
        return -1;
    if (*request->caller.only_conversation)
        return error_set(err, ERROR_FORBIDDEN, "forbidden", "a panel's token is not a cookie");
    return 1;
}

/* libmicrohttpd 1.0 gives up at the first cookie that is not by the book, whoever has set it. */
static char *find_cookie(const struct request *request)
{
    AUTO_FREE char *all = request_copy_header(request, "Cookie");
    AUTO_FREE char *start = mem_printf("%s=", cookie_name(request));

    for (char *rest = all, *cookie; (cookie = strsep(&rest, ";"));) {
        cookie += strspn(cookie, " ");
        if (text_starts(cookie, start))
            return mem_strdup(cookie + strlen(start));
    }
    return NULL;
}

int session_cookie_authenticate(struct request *request, const char *bearer, struct error *err)
{
    AUTO_FREE char *cookie = find_cookie(request);

    if (request->route->dialect)
        return 0;
    if (bearer)
        return text_starts(bearer, SESSION_PREFIX) ? by_token(request, bearer, err) : 0;
    return cookie ? by_cookie(request, cookie, err) : 0;
}
