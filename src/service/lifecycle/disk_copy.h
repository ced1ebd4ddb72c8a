/*
 * Copies of a conversation's files and installed packages, for snapshots, forks and backups. A
 * state is a JSON object with a `disk` and its `image`; or the `archive` of a persistent workspace
 * that has no disk now; or neither. It also has its `size`, and the attachments that it was
 * `delivered`.
 *
 * The caller holds the computer's `copy_lock` throughout, and sets the first three members.
 */
#pragma once

#include "alcove/service/lifecycle/slot.h"

/* Its disk is a new one, which is deleted again unless state_keep() is called. */
struct state {
    struct computer *computer;
    const char *snapshot; /* the one to copy, or NULL for the conversation as it is */
    enum state_kind {
        STATE_DISK,
        STATE_LOAN, /* a disk for which the caller has found room */
        STATE_SNAPSHOT,
        STATE_AHEAD /* a snapshot that need not be true, and for which no room is made */
    } kind;

    json_t *doc;
    struct sandbox_copy copy;
    bool is_copied;
};

#define AUTO_STATE __attribute__((cleanup(state_release)))

/* Without the computer's lock: copies a disk while it stays in use. That is usually all it takes.
 */
int state_prepare(struct state *state, struct error *err);
/* With the computer's lock held, until the state is recorded: does whatever is left to do. */
int state_copy(struct state *state, struct error *err);
/* Makes it a conversation's own, as a stopped sandbox with the settings of the computer's. */
int state_adopt(struct db *tx, const struct state *state, int64_t conversation,
                const json_t *notices, struct error *err);
/* Commits the transaction that names it. */
int state_keep(struct db *tx, struct state *state, struct error *err);
void state_release(struct state *state);

int state_snapshot_not_found(const char *id, struct error *err);
