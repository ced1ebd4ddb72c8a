/*
 * The blob stores of a daemon that has an object store, or has had one. A blob is a file in its
 * kind's folder, or else an object (blob_object.h) in a folder of a bucket (bucket_owner.h). The
 * worker (blob_worker.h) brings each to where new ones go, and is the only one to delete from a
 * bucket.
 *
 * The database is the only list of objects. No bucket is ever listed, so what another daemon put
 * there is never seen. No lock and no transaction is held across a request.
 */
#pragma once

#include <sys/queue.h>

#include "alcove/base/lock.h"
#include "alcove/store/blob/blob.h"
#include "alcove/store/db/db.h"
#include "alcove/store/s3/s3.h"

enum {
    BLOB_ROUTER_BLOBS,
    BLOB_ROUTER_WORKDIRS,
    BLOB_ROUTER_KINDS
};

enum {
    BLOB_ROUTER_CURRENT, /* new blobs go here, or without it to the folders */
    BLOB_ROUTER_PREVIOUS,
    BLOB_ROUTER_BUCKETS
};

struct blob_router_kind {
    struct blob_store store;
    struct blob_router *router;
    const char *name;
    struct blob_store *folder;
    /* If set, it is asked before that many bytes are brought back into the folder. */
    int (*check_room)(void *context, int64_t bytes, struct error *);
    void *context;
};

struct blob_router {
    struct db *db;
    struct s3 *buckets[BLOB_ROUTER_BUCKETS]; /* each may be NULL */
    const char *prefix;                      /* empty, or ending in "/" */
    int64_t late_put_ms; /* a PUT that was given up may still arrive, and no DELETE goes before */
    const atomic_bool *stopping;
    struct blob_router_kind kinds[BLOB_ROUTER_KINDS];
    _Atomic int64_t spare_bytes; /* of memory, for the pieces of transfers */

    /* Set by blob_router_start(). */
    char id_prefix[ID_SIZE];
    struct blob_worker *worker;
    unsigned kinds_in_use;
    struct lock lock; /* for the readers */
    LIST_HEAD(, object_reader) readers;
};

/*
 * Takes over a router from NEW() with its buckets and folders, and makes each kind's `store` ready.
 * Releasing them all, with `*stopping` set, releases it; that is so after a failure too. Unless the
 * configuration has changed, it makes no request.
 */
int blob_router_start(struct blob_router *router, struct error *err);

/* Fails with 503 if no bucket with this address is configured. */
struct s3 *blob_router_find_bucket(struct s3 *const buckets[BLOB_ROUTER_BUCKETS],
                                   const char *address, struct error *err);
