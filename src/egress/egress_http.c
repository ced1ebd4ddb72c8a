/*
 * Servers disagree on which paths are the same. So an allow rule is compared with the narrowest
 * reading of a path, a deny rule with the widest, and a path that could climb is refused.
 */
#include "alcove/egress/egress_http.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "egress/egress_index.h"

#define QUOTED_PATH_MAX 200
#define WIDE_DECODINGS 3 /* each proxy on the way may decode once more */

struct readings {
    char *narrow;
    char *wide; /* always ends with "/" */
};

/* Decodes in place each escape but those of NUL and of the characters in `kept`. */
static void decode(char *text, const char *kept)
{
    char *to = text;

    for (const char *from = text; *from;) {
        bool escape =
            from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]);
        char byte = (char)(escape ? strtol((char[]){from[1], from[2], 0}, NULL, 16) : 0);

        if (byte && !strchr(kept, byte)) {
            *to++ = byte;
            from += 3;
        } else {
            *to++ = *from++;
        }
    }
    *to = '\0';
}

static char *read_narrowly(const char *path)
{
    char *text = mem_strndup(path, strcspn(path, "?"));

    decode(text, "/%");
    return text;
}

/* Servers disagree on where such a ";parameter" ends, and so on the path. */
static bool parameter_hides_slash(const char *path)
{
    bool inside = false;

    for (const char *at = path; *at; at++) {
        inside = *at == ';' || (inside && *at != '/');
        if (inside &&
            (*at == '\\' || strncasecmp(at, "%2f", 3) == 0 || strncasecmp(at, "%5c", 3) == 0))
            return true;
    }
    return false;
}

/* Drops case, empty segments, ";parameters", and the final dots and spaces that Windows ignores. */
static char *read_widely(const char *path, bool *traverses)
{
    AUTO_FREE char *text = mem_strndup(path, strcspn(path, "?"));
    char *wide = mem_zero(strlen(text) + sizeof("//"), 1);
    char *to = wide;

    *traverses = false;
    for (int i = 0; i < WIDE_DECODINGS; i++) {
        *traverses |= parameter_hides_slash(text);
        decode(text, "");
    }
    *traverses |= strstr(text, "%00") != NULL;
    *to++ = '/';
    for (char *rest = text, *segment; (segment = strsep(&rest, "/\\"));) {
        size_t whole = strcspn(segment, ";");
        size_t length = whole;

        while (length && (segment[length - 1] == '.' || (unsigned char)segment[length - 1] <= ' '))
            length--;
        if (!length && memchr(segment, '.', whole))
            *traverses = true;
        for (size_t i = 0; i < length; i++)
            *to++ = (char)tolower((unsigned char)segment[i]);
        if (length)
            *to++ = '/';
    }
    return wide;
}

