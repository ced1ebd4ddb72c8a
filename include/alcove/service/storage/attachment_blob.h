/* The bytes of a conversation's attachments. */
#pragma once

#include "alcove/service/core/service.h"
#include "alcove/store/blob/blob.h"

#define ATTACHMENT_BLOB_FOLDER "uploads" /* in /workspace, where they are copied to */
/* In SQL, of the conversation ?1. Each change of an attachment gives it a new version. */
#define ATTACHMENT_BLOB_NEXT_VERSION \
    "(SELECT ifnull(max(version), 0) + 1 FROM attachments WHERE conversation = ?1)"

struct blob *attachment_blob_open(struct service *service, int64_t conversation, const char *name,
                                  struct error *err);
/* Gives -1. */
int attachment_blob_not_found(const char *name, struct error *err);
