#include "alcove/http/handler/range.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/http/handler/reply.h"
#include "http/handler/exchange.h"

#define UNIT "bytes="

const struct field range_headers[] = {
    FIELD("Range", STRING, "One range of bytes, as in `bytes=0-1023`."),
    FIELD("If-Range", STRING, "Heed Range only if the file still has this ETag."),
    FIELD_END,
};

/* A number that is too large becomes the largest. */
static bool take_number(const char **at, uint64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)**at))
        return false;
    *number = strtoull(*at, &end, 10);
    *at = end;
    return true;
}

/* False for anything but one well-formed range. *first is past the end if it has no bytes. */
static bool parse(const char *text, uint64_t size, uint64_t *first, uint64_t *last)
{
    bool has_first, has_last;

    if (!text || strncasecmp(text, UNIT, strlen(UNIT)) != 0)
        return false;
    text += strlen(UNIT);
    has_first = take_number(&text, first);
    if (*text++ != '-')
        return false;
    has_last = take_number(&text, last);
    if (text[strspn(text, " \t")] || (!has_first && !has_last))
        return false;
    if (!has_first)
        *first = *last < size ? size - *last : 0;
    if (!has_first || !has_last)
        *last = UINT64_MAX;
    /* The end of an empty file is all of it. */
    return *first <= *last && (has_first || size);
}

int range_choose(struct request *request, const char *version, uint64_t size, struct range *range,
                 struct error *err)
{
    const char *condition = request_header(request, "If-Range");
    AUTO_FREE char *tag = mem_printf("\"%s\"", version), *sent = NULL;
    uint64_t first = 0, last = 0;

    reply_header(request, "ETag", tag);
    reply_header(request, "Accept-Ranges", "bytes");
    *range = (struct range){0, size, MHD_HTTP_OK};
    if ((condition && !text_equal(condition, tag)) ||
        !parse(request_header(request, "Range"), size, &first, &last))
        return 0;
    if (first >= size) {
        sent = mem_printf("bytes */%" PRIu64, size);
        reply_header(request, "Content-Range", sent);
        return error_set(err, ERROR_RANGE, "range_not_satisfiable",
                         "the file has %" PRIu64 " bytes, and the range has none of them", size);
    }
    last = last < size ? last : size - 1;
    sent = mem_printf("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, first, last, size);
    reply_header(request, "Content-Range", sent);
    *range = (struct range){first, last - first + 1, MHD_HTTP_PARTIAL_CONTENT};
    return 0;
}
