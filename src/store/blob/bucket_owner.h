/*
 * A claim is a folder in a bucket, with a random name, that one state directory writes to and
 * deletes from. A copy of that directory names the same objects, and has two ways to learn that
 * they are not its own: its database is another file than the one that made the claim; or, where a
 * whole disk was cloned, the folder's mark has been renewed since the copy was made. It then
 * disowns the claim: it reads there until it has copied all to a new folder, and deletes nothing.
 */
#pragma once

#include "alcove/store/blob/blob_router.h"

#define BUCKET_OWNER_RENEW_MS 60000

/* At start-up. Fails if files of this daemon are in a bucket that is not configured. */
int bucket_owner_reconcile(struct blob_router *router, struct error *err);
/* These take a row of `claims`. Gives 0 if it has turned out to be another's, and is disowned. */
int bucket_owner_renew(struct blob_router *router, struct s3 *bucket, const json_t *claim,
                       struct error *err);
/* Forgets one that is not current, if it has no objects. `bucket` is NULL unless it is ours. */
int bucket_owner_end_if_empty(struct blob_router *router, struct s3 *bucket, const json_t *claim,
                              struct error *err);
