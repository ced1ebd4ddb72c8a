#include "service/outputs/output_history.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/text.h"

struct output_history_version output_history_version_of(const struct sandbox_entry *entry,
                                                        const struct mask *mask)
{
    struct output_history_version version = {.name = mask_doc(mask, doc_string(entry->name)),
                                             .size = entry->size};

    sha256_hex(entry->name, strlen(entry->name), version.path, sizeof(version.path));
    snprintf(version.stamp, sizeof(version.stamp), "%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64,
             entry->inode, entry->size, (uint64_t)entry->modified_ns, (uint64_t)entry->changed_ns);
    return version;
}

json_t *output_history_load(struct db *db, int64_t conversation,
                            const struct output_history_version *version, struct error *err)
{
    return db_rows(db, err,
                   "SELECT serial, size, stamp, digest, blob FROM deliveries"
                   " WHERE conversation = ? AND path IN (?, ?) AND current ORDER BY serial DESC",
                   conversation, version->path, json_string_value(version->name));
}

static int hash_blob(struct blob_store *store, const char *id, char digest[SHA256_HEX_SIZE],
                     struct error *err)
{
    AUTO(blob_close) struct blob *blob = store->ops->open(store, id, err);
    struct sha256 hash = sha256_begin();
    char chunk[65536];
    ssize_t got = -1;

    while (blob && (got = blob->ops->read(blob, chunk, sizeof(chunk), err)) > 0)
        sha256_add(&hash, chunk, (size_t)got);
    if (got < 0)
        return -1;
    sha256_end_hex(&hash, digest);
    return 0;
}

/* An artifact that is lost or damaged equals no file, so that the file is delivered again. */
static int fill_digest(struct service *service, json_t *row, struct error *err)
{
    char digest[SHA256_HEX_SIZE] = "";

    if (hash_blob(service->blobs, doc_text(row, "blob"), digest, err) < 0) {
        if (text_equal(err->code, S3_UNAVAILABLE))
            return -1;
        log_warn("compare a file with its artifact: %s", err->detail);
    }
    doc_set_text(row, "digest", digest);
    return db_exec(service->db, err,
                   "UPDATE deliveries SET digest = ?, blob = NULL WHERE serial = ? AND blob = ?",
                   digest, doc_int(row, "serial"), doc_text(row, "blob"));
}

int output_history_has_digest(struct service *service, json_t *rows,
                              const struct output_history_version *version, struct error *err)
{
    DOC_EACH (row, rows) {
        if ((uint64_t)doc_int(row, "size") != version->size)
            continue;
        if (doc_text(row, "blob") && fill_digest(service, row, err) < 0)
            return -1;
        if (text_equal(doc_text(row, "digest"), version->digest))
            return 1;
    }
    return 0;
}

int output_history_note(struct db *tx, int64_t conversation,
                        const struct output_history_version *version, struct error *err)
{
    if (db_exec(tx, err,
                "DELETE FROM deliveries WHERE conversation = ? AND path = ? AND digest IN (?, '')",
                conversation, version->path, version->digest) < 0 ||
        db_exec(tx, err,
                "UPDATE deliveries SET current = FALSE"
                " WHERE conversation = ? AND path IN (?, ?) AND current",
                conversation, version->path, json_string_value(version->name)) < 0)
        return -1;
    return db_exec(tx, err,
                   "INSERT INTO deliveries (conversation, path, size, digest, stamp, current)"
                   " VALUES (?, ?, ?, ?, ?, TRUE)",
                   conversation, version->path, (int64_t)version->size, version->digest,
                   version->stamp);
}

int output_history_forget_absent(struct db *tx, int64_t conversation, const json_t *present,
                                 struct error *err)
{
    int absent = db_exec(tx, err,
                         "UPDATE deliveries SET current = FALSE WHERE conversation = ? AND current"
                         " AND path NOT IN (SELECT value FROM json_each(?))",
                         conversation, present);

    if (absent <= 0)
        return absent;
    return db_exec(tx, err,
                   "DELETE FROM deliveries WHERE conversation = ? AND NOT current AND digest = ''",
                   conversation);
}

int output_history_release_blob(struct service *service, int64_t conversation, const char *blob,
                                struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = db_row(service->db, &row, err,
                       "SELECT serial, blob FROM deliveries WHERE conversation = ? AND blob = ?",
                       conversation, blob);

    return found <= 0 ? found : fill_digest(service, row, err);
}

int output_history_inherit(struct db *tx, int64_t source, int64_t conversation, struct error *err)
{
    if (source == conversation)
        return db_exec(tx, err, "UPDATE deliveries SET current = TRUE WHERE conversation = ?",
                       conversation);
    return db_exec(tx, err,
                   "INSERT INTO deliveries (conversation, path, size, digest, stamp, current, blob)"
                   " SELECT ?2, path, size, digest, stamp, TRUE, blob FROM deliveries"
                   " WHERE conversation = ?1 ORDER BY serial",
                   source, conversation);
}
