/* The recent use of rented sandboxes, kept in memory for as long as each is live. */
#pragma once

#include "alcove/service/lifecycle/slot.h"

#define METER_INTERVAL_MS 5000
#define METER_SAMPLES 720

struct meter_sample {
    int64_t time;        /* since the epoch */
    double cores_in_use; /* on average since the sample before */
    struct sandbox_usage usage;
};

/* For the janitor: measures those that are due, and gives the time of the next. */
int meter_round(struct service *service, int64_t *due_at, struct error *err);
/* Oldest first; the last is at most a second old if the sandbox runs. The caller frees them. */
struct meter_sample *meter_read(struct service *service, int64_t conversation, size_t *count);
