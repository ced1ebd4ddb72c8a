#include "alcove/service/artifact.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>

#include "alcove/base/clock.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/policy/mask.h"
#include "alcove/service/capacity.h"
#include "alcove/service/media.h"
#include "alcove/service/workfile.h"
#include "alcove/store/s3.h"

#define FOLDER "outputs"
#define ONE_SHOT_FILES_MB 64 /* all of them together, unless one artifact may be larger */

const struct field artifact_fields[] = {
    FIELD("id", STRING, "Its id."),
    FIELD("name", STRING, "Its path under /workspace/outputs."),
    FIELD("size", INT, "Its length in bytes."),
    FIELD("media_type", STRING, "Its type, by its name."),
    FIELD("url", STRING, "Where its bytes are; null for a one-shot's.", .flags = FIELD_NULLABLE),
    FIELD("run", STRING, "The run that made it; null if a file tool did.", .flags = FIELD_NULLABLE),
    FIELD("turn", ID, "That run's turn.", .flags = FIELD_NULLABLE),
    FIELD("created_at", TIME, "When it was kept."),
    FIELD("content_base64", STRING, "A one-shot's has its bytes here.", .max = 1 << 30,
          .flags = FIELD_OPTIONAL),
    FIELD_END_AS("Artifact"),
};

struct collector {
    struct service *service;
    const struct caller *caller;
    struct run *run; /* or NULL */
    const json_t *conversation;
    struct sandbox *sandbox;
    struct artifact_batch *batch;
    uint64_t most_bytes;
    uint64_t inline_room;
    bool nearby; /* the object store has failed, and is not waited for again */
};

static void add_segment(struct buf *url, const char *before, const char *id)
{
    buf_puts(url, before);
    for (const unsigned char *at = (const unsigned char *)id; *at; at++) {
        bool plain = *at < 0x80 && (isalnum(*at) || strchr("-._~", *at));

        buf_printf(url, plain ? "%c" : "%%%02X", *at);
    }
}

static json_t *url_of(const json_t *conversation, const char *id)
{
    AUTO_BUF struct buf url = BUF_INIT(4096);

    add_segment(&url, "/v1/workspaces/", doc_text(conversation, "workspace"));
    add_segment(&url, "/conversations/", doc_text(conversation, "id"));
    add_segment(&url, "/artifacts/", id);
    return json_string(buf_text(&url));
}

/* Code may have removed the folder, or put something else in its place. */
static int list_outputs(struct sandbox *sandbox, struct sandbox_listing *listing, struct error *err)
{
    if (sandbox->ops->list(sandbox, FOLDER, true, ARTIFACT_MAX_SEEN, listing, err) == 0)
        return 0;
    return err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT ? 0 : -1;
}

int artifact_survey(struct sandbox *sandbox, struct sandbox_listing *before, struct error *err)
{
    int64_t newest = 0;

    if (list_outputs(sandbox, before, err) < 0)
        return -1;
    for (size_t i = 0; i < before->count; i++)
        if (S_ISREG(before->entries[i].mode) && before->entries[i].changed_ns > newest)
            newest = before->entries[i].changed_ns;
    clock_await_tick(newest);
    return 0;
}

static bool is_unchanged(const struct sandbox_entry *entry, const struct sandbox_entry *old)
{
    return old && old->inode == entry->inode && old->size == entry->size &&
           old->modified_ns == entry->modified_ns && old->changed_ns == entry->changed_ns;
}

static json_t *add_item(struct collector *collector, const char *name, uint64_t size)
{
    const char *turn = collector->caller->turn;
    AUTO(mask_release) struct mask *mask = sandbox_mask(collector->sandbox);
    char id[ID_SIZE];
    json_t *item;

    id_new(id);
    item = json_pack("{s:s, s:o, s:I, s:s, s:o?, s:s?, s:s?, s:o}", "id", id, "name",
                     mask_doc(mask, doc_string(name)), "size", (json_int_t)size, "media_type",
                     media_type_of(name), "url",
                     collector->conversation ? url_of(collector->conversation, id) : NULL, "run",
                     collector->run ? collector->run->id : NULL, "turn", *turn ? turn : NULL,
                     "created_at", doc_time(clock_wall_ms()));
    json_array_append_new(collector->batch->items, item);
    return item;
}

