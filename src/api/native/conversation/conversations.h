/* What the routes beneath a conversation share. */
#pragma once

#include "alcove/http/handler/range.h"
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
