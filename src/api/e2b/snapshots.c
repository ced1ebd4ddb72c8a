/* E2B's snapshots, from which new sandboxes can be made. */
#include "alcove/service/e2b/e2b_snapshot.h"
#include "api/e2b/dialect.h"

static const struct field create_fields[] = {
    FIELD("name", ID, "It can be used in place of the id."),
    FIELD("memory", BOOL, "Only files are kept."),
    FIELD_END,
};

static const struct field list_fields[] = {
    FIELD("sandboxID", ID, "The one that they were taken of."),
    FIELD("name", ID, "Or an id."),
    FIELD_INCLUDE(dialect_page_fields),
    FIELD_END,
};

static json_t *describe(const char *id, const char *name)
{
    return json_pack("{s:s, s:[s*]}", "snapshotID", id, "names", name);
}

static json_t *show(json_t *snapshot, struct error *err)
{
    (void)err;
    return describe(doc_text(snapshot, "id"), doc_text(snapshot, "name"));
}

static int create(struct request *request, struct error *err)
{
    const char *name = doc_text(request->body, "name");
    char id[ID_SIZE];

    if (doc_bool(request->body, "memory"))
        return error_set(err, ERROR_INVALID, DIALECT_NOT_SUPPORTED,
                         "a snapshot of memory is not supported by Alcove; leave the mode out");
    if (e2b_snapshot_take(request->service, &request->caller, request->sandbox, name, id, err) < 0)
        return -1;
    return reply_json(request, 201, describe(id, name));
}

static int list(struct request *request, struct error *err)
{
    const json_t *query = request->query;
    json_t *rows = e2b_snapshot_list(request->db, &request->caller, doc_text(query, "sandboxID"),
                                     doc_text(query, "name"), doc_int(query, "nextToken"),
                                     (int)doc_int(query, "limit") + 1, err);

    return dialect_reply_page(request, rows, show, err);
}

static int delete_one(struct request *request, struct error *err)
{
    return e2b_snapshot_delete(request->service, &request->caller,
                               request_param(request, "snapshot"), err);
}

const struct route e2b_snapshot_routes[] = {
    {"POST", "/sandboxes/{sandbox}/snapshots", DIALECT_OWNER, .body = create_fields,
     .handler = create},
    {"GET", "/snapshots", DIALECT_CONTROL, .query = list_fields, .handler = list},
    {"DELETE", "/templates/{snapshot}", DIALECT_CONTROL, .statuses = {204}, .handler = delete_one},
    {0},
};
