/* Sandboxes and templates, as E2B describes them. */
#pragma once

#include "alcove/http/handler/request.h"
#include "alcove/service/slots/usage_history.h"

/* In a list. */
json_t *show_listed(const json_t *sandbox);
json_t *show_detail(const struct request *request, const json_t *sandbox);
/* With the caller's tokens. NULL for NULL. */
json_t *show_access(struct request *request, const json_t *sandbox, struct error *err);
json_t *show_sample(const json_t *sandbox, const struct usage_history_sample *sample);
json_t *show_template(const char *id, const char *description);
