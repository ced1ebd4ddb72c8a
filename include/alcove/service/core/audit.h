/* Writing the audit. Output and secrets stay out of it. */
#pragma once

#include "alcove/service/core/caller.h"
#include "alcove/store/db/db.h"

#define AUDIT_COMMAND_CHARS 200

/* The workspace, user, channel and key are the caller's. What is absent is NULL or empty. */
struct audit_command {
    const struct caller *caller;
    const char *conversation, *turn, *run, *agent, *config;
    const char *interface; /* "api", "tool", "mcp", ... */
    const char *command;   /* only how it begins is kept */
};

struct audit_result {
    const char *outcome; /* the run's status */
    bool exited;
    int exit_code;
    int64_t duration_ms;
    const json_t *artifacts; /* an array of objects, of which `id`, `name` and `size` are kept */
};

/* Records a command as `running`, before it starts, and gives the record's id. */
int audit_start(struct db *db, const struct audit_command *command, int64_t *record,
                struct error *err);
/* Adds the answer to a request for approval. `approver` is NULL if the time ran out. */
int audit_decide(struct db *db, int64_t record, const char *decision, const char *approver,
                 struct error *err);
/* Adds the code of what kept a recorded command from starting. */
int audit_explain(struct db *db, int64_t record, const char *code, struct error *err);
/* Completes a record, once, and adds it to the usage totals. Best called in a transaction. */
int audit_finish(struct db *db, int64_t record, const struct audit_result *result,
                 struct error *err);
/* Records a command that was refused with this code. */
int audit_refuse(struct db *db, const struct audit_command *command, const char *code,
                 struct error *err);

/*
 * Records an administrative change in the caller's workspace, inside the transaction that makes
 * it. `action` is like "config.delete", `target` is an id, and `changes` an object or NULL.
 */
int audit_change(struct db *tx, const struct caller *caller, const char *action, const char *target,
                 const json_t *changes, struct error *err);

/* Records what was deleted for room, of the `conversation` with this `workspace` and `user`. */
int audit_eviction(struct db *tx, const char *action, const json_t *owner, const json_t *facts,
                   struct error *err);

/* A call on a conversation's files. */
struct audit_file {
    const struct caller *caller;
    const char *conversation;
    const char *interface; /* as of a command */
    const char *action;    /* like "file.write" */
    const char *target;    /* a path, a name or an id; or NULL */
    const json_t *facts;   /* an object, or NULL */
    const char *refusal;   /* the code of what kept it from being done, or NULL */
    bool only_reads; /* a read, like a refusal, is left out if it was recorded a short time ago */
    int64_t *record; /* gets a change's id, for audit_fail(); may be NULL */
};

/*
 * Records a change before it is made, and a read before its bytes are given, with no wait for the
 * disk. If this fails, so must the call.
 */
int audit_file(struct db *db, const struct audit_file *file, struct error *err);
/* The change that has this record was not made after all. `code` may be NULL. */
void audit_fail(struct db *db, int64_t record, const char *code);

/* Records that a sandbox is about to be stopped or paused. That goes ahead whatever happens here.
 */
void audit_rest(struct db *db, const struct caller *caller, const char *conversation,
                const char *interface, bool is_stop);

/* Records that somebody unknown tried `action`, and was refused with this code. */
int audit_refuse_anonymous(struct db *db, const char *action, const char *code, const json_t *facts,
                           struct error *err);

/* At start-up: the commands that the last daemon left running become `interrupted`. */
int audit_recover(struct db *db, struct error *err);

/* A worker_round_fn, whose data is the service: deletes records as they pass their age. */
int64_t audit_retention_round(void *data);
