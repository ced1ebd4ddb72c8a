/* What can be decided of a download before anything is looked up or sent. */
#pragma once

#include "alcove/gateway/fetch.h"

/* Fails, and logs it, as fetch_download() would for the URL's own host and path. It never blocks.
 */
int fetch_vet(struct gateway *gateway, const struct fetch_order *order, struct error *err);
