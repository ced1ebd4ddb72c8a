#include "alcove/service/files/link.h"

#include <string.h>

#include "alcove/base/fs.h"
#include "alcove/crypto/token.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/files/workdir_file.h"
#include "alcove/service/lifecycle/make_room.h"
#include "service/core/wakeup.h"

#define KEY_FILE "link.key"
#define SIGNATURE_BYTES 16
#define TOKEN_SIZE (ID_LENGTH + 2 * SIGNATURE_BYTES + 1)
#define SHOWN "id, path, size, created_at, expires_at"

const struct field link_request_fields[] = {
    FIELD("path", STRING, "The file, under /workspace.", .min = 1, .flags = FIELD_REQUIRED),
    FIELD("expires_in_s", NUMBER, "How long the link works.", .min = 0.001, .max = 30 * 86400,
          .fallback = "3600"),
    FIELD_END_AS("LinkRequest"),
};

const struct field link_fields[] = {
    FIELD("id", STRING, "By which it is revoked."),
    FIELD("url", STRING, "It needs no key. A path, unless the daemon knows its public_url."),
    FIELD("path", STRING, "The file that it is a copy of."),
    FIELD("size", INT, "Its length in bytes."),
    FIELD("created_at", TIME, "When it was published."),
    FIELD("expires_at", TIME, "When it stops working."),
    FIELD_END_AS("Link"),
};

int link_load_key(struct service *service, struct error *err)
{
    AUTO_BUF struct buf stored = {.limit = sizeof(service->link_key), .secret = true};

    if (fs_read_file(service->data_dir, KEY_FILE, &stored, err) == 0) {
        if (stored.length != sizeof(service->link_key))
            return error_internal(err, KEY_FILE " is damaged; deleting it revokes every link");
        memcpy(service->link_key, stored.data, stored.length);
        return 0;
    }
    if (err->errnum != ENOENT)
        return -1;
    id_random(service->link_key, sizeof(service->link_key));
    return fs_replace(service->data_dir, KEY_FILE, 0600, service->link_key,
                      sizeof(service->link_key), err);
}

static void make_token(const struct service *service, const char *id, char token[TOKEN_SIZE])
{
    memcpy(token, id, ID_LENGTH);
    token_sign(service->link_key, token + ID_LENGTH, TOKEN_SIZE - ID_LENGTH, "%.*s", ID_LENGTH, id);
}

static json_t *add_url(const struct service *service, json_t *row)
{
    const char *base = doc_text(service->options, "public_url");
    char token[TOKEN_SIZE];

    make_token(service, doc_text(row, "id"), token);
    json_object_set_new(row, "url", json_sprintf("%s/v1/links/%s", base ? base : "", token));
    return row;
}

static int check_unprotected(struct db *db, int64_t conversation, struct error *err)
{
    int protected = conversation_is_protected(db, conversation, err);

    if (protected > 0)
        return error_set(err, ERROR_FORBIDDEN, "protected",
                         "links are closed while a protected turn or conversation holds "
                         "documents that may not leave");
    return protected;
}

static int check_allowed(struct db *db, int64_t conversation, struct error *err)
{
    int64_t count = 0;

    if (check_unprotected(db, conversation, err) < 0 ||
        db_int(db, &count, err, "SELECT count(*) FROM links WHERE conversation = ?", conversation) <
            0)
        return -1;
    if (count >= LINK_MAX_PER_CONVERSATION)
        return error_set(err, ERROR_CONFLICT, "too_many_links",
                         "a conversation may have %d links; revoke some",
                         LINK_MAX_PER_CONVERSATION);
    return 0;
}

static int copy_out(struct workdir_file *file, struct blob *blob, struct error *err)
{
    const struct sandbox_slot *slot = file->lease.slot;
    double most_mb = doc_number(slot_service(slot)->options, "limits.link_mb");
    int is_file = workdir_file_open(file, err);

    if (is_file <= 0)
        return is_file < 0 ? -1
                           : error_set(err, ERROR_CONFLICT, "is_a_folder",
                                       "%s is a folder; zip it first", file->shown);
    if ((double)file->size > most_mb * (1 << 20))
        return error_set(err, ERROR_TOO_LARGE, "too_large",
                         "a published file may have at most %g MB (limits.link_mb)", most_mb);
    if (make_room_for_blob(slot_service(slot), slot_workspace(slot), (int64_t)file->size, err) < 0)
        return -1;
    return workdir_file_copy_out(file->file, file->size, blob, err);
}

