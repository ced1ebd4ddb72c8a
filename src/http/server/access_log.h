/* What is noted of each request: its id, its place in the metrics, and its line in the log. */
#pragma once

#include "http/handler/exchange.h"

#define RECORD_ID_HEADER "X-Request-Id"

/* Once the headers have come. Until record_end(), log_request() gives the id on this thread. */
void record_begin(const struct exchange *exchange);
void record_end(const struct exchange *exchange);
