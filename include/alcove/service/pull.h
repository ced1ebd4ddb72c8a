/* Links that the daemon downloads itself, under the company's `pull_network`. */
#pragma once

#include "alcove/gateway/fetch.h"
#include "alcove/service/caller.h"
#include "alcove/service/service.h"
#include "alcove/store/field.h"

extern const struct field pull_fields[];

struct pull {
    struct service *service;
    int64_t conversation; /* whose protection and log apply; 0 for none */
    uint64_t max_bytes;
    const struct mask *mask; /* for that log */
    LIST_ENTRY(pull) link;
};

/* Gives the descriptor of a file with no name. */
int pull_download(struct pull *pull, const char *link, struct fetch_result *result,
                  struct error *err);

/* `of` is a conversation, and `input` of pull_fields. Gives the attachment as attachment_commit()
 * does. */
json_t *pull_attachment(struct service *service, const struct caller *caller, const json_t *of,
                        const json_t *input, bool must_be_new, bool *created, struct error *err);