static int record(struct service *service, const struct caller *caller,
                  const struct conversation *conversation, const char *path, int64_t expires_at,
                  struct blob **blob, json_t **row, struct error *err)
{
    AUTO_JSON json_t *facts =
        json_pack("{s:s, s:s}", "conversation", conversation->id, "path", path);
    AUTO_TX struct db *tx = db_begin(service->db, err);
    int64_t serial = conversation->serial;
    char id[ID_SIZE];

    id_new(id);
    /* Again, since a turn may have been marked, or the user removed, during the copy. */
    if (!tx || check_allowed(tx, serial, err) < 0 || caller_confirm_user(tx, caller, err) < 0 ||
        db_row(
            tx, row, err,
            "INSERT INTO links (id, conversation, path, size, blob, created_at, expires_at, user)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING " SHOWN,
            id, serial, path, (int64_t)(*blob)->size, (*blob)->id, clock_wall_ms(), expires_at,
            db_nonempty(caller->user)) < 0 ||
        audit_change(tx, caller, "link.create", id, facts, err) < 0)
        return -1;
    blob_keep(TAKE(*blob));
    wakeup_all(service, expires_at);
    return db_commit(tx, DB_DURABLE, err);
}

json_t *link_publish(struct service *service, const struct caller *caller,
                     const struct conversation *conversation, const json_t *request, bool by_model,
                     struct error *err)
{
    AUTO_FREE char *path = by_model ? workdir_file_resolve_for_model(doc_text(request, "path"), err)
                                    : workdir_file_resolve_path(doc_text(request, "path"), err);
    AUTO(workdir_file_free) struct workdir_file *file = NULL;
    AUTO(blob_close) struct blob *blob = NULL;
    AUTO_JSON json_t *row = NULL;

    if (!path || check_allowed(service->db, conversation->serial, err) < 0 ||
        !(file = workdir_file_new(service, caller, conversation, path, err)) ||
        !(blob = service->blobs->ops->create(service->blobs, err)) ||
        copy_out(file, blob, err) < 0 ||
        record(service, caller, conversation, path,
               clock_wall_ms() + doc_duration_ms(request, "expires_in_s"), &blob, &row, err) < 0)
        return NULL;
    return add_url(service, TAKE(row));
}

json_t *link_list(struct service *service, int64_t conversation, const struct page *page,
                  struct error *err)
{
    json_t *rows = db_rows(service->db, err,
                           "SELECT " SHOWN ", serial AS cursor FROM links"
                           " WHERE conversation = ? AND serial > ? AND expires_at > ?"
                           " ORDER BY serial LIMIT ?",
                           conversation, page->after_number, clock_wall_ms(), page->fetch);

    DOC_EACH (row, rows)
        add_url(service, row);
    return rows;
}

static int not_found(struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "link_not_found",
                     "there is no such link; it may have expired or been revoked");
}

int link_revoke(struct service *service, const struct caller *caller,
                const struct conversation *conversation, const char *id, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);
    int deleted = !tx ? -1
                      : db_exec(tx, err, "DELETE FROM links WHERE conversation = ? AND id = ?",
                                conversation->serial, id);

    if (deleted == 0)
        return not_found(err);
    if (deleted < 0 || audit_change(tx, caller, "link.revoke", id, NULL, err) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    wakeup_all(service, 0); /* its blob is garbage now */
    return 0;
}

static int find(struct service *service, const char *token, json_t **row, struct error *err)
{
    char expected[TOKEN_SIZE];
    int found = 0;

    if (strlen(token) == TOKEN_SIZE - 1) {
        make_token(service, token, expected);
        if (token_equal(token, expected, TOKEN_SIZE))
            found =
                db_row(service->db, row, err,
                       "SELECT conversation, path, blob FROM links WHERE id = ? AND expires_at > ?",
                       DB_BYTES(token, ID_LENGTH), clock_wall_ms());
    }
    if (found <= 0)
        return found < 0 ? -1 : not_found(err);
    return check_unprotected(service->db, doc_int(*row, "conversation"), err);
}

struct blob *link_open(struct service *service, const char *token, json_t **row, struct error *err)
{
    if (find(service, token, row, err) < 0)
        return NULL;
    return service->blobs->ops->open(service->blobs, doc_text(*row, "blob"), err);
}

int link_confirm(struct service *service, const char *token, struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    return find(service, token, &row, err);
}

int link_expire(struct service *service, int64_t *due_at, struct error *err)
{
    int found = db_int(service->db, due_at, err,
                       "SELECT expires_at FROM links ORDER BY expires_at LIMIT 1");

    if (found <= 0 || *due_at > clock_wall_ms())
        return found;
    return db_exec(service->db, err, "DELETE FROM links WHERE expires_at <= ?", clock_wall_ms());
}
