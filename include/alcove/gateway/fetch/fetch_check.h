/* What can be decided of a download before anything is looked up or sent. */
#pragma once

#include "alcove/egress/egress_http.h"
#include "alcove/gateway/fetch/fetch.h"
#include "alcove/net/url.h"

/* Whether one policy allows a GET or a POST of the URL, and which headers it adds. */
int fetch_check_request(const struct egress *policy, const struct url *url, bool is_post,
                        struct egress_added *added, struct error *err);

/*
 * Fails, and logs it, as fetch_download() would for the URL's own host and path. It never blocks.
 */
int fetch_check_url(struct gateway *gateway, const struct fetch_params *params, struct error *err);