static int keep_stored(struct collector *collector, const char *name, struct sandbox_file *file,
                       uint64_t size, struct error *err)
{
    struct blob_store *store = collector->service->blobs;
    struct artifact_batch *batch = collector->batch;
    AUTO(blob_close)
    struct blob *blob =
        (collector->nearby ? store->ops->create_nearby : store->ops->create)(store, err);

    if (!blob ||
        (collector->nearby ? capacity_store : capacity_store_blob)(
            collector->service, collector->caller->workspace, (int64_t)size, err) < 0 ||
        workfile_copy_out(file, size, blob, err) < 0)
        return -1;
    add_item(collector, name, blob->size);
    batch->blobs = mem_resize(batch->blobs, batch->count + 1, sizeof(struct blob *));
    batch->blobs[batch->count++] = TAKE(blob);
    return 0;
}

static int keep_inline(struct collector *collector, const char *name, struct sandbox_file *file,
                       uint64_t size, struct error *err)
{
    AUTO_FREE unsigned char *bytes = NULL, *encoded = NULL;
    size_t filled = 0;
    int length;

    if (size > collector->inline_room)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "a one-shot's files may have %d MB in all", ONE_SHOT_FILES_MB);
    bytes = mem_resize(NULL, size, 1);
    for (ssize_t got = 1; filled < size && got; filled += (size_t)got)
        if ((got = file->sandbox->ops->file_read(file, bytes + filled, size - filled, err)) < 0)
            return -1;
    collector->inline_room -= size;
    encoded = mem_zero(filled / 3 + 2, 4);
    length = EVP_EncodeBlock(encoded, bytes, (int)filled);
    json_object_set_new(add_item(collector, name, filled), "content_base64",
                        json_stringn_nocheck((const char *)encoded, (size_t)length));
    return 0;
}

static int try_to_keep(struct collector *collector, const char *name, struct error *err)
{
    AUTO_FREE char *path = mem_printf(FOLDER "/%s", name);
    AUTO(sandbox_file_close) struct sandbox_file *file = NULL;
    struct sandbox_entry entry;

    if (collector->sandbox->ops->file_open(collector->sandbox, path, &entry, &file, err) < 0)
        return -1;
    if (!file)
        return error_set(err, ERROR_CONFLICT, "not_a_file", "it is not a regular file");
    if (entry.size > collector->most_bytes)
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "it has %.1f MB, and an artifact may have %g MB (limits.artifact_mb)",
                         (double)entry.size / (1 << 20), (double)collector->most_bytes / (1 << 20));
    return (collector->conversation ? keep_stored : keep_inline)(collector, name, file, entry.size,
                                                                 err);
}

/* Nobody can send an artifact again, so it waits on this host for a store that is down. */
static int keep(struct collector *collector, const char *name, struct error *err)
{
    if (try_to_keep(collector, name, err) == 0)
        return 0;
    if (collector->nearby || !text_equal(err->code, S3_UNAVAILABLE))
        return -1;
    collector->nearby = true;
    return try_to_keep(collector, name, err);
}

static void keep_changed(struct collector *collector, const struct sandbox_listing *before,
                         const struct sandbox_listing *after)
{
    size_t changed = 0;
    struct error err;

    for (const struct sandbox_entry *at = after->entries; at < after->entries + after->count;
         at++) {
        if (S_ISDIR(at->mode) || is_unchanged(at, sandbox_listing_find(before, at->name)) ||
            ++changed > ARTIFACT_MAX_PER_RUN)
            continue;
        if (keep(collector, at->name, &err) < 0)
            run_notice(collector->run, "artifact_skipped",
                       "/workspace/" FOLDER "/%s was not kept as an artifact: %s", at->name,
                       err.detail);
    }
    if (changed > ARTIFACT_MAX_PER_RUN)
        run_notice(collector->run, "artifact_skipped",
                   "Only %d of the %zu new files in /workspace/" FOLDER " were kept as artifacts. "
                   "Put many files in a zip.",
                   ARTIFACT_MAX_PER_RUN, changed);
}

static uint64_t most_bytes(const struct service *service)
{
    return (uint64_t)(doc_number(service->options, "limits.artifact_mb") * (1 << 20));
}

