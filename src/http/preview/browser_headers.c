/* Browsers forgive much in a URL. One passes here only if they can read it in no other way. */
#include "http/preview/browser_headers.h"

#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/interactive/preview.h"

#define BLANKS " \t"

/* Each begins the names of headers that have the browser report or fetch elsewhere, or would spoil
 * those of the policy. */
static const char *const left_out[] = {
    "Attribution-Reporting-",
    "Connection-Allowlist",
    "Content-Security-Policy-Report-Only",
    "Document-Isolation-Policy",
    "Expect-CT",
    "NEL",
    "Public-Key-Pins",
    "Report-To",
    "Reporting-Endpoints",
    "Sec-Session-",
    "Secure-Session-",
    "Speculation-Rules",
    "X-DNS-Prefetch-Control",
};

static bool begins_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

static bool allows_authority(const struct browser_policy *policy, const char *text,
                             uint16_t usual_port)
{
    AUTO_FREE char *authority = mem_strndup(text, strcspn(text, "/?#"));
    struct preview_name name;
    struct host host;
    uint16_t port;

    if (!host_parse_authority(authority, strlen(authority), &host, &port))
        return false;
    /* Below localhost, another port would be some other program on the viewer's machine. */
    if (preview_address_parse(policy->service, authority, &name))
        return (port ? port : usual_port) == (policy->port ? policy->port : usual_port) &&
               preview_find_conversation(policy->service, &name, &(struct error){0}) ==
                   policy->conversation;
    return egress_entry_any_matches(&policy->hosts, &host, port ? port : usual_port);
}

static bool allows(const struct browser_policy *policy, const char *url)
{
    bool is_secure = text_equal(policy->service->scheme, "https");

    url += strspn(url, " ");
    for (const char *at = url; *at; at++)
        if ((unsigned char)*at < ' ')
            return false;
    if (begins_with(url, "https://"))
        return allows_authority(policy, url + strlen("https://"), HTTPS_PORT);
    if (begins_with(url, "http://"))
        return allows_authority(policy, url + strlen("http://"), HTTP_PORT);
    if (begins_with(url, "//"))
        return allows_authority(policy, url + strlen("//"), is_secure ? HTTPS_PORT : HTTP_PORT);
    /* Anything else must be relative: with no scheme, and no host after backslashes. */
    return url[strcspn(url, ":/?#")] != ':' && strspn(url, "/\\") < 2;
}

/* SECONDS, or SECONDS; url='URL', where all between the two may be missing. */
static bool allows_refresh(const struct browser_policy *policy, const char *value)
{
    AUTO_FREE char *url = NULL;
    const char *at = value + strspn(value, BLANKS "0123456789.;,");

    if (begins_with(at, "url") && at[3 + strspn(at + 3, BLANKS)] == '=')
        at = strchr(at, '=') + 1;
    at += strspn(at, BLANKS);
    if (*at != '"' && *at != '\'')
        return allows(policy, at);
    url = mem_strndup(at + 1, strcspn(at + 1, (char[]){*at, '\0'}));
    /* Browsers differ on which quote ends it. */
    return strlen(at) <= strlen(url) + 2 && allows(policy, url);
}

/* Its parameters can have URLs too, but only those of images, which the policy covers. */
static bool allows_links(const struct browser_policy *policy, const char *value)
{
    for (const char *at = value; (at = strchr(at, '<')); at++) {
        AUTO_FREE char *url = mem_strndup(at + 1, strcspn(at + 1, ">"));

        if (!strchr(at, '>') || !allows(policy, url))
            return false;
    }
    return true;
}

/* A server's own policy can only narrow the page's, but its reports could go anywhere. */
static void blank_reports(char *policies)
{
    for (char *at = policies; *at;) {
        size_t length;

        at += strspn(at, ";," BLANKS "\f\v");
        length = strcspn(at, ";,");
        if (begins_with(at, "report-"))
            memset(at, ' ', length);
        at += length;
    }
}

/* A browser joins headers of one name, so a second Refresh could change the first one's host. */
static bool is_left_out(const struct browser_policy *policy, const struct http_head *response,
                        const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(left_out); i++)
        if (begins_with(name, left_out[i]))
            return true;
    if (strcasecmp(name, "Refresh") == 0)
        return http_head_find(response, name, &(const char *){NULL}) > 1 ||
               !allows_refresh(policy, value);
    return strcasecmp(name, "Link") == 0 && !allows_links(policy, value);
}

/*
 * These wrap responses with headers of their own, which nothing has filtered. A browser that can't
 * verify a signed exchange is redirected to the URL in its body.
 */
static bool wraps_responses(const char *type)
{
    return strcasestr(type, "application/signed-exchange") ||
           strcasestr(type, "application/webbundle");
}

int browser_headers_filter(const struct browser_policy *policy, const struct http_head *response,
                           const char *name, char **value, struct error *err)
{
    if (policy->is_open)
        return 0;
    if (response->status / 100 == 3 && strcasecmp(name, "Location") == 0 && !allows(policy, *value))
        return egress_refuse(err,
                             "The server in the sandbox redirects to a host that its pages may "
                             "not reach. An administrator can add that host to network.allow.");
    if (strcasecmp(name, "Content-Type") == 0 && wraps_responses(*value))
        return egress_refuse(err, "A preview may serve a signed exchange or a web bundle only if "
                                  "network.default is \"allow_public\".");
    if (is_left_out(policy, response, name, *value))
        free(TAKE(*value));
    else if (strcasecmp(name, "Content-Security-Policy") == 0)
        blank_reports(*value);
    return 0;
}
