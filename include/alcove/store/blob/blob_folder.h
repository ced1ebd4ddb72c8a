/* The blob store that is a directory: one file for each, named by its id and checked by
 * blob_checksums.h. */
#pragma once

#include "alcove/store/blob/blob.h"
#include "alcove/store/db/db.h"

/* Takes the descriptor. */
struct blob_store *blob_folder_open(int dir, struct db *db);
/* Finishes a new blob, and only then gives it this id. */
int blob_folder_finish_as(struct blob *blob, const char *id, struct error *err);
/* Removes the file of a blob that is kept elsewhere from now on. Its checksums stay. */
int blob_folder_remove_file(struct blob_store *store, const char *id, struct error *err);
/* Works out the checksums that its files lack, until `*stopping` is set. */
int blob_folder_add_checksums(struct blob_store *store, const atomic_bool *stopping,
                              struct error *err);
