/* What the daemon has done since it started, for its metrics. All zero is a valid beginning. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define METRICS_BUCKETS 10
#define METRICS_STATUS_CLASSES 6
#define METRICS_RUN_STATUSES 9

/* The buckets' upper bounds. */
extern const int64_t metrics_bounds_ms[METRICS_BUCKETS];

struct metrics_times {
    atomic_ullong counts[METRICS_BUCKETS + 1]; /* not cumulative; the last is for longer ones */
    atomic_ullong sum_ms;
};

struct metrics {
    atomic_ullong replies[METRICS_STATUS_CLASSES]; /* by the status's first digit; 0 for no reply */
    atomic_ullong runs[METRICS_RUN_STATUSES];      /* by how they ended */
    struct metrics_times request_times, run_times;
    atomic_ullong connections, connections_displaced, connections_refused, wrong_credentials;
    atomic_llong certificate_expiry_s; /* 0 without TLS */
};

void metrics_time(struct metrics_times *times, int64_t duration_ms);
