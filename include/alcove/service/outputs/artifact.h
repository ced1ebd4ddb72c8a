/*
 * Files from /workspace/outputs and /mnt/data, kept outside the sandbox. output_delivery.h says
 * when one is made.
 */
#pragma once

#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"

#define ARTIFACT_FOLDER "outputs"
#define ARTIFACT_MAX_AT_ONCE 500

extern const struct field artifact_fields[];

/* Where code finds a file that SANDBOX_LIST_OUTPUTS has by this name. The caller frees it. */
char *artifact_path(const char *listed);
/* A new one as the API shows it. A one-shot has NULL for a conversation. */
json_t *artifact_new(const struct conversation *conversation, const char *listed,
                     const char *media_type, uint64_t size, const char *run, const char *turn);
/* `path` is as in output_history.h. Unless it is `reported`, artifact_report() will give it. */
int artifact_insert(struct db *tx, int64_t conversation, const json_t *item, const char *path,
                    const char *blob, bool reported, struct error *err);

enum artifact_audience {
    ARTIFACT_OF_RUN,      /* those of `run` */
    ARTIFACT_OF_NO_OTHER, /* also those whose run is unknown or over */
    ARTIFACT_OF_ANY
};

/* Puts those that no reply has had yet at the front of `items`, and notes that one has. */
int artifact_report(struct db *tx, const struct conversation *conversation,
                    enum artifact_audience audience, const char *run, json_t *items,
                    struct error *err);
/* Rows of artifact_list() that a client is given count as reported too. */
int artifact_note_listed(struct db *db, int64_t conversation, const json_t *rows,
                         struct error *err);

/* `filter` may have `run`, `turn` and `latest`. */
json_t *artifact_list(struct db *db, const struct conversation *conversation, const json_t *filter,
                      const struct page *page, struct error *err);
/* Gives the bytes, and the row in *row. */
struct blob *artifact_open(struct service *service, int64_t conversation, const char *id,
                           json_t **row, struct error *err);
int artifact_delete(struct service *service, const struct caller *caller,
                    const struct conversation *conversation, const char *id, struct error *err);
