/*
 * The record of what has been delivered from a conversation's /workspace/outputs, by path and
 * content. Usually one version of a path is current. On a disk that was rolled back or forked all
 * are, until its files have been scanned.
 */
#pragma once

#include <openssl/evp.h>

#include "alcove/crypto/sha256.h"
#include "alcove/service/core/service.h"

#define OUTPUT_HISTORY_STAMP_SIZE 72

struct output_history_version {
    char path[SHA256_HEX_SIZE];
    json_t *name; /* as an artifact shows it, which is how the oldest rows name a path */
    uint64_t size;
    char stamp[OUTPUT_HISTORY_STAMP_SIZE];
    char digest[SHA256_HEX_SIZE]; /* empty until it is read, and if it can be no artifact */
};

/* The caller releases `name`. */
struct output_history_version output_history_version_of(const struct sandbox_entry *entry,
                                                        const struct mask *mask);

/* The current versions of its path, newest first, with `size`, `stamp` and `digest`. */
json_t *output_history_load(struct db *db, int64_t conversation,
                            const struct output_history_version *version, struct error *err);
/* Gives whether one of those rows has its digest. It may read blobs. */
int output_history_has_digest(struct service *service, json_t *rows,
                              const struct output_history_version *version, struct error *err);
/* Makes it the only current one of its path. */
int output_history_note(struct db *tx, int64_t conversation,
                        const struct output_history_version *version, struct error *err);
/* `present` has the `path` and the `name` of every file that there is. Others are new if they come.
 */
int output_history_forget_absent(struct db *tx, int64_t conversation, const json_t *present,
                                 struct error *err);

/* Before an artifact is deleted, so that the record needs its blob no more. */
int output_history_release_blob(struct service *service, int64_t conversation, const char *blob,
                                struct error *err);
/* When a conversation is given a copy of a disk of `source`, which may be itself. */
int output_history_inherit(struct db *tx, int64_t source, int64_t conversation, struct error *err);
