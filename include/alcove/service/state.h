/*
 * Copies of a conversation's files and installed packages, for snapshots and forks. A state is a
 * JSON object with a `disk` and its `image`; or the `archive` of a persistent workspace that has no
 * disk now; or neither. It also has its `size`, and the attachments that it was `delivered`.
 */
#pragma once

#include "alcove/service/computer.h"

/* Its disk is a new one, which is deleted again unless state_keep() is called. */
struct state {
    struct service *service;
    json_t *doc;
};

#define AUTO_STATE __attribute__((cleanup(state_release)))

/*
 * With the computer's lock held, until the state is recorded: copies the conversation as it is, or
 * one of its snapshots if that is not NULL.
 */
int state_copy(struct computer *computer, const char *snapshot, struct state *state,
               struct error *err);
/* Makes it a conversation's own, as a stopped sandbox with the settings of the computer's. */
int state_adopt(struct db *tx, const struct computer *computer, int64_t conversation,
                const struct state *state, const json_t *notices, struct error *err);
/* Commits the transaction that names it. */
int state_keep(struct db *tx, struct state *state, struct error *err);
void state_release(struct state *state);

int state_snapshot_not_found(const char *id, struct error *err);
