/*
 * A blob in a bucket: a row in `objects`, and pieces that are each an S3 object of their own. So a
 * transfer holds one piece in memory at any size, a failure repeats one piece, and there is no
 * multipart upload to abandon. The row has each piece's sum, and no byte of a piece is handed on
 * before that has been checked.
 */
#pragma once

#include "alcove/store/blob/blob_router.h"

/* Part of the format. */
#define BLOB_OBJECT_PIECE_BYTES ((size_t)8 << 20)

/* A query for the row of the blob whose id is bound, with its bucket's `address`. */
extern const char blob_object_by_id[];

/* Finishing it makes it the blob of that id, in place of any other object. */
struct blob *blob_object_create(struct blob_router_kind *kind, const char *id, struct error *err);
/* Gives 0 if it is no object. The first piece is fetched now, so most failures show here. */
int blob_object_open(struct blob_router_kind *kind, const char *id, struct blob **blob,
                     struct error *err);
/* Leaves it to the worker to remove. */
int blob_object_discard(struct blob_router *router, const char *id, struct error *err);
/* The same for those that an earlier daemon was still writing. */
int blob_object_recover(struct blob_router *router, struct error *err);

/* Fetches and checks a piece of a row's object, and gives its length. */
ssize_t blob_object_fetch(struct s3 *bucket, const json_t *row, uint64_t number, void *bytes,
                          struct error *err);
/* Removes an unwanted one's pieces, and then its row. Gives 0 while it is still being read. */
int blob_object_remove(struct blob_router *router, struct s3 *bucket, const json_t *row,
                       struct error *err);
