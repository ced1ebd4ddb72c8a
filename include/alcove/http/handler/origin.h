/* Which web pages may call routes that a browser does not guard by itself. */
#pragma once

#include "alcove/http/handler/request.h"

/*
 * Passes a request with no Origin, or from public_url, from http.origins, or from the daemon itself
 * by an address or as localhost. Any other name could be another site's, pointed at this host.
 */
int origin_check(const struct request *request, struct error *err);
/* Where the client reaches the API, with no "/" at the end. The caller frees it. */
char *origin_of_api(const struct request *request);
