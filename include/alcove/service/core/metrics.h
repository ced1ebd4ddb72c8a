/* What the daemon has done since it started, for its metrics. All zero is a valid beginning. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define TALLY_BUCKETS 10
#define TALLY_STATUS_CLASSES 6
#define TALLY_RUN_STATUSES 9

/* The buckets' upper bounds. */
extern const int64_t tally_bounds_ms[TALLY_BUCKETS];

struct tally_times {
    atomic_ullong counts[TALLY_BUCKETS + 1]; /* not cumulative; the last is for longer ones */
    atomic_ullong sum_ms;
};

struct tally {
    atomic_ullong replies[TALLY_STATUS_CLASSES]; /* by the status's first digit; 0 for no reply */
    atomic_ullong runs[TALLY_RUN_STATUSES];      /* by how they ended */
    struct tally_times request_times, run_times;
    atomic_ullong connections, connections_displaced, connections_refused, wrong_credentials;
    atomic_llong certificate_expiry_s; /* 0 without TLS */
};

void tally_time(struct tally_times *times, int64_t duration_ms);
