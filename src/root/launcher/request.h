/* The launcher believes nothing that the server sends. */
#pragma once

#include <stdbool.h>

#include "alcove/wire.h"

/* Checks every field that the request's operation uses. */
int request_check(const struct wire_launcher_request *request, struct error *err);
/* Whether it runs something on its image. The request has been checked. */
bool request_starts_image(const struct wire_launcher_request *request);
/* Root answers only on one end of a pair, and so never speaks to a service of the host. */
bool request_is_channel(int fd);
bool request_limits_valid(const struct wire_limits *limits);