/* "*" stands for any characters, "/" included. */
static bool glob(const char *pattern, const char *text)
{
    const char *star = NULL;
    const char *resume = NULL;

    while (*text) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

static bool path_matches(const struct egress_rule *rule, const struct readings *path)
{
    AUTO_FREE char *narrow = read_narrowly(rule->path);
    AUTO_FREE char *wide = NULL;
    bool traverses;

    if (glob(narrow, path->narrow))
        return true;
    if (rule->action != EGRESS_ACTION_DENY)
        return false;
    wide = read_widely(rule->path, &traverses);
    if (text_ends(wide, "*/")) /* so that a rule for all below a folder covers the folder too */
        wide[strlen(wide) - 1] = '\0';
    return glob(wide, path->wide);
}

static bool rule_matches(const struct egress_rule *rule, const char *method,
                         const struct readings *path)
{
    bool method_matches = rule->method_count == 0;

    for (size_t i = 0; i < rule->method_count; i++)
        method_matches |= strcasecmp(rule->methods[i], method) == 0;
    return method_matches && (!rule->path || path_matches(rule, path));
}

static void add_headers(const struct egress_rule *rule, struct egress_added *added)
{
    for (size_t i = 0; i < rule->header_count; i++) {
        bool known = false;

        for (size_t j = 0; j < added->count; j++)
            known |= strcasecmp(added->items[j]->name, rule->headers[i].name) == 0;
        if (!known && added->count < COUNT_OF(added->items))
            added->items[added->count++] = &rule->headers[i];
    }
}

/* What the rules for one host say about one request. */
struct findings {
    const struct egress_rule *decider;
    bool has_allow_rule;
    bool has_path_rule;
    bool headers_need_tls;
    struct egress_added added;
};

static void apply_rule(const struct egress_rule *rule, const struct egress_request *request,
                       const struct readings *path, struct findings *found)
{
    found->has_allow_rule |= rule->action == EGRESS_ACTION_ALLOW;
    found->has_path_rule |= rule->path != NULL;
    if (!rule_matches(rule, request->method, path))
        return;
    if (!found->decider && rule->action != EGRESS_ACTION_NONE)
        found->decider = rule;
    found->headers_need_tls |=
        rule->header_count && (!rule->host.port || rule->host.port == HTTPS_PORT);
    add_headers(rule, &found->added);
}

/* It ends with a whole segment, since a secret that is cut in two would escape masking. */
static int quotable_length(const char *path)
{
    size_t length = strcspn(path, "?");
    const char *slash = length > QUOTED_PATH_MAX ? memrchr(path, '/', QUOTED_PATH_MAX) : NULL;

    if (length <= QUOTED_PATH_MAX)
        return (int)length;
    return slash ? (int)(slash - path) + 1 : 0;
}

/* A rule for every method was written to narrow a host, so it does not widen this one. */
static int decide_for_index(const struct egress *policy, const struct egress_request *request,
                            const struct egress_rule *decider, const char *what, struct error *err)
{
    bool reads = text_equal(request->method, "GET") || text_equal(request->method, "HEAD");

    if (request->upgrades || (reads && request->has_body))
        return egress_refuse(err, "%s is not allowed with %s: the package index is for downloads.",
                             what, request->upgrades ? "an upgrade" : "a body");
    if (!reads && !(decider && decider->method_count))
        return egress_refuse(err,
                             "%s is not allowed: the package index is for downloads. An "
                             "administrator can add a rule that names the method to %s.http_rules.",
                             what, policy->field);
    return 0;
}

static int decide(const struct egress *policy, const struct egress_request *request,
                  const struct findings *found, bool traverses, struct error *err)
{
    char label[HOST_LABEL_SIZE];
    AUTO_FREE char *what =
        mem_printf("%.20s %s%.*s", request->method, host_label(request->host, 0, label),
                   quotable_length(request->path), request->path);

    if (traverses && found->has_path_rule)
        return egress_refuse(err,
                             "%s is not allowed: send the path without \".\" and \"..\", and with "
                             "no disguised slash after a \";\".",
                             what);
    if (found->decider && found->decider->action == EGRESS_ACTION_DENY)
        return egress_refuse(err, "%s is denied by %s.http_rules.%td.", what, policy->field,
                             found->decider - policy->rules);
    if (!found->decider && found->has_allow_rule)
        return egress_refuse(err,
                             "%s is not allowed. An administrator can add a rule that allows it to "
                             "%s.http_rules.",
                             what, policy->field);
    if (egress_http_only_downloads(policy, request->host, request->port) &&
        decide_for_index(policy, request, found->decider, what, err) < 0)
        return -1;
    if (found->added.count && strcasecmp(request->method, "TRACE") == 0)
        return egress_refuse(err, "%s is not allowed, since it would echo added headers.", what);
    if (found->headers_need_tls && !request->encrypted)
        return egress_refuse(err,
                             "%s would carry added headers unencrypted. Use https, or an "
                             "administrator can write the host as \"%s\" in %s.http_rules.",
                             what, host_label(request->host, request->port, label), policy->field);
    return 0;
}

int egress_http_check(const struct egress *policy, const struct egress_request *request,
                      struct egress_added *added, struct error *err)
{
    bool traverses;
    AUTO_FREE char *narrow = read_narrowly(request->path);
    AUTO_FREE char *wide = read_widely(request->path, &traverses);
    struct readings path = {narrow, wide};
    struct findings found = {0};

    for (size_t i = 0; i < policy->rule_count; i++)
        if (egress_entry_matches(&policy->rules[i].host, request->host, request->port))
            apply_rule(&policy->rules[i], request, &path, &found);
    if (decide(policy, request, &found, traverses, err) < 0)
        return -1;
    *added = found.added;
    return 0;
}

bool egress_http_only_downloads(const struct egress *policy, const struct host *host, uint16_t port)
{
    return port == EGRESS_INDEX_PORT && egress_index_is_limited(policy, host);
}

bool egress_http_inspects(const struct egress *policy, const struct host *host, uint16_t port)
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (egress_entry_matches(&policy->rules[i].host, host, port))
            return true;
    return egress_http_only_downloads(policy, host, port);
}

bool egress_http_valid_path(const char *path)
{
    bool traverses;

    free(read_widely(path, &traverses));
    return path[0] == '/' && !traverses && !strpbrk(path, "?#") &&
           text_printable(path, strlen(path));
}

bool egress_http_is_token(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)text[i]) && (!text[i] || !strchr("!#$%&'*+-.^_`|~", text[i])))
            return false;
    return length > 0;
}
