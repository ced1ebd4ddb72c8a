/* API keys. Only their hashes are stored. */
#pragma once

#include "alcove/service/tenancy/resource.h"

#define KEY_PREFIX "alcove_"
#define KEY_E2B_PREFIX "e2b_" /* may stand for it, since some of E2B's SDKs insist */
#define KEY_RANDOM_BYTES 32
#define KEY_SIZE (sizeof(KEY_PREFIX) + 2 * (size_t)KEY_RANDOM_BYTES)

/* The roles that can sign in to the pages, then NULL. */
extern const char *const key_person_roles[];
/* A key, and one as key_create() gives it: with its secret. */
extern const struct field key_fields[], key_created_fields[];
/* Deleting a key revokes it. The listing takes `workspace` as a filter. */
extern const struct resource key_resource;

/* Makes a key of a valid document of key_fields, and records that. */
json_t *key_create(struct db *db, const struct caller *caller, json_t *doc, struct error *err);

void key_generate(char secret[KEY_SIZE]);
/* Stores a key with the role, workspace, user, name and expires_at of `doc`, and gives its id. */
int key_insert(struct db *tx, const char *secret, const json_t *doc, char id[ID_SIZE],
               struct error *err);
/* Fills in the key's own facts; caller_act_as() does the rest. */
int key_authenticate(struct db *db, const char *secret, struct caller *caller, struct error *err);
/* Whether a key that passed earlier still would. */
int key_confirm(struct db *db, const struct caller *caller, struct error *err);
