#include "alcove/service/outputs/artifact.h"

#include "alcove/base/folder_alias.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/mask/secret_encodings.h"
#include "alcove/service/core/audit.h"
#include "service/core/wakeup.h"
#include "service/outputs/output_history.h"

/* Of the artifact `a`. Two paths can show as one name, and the oldest rows have no path. */
#define SUPERSEDED                                                                       \
    "EXISTS (SELECT 1 FROM artifacts n INDEXED BY artifacts_by_name"                     \
    " WHERE n.conversation = a.conversation AND n.name = a.name AND n.serial > a.serial" \
    " AND ifnull(n.path = a.path, TRUE))"
#define IN_OUTPUTS "/workspace/" ARTIFACT_FOLDER "/"
#define IN_DATA FOLDER_ALIAS_DATA "/"
/* The column `path` is a digest. That of a file in /mnt/data has this before it. */
#define DATA_MARK "data:"
#define SHOWN                                                                 \
    "id, name, iif(a.path GLOB '" DATA_MARK "*', '" IN_DATA "', '" IN_OUTPUTS \
    "') || name AS path,"                                                     \
    " size, media_type, run, turn, created_at, " SUPERSEDED " AS superseded"

const struct field artifact_fields[] = {
    FIELD("id", STRING, "Its id."),
    FIELD("name", STRING, "Its path under /workspace/outputs or /mnt/data."),
    FIELD("path", STRING, "Where code finds its file. An older trace lacks it.", .max = 8192,
          .flags = FIELD_OPTIONAL),
    FIELD("size", INT, "Its length in bytes."),
    FIELD("media_type", STRING, "Its type, by its name."),
    FIELD("url", STRING, "Where its bytes are; null for a one-shot's.", .flags = FIELD_NULLABLE),
    FIELD("run", STRING, "The run that wrote it, where that is known.", .flags = FIELD_NULLABLE),
    FIELD("turn", ID, "That run's turn, or else the one in which it was kept.",
          .flags = FIELD_NULLABLE),
    FIELD("created_at", TIME, "When it was kept."),
    FIELD("superseded", BOOL, "Whether its path has a newer one. A trace has it as it was then.",
          .flags = FIELD_OPTIONAL),
    FIELD("content_base64", STRING, "A one-shot's has its bytes here.", .max = 1 << 30,
          .flags = FIELD_OPTIONAL),
    FIELD_END_AS("Artifact"),
};

static json_t *url_of(const struct conversation *conversation, const char *id)
{
    AUTO_BUF struct buf url = BUF_INIT(4096);

    buf_puts(&url, "/v1/workspaces/");
    secret_encodings_percent(conversation->workspace, "", &url);
    buf_puts(&url, "/conversations/");
    secret_encodings_percent(conversation->id, "", &url);
    buf_printf(&url, "/artifacts/%s", id);
    return json_string(buf_text(&url));
}

char *artifact_path(const char *listed)
{
    const char *in_data = folder_alias_in_data(listed);

    return in_data ? mem_printf(IN_DATA "%s", in_data) : mem_printf(IN_OUTPUTS "%s", listed);
}

json_t *artifact_new(const struct conversation *conversation, const char *listed,
                     const char *media_type, uint64_t size, const char *run, const char *turn)
{
    const char *in_data = folder_alias_in_data(listed);
    AUTO_FREE char *path = artifact_path(listed);
    char id[ID_SIZE];

    id_new(id);
    return json_pack("{s:s, s:s, s:s, s:I, s:s, s:o?, s:s?, s:s?, s:o, s:b}", "id", id, "name",
                     in_data ? in_data : listed, "path", path, "size", (json_int_t)size,
                     "media_type", media_type, "url",
                     conversation ? url_of(conversation, id) : NULL, "run", run, "turn", turn,
                     "created_at", doc_time(clock_wall_ms()), "superseded", false);
}

int artifact_insert(struct db *tx, int64_t conversation, const json_t *item, const char *path,
                    const char *blob, bool reported, struct error *err)
{
    AUTO_FREE char *marked =
        mem_printf("%s%s", text_starts(doc_text(item, "path"), IN_DATA) ? DATA_MARK : "", path);

    return db_exec(tx, err,
                   "INSERT INTO artifacts (conversation, id, run, turn, name, media_type, size,"
                   " blob, created_at, path, reported) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   conversation, doc_text(item, "id"), doc_text(item, "run"),
                   doc_text(item, "turn"), doc_text(item, "name"), doc_text(item, "media_type"),
                   doc_int(item, "size"), blob, doc_time_ms(item, "created_at"), marked, reported);
}

