/*
 * Passes a request for a preview's host name into its sandbox, on a connection of its own. Such a
 * request reaches no route, so the API and a sandbox's pages never share an origin.
 */
#pragma once

#include "alcove/http/handler/request.h"
#include "alcove/service/interactive/preview.h"

#define PROXY_SILENCE_S 300 /* of the sandbox's server, in an exchange that is not a WebSocket */

/* Whether the request is for a preview's host, be that real or not. */
bool proxy_is_preview(const struct request *request, struct preview_name *name);
/* In place of finding a route: sends the head on, and arranges for the body and the reply. */
int proxy_open(struct request *request, const struct preview_name *name, struct error *err);
