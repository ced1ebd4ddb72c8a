/* Requests that libmicrohttpd has really read, from one end of a socket pair. */
#pragma once

#include "http/handler/exchange.h"

typedef void exchange_fn(struct request *request, void *data);

/* `headers` are whole lines. Calls `handle` unless the library refuses them. */
void exchange_with(const char *headers, exchange_fn *handle, void *data);
