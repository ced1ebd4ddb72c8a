#include "alcove/net/rate_limit.h"

#include "alcove/base/clock.h"

int64_t rate_limit_add(int64_t *empty_at_ms, int64_t leak_ms, int64_t most)
{
    int64_t now = clock_mono_ms(),
            ahead_ms = (*empty_at_ms > now ? *empty_at_ms - now : 0) + leak_ms;
    int64_t count = (ahead_ms + leak_ms - 1) / leak_ms;

    if (count <= most)
        *empty_at_ms = now + ahead_ms;
    return count;
}
