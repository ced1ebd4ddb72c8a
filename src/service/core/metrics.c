#include "alcove/service/core/metrics.h"

const int64_t metrics_bounds_ms[METRICS_BUCKETS] = {5,    25,    100,   250,    1000,
                                                    2500, 10000, 30000, 120000, 600000};

void metrics_time(struct metrics_times *times, int64_t duration_ms)
{
    int bucket = 0;

    while (bucket < METRICS_BUCKETS && duration_ms > metrics_bounds_ms[bucket])
        bucket++;
    times->counts[bucket]++;
    times->sum_ms += (uint64_t)duration_ms;
}
