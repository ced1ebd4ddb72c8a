#include "alcove/service/catalog/skill_store.h"

#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/tenancy/workspace.h"
#include "alcove/skill/metadata/warning.h"

const struct field skill_store_file_fields[] = {
    FIELD("path", STRING, "From the skill's folder."),
    FIELD("size", INT, "Its length in bytes."),
    FIELD("executable", BOOL, "Whether it can be run."),
    FIELD("link", STRING, "For a symbolic link, the path that it leads to.",
          .flags = FIELD_NULLABLE),
    FIELD_END_AS("SkillFile"),
};

struct storing {
    struct skill_addition *addition;
    const char *workspace, *name, *source;
    const struct bundle *bundle;
    const json_t *manifest;
    const struct blob *blob;
    struct db *tx;
};

static int insert_skill(const struct storing *new, int64_t *skill, struct error *err)
{
    int64_t count = 0;

    if (workspace_require(new->tx, new->workspace, err) < 0 ||
        db_int(new->tx, &count, err, "SELECT count(*) FROM skills WHERE workspace = ?",
               new->workspace) < 0)
        return -1;
    if (count >= SKILL_STORE_MAX_SKILLS)
        return error_set(err, ERROR_CONFLICT, "too_many_skills",
                         "a catalogue may have %d skills; remove some", SKILL_STORE_MAX_SKILLS);
    return db_int(new->tx, skill, err,
                  "INSERT INTO skills VALUES (NULL, ?, ?, '{}', ?) RETURNING serial",
                  new->workspace, new->name, clock_wall_ms());
}

static int insert_version(const struct storing *new, int64_t skill, int64_t version,
                          int64_t *serial, struct error *err)
{
    const struct bundle *bundle = new->bundle;
    const json_t *manifest = new->manifest;

    if (db_int(new->tx, serial, err,
               "INSERT INTO skill_versions VALUES"
               " (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING serial",
               skill, version, new->workspace, bundle->hash, new->blob->id,
               (int64_t) new->blob->size, bundle->size, (int64_t)bundle->count, clock_wall_ms(),
               new->source, doc_text(manifest, "title"), doc_text(manifest, "description"),
               doc_get(manifest, "keys"), doc_get(manifest, "suggested_keys"),
               doc_get(manifest, "scripts"), bundle->source->warnings,
               doc_get(manifest, "front_matter"), doc_text(manifest, "instructions")) < 0)
        return -1;
    for (const struct bundle_file *file = bundle->files; file < bundle->files + bundle->count;
         file++)
        if (db_exec(new->tx, err, "INSERT INTO skill_files VALUES (?, ?, ?, ?, ?, ?)", *serial,
                    file->path, file->packed, file->size, file->executable, file->link) < 0)
            return -1;
    return 0;
}

/* `latest` is NULL for a new skill. */
static int add_version(const struct storing *new, const json_t *latest, int64_t *serial,
                       struct error *err)
{
    int64_t skill = doc_int(latest, "skill"), version = doc_int(latest, "version") + 1;
    AUTO_JSON json_t *changes = json_pack("{s:I, s:s, s:s}", "version", (json_int_t)version, "hash",
                                          new->bundle->hash, "source", new->source);

    /* Two authors can choose one name, and the keys' values would go to the newcomer. */
    if (latest && !text_equal(doc_text(latest, "source"), new->source))
        warning_add(new->bundle->source->warnings, "other_source",
                    "The version before came from %.400s. Make sure that this is the same skill.",
                    doc_text(latest, "source"));
    if ((!latest && insert_skill(new, &skill, err) < 0) ||
        insert_version(new, skill, version, serial, err) < 0)
        return -1;
    return audit_change(new->tx, new->addition->caller, "skill.add", new->name, changes, err);
}

/* Gives whether it made a version. */
static int record(const struct storing *new, int64_t *serial, struct error *err)
{
    AUTO_JSON json_t *latest = NULL;

    if (db_row(new->tx, &latest, err,
               "SELECT v.serial, skill, version, hash, source"
               " FROM skills s JOIN skill_versions v ON v.skill = s.serial"
               " WHERE s.workspace = ? AND name = ? ORDER BY version DESC LIMIT 1",
               new->workspace, new->name) < 0)
        return -1;
    if (latest && new->addition->must_be_new)
        return error_set(err, ERROR_PRECONDITION, "already_exists",
                         "the catalogue already has a skill \"%s\"", new->name);
    *serial = doc_int(latest, "serial");
    if (text_equal(doc_text(latest, "hash"), new->bundle->hash))
        return 0;
    return add_version(new, latest, serial, err) < 0 ? -1 : 1;
}

int64_t skill_store_bundle(struct skill_addition *addition, struct bundle *bundle,
                           const json_t *manifest, const char *source, struct error *err)
{
    struct blob_store *blobs = addition->service->blobs;
    AUTO(blob_close) struct blob *blob = blobs->ops->create(blobs, err);
    struct storing new = {.addition = addition,
                          .workspace = addition->caller->workspace,
                          .name = doc_text(manifest, "name"),
                          .source = source,
                          .bundle = bundle,
                          .manifest = manifest,
                          .blob = blob};
    AUTO_TX struct db *tx = NULL;
    int64_t serial = 0;
    int made;

    if (!blob || bundle_pack(bundle, blob, err) < 0 || blob->ops->finish(blob, err) < 0 ||
        !(new.tx = tx = db_begin(addition->service->db, err)) ||
        (made = record(&new, &serial, err)) < 0)
        return -1;
    addition->created = made;
    if (!made)
        return serial;
    /* Even a commit that fails may leave the row, so from here on only a sweep removes the blob. */
    blob_keep(TAKE(blob));
    return db_commit(tx, DB_DURABLE, err) < 0 ? -1 : serial;
}

json_t *skill_store_list_files(struct db *db, const json_t *skill, const struct page *page,
                               struct error *err)
{
    /* A path can be longer than a cursor. The archive is in the order of the paths. */
    return db_rows(db, err,
                   "SELECT path, size, executable, link, position AS cursor FROM skill_files"
                   " WHERE version = ? AND position > ? ORDER BY position LIMIT ?",
                   doc_int(skill, "serial"), page->after_number, page->fetch);
}

struct blob *skill_store_open_file(struct service *service, const json_t *skill, const char *path,
                                   int64_t *size, struct error *err)
{
    AUTO(blob_close) struct blob *blob = NULL;
    AUTO_JSON json_t *file = NULL;
    int found =
        db_row(service->db, &file, err,
               "SELECT file.position, file.size FROM skill_files named JOIN skill_files file"
               " ON file.version = ?1 AND file.path = ifnull(named.link, named.path)"
               " WHERE named.version = ?1 AND named.path = ?2",
               doc_int(skill, "serial"), path);

    if (found == 0)
        error_fill(err, ERROR_NOT_FOUND, "file_not_found", "the skill has no file \"%.300s\"",
                   path);
    if (found <= 0 ||
        !(blob = service->blobs->ops->open(service->blobs, doc_text(skill, "blob"), err)))
        return NULL;
    if (blob->ops->seek(blob, (uint64_t)doc_int(file, "position"), err) < 0)
        return NULL;
    *size = doc_int(file, "size");
    return TAKE(blob);
}
