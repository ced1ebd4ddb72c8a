#include "alcove/http/handler/route.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

static int decode(const char *text, size_t length, char *decoded, struct error *err)
{
    size_t used = 0;

    for (size_t i = 0; i < length; i++) {
        int high, low;

        if (text[i] != '%') {
            decoded[used++] = text[i];
            continue;
        }
        high = i + 2 < length ? OPENSSL_hexchar2int((unsigned char)text[i + 1]) : -1;
        low = high < 0 ? -1 : OPENSSL_hexchar2int((unsigned char)text[i + 2]);
        if (low < 0)
            return error_field(err, "", "is not percent-encoded: write \"%%\" as %%25");
        decoded[used++] = (char)(high << 4 | low);
        i += 2;
    }
    if (strlen(decoded) != used || !text_valid(decoded, used))
        return error_field(err, "", "must be UTF-8 without NUL");
    return 0;
}

char *route_decode(const char *name, const char *text, size_t length, struct error *err)
{
    AUTO_FREE char *decoded = mem_zero(length + 1, 1);

    if (decode(text, length, decoded, err) == 0)
        return TAKE(decoded);
    return error_null(error_field(err, name, "%s %s", name, err->detail));
}

static bool takes_the_rest(const char *segment)
{
    return segment[0] == '{' && !strchr(segment, '/') && text_ends(segment, "...}");
}

/* Both go segment by segment; nothing is decoded before it is split. */
static bool matches(const char *pattern, const char *path)
{
    while (*pattern == '/') {
        size_t wanted = strcspn(++pattern, "/"), given;

        if (takes_the_rest(pattern))
            return !*path || *path == '/';
        if (*path != '/')
            return false;
        given = strcspn(++path, "/");
        if (*pattern == '{' ? given == 0 : given != wanted || memcmp(pattern, path, given) != 0)
            return false;
        pattern += wanted;
        path += given;
    }
    return !*path;
}

static int read_params(const char *pattern, const char *path, json_t *params, struct error *err)
{
    while (*pattern == '/') {
        bool rest = takes_the_rest(++pattern);
        size_t given = strcspn(path += *path == '/', rest ? "" : "/");

        if (*pattern == '{') {
            AUTO_FREE char *name = mem_strndup(pattern + 1, strcspn(pattern + 1, ".}"));
            AUTO_FREE char *value = route_decode(name, path, given, err);

            if (!value || (!rest && field_check_id(name, value, strlen(value), err) < 0))
                return -1;
            if (strlen(value) > FIELD_DEFAULT_MAX_BYTES)
                return error_field(err, name, "%s must have at most %d bytes", name,
                                   FIELD_DEFAULT_MAX_BYTES);
            doc_set_text(params, name, value);
        }
        pattern += strcspn(pattern, "/");
        path += given;
    }
    return 0;
}

static void add_method(char allow[ROUTE_ALLOW_SIZE], const char *method)
{
    size_t used = strlen(allow);

    if (!strstr(allow, method))
        snprintf(allow + used, ROUTE_ALLOW_SIZE - used, "%s%s%s", used ? ", " : "", method,
                 text_equal(method, "GET") ? ", HEAD" : "");
}

const struct route *route_find(const struct route *const *tables, const char *method,
                               const char *path, json_t *params, char allow[ROUTE_ALLOW_SIZE],
                               struct error *err)
{
    const char *wanted = text_equal(method, "HEAD") ? "GET" : method;

    *allow = '\0';
    for (; *tables; tables++) {
        for (const struct route *route = *tables; route->method; route++) {
            if (!matches(route->pattern, path))
                continue;
            if (text_equal(route->method, wanted))
                return read_params(route->pattern, path, params, err) < 0 ? NULL : route;
            add_method(allow, route->method);
        }
    }
    if (*allow)
        error_fill(err, ERROR_METHOD, "method_not_allowed", "this path takes only %s", allow);
    else
        error_fill(err, ERROR_NOT_FOUND, "route_not_found",
                   "there is no such route; /openapi.json lists them");
    return NULL;
}
