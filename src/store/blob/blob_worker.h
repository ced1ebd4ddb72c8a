/*
 * The thread that does what nobody has to wait for: it renews the claims, removes unwanted objects,
 * and moves each blob to where new ones go. Its work is in the database and the folders, so what a
 * store that is down or a crash keeps it from doing is done later.
 */
#pragma once

#include "alcove/store/blob/blob_router.h"

/* Sets the depot's `courier`. */
int courier_start(struct depot *depot, struct error *err);
/* After the depot's `*stopping` is set. */
void courier_stop(struct courier *courier);

void courier_expect_removals(struct courier *courier);
void courier_expect_moves(struct courier *courier);
/* If it is moving this blob just now, it removes the new copy afterwards. */
void courier_note_removal(struct courier *courier, const char *id);
