/* The steps of a request, from its headers, through its body, to its handler. */
#pragma once

#include "http/handler/exchange.h"

int dispatch_begin(struct exchange *exchange, const struct route *const *tables, const char *method,
                   const char *path, struct error *err);
int dispatch_receive(struct exchange *exchange, const char *bytes, size_t length,
                     struct error *err);
int dispatch_finish(struct exchange *exchange, struct error *err);
