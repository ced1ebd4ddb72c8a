/*
 * Sign-ins to the pages, by a key or by a one-time link. A session never outlasts the key that it
 * came from, and acts under that key's id. Only the hashes of secrets are stored.
 */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/store/db/db.h"

#define SESSION_PREFIX "session_"
#define SESSION_RANDOM_BYTES 32
#define SESSION_SECRET_SIZE (sizeof(SESSION_PREFIX) + 2 * (size_t)SESSION_RANDOM_BYTES)
#define SESSION_LIFE_S (12 * 3600)
/* Sessions and unused links of one key and user. One more ends the oldest. */
#define SESSION_MAX_PER_PERSON 1000

extern const struct field session_link_fields[];

/* `request` is of session_link_fields. The session will be on the caller's channel. */
int session_make_link(struct db *db, const struct caller *caller, const json_t *request,
                      char secret[SESSION_SECRET_SIZE], struct error *err);

/* These two give the new session's secret, and whom it stands for. */
int session_begin_by_key(struct db *db, const char *key, char secret[SESSION_SECRET_SIZE],
                         struct caller *caller, struct error *err);
int session_begin_by_link(struct db *db, const char *link, char secret[SESSION_SECRET_SIZE],
                          struct caller *caller, struct error *err);

int session_authenticate(struct db *db, const char *secret, struct caller *caller,
                         struct error *err);
/* Whether the caller's session, if it has one, still stands. key_confirm() asks this too. */
int session_confirm(struct db *db, const struct caller *caller, struct error *err);
int session_end(struct db *db, const struct caller *caller, struct error *err);