void artifact_collect(struct run *run, const json_t *conversation, struct sandbox *sandbox,
                      const struct sandbox_listing *before, struct artifact_batch *batch)
{
    uint64_t most = most_bytes(run->service), room = (uint64_t)ONE_SHOT_FILES_MB << 20;
    struct collector collector = {.service = run->service,
                                  .caller = &run->caller,
                                  .run = run,
                                  .conversation = conversation,
                                  .sandbox = sandbox,
                                  .batch = batch,
                                  .most_bytes = most,
                                  .inline_room = most > room ? most : room};
    AUTO_LISTING struct sandbox_listing after = {0};
    struct error err;

    batch->items = json_array();
    if (list_outputs(sandbox, &after, &err) < 0) {
        if (!text_equal(err.code, SANDBOX_GONE))
            run_notice(run, "artifact_skipped", "No artifacts were kept: %s", err.detail);
        return;
    }
    if (after.truncated)
        run_notice(run, "artifact_skipped",
                   "/workspace/" FOLDER " has more than %d entries, or folders nested too deeply, "
                   "so not all of it was looked at.",
                   ARTIFACT_MAX_SEEN);
    if (after.count)
        keep_changed(&collector, before, &after);
}

void artifact_batch_release(struct artifact_batch *batch, bool keep_blobs)
{
    for (size_t i = 0; i < batch->count; i++)
        batch->blobs[i]->ops->close(batch->blobs[i], keep_blobs);
    free(batch->blobs);
    json_decref(batch->items);
    *batch = (struct artifact_batch){0};
}

int artifact_insert(struct db *tx, int64_t conversation, const struct artifact_batch *batch,
                    struct error *err)
{
    for (size_t i = 0; i < batch->count; i++) {
        const json_t *item = json_array_get(batch->items, i);

        if (db_exec(tx, err,
                    "INSERT INTO artifacts (conversation, id, run, turn, name, media_type, size,"
                    " blob, created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    conversation, doc_text(item, "id"), doc_text(item, "run"),
                    doc_text(item, "turn"), doc_text(item, "name"), doc_text(item, "media_type"),
                    doc_int(item, "size"), batch->blobs[i]->id,
                    doc_time_ms(item, "created_at")) < 0)
            return -1;
    }
    return 0;
}

static int record(struct db *db, int64_t conversation, const struct artifact_batch *batch,
                  struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    return !tx || artifact_insert(tx, conversation, batch, err) < 0
               ? -1
               : db_commit(tx, DB_DURABLE, err);
}

json_t *artifact_keep_file(struct service *service, const struct caller *caller,
                           const json_t *conversation, struct sandbox *sandbox, const char *path,
                           struct error *err)
{
    struct artifact_batch batch = {.items = json_array()};
    struct collector collector = {.service = service,
                                  .caller = caller,
                                  .conversation = conversation,
                                  .sandbox = sandbox,
                                  .batch = &batch,
                                  .most_bytes = most_bytes(service)};
    bool failed = text_starts(path, FOLDER "/") &&
                  (keep(&collector, path + strlen(FOLDER "/"), err) < 0 ||
                   record(service->db, doc_int(conversation, "serial"), &batch, err) < 0);
    json_t *items = failed ? NULL : json_incref(batch.items);

    artifact_batch_release(&batch, !failed);
    return items;
}

json_t *artifact_list(struct db *db, const json_t *conversation, const json_t *filter,
                      const struct page *page, struct error *err)
{
    json_t *rows =
        db_rows(db, err,
                "SELECT id, name, size, media_type, run, turn, created_at, serial AS cursor"
                " FROM artifacts WHERE conversation = ?1 AND serial > ?2"
                " AND (?3 IS NULL OR run = ?3) AND (?4 IS NULL OR turn = ?4)"
                " ORDER BY serial LIMIT ?5",
                doc_int(conversation, "serial"), page->after_number, doc_text(filter, "run"),
                doc_text(filter, "turn"), page->fetch);
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        json_object_set_new(row, "url", url_of(conversation, doc_text(row, "id")));
    return rows;
}

struct blob *artifact_open(struct service *service, int64_t conversation, const char *id,
                           json_t **row, struct error *err)
{
    int found = db_row(service->db, row, err,
                       "SELECT name, media_type, blob FROM artifacts"
                       " WHERE conversation = ? AND id = ?",
                       conversation, id);

    if (found == 0)
        error_fill(err, ERROR_NOT_FOUND, "artifact_not_found",
                   "the conversation has no artifact \"%s\"", id);
    return found > 0 ? service->blobs->ops->open(service->blobs, doc_text(*row, "blob"), err)
                     : NULL;
}