/* Passes NULL on. */
static json_t *show(const struct conversation *conversation, json_t *rows)
{
    DOC_EACH (row, rows) {
        json_object_set_new(row, "url", url_of(conversation, doc_text(row, "id")));
        json_object_set_new(row, "superseded", json_boolean(doc_int(row, "superseded")));
    }
    return rows;
}

int artifact_report(struct db *tx, const struct conversation *conversation,
                    enum artifact_audience audience, const char *run, json_t *items,
                    struct error *err)
{
    int64_t serial = conversation->serial;
    AUTO_JSON json_t *rows = show(
        conversation,
        db_rows(tx, err,
                "SELECT " SHOWN " FROM artifacts a INDEXED BY unreported_artifacts"
                " WHERE conversation = ?1 AND NOT reported AND (?2 OR run = ?3 OR ?4 AND NOT EXISTS"
                " (SELECT 1 FROM runs r WHERE r.id = a.run AND status = 'running'))"
                " ORDER BY serial LIMIT ?5",
                serial, audience == ARTIFACT_OF_ANY, run, audience == ARTIFACT_OF_NO_OTHER,
                ARTIFACT_MAX_AT_ONCE));

    DOC_EACH_AT (i, row, rows) {
        if (db_exec(tx, err,
                    "UPDATE artifacts SET reported = TRUE WHERE conversation = ? AND id = ?",
                    serial, doc_text(row, "id")) < 0)
            return -1;
        json_array_insert(items, i, row);
    }
    return rows ? 0 : -1;
}

int artifact_note_listed(struct db *db, int64_t conversation, const json_t *rows, struct error *err)
{
#define UNREPORTED " WHERE conversation = ? AND NOT reported AND run IS NULL"
    int any = db_exists(db, err, "SELECT 1 FROM artifacts" UNREPORTED, conversation);

    if (any <= 0)
        return any;
    return db_exec(db, err,
                   "UPDATE artifacts SET reported = TRUE" UNREPORTED
                   " AND id IN (SELECT value ->> 'id' FROM json_each(?))",
                   conversation, rows);
#undef UNREPORTED
}

json_t *artifact_list(struct db *db, const struct conversation *conversation, const json_t *filter,
                      const struct page *page, struct error *err)
{
    return show(conversation,
                db_rows(db, err,
                        "SELECT " SHOWN ", serial AS cursor FROM artifacts a"
                        " WHERE conversation = ?1 AND serial > ?2"
                        " AND (?3 IS NULL OR run = ?3) AND (?4 IS NULL OR turn = ?4)"
                        " AND NOT (?5 AND superseded) ORDER BY serial LIMIT ?6",
                        conversation->serial, page->after_number, doc_text(filter, "run"),
                        doc_text(filter, "turn"), doc_bool(filter, "latest"), page->fetch));
}

static int not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, "artifact_not_found",
                     "the conversation has no artifact \"%s\"", id);
}

static int load(struct db *db, int64_t conversation, const char *id, json_t **row,
                struct error *err)
{
    int found = db_row(db, row, err,
                       "SELECT name, media_type, size, blob FROM artifacts"
                       " WHERE conversation = ? AND id = ?",
                       conversation, id);

    return found == 0 ? not_found(id, err) : found;
}

struct blob *artifact_open(struct service *service, int64_t conversation, const char *id,
                           json_t **row, struct error *err)
{
    if (load(service->db, conversation, id, row, err) < 0)
        return NULL;
    return service->blobs->ops->open(service->blobs, doc_text(*row, "blob"), err);
}

int artifact_delete(struct service *service, const struct caller *caller,
                    const struct conversation *conversation, const char *id, struct error *err)
{
    int64_t serial = conversation->serial;
    AUTO_JSON json_t *row = NULL, *facts = NULL;
    AUTO_TX struct db *tx = NULL;
    int deleted;

    if (load(service->db, serial, id, &row, err) < 0 ||
        output_history_release_blob(service, serial, doc_text(row, "blob"), err) < 0 ||
        !(tx = db_begin(service->db, err)))
        return -1;
    deleted =
        db_exec(tx, err, "DELETE FROM artifacts WHERE conversation = ? AND id = ?", serial, id);
    if (deleted <= 0)
        return deleted < 0 ? -1 : not_found(id, err);
    facts = json_pack("{s:s, s:O, s:O}", "conversation", conversation->id, "name",
                      doc_get(row, "name"), "size", doc_get(row, "size"));
    if (audit_change(tx, caller, "artifact.delete", id, facts, err) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    wakeup_all(service, 0); /* its blob is garbage now */
    return 0;
}
