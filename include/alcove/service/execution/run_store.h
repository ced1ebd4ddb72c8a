/* Runs in the database. */
#pragma once

#include "alcove/service/runs/run.h"

#define RUN_STORE_KEY_HOURS 24

struct run_store_key {
    char key[65];     /* empty if the caller sent none */
    char request[65]; /* what was asked under it */
};

void run_store_make_key(const struct run_request *request, struct run_store_key *key);
/* Gives 1 and the run that has this key, or 0. It fails if that run was asked something else. */
int run_store_join(struct service *service, struct db *db, const struct run_store_key *key,
                   struct run **run, struct error *err);

/* A one-shot without a key is not stored. */
int run_store_insert(struct db *tx, struct run *run, const struct run_store_key *key,
                     struct error *err);
/* Stores the record and the output. Gives 0 if the row went with its conversation, else 1. */
int run_store_update(struct db *tx, struct run *run, enum run_status status, struct error *err);
/* Stores what a run that goes on has printed so far, in case the daemon is killed. */
int run_store_save(struct run *run, struct error *err);
int run_store_delete(struct db *tx, const struct run *run, struct error *err);

/* The run that goes on, or else as it ended. */
struct run *run_store_open(struct service *service, int64_t conversation, const char *id,
                           struct error *err);
/* Newest first, without output. `status` may be NULL. Listing a run that goes on is use. */
json_t *run_store_list(struct service *service, int64_t conversation, const char *status,
                       const struct page *page, struct error *err);

/* At start-up: what the last daemon left unfinished was interrupted. */
int run_store_recover(struct db *db, struct error *err);
/* Deletes one-shots whose key has lapsed, and gives the time of the next in *due_at. */
int run_store_expire(struct service *service, int64_t *due_at, struct error *err);
