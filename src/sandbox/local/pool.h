/* Sandboxes that are ready and were never used, so that a launch is off the request's path. */
#pragma once

#include "sandbox/local/local_sandbox.h"

struct pool *pool_start(struct local *local, unsigned size, struct error *err);
void pool_stop(struct pool *pool);

/* Keeps this spec ready however long it goes unused. */
void pool_prefer(struct pool *pool, const struct spec *spec);
/* NULL if none is ready. Either way the spec is kept ready from now on. */
struct local_sandbox *pool_take(struct pool *pool, const struct spec *spec);
/* Ends those that lie on this layer. */
void pool_forget(struct pool *pool, const char *packages);
json_t *pool_status(struct pool *pool);
