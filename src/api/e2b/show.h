/* A rental, as E2B describes a sandbox. */
#pragma once

#include "alcove/http/handler/request.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/slots/usage_history.h"

/* In a list. */
json_t *show_listed(json_t *row, struct error *err);
json_t *show_detail(const struct request *request, const struct e2b_sandbox *rental);
/* With the caller's tokens. NULL for NULL. */
json_t *show_access(struct request *request, const struct e2b_sandbox *rental, struct error *err);
json_t *show_sample(const struct e2b_sandbox *rental, const struct usage_history_sample *sample);
json_t *show_template(const char *id, const char *description);
