/* What a run creates or changes in /workspace/outputs, kept for good outside the sandbox. */
#pragma once

#include "alcove/service/run.h"

#define ARTIFACT_MAX_PER_RUN 500
#define ARTIFACT_MAX_SEEN 20000 /* files and folders in /workspace/outputs */

extern const struct field artifact_fields[];

/* A run's new artifacts. Their blobs are removed again unless they are kept. */
struct artifact_batch {
    json_t *items; /* as the API shows them */
    struct blob **blobs;
    size_t count;
};

/* With `keep_blobs`, after the commit that followed artifact_insert(). */
void artifact_batch_release(struct artifact_batch *batch, bool keep_blobs);

/* Lists /workspace/outputs before a run. */
int artifact_survey(struct sandbox *sandbox, struct sandbox_listing *before, struct error *err);
/*
 * Copies what differs from `before`, and gives the run a notice of all that it can't. A one-shot,
 * which has no conversation, gets the bytes in the items instead.
 */
void artifact_collect(struct run *run, const json_t *conversation, struct sandbox *sandbox,
                      const struct sandbox_listing *before, struct artifact_batch *batch);
int artifact_insert(struct db *tx, int64_t conversation, const struct artifact_batch *batch,
                    struct error *err);

/* For a file that was written without a run. Gives a list: empty unless it is in outputs/. */
json_t *artifact_keep_file(struct service *service, const struct caller *caller,
                           const json_t *conversation, struct sandbox *sandbox, const char *path,
                           struct error *err);

/* `filter` may have `run` and `turn`. */
json_t *artifact_list(struct db *db, const json_t *conversation, const json_t *filter,
                      const struct page *page, struct error *err);
/* Gives the bytes, and the row in *row. */
struct blob *artifact_open(struct service *service, int64_t conversation, const char *id,
                           json_t **row, struct error *err);
