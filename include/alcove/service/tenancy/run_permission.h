/* May this caller run code here, and on which configuration? Gathers the facts for run_rules.h. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/service/tenancy/config.h"

/* All are optional: {0} asks about a conversation with no agent and no configuration. */
struct run_permission_question {
    struct reference agent;
    struct reference requested; /* the configuration asked for */
    struct reference pinned;    /* the one that the conversation started with */
    bool conversation_off;
    bool any_channel;     /* for a call that needs a sandbox but runs no code of its own */
    bool ignore_switches; /* for one that only asks which configuration it would be */
};

struct run_permission {
    struct config *config; /* as from config_load(); NULL if refused */
    int64_t agent_serial;  /* of the agent, if it exists */
    /* Of a refusal; constants. */
    const char *code, *reason, *changed_by;
};

void run_permission_release(struct run_permission *permission);
#define AUTO_RUN_PERMISSION __attribute__((cleanup(run_permission_release)))

/* Asks in the caller's workspace. A refusal is an answer, and gives 0 too. */
int run_permission_ask(const struct service *service, struct db *db, const struct caller *caller,
                       const struct run_permission_question *question,
                       struct run_permission *permission, struct error *err);
/* Turns a refusal into its 403. Gives 0 if code may run. */
int run_permission_enforce(const struct run_permission *permission, struct error *err);
