/* The recent use of rented sandboxes, kept in memory for as long as each is live. */
#pragma once

#include "alcove/service/slots/slot.h"

#define E2B_METRICS_INTERVAL_MS 5000
#define E2B_METRICS_SAMPLES 720

struct e2b_metrics_sample {
    int64_t time;        /* since the epoch */
    double cores_in_use; /* on average since the sample before */
    struct sandbox_usage usage;
};

/* For the scheduler: measures those that are due, and gives the time of the next. */
int e2b_metrics_round(struct service *service, int64_t *due_at, struct error *err);
/* Oldest first; the last is at most a second old if the sandbox runs. The caller frees them. */
struct e2b_metrics_sample *e2b_metrics_read(struct service *service, int64_t conversation,
                                            size_t *count);
