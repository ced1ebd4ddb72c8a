#include "alcove/service/files/attachment.h"

#include <limits.h>
#include <string.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/lifecycle/make_room.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/storage/attachment_blob.h"
#include "service/slots/attachment_sync.h"
#include "service/storage/attachment_name.h"

const struct field attachment_fields[] = {
    FIELD("name", STRING, "Its name."),
    FIELD("path", STRING, "Where code finds it."),
    FIELD("size", INT, "Its length in bytes."),
    FIELD("media_type", STRING, "Its type, by its name."),
    FIELD("created_at", TIME, "When it was uploaded."),
    FIELD_END_AS("Attachment"),
};

static json_t *complete(json_t *row)
{
    const char *name = doc_text(row, "name");

    json_object_set_new(row, "path",
                        json_sprintf("/workspace/" ATTACHMENT_BLOB_FOLDER "/%s", name));
    doc_set_text(row, "media_type", media_type_of(name));
    return row;
}

static int check_size(const struct service *service, double bytes, struct error *err)
{
    double most_mb = doc_number(service->options, "limits.attachment_mb");

    if (bytes > most_mb * (1 << 20))
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "an attachment may have at most %g MB (limits.attachment_mb)", most_mb);
    return 0;
}

/* Gives whether the name is taken. */
static int check_room(struct db *db, const struct attachment_draft *draft, struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (db_row(db, &row, err,
               "SELECT count(*) AS count, ifnull(sum(name = ?2), 0) AS taken,"
               " EXISTS (SELECT 1 FROM conversations WHERE serial = ?1) AS alive"
               " FROM attachments WHERE conversation = ?1 AND blob IS NOT NULL",
               draft->conversation, draft->name) < 0)
        return -1;
    if (!doc_int(row, "alive"))
        return conversation_gone(err);
    if (doc_int(row, "taken") && draft->must_be_new)
        return error_set(err, ERROR_PRECONDITION, "already_exists",
                         "the conversation already has an attachment \"%s\"; choose another name",
                         draft->name);
    if (!doc_int(row, "taken") && doc_int(row, "count") >= ATTACHMENT_MAX_PER_CONVERSATION)
        return error_set(err, ERROR_CONFLICT, "too_many_attachments",
                         "a conversation may have %d attachments; delete some",
                         ATTACHMENT_MAX_PER_CONVERSATION);
    return (int)doc_int(row, "taken");
}

static int find_space(struct service *service, int64_t conversation, int64_t length,
                      struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (db_row(service->db, &row, err, "SELECT workspace FROM conversations WHERE serial = ?",
               conversation) < 0)
        return -1;
    slot_touch(service, conversation); /* so that its own disk is the last to make room */
    return make_room_for_blob(service, doc_text(row, "workspace"), length > 0 ? length : 0, err);
}

struct attachment_draft *attachment_begin(struct service *service, int64_t conversation,
                                          const char *name, int64_t length, bool must_be_new,
                                          struct error *err)
{
    AUTO(attachment_draft_free) struct attachment_draft *draft = NEW(struct attachment_draft);

    *draft = (struct attachment_draft){
        .service = service, .conversation = conversation, .must_be_new = must_be_new};
    if (strchr(name, '/') || strlen(name) > NAME_MAX)
        return error_null(error_field(
            err, "name", "name must be a file's name: no \"/\", and at most %d bytes", NAME_MAX));
    TEXT_COPY(draft->name, name);
    if (check_size(service, (double)length, err) < 0 || check_room(service->db, draft, err) < 0 ||
        find_space(service, conversation, length, err) < 0 ||
        !(draft->blob = service->blobs->ops->create(service->blobs, err)))
        return NULL;
    return TAKE(draft);
}

int attachment_write(struct attachment_draft *draft, const void *bytes, size_t length,
                     struct error *err)
{
    if (check_size(draft->service, (double)(draft->blob->size + length), err) < 0 ||
        (!draft->service->blobs->is_remote &&
         capacity_keep_reserve(draft->service, (int64_t)length, err) < 0))
        return -1;
    return draft->blob->ops->write(draft->blob, bytes, length, err);
}

void attachment_draft_free(struct attachment_draft *draft)
{
    if (draft)
        blob_close(draft->blob);
    free(draft);
}

static int record(struct attachment_draft *draft, json_t **row, bool *created, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(draft->service->db, err);
    int replaced = tx ? check_room(tx, draft, err) : -1;

    *created = replaced == 0;
    if (replaced < 0 ||
        db_row(tx, row, err,
               "INSERT INTO attachments VALUES (?1, ?2, " ATTACHMENT_BLOB_NEXT_VERSION
               ", ?3, ?4, ?5)"
               " ON CONFLICT DO UPDATE SET version = excluded.version, blob = ?3, size = ?4,"
               " created_at = ?5 RETURNING name, size, created_at",
               draft->conversation, draft->name, draft->blob->id, (int64_t)draft->blob->size,
               clock_wall_ms()) < 0)
        return -1;
    /* Even a commit that fails may leave the row, so from here on only a sweep removes the blob. */
    blob_keep(TAKE(draft->blob));
    return db_commit(tx, DB_DURABLE, err);
}

json_t *attachment_commit(struct attachment_draft *draft, bool *created, struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    if (draft->blob->ops->finish(draft->blob, err) < 0 || record(draft, &row, created, err) < 0)
        return NULL;
    attachment_sync_after_change(draft->service, draft->conversation);
    return complete(TAKE(row));
}

/* The newest that is typed alike; or NULL. */
static char *find_alike(const json_t *rows, const char *name)
{
    for (enum attachment_name_form form = 0; form < ATTACHMENT_NAME_FORMS; form++) {
        AUTO_FREE char *wanted = attachment_name_typed(name, form);

        DOC_EACH (row, rows) {
            AUTO_FREE char *typed = attachment_name_typed(doc_text(row, "name"), form);

            if (text_equal(typed, wanted))
                return mem_strdup(doc_text(row, "name"));
        }
    }
    return NULL;
}

/* Even a deleted one keeps its name, so that a DELETE which is sent again takes no other. */
char *attachment_find_name(struct db *db, int64_t conversation, const char *name, struct error *err)
{
    int is_own = db_exists(db, err, "SELECT 1 FROM attachments WHERE conversation = ? AND name = ?",
                           conversation, name);
    AUTO_JSON json_t *rows =
        is_own == 0 ? attachment_name_list_unusual(db, conversation, err) : NULL;
    char *alike;

    if (is_own <= 0 && !rows)
        return NULL;
    alike = find_alike(rows, name);
    return alike ? alike : mem_strdup(name);
}

int attachment_delete(struct service *service, int64_t conversation, const char *name,
                      struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    int changed = !tx ? -1
                      : db_exec(tx, err,
                                "UPDATE attachments SET blob = NULL, size = 0, version "
                                "= " ATTACHMENT_BLOB_NEXT_VERSION
                                " WHERE conversation = ?1 AND name = ?2 AND blob IS NOT NULL",
                                conversation, name);

    if (changed == 0)
        return attachment_blob_not_found(name, err);
    if (changed < 0 || db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    attachment_sync_after_change(service, conversation);
    return 0;
}

json_t *attachment_list(struct db *db, int64_t conversation, const struct page *page,
                        struct error *err)
{
    json_t *rows = db_rows(db, err,
                           "SELECT name, size, created_at, name AS cursor FROM attachments"
                           " WHERE conversation = ? AND name > ? AND blob IS NOT NULL"
                           " ORDER BY name LIMIT ?",
                           conversation, page->after, page->fetch);

    DOC_EACH (row, rows)
        complete(row);
    return rows;
}
