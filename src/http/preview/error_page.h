/* What a person sees in place of a preview that can't be shown. */
#pragma once

#include "http/handler/exchange.h"

/* Whether a browser asks a preview's host for a page. */
bool error_page_is_wanted(const struct request *request);
/* It quotes nothing of the request or the error. NULL if it can't be made. */
struct MHD_Response *error_page_respond(const struct error *err);
