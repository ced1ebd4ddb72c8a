/*
 * Giving secrets to a sandbox: the variables of a process, the credentials at the gateway, and the
 * mask for all that comes out (sandbox_mask()). The two last follow the database.
 */
#pragma once

#include "alcove/service/lifecycle/lease.h"

struct grant_order {
    const struct caller *caller;
    const json_t *skill;       /* as in skill.h; NULL unless it is a skill's run */
    const json_t *environment; /* the variables that it gets anyway; they can meet a need */
    json_t *problem;           /* gets `skill` and `keys` with `secret_required`; may be NULL */
};

/* Whether nobody but its owner can have a hand in it. A one-shot, with NULL, is private. */
bool grant_is_private(const json_t *conversation);
/* Whether the caller is its owner or acts for them; if it has none, whether they name nobody. */
bool grant_is_owner(const struct caller *caller, const json_t *conversation);
/* Any person but the owner. Note one before they put a file there; grant_give() does it for code.
 */
bool grant_is_guest(const struct caller *caller, const json_t *conversation);
int grant_note_guest(struct db *db, int64_t conversation, struct error *err);

/* At admission: refuses if the skill lacks a key. `conversation` is a row, or NULL. */
int grant_check(struct db *db, const struct grant_order *order, const json_t *conversation,
                const char *config, struct error *err);
/* The secrets that a caller's text may quote, sealed. `config` is NULL if none was chosen. */
json_t *grant_load_quotable(struct db *db, const struct caller *caller, const json_t *conversation,
                            const char *config, struct error *err);
/* NULL if there are none. Making and using it can be slow, so hold no transaction. */
struct mask *grant_mask_quotable(struct service *service, const struct caller *caller,
                                 const json_t *conversation, const json_t *quotable);

/*
 * Before each start of a person's code: gives the variables to add to its environment. With
 * SANDBOX_GONE, take a new lease and try again.
 */
json_t *grant_give(const struct lease *lease, const struct grant_order *order, struct error *err);
/* With the lock of a live computer held: does the rest of that, where no code is to start. */
int grant_follow(struct computer *computer, struct error *err);
/* With the computer's lock held: whether this user has started code in its live sandbox. */
bool grant_has_run(const struct computer *computer, const char *user);

/*
 * After a change was committed. Once these return, no live sandbox can use a credential that has
 * gone. The second takes those of a workspace, and may name a configuration and a person.
 */
int grant_apply(struct service *service, int64_t conversation, struct error *err);
int grant_apply_all(struct service *service, const char *workspace, const char *config,
                    const char *user, struct error *err);
