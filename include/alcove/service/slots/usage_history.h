/* The recent use of E2B sandboxes, kept in memory for as long as each is live. */
#pragma once

#include "alcove/service/slots/slot.h"

#define USAGE_HISTORY_INTERVAL_MS 5000
#define USAGE_HISTORY_SAMPLES 720

struct usage_history_sample {
    int64_t time;        /* since the epoch */
    double cores_in_use; /* on average since the sample before */
    struct sandbox_usage usage;
};

/* For the scheduler: measures those that are due, and gives the time of the next. */
int usage_history_round(struct service *service, int64_t *due_at, struct error *err);
/* Oldest first; the last is at most a second old if the sandbox runs. The caller frees them. */
struct usage_history_sample *usage_history_read(struct service *service, int64_t conversation,
                                                size_t *count);
