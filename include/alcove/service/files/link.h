/*
 * Links to a sandbox's files for people who have no key. A link's token is its id and a signature
 * by a key outside the database, so a copy of the database alone opens none.
 */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/core/caller.h"
#include "alcove/service/core/service.h"
#include "alcove/service/tenancy/conversation.h"

#define LINK_MAX_PER_CONVERSATION 1000

extern const struct field link_request_fields[], link_fields[];

/* Reads the signing key into the service, or makes it at the first start. */
int link_load_key(struct service *service, struct error *err);

/* Copies the file as it is now. `request` is of link_request_fields. A model's may name /tmp too.
 */
json_t *link_publish(struct service *service, const struct caller *caller,
                     const struct conversation *conversation, const json_t *request, bool by_model,
                     struct error *err);
json_t *link_list(struct service *service, int64_t conversation, const struct page *page,
                  struct error *err);
int link_revoke(struct service *service, const struct caller *caller,
                const struct conversation *conversation, const char *id, struct error *err);
/* Gives the bytes, and in *row the `path`. What is forged, expired or revoked is not found. */
struct blob *link_open(struct service *service, const char *token, json_t **row, struct error *err);
/* Fails if it would no longer open, as while its conversation is protected. */
int link_confirm(struct service *service, const char *token, struct error *err);

/* Deletes those that have expired, and gives the time of the next in *due_at. */
int link_expire(struct service *service, int64_t *due_at, struct error *err);
