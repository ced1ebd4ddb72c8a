#include "alcove/service/files/attachment.h"

#include <limits.h>
#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/media_type.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/daemon/scheduler.h"
#include "service/slots/durable.h"

#define FOLDER "uploads"
#define CHUNK_BYTES (256U << 10)
#define MOST_FAILURES 4 /* in one delivery, so that a full disk does not make every call slow */
#define NEXT_VERSION "(SELECT ifnull(max(version), 0) + 1 FROM attachments WHERE conversation = ?1)"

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

    json_object_set_new(row, "path", json_sprintf("/workspace/" FOLDER "/%s", name));
    doc_set_text(row, "media_type", media_type_of(name));
    return row;
}

static int not_found(const char *name, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "attachment_not_found",
                     "the conversation has no attachment \"%s\"", name);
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
    if (strchr(name, '/') || strlen(name) > NAME_MAX) {
        error_fill_field(err, "name", "name must be a file's name: no \"/\", and at most %d bytes",
                         NAME_MAX);
        return NULL;
    }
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

/* A running sandbox gets the change now, for its background processes; any other when it wakes. */
static void announce(struct service *service, int64_t conversation)
{
    AUTO(slot_unref) struct sandbox_slot *slot = slot_find(service, conversation);
    AUTO_JSON json_t *repeated_later = json_array();
    struct error tried_again;

    wakeup_all(service, 0); /* a blob may have become garbage */
    slot_touch(service, conversation);
    if (!slot)
        return;
    slot->attachments_changed = true;
    slot_lock(slot);
    if (slot->sandbox && !slot->paused)
        attachment_sync(slot, repeated_later, &tried_again);
    pthread_mutex_unlock(&slot->lock);
}

static int record(struct attachment_draft *draft, json_t **row, bool *created, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(draft->service->db, err);
    int replaced = tx ? check_room(tx, draft, err) : -1;

    *created = replaced == 0;
    if (replaced < 0 ||
        db_row(tx, row, err,
               "INSERT INTO attachments VALUES (?1, ?2, " NEXT_VERSION ", ?3, ?4, ?5)"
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
    announce(draft->service, draft->conversation);
    return complete(TAKE(row));
}

int attachment_delete(struct service *service, int64_t conversation, const char *name,
                      struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    int changed =
        !tx ? -1
            : db_exec(tx, err,
                      "UPDATE attachments SET blob = NULL, size = 0, version = " NEXT_VERSION
                      " WHERE conversation = ?1 AND name = ?2 AND blob IS NOT NULL",
                      conversation, name);

    if (changed == 0)
        return not_found(name, err);
    if (changed < 0 || db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    announce(service, conversation);
    return 0;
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
            not_found(name, err);
        if (found <= 0)
            return NULL;
        blob = service->blobs->ops->open(service->blobs, doc_text(row, "blob"), err);
        if (blob || err->errnum != ENOENT)
            return blob;
    }
    return NULL;
}

json_t *attachment_list(struct db *db, int64_t conversation, const struct page *page,
                        struct error *err)
{
    json_t *rows = db_rows(db, err,
                           "SELECT name, size, created_at, name AS cursor FROM attachments"
                           " WHERE conversation = ? AND name > ? AND blob IS NOT NULL"
                           " ORDER BY name LIMIT ?",
                           conversation, page->after, page->fetch);
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        complete(row);
    return rows;
}

static int copy_in(struct blob *blob, struct sandbox *sandbox, const char *path, struct error *err)
{
    AUTO(sandbox_file_close) struct sandbox_file *file = sandbox->ops->file_create(sandbox, err);
    AUTO_FREE char *chunk = mem_resize(NULL, CHUNK_BYTES, 1);
    ssize_t got;

    if (!file)
        return -1;
    while ((got = blob->ops->read(blob, chunk, CHUNK_BYTES, err)) > 0)
        if (sandbox->ops->file_write(file, chunk, (size_t)got, err) < 0)
            return -1;
    return got < 0 ? -1 : sandbox->ops->file_commit(file, path, err);
}

static int deliver_one(struct sandbox_slot *slot, const char *name, struct error *err)
{
    AUTO_FREE char *path = mem_printf(FOLDER "/%s", name);
    AUTO(blob_close)
    struct blob *blob = attachment_blob_open(slot->service, slot->conversation, name, err);
    struct sandbox *sandbox = slot->sandbox;

    if (blob && capacity_keep_reserve(slot->service, (int64_t)blob->size, err) < 0)
        return -1;
    if (blob)
        return copy_in(blob, sandbox, path, err);
    if (err->kind != ERROR_NOT_FOUND)
        return -1;
    /* It was deleted. Whatever else code has put there under its name can stay. */
    if (sandbox->ops->remove(sandbox, path, false, err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT ? 0 : -1;
}

/* It goes to the back of the queue, so that it is tried again and holds no other up. */
static int postpone(struct sandbox_slot *slot, const char *name, json_t *notices, struct error *err)
{
    notice_add(notices, "attachment_missing",
               "The attachment %s could not be put in /workspace/" FOLDER ": %s", name,
               err->detail);
    slot->attachments_changed = true;
    return db_exec(slot->service->db, err,
                   "UPDATE attachments SET version = " NEXT_VERSION
                   " WHERE conversation = ?1 AND name = ?2",
                   slot->conversation, name);
}

static int deliver_all(struct sandbox_slot *slot, json_t *notices, struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(slot->service->db, err,
                                     "SELECT name, version FROM attachments"
                                     " WHERE conversation = ? AND version > ? ORDER BY version",
                                     slot->conversation, slot->delivered);
    const json_t *row;
    size_t i, failures = 0;

    json_array_foreach (rows, i, row) {
        if (failures == MOST_FAILURES) {
            notice_add(notices, "attachment_missing", "%zu more attachments are missing too.",
                       json_array_size(rows) - i);
            break;
        }
        if (deliver_one(slot, doc_text(row, "name"), err) < 0) {
            if (postpone(slot, doc_text(row, "name"), notices, err) < 0)
                return -1;
            failures++;
        }
        slot->delivered = doc_int(row, "version");
    }
    return rows ? 0 : -1;
}

int attachment_sync(struct sandbox_slot *slot, json_t *notices, struct error *err)
{
    int64_t was = slot->delivered;

    if (!atomic_exchange(&slot->attachments_changed, false))
        return 0;
    if (deliver_all(slot, notices, err) < 0) {
        slot->attachments_changed = true;
        return -1;
    }
    if (slot->delivered == was)
        return 0;
    if (db_exec(slot->service->db, err, "UPDATE sandboxes SET delivered = ? WHERE conversation = ?",
                slot->delivered, slot->conversation) < 0)
        return -1;
    durable_note_change(slot);
    return 0;
}
