#include "alcove/service/tenancy/resource.h"

#include <stdio.h>
#include <string.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/storage/garbage.h"

static void hash(const json_t *shown, char hex[ID_SIZE])
{
    AUTO_FREE char *text = doc_dump(shown);

    sha256_hex(text, strlen(text), hex, ID_SIZE);
}

void resource_tag(const json_t *shown, char tag[RESOURCE_TAG_SIZE])
{
    char hex[ID_SIZE];

    hash(shown, hex);
    snprintf(tag, RESOURCE_TAG_SIZE, "\"%s\"", hex);
}

static int not_found(const struct resource *kind, const struct resource_call *call,
                     struct error *err)
{
    AUTO_FREE char *code = mem_printf("%s_not_found", kind->name);

    return error_set(err, ERROR_NOT_FOUND, code, "there is no %s \"%s\"", kind->name,
                     call->id ? call->id : call->caller->workspace);
}

static int require(const struct resource *kind, const struct resource_call *call, json_t **row,
                   struct error *err)
{
    int found = kind->load(call, row, err);

    return found == 0 ? not_found(kind, call, err) : found;
}

static json_t *flatten(const struct resource *kind, const json_t *row, enum field_view view)
{
    AUTO_JSON json_t *values = json_copy((json_t *)row);

    json_object_update(values, doc_get(row, "document"));
    return field_show(kind->fields, values, view);
}

static json_t *show(const struct resource *kind, const struct resource_call *call,
                    const json_t *row)
{
    json_t *shown = flatten(kind, row, caller_view(call->caller));

    if (kind->present)
        kind->present(call, shown);
    return shown;
}

json_t *resource_get(const struct resource *kind, const struct resource_call *call,
                     struct error *err)
{
    AUTO_JSON json_t *row = NULL;

    return require(kind, call, &row, err) < 0 ? NULL : show(kind, call, row);
}

json_t *resource_list(const struct resource *kind, const struct resource_call *call,
                      struct error *err)
{
    AUTO_JSON json_t *names = kind->list
                                  ? kind->list(call, err)
                                  : db_rows(call->db, err, kind->list_sql, call->caller->workspace,
                                            call->page->after, call->page->fetch);
    AUTO_JSON json_t *items = json_array();
    struct resource_call one = *call;

    if (!names)
        return NULL;
    DOC_EACH (name, names) {
        AUTO_JSON json_t *row = NULL;
        json_t *item;

        one.id = doc_text(name, "id");
        if (kind->load(&one, &row, err) < 0)
            return NULL;
        /* One that was deleted just now keeps its place, for page_finish() to count and drop. */
        item = row ? show(kind, &one, row) : json_object();
        json_object_set(item, "cursor", doc_get(name, "cursor"));
        json_array_append_new(items, item);
    }
    return TAKE(items);
}

/* Looks only for the digits, as shells drop the quotes and compressing proxies add "W/". */
static bool tag_matches(const char *header, const json_t *shown)
{
    char hex[ID_SIZE];

    hash(shown, hex);
    return *header == '*' || strstr(header, hex);
}

static int check_preconditions(const struct resource *kind, const struct resource_call *call,
                               const json_t *row, struct error *err)
{
    AUTO_JSON json_t *shown = row ? show(kind, call, row) : NULL;

    if (call->if_match && !(shown && tag_matches(call->if_match, shown)))
        return error_set(err, ERROR_PRECONDITION, "precondition_failed",
                         "it has changed since it had the ETag in If-Match; read it again");
    if (call->if_none_match && shown && tag_matches(call->if_none_match, shown))
        return error_set(err, ERROR_PRECONDITION, "precondition_failed",
                         "it exists already, which If-None-Match rules out");
    return 0;
}

static int protect_admin_fields(const struct resource *kind, const struct resource_call *call,
                                const json_t *old, json_t *document, struct error *err)
{
    if (call->caller->role == ROLE_SYSTEM_ADMIN)
        return 0;
    FIELD_EACH (at, kind->fields) {
        json_t *kept = json_object_get(old, at.field.name);

        if (!(at.field.flags & FIELD_ADMIN_ONLY))
            continue;
        if (json_object_get(call->input, at.field.name)) {
            error_fill(err, ERROR_FORBIDDEN, "forbidden", "only a system administrator may set %s",
                       at.field.name);
            TEXT_COPY(err->field, at.field.name);
            return -1;
        }
        if (kept)
            json_object_set(document, at.field.name, kept);
    }
    return 0;
}

