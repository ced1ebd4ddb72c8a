/*
 * The thread that does what nobody has to wait for: it renews the claims, removes unwanted objects,
 * and moves each blob to where new ones go. Its work is in the database and the folders, so what a
 * store that is down or a crash keeps it from doing is done later.
 */
#pragma once

#include "alcove/store/blob/blob_router.h"

/* Sets the router's `worker`. */
int blob_worker_start(struct blob_router *router, struct error *err);
/* After the router's `*stopping` is set. */
void blob_worker_stop(struct blob_worker *worker);

void blob_worker_schedule_removals(struct blob_worker *worker);
void blob_worker_schedule_moves(struct blob_worker *worker);
/* If it is moving this blob just now, it removes the new copy afterwards. */
void blob_worker_note_removal(struct blob_worker *worker, const char *id);
