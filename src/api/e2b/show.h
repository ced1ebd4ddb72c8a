/* Sandboxes and templates, as E2B describes them. */
#pragma once

#include "alcove/http/handler/request.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/slots/usage_history.h"

/* In a list. */
json_t *show_listed(json_t *row, struct error *err);
json_t *show_detail(const struct request *request, const struct e2b_sandbox *sandbox);
/* With the caller's tokens. NULL for NULL. */
json_t *show_access(struct request *request, const struct e2b_sandbox *sandbox, struct error *err);
json_t *show_sample(const struct e2b_sandbox *sandbox, const struct usage_history_sample *sample);
json_t *show_template(const char *id, const char *description);
