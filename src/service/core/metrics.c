#include "alcove/service/core/metrics.h"

const int64_t tally_bounds_ms[TALLY_BUCKETS] = {5,    25,    100,   250,    1000,
                                                2500, 10000, 30000, 120000, 600000};

void tally_time(struct tally_times *times, int64_t duration_ms)
{
    int bucket = 0;

    while (bucket < TALLY_BUCKETS && duration_ms > tally_bounds_ms[bucket])
        bucket++;
    times->counts[bucket]++;
    times->sum_ms += (uint64_t)duration_ms;
}
