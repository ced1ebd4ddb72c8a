
#include "alcove/service/storage/attachment_blob.h"

int attachment_blob_not_found(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "attachment_not_found",
                     "the conversation has no attachment \"%s\"", name);
}

struct blob *attachment_blob_open(struct service *service, int64_t conversation, const char *name,
                                  struct error *err)
{
    /* The blob can be replaced and removed between the two steps. */
    for (int attempt = 0; attempt < 8; attempt++) {
        AUTO_JSON json_t *row = NULL;
        struct blob *blob;
        int found = db_row(service->db, &row, err,
                           "SELECT blob FROM attachments"
                           " WHERE conversation = ? AND name = ? AND blob IS NOT NULL",
                           conversation, name);

        if (found == 0)
            attachment_blob_not_found(name, err);
        if (found <= 0)
            return NULL;
        blob = service->blobs->ops->open(service->blobs, doc_text(row, "blob"), err);
        if (blob || err->errnum != ENOENT)
            return blob;
    }
    return NULL;
}
