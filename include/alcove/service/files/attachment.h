/* People's files, kept outside the sandbox and copied into /workspace/uploads of each new one. */
#pragma once

#include "alcove/schema/page.h"
#include "alcove/service/slots/slot.h"

#define ATTACHMENT_MAX_PER_CONVERSATION 2000

extern const struct field attachment_fields[];

/* An upload on its way. */
struct attachment_draft {
    struct service *service;
    int64_t conversation;
    char name[FIELD_ID_SIZE];
    bool must_be_new;
    struct blob *blob;
};

/* `length` is -1 if it is not known yet. */
struct attachment_draft *attachment_begin(struct service *service, int64_t conversation,
                                          const char *name, int64_t length, bool must_be_new,
                                          struct error *err);
int attachment_write(struct attachment_draft *draft, const void *bytes, size_t length,
                     struct error *err);
/* Makes it durable, and gives it as the API shows it. */
json_t *attachment_commit(struct attachment_draft *draft, bool *created, struct error *err);
void attachment_draft_free(struct attachment_draft *draft);
DEFINE_AUTO(struct attachment_draft *, attachment_draft_free);

/* The name of the one that a caller means, who may have typed it. The caller frees it. */
char *attachment_find_name(struct db *db, int64_t conversation, const char *name,
                           struct error *err);
int attachment_delete(struct service *service, int64_t conversation, const char *name,
                      struct error *err);
json_t *attachment_list(struct db *db, int64_t conversation, const struct page *page,
                        struct error *err);