/* Adds {"from", "to"} under the dotted path of each field that differs; {} for a private one. */
static void compare(const struct field *table, const char *prefix, const json_t *before,
                    const json_t *after, json_t *changes)
{
    FIELD_EACH (at, table) {
        json_t *from = doc_get(before, at.field.name), *to = doc_get(after, at.field.name);
        AUTO_FREE char *path = mem_printf("%s%s%s", prefix, *prefix ? "." : "", at.field.name);

        if (from == to || json_equal(from, to))
            continue;
        if (at.field.flags & (FIELD_PRIVATE | FIELD_SEALED | FIELD_WRITE_ONLY))
            json_object_set_new(changes, path, json_object());
        else if (at.field.type == FIELD_TYPE_OBJECT)
            compare(at.field.fields, path, from, to, changes);
        else
            json_object_set_new(changes, path, json_pack("{s:O?, s:O?}", "from", from, "to", to));
    }
}

static int record(const struct resource *kind, const struct resource_call *call, const char *verb,
                  const char *workspace, const json_t *changes, struct error *err)
{
    AUTO_FREE char *action = mem_printf("%s.%s", kind->name, verb);
    AUTO_FREE char *target = kind->target ? kind->target(call) : NULL;
    struct caller caller = *call->caller;

    if (workspace)
        TEXT_COPY(caller.workspace, workspace);
    return audit_change(call->db, &caller, action, target ? target : call->id, changes, err);
}

static int record_edit(const struct resource *kind, const struct resource_call *call,
                       const json_t *old_row, json_t *row, struct error *err)
{
    AUTO_JSON json_t *blank = json_copy(row), *changes = json_object();
    AUTO_JSON json_t *before = NULL, *after = flatten(kind, row, FIELD_VIEW_INTERNAL);

    json_object_del(blank, "document"); /* so that a new one is compared with the defaults */
    before = flatten(kind, old_row ? old_row : blank, FIELD_VIEW_INTERNAL);
    compare(kind->fields, "", before, after, changes);
    if (old_row && json_object_size(changes) == 0)
        return 0;
    return record(kind, call, old_row ? "update" : "create", NULL, changes, err);
}

static int edit(const struct resource *kind, const struct resource_call *call, json_t **row,
                bool *created, struct error *err)
{
    AUTO_JSON json_t *old_row = NULL, *document = NULL;
    const json_t *old;

    if (kind->load(call, &old_row, err) < 0)
        return -1;
    if (!old_row && call->mode == FIELD_PATCH)
        return not_found(kind, call, err);
    if (check_preconditions(kind, call, old_row, err) < 0)
        return -1;
    old = doc_get(old_row, "document");
    document = field_apply(kind->fields, call->mode, old, call->input, err);
    if (!document || protect_admin_fields(kind, call, old, document, err) < 0 ||
        kind->save(call, old_row, document, err) < 0 || require(kind, call, row, err) < 0)
        return -1;
    *created = !old_row;
    return record_edit(kind, call, old_row, *row, err);
}

json_t *resource_edit(const struct resource *kind, struct resource_call call, bool *created,
                      struct error *err)
{
    AUTO_TX struct db *tx = db_begin(call.db, err);
    AUTO_JSON json_t *row = NULL;

    call.db = tx;
    if (!tx || edit(kind, &call, &row, created, err) < 0 || db_commit(tx, DB_DURABLE, err) < 0)
        return NULL;
    call.db = call.service->db;
    return kind->saved && kind->saved(&call, row, err) < 0 ? NULL : show(kind, &call, row);
}

int resource_delete(const struct resource *kind, struct resource_call call, struct error *err)
{
    AUTO_GARBAGE struct garbage_batch batch = {0};
    AUTO_TX struct db *tx = garbage_begin(call.service, &batch, err);
    AUTO_JSON json_t *row = NULL;

    call.db = tx;
    if (!tx || require(kind, &call, &row, err) < 0 ||
        check_preconditions(kind, &call, row, err) < 0 ||
        (kind->remove ? kind->remove(&call, row, err)
                      : db_exec(tx, err, kind->remove_sql, call.caller->workspace, call.id)) < 0 ||
        record(kind, &call, "delete", doc_text(row, "workspace"), NULL, err) < 0 ||
        garbage_commit(tx, &batch, err) < 0)
        return -1;
    call.db = call.service->db;
    call.deleted = batch.conversations;
    if (kind->removed && kind->removed(&call, err) < 0)
        log_warn("after deleting a %s: %s", kind->name, err->detail);
    garbage_collect_batch(&batch, err);
    return 0;
}
