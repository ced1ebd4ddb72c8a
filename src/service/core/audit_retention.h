/* Deleting the audit's records as they pass their age. */
#pragma once

#include <stdint.h>

/* A worker_round_fn, whose data is the service. */
int64_t audit_retention_round(void *data);
