/*
 * Giving secrets to a sandbox: the variables of a process, the credentials at the gateway, and the
 * mask for all that comes out (sandbox_mask()). The last two are reconciled with the database.
 */
#pragma once

#include "alcove/service/lifecycle/lease.h"

struct secret_inject_params {
    const struct caller *caller;
    const json_t *skill;       /* as in skill.h; NULL unless it is a skill's run */
    const json_t *environment; /* the variables that it gets anyway; they can meet a need */
    json_t *problem;           /* gets `skill` and `keys` with `secret_required`; may be NULL */
};

/* At admission: refuses if the skill lacks a key. `conversation` is a row, or NULL. */
int secret_inject_check(struct db *db, const struct secret_inject_params *params,
                        const struct conversation *conversation, const char *config,
                        struct error *err);

/*
 * Before each start of a person's code: gives the variables to add to its environment. With
 * SANDBOX_GONE, take a new lease and try again.
 */
json_t *secret_inject_variables(const struct lease *lease,
                                const struct secret_inject_params *params, struct error *err);
/* With the lock of a live slot held: does the rest of that, where no code is to start. */
int secret_inject_reconcile(struct sandbox_slot *slot, struct error *err);
/* With the slot's lock held: whether this user has started code in its live sandbox. */
bool secret_inject_has_run(const struct sandbox_slot *slot, const char *user);

/*
 * After a change was committed. Once these return, no live sandbox can use a credential that has
 * gone. The second takes those of a workspace, and may name a configuration and a person.
 */
int secret_inject_apply(struct service *service, int64_t conversation, struct error *err);
int secret_inject_apply_all(struct service *service, const char *workspace, const char *config,
                            const char *user, struct error *err);
