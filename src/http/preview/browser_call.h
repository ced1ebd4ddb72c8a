/*
 * A preview's policy lets its page call every host below the previews' domain (browser_policy.h).
 * All of those lead to this daemon, which lets through only calls to the page's own conversation.
 */
#pragma once

#include "alcove/http/handler/request.h"

/* For every request, before it is routed. */
int browser_call_check(const struct request *request, struct error *err);
