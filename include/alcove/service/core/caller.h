/* Who is calling, and on whose behalf. */
#pragma once

#include "alcove/base/id.h"
#include "alcove/schema/field.h"
#include "alcove/store/db/db.h"

#define CALLER_CHANNEL_MAX 64

enum role {
    ROLE_SYSTEM_ADMIN = 1 << 0,
    ROLE_BACKEND = 1 << 1,
    ROLE_WORKSPACE_ADMIN = 1 << 2,
    ROLE_MEMBER = 1 << 3,
};
#define ROLE_ANY (ROLE_SYSTEM_ADMIN | ROLE_BACKEND | ROLE_WORKSPACE_ADMIN | ROLE_MEMBER)

/* The names of the roles in the order of their bits, then NULL. */
extern const char *const caller_roles[];

/* For a SELECT that admits a caller. */
#define CALLER_REMOVALS "(SELECT ifnull(max(serial), 0) FROM removals) AS removals"

/* Holds no pointer, so it can be copied. What is absent is the empty string. */
struct caller {
    char key[ID_SIZE]; /* its id */
    enum role role;
    bool spans_all;                /* the key is not tied to one workspace */
    char workspace[FIELD_ID_SIZE]; /* the one addressed, or else the key's own */
    char user[FIELD_ID_SIZE];
    bool user_named;           /* by the call, and not by its key or sign-in */
    char owner[FIELD_ID_SIZE]; /* whose conversation a back end means to enter */
    char channel[CALLER_CHANNEL_MAX + 1];
    char turn[FIELD_ID_SIZE];
    char session[ID_SIZE];                 /* of one who is signed in to the pages */
    char only_conversation[FIELD_ID_SIZE]; /* of an embedded panel's session */
    int64_t removals;                      /* CALLER_REMOVALS when it was admitted */
};

const char *caller_role_name(enum role role);
/* Gives 0 for an unknown name. */
enum role caller_role_named(const char *name);
enum field_view caller_view(const struct caller *caller);

/* Addresses a workspace. One that the key may not see is not found; whether it exists is not asked.
 */
int caller_enter(struct caller *caller, const char *workspace, struct error *err);

/*
 * Applies a user and a channel that the caller named (NULL where it didn't) to a caller fresh from
 * key_authenticate(). Only back ends and system administrators speak for others.
 */
int caller_act_as(struct caller *caller, const char *user, const char *channel, struct error *err);

/* A field's `check` for the name of a channel, which it puts in lower case. */
int caller_check_channel(json_t **value, struct error *err);

/* Gives -1. */
int caller_workspace_not_found(const char *id, struct error *err);
/* Fails if the caller's user has been removed since the call began. */
int caller_confirm_user(struct db *db, const struct caller *caller, struct error *err);
