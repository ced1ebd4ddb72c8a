/* What the routes beneath a conversation share. */
#pragma once

#include "alcove/http/handler/range.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"
#include "api/native/native.h"

/* Answers with the conversation as it is now. */
int conversations_reply(struct request *request, const char *id, int status, struct error *err);
/* Answers with a blob's bytes, or the range that is asked for, and takes it over. -1 for NULL. */
int conversations_reply_blob(struct request *request, struct blob *blob, const char *name,
                             const char *media_type, struct error *err);
/* What the route of such an answer declares. */
#define CONVERSATIONS_BLOB \
    .statuses = {200, 206}, .headers = range_headers, .media = FIELD_CHOICES("*/*")

/* runs.c: for the routes that answer with a run. */
extern const struct field runs_fields[], runs_key_headers[], runs_wait_fields[];
/* An Idempotency-Key, or NULL. */
int runs_check_key(const char *key, struct error *err);
/* As run_await_reply(), but returns early if the client leaves. */
void runs_await_reply(const struct request *request, struct run *run, int64_t wait_ms);
/* For after a wait: fails if the caller may no longer read the conversation in the path. */
int runs_confirm_reader(const struct request *request, struct error *err);
