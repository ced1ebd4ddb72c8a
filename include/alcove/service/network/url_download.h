/* Links that the daemon downloads itself, under the company's `pull_network`. */
#pragma once

#include "alcove/gateway/fetch/fetch.h"
#include "alcove/schema/field.h"
#include "alcove/service/runs/run.h"
#include "alcove/service/tenancy/conversation.h"

extern const struct field url_download_fields[];
/* An item of a turn's `links`. */
extern const struct field url_download_listed_link;

struct url_download {
    struct service *service;
    int64_t conversation; /* whose protection and log apply; 0 for none */
    uint64_t max_bytes;
    const struct mask *mask;                      /* for that log */
    const struct url_download_by_model *by_model; /* or NULL. Stopping its run cancels it. */
    LIST_ENTRY(url_download) link;
};

/* Gives the descriptor of a file with no name. */
int url_download(struct url_download *download, const char *link, struct fetch_result *result,
                 struct error *err);

/* `input` is of url_download_fields. The result is attachment_commit()'s. */
json_t *url_download_attachment(struct service *service, const struct caller *caller,
                                const struct conversation *conversation, const json_t *input,
                                bool must_be_new, bool *created, struct error *err);

/* The host that a link leads to, or NULL. The caller frees it. */
char *url_download_host(const char *link);

/*
 * A model's download. Unless its URL is one of the turn's `links`, the conversation's network
 * policy must allow each request too, as that policy is at the time.
 */
struct url_download_by_model {
    struct run *run;
    const struct conversation *conversation;
    const struct config *config;
    const json_t *input; /* of url_download_fields */
};

/* Refuses what can be refused without the network. `db` may be a transaction. */
int url_download_check_for_model(const struct url_download_by_model *by_model, struct db *db,
                                 struct error *err);
/* Gives the attachment, which must be new. */
json_t *url_download_for_model(const struct url_download_by_model *by_model, struct error *err);
