/* What the routes that answer with a run share. */
#pragma once

#include "alcove/http/handler/request.h"
#include "alcove/service/runs/run.h"

extern const struct field runs_fields[], runs_key_headers[], runs_wait_fields[];

/* An Idempotency-Key, or NULL. */
int runs_check_key(const char *key, struct error *err);
/* Returns early if the client leaves. */
void runs_await_end(const struct request *request, struct run *run, int64_t wait_ms);
/* For after a wait: fails if the caller may no longer read the conversation in the path. */
int runs_confirm_reader(const struct request *request, struct error *err);
