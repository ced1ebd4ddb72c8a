/* A leaky bucket, kept as the monotonic time at which it will be empty. That starts as 0. */
#pragma once

#include <stdint.h>

/* Adds one, unless there are `most` already. Gives the count as if it had. */
int64_t rate_limit_add(int64_t *empty_at_ms, int64_t leak_ms, int64_t most);
