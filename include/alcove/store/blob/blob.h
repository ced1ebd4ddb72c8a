/*
 * Immutable files under ids that the store chooses: attachments, artifacts and workdir archives.
 * They are written and read as streams, in a directory (blob_folder.h) or in an object store
 * (blob_router.h). So any call can be slow, and none but blob_keep() may be made in a transaction.
 *
 * No byte is given out before its piece has been checked. Opening one checks its size and at least
 * its first MB, and `seek` checks the piece that it leads to.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "alcove/base/error.h"
#include "alcove/base/id.h"
#include "alcove/base/scope.h"
#include "alcove/store/s3/s3.h"

#define BLOB_DAMAGED S3_DAMAGED /* or missing; of a folder too */

struct blob_store {
    const struct blob_ops *ops;
    bool is_remote;    /* what `create` makes takes no room on this host */
    atomic_uint saves; /* of workdirs, that wait for a remote one; see workdir_archive.h */
};

struct blob {
    const struct blob_ops *ops;
    char id[ID_SIZE];
    uint64_t size;
};

struct blob_ops {
    struct blob *(*create)(struct blob_store *, struct error *);
    /* One that is kept on this host until the object store takes it. */
    struct blob *(*create_nearby)(struct blob_store *, struct error *);
    int (*write)(struct blob *, const void *bytes, size_t length, struct error *);
    /* Makes it durable. */
    int (*finish)(struct blob *, struct error *);
    struct blob *(*open)(struct blob_store *, const char *id, struct error *);
    ssize_t (*read)(struct blob *, void *bytes, size_t size, struct error *);
    int (*seek)(struct blob *, uint64_t position, struct error *);
    /* A new blob is removed again, unless blob_keep() was called. */
    void (*close)(struct blob *, bool keep);
    /* A missing one is no error. */
    int (*remove)(struct blob_store *, const char *id, struct error *);
    /* Visits those that were there before the store was opened, until `visit` fails. */
    int (*each_old)(struct blob_store *, int (*visit)(void *, const char *id, struct error *),
                    void *context, struct error *);
    void (*release)(struct blob_store *);
};

static inline void blob_close(struct blob *blob)
{
    if (blob)
        blob->ops->close(blob, false);
}
DEFINE_AUTO(struct blob *, blob_close);

/* Closes a new blob for good, once a committed row names it. */
static inline void blob_keep(struct blob *blob)
{
    blob->ops->close(blob, true);
}

/* Reads it to the end, and gives 1 if it is whole. With `waiting`, it gives 0 once that is set. */
int blob_check(struct blob *blob, const atomic_uint *waiting, struct error *err);
