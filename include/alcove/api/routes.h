/* Every table of routes that the daemon serves. */
#pragma once

#include "alcove/http/handler/route.h"

/* Ends with NULL. */
extern const struct route *const api_routes[];

/* The OpenAPI document of those. */
json_t *api_openapi(void);
