#include "alcove/gateway/rules/denials.h"

#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"

static void remove_at(struct denials *denials, size_t index)
{
    struct denial *denial = &denials->items[index];

    free(denial->code);
    free(denial->detail);
    denials->count--;
    memmove(denial, denial + 1, (denials->count - index) * sizeof(*denial));
}

void denials_add(struct denials *denials, const char *code, const char *detail)
{
    LOCK(&denials->mutex);
    size_t same = 0;

    while (same < denials->count && !text_equal(denials->items[same].detail, detail))
        same++;
    if (same < denials->count) {
        remove_at(denials, same);
    } else if (denials->count == DENIALS_MAX) {
        denials->dropped = denials->items[0].serial;
        remove_at(denials, 0);
    }
    denials->items[denials->count++] =
        (struct denial){++denials->serial, mem_strdup(code), mem_strdup(detail)};
}

uint64_t denials_cursor(struct denials *denials)
{
    LOCK(&denials->mutex);

    return denials->serial;
}

void denials_read(struct denials *denials, uint64_t cursor, denials_fn *each, void *data)
{
    LOCK(&denials->mutex);

    for (size_t i = 0; i < denials->count; i++)
        if (denials->items[i].serial > cursor)
            each(data, denials->items[i].code, denials->items[i].detail);
    if (denials->dropped > cursor)
        each(data, "more_notices", "Earlier network refusals or failures are left out.");
}

void denials_release(struct denials *denials)
{
    while (denials->count)
        remove_at(denials, denials->count - 1);
}
