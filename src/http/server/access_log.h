/* What is noted of each request: its id, its place in the metrics, and its line in the log. */
#pragma once

#include "http/handler/exchange.h"

#define ACCESS_LOG_ID_HEADER "X-Request-Id"

/* Once the headers have come. Until access_log_end(), log_request() gives the id on this thread. */
void access_log_begin(const struct exchange *exchange);
void access_log_end(const struct exchange *exchange);
