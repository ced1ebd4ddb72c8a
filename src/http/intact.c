/* The library parses a head in place. Between the strings that it gives, only blanks may be left.
 */
#include "alcove/http/intact.h"

#include <string.h>

struct walk {
    const char *at, *end;
    bool lost;
};

static const char *skip_blanks(const struct walk *walk)
{
    const char *at = walk->at;

    while (at < walk->end && (!*at || *at == ' ' || *at == '\t'))
        at++;
    return at;
}

static void step_over(struct walk *walk, const char *text, size_t length)
{
    uintptr_t start = (uintptr_t)text;

    if (!length)
        return;
    walk->lost |= start < (uintptr_t)walk->at || start > (uintptr_t)skip_blanks(walk) ||
                  start + length > (uintptr_t)walk->end;
    if (!walk->lost)
        walk->at = text + length;
}

static enum MHD_Result step_over_header(void *walk, enum MHD_ValueKind kind, const char *name,
                                        const char *value)
{
    (void)kind;
    step_over(walk, name, strlen(name));
    step_over(walk, value, value ? strlen(value) : 0);
    return MHD_YES;
}

int intact_check(const struct exchange *exchange, const char *method, const char *path,
                 struct error *err)
{
    const union MHD_ConnectionInfo *head =
        MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
    struct walk walk = {method + strlen(method), method + head->header_size, false};

    step_over(&walk, path, strlen(exchange->target));
    step_over(&walk, skip_blanks(&walk), strlen(MHD_HTTP_VERSION_1_1));
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, step_over_header, &walk);
    if (!walk.lost && skip_blanks(&walk) == walk.end)
        return 0;
    return error_set(err, ERROR_INVALID, DISPATCH_MALFORMED,
                     "the request's line or headers have a NUL, or a header on several lines");
}
