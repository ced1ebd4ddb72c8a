#include "service/slots/attachment_sync.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/slots/capacity.h"
#include "alcove/service/storage/attachment_blob.h"
#include "service/core/wakeup.h"
#include "service/slots/durable.h"
#include "service/slots/slot_private.h"
#include "service/storage/attachment_name.h"

#define CHUNK_BYTES (256U << 10)
#define MAX_FAILURES 4 /* in one delivery, so that a full disk does not make every call slow */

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
    AUTO_FREE char *path = mem_printf(ATTACHMENT_BLOB_FOLDER "/%s", name);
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
               "The attachment %s could not be put in /workspace/" ATTACHMENT_BLOB_FOLDER ": %s",
               name, err->detail);
    slot->attachments_changed = true;
    return db_exec(slot->service->db, err,
                   "UPDATE attachments SET version = " ATTACHMENT_BLOB_NEXT_VERSION
                   " WHERE conversation = ?1 AND name = ?2",
                   slot->conversation, name);
}

static int deliver_all(struct sandbox_slot *slot, json_t *notices, struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(slot->service->db, err,
                                     "SELECT name, version FROM attachments"
                                     " WHERE conversation = ? AND version > ? ORDER BY version",
                                     slot->conversation, slot->delivered);
    size_t failures = 0;

    DOC_EACH_AT (i, row, rows) {
        if (failures == MAX_FAILURES) {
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

/* A typed name that several have is the newest one's. */
static void pair_names(const json_t *rows, struct buf *pairs)
{
    AUTO_JSON json_t *taken = json_object();

    for (enum attachment_name_form form = 0; form < ATTACHMENT_NAME_FORMS; form++)
        DOC_EACH (row, rows) {
            const char *name = doc_text(row, "name");
            AUTO_FREE char *typed = attachment_name_typed(name, form);

            if (text_equal(typed, name) || json_object_get(taken, typed))
                continue;
            json_object_set_nocheck(taken, typed, json_true());
            buf_printf(pairs, "%s%c%s%c", typed, '\0', name, '\0');
        }
}

/* After a change, its answer also says that the sandbox's copies of the uploads are up to date. */
static int name_all(struct sandbox_slot *slot, bool has_changed, struct error *err)
{
    AUTO_BUF struct buf pairs = BUF_INIT(SANDBOX_ARRANGE_MAX);
    AUTO_JSON json_t *rows =
        attachment_name_list_unusual(slot->service->db, slot->conversation, err);
    struct sandbox_arrangement step = {SANDBOX_NAME_UPLOADS, .text = &pairs};

    if (!rows)
        return -1;
    pair_names(rows, &pairs);
    /* As with a file that can't be put, the next call tries again. */
    if ((has_changed || pairs.length) &&
        slot->sandbox->ops->arrange(slot->sandbox, &step, NULL, err) < 0)
        slot->attachments_changed = true;
    return 0;
}

int attachment_sync(struct sandbox_slot *slot, json_t *notices, struct error *err)
{
    int64_t was = slot->delivered;

    if (!atomic_exchange(&slot->attachments_changed, false))
        return 0;
    if (deliver_all(slot, notices, err) < 0 || name_all(slot, slot->delivered != was, err) < 0) {
        slot->attachments_changed = true;
        return -1;
    }
    if (slot->delivered == was)
        return 0;
    if (sandbox_row_set_delivered(slot->service->db, slot->conversation, slot->delivered, err) < 0)
        return -1;
    durable_note_change(slot);
    return 0;
}

void attachment_sync_after_change(struct service *service, int64_t conversation)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);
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
    slot_unlock(slot);
}
