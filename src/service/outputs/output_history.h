/*
 * The record of what has been delivered from a conversation's /workspace/outputs, by path and
 * content. Usually one version of a path is current. On a disk that was rolled back or forked all
 * are, until its files have been looked at.
 */
#pragma once

#include <openssl/evp.h>

#include "alcove/service/core/service.h"

#define DELIVERED_HASH_SIZE 65
#define DELIVERED_STAMP_SIZE 72

DEFINE_AUTO(EVP_MD_CTX *, EVP_MD_CTX_free);

struct delivered_version {
    char path[DELIVERED_HASH_SIZE];
    json_t *name; /* as an artifact shows it, which is how the oldest rows name a path */
    uint64_t size;
    char stamp[DELIVERED_STAMP_SIZE];
    char digest[DELIVERED_HASH_SIZE]; /* empty until it is read, and if it can be no artifact */
};

/* The caller releases `name`. */
struct delivered_version delivered_version_of(const struct sandbox_entry *entry,
                                              const struct mask *mask);

EVP_MD_CTX *delivered_begin_digest(void);
int delivered_end_digest(EVP_MD_CTX *context, char digest[DELIVERED_HASH_SIZE], struct error *err);

/* The current versions of its path, newest first, with `size`, `stamp` and `digest`. */
json_t *delivered_load(struct db *db, int64_t conversation, const struct delivered_version *version,
                       struct error *err);
/* Gives whether one of those rows has its digest. It may read blobs. */
int delivered_has_digest(struct service *service, json_t *rows,
                         const struct delivered_version *version, struct error *err);
/* Makes it the only current one of its path. */
int delivered_note(struct db *tx, int64_t conversation, const struct delivered_version *version,
                   struct error *err);
/* `present` has the `path` and the `name` of every file that there is. Others are new if they come.
 */
int delivered_forget_absent(struct db *tx, int64_t conversation, const json_t *present,
                            struct error *err);

/* Before an artifact is deleted, so that the record needs its blob no more. */
int delivered_release_blob(struct service *service, int64_t conversation, const char *blob,
                           struct error *err);
/* When a conversation is given a copy of a disk of `source`, which may be itself. */
int delivered_inherit(struct db *tx, int64_t source, int64_t conversation, struct error *err);
