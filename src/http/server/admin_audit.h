/* Auditing what administrators do with other people's files, by whichever route. */
#pragma once

#include "alcove/http/handler/request.h"

/* Runs the request's handler, with a record where one is due. */
int admin_audit_handle(struct request *request, struct error *err);
