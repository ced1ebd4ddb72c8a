#include "alcove/service/e2b/e2b_sandbox.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/service/lifecycle/slot_control.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/e2b_terms.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/due_work.h"

#define INTERFACE "e2b"

/* ?1 is the time. */
#define CURRENT                                                                               \
    "SELECT c.*, r.template, r.paused, r.ends_at, r.timeout_ms, r.on_timeout, r.auto_resume," \
    " r.public, r.metadata, r.narrowing, r.document,"                                         \
    " s.settings ->> '$.resources.cpu_cores' AS cpu_cores,"                                   \
    " s.settings ->> '$.resources.memory_mb' AS memory_mb,"                                   \
    " s.settings ->> '$.resources.disk_mb' AS disk_mb"                                        \
    " FROM rentals r JOIN conversations c ON c.serial = r.conversation"                       \
    " LEFT JOIN sandboxes s ON s.conversation = c.serial"                                     \
    " WHERE (r.paused OR r.on_timeout <> 'end' OR r.ends_at > ?1)"

#define LISTING                                                                               \
    CURRENT " AND c.workspace = ?2 AND (?3 IS NULL OR c.user = ?3) AND iif(r.paused, ?4, ?5)" \
            " AND (?6 IS NULL OR ?6 IN (r.template, c.config)) AND c.created_at >= ?7"        \
            " AND NOT EXISTS (SELECT key, value FROM json_each(?8)"                           \
            "  EXCEPT SELECT key, value FROM json_each(r.metadata))"                          \
            " AND (?11 IS NULL OR c.origin <> 'person' OR c.user = ?11)"

#define COLUMN(name, kind, ...) FIELD_COLUMN(e2b_sandbox, name, kind, __VA_ARGS__)

static const struct field columns[] = {
    COLUMN(template, ID),
    COLUMN(ends_at, TIME),
    COLUMN(on_timeout, STRING),
    COLUMN(timeout_ms, INT),
    COLUMN(paused, BOOL),
    COLUMN(auto_resume, BOOL),
    COLUMN(public, BOOL),
    COLUMN(metadata, MAP),
    FIELD("narrowing", MAP, "", FIELD_IN(e2b_sandbox, network)),
    COLUMN(document, MAP),
    COLUMN(cpu_cores, NUMBER, .flags = FIELD_NULLABLE),
    COLUMN(memory_mb, NUMBER, .flags = FIELD_NULLABLE),
    COLUMN(disk_mb, NUMBER, .flags = FIELD_NULLABLE),
    FIELD_END,
};

int e2b_sandbox_bind(json_t *row, struct e2b_sandbox *e2b, struct error *err)
{
    *e2b = (struct e2b_sandbox){0};
    return conversation_bind(row, &e2b->conversation, err) < 0 ? -1
                                                               : field_bind(columns, row, e2b, err);
}

void e2b_sandbox_free(struct e2b_sandbox *e2b)
{
    if (e2b)
        json_decref(e2b->conversation.row);
    free(e2b);
}

int e2b_sandbox_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, E2B_SANDBOX_NOT_FOUND,
                     "The sandbox %.100s was not found", id);
}

struct e2b_sandbox *e2b_sandbox_load(struct db *db, const char *id, struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *e2b = NEW(struct e2b_sandbox);
    json_t *row = NULL;

    if (db_row(db, &row, err, CURRENT " AND r.id = ?2", clock_wall_ms(), id) == 0)
        e2b_sandbox_not_found(id, err);
    return row && e2b_sandbox_bind(row, e2b, err) == 0 ? TAKE(e2b) : NULL;
}

struct e2b_sandbox *e2b_sandbox_find(struct db *db, const struct caller *caller, const char *id,
                                     struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *row = e2b_sandbox_load(db, id, err);

    if (row &&
        (!text_equal(row->conversation.workspace, caller->workspace) ||
         conversation_check_access(caller, &row->conversation, CONVERSATION_MANAGE, err) < 0))
        return error_null(e2b_sandbox_not_found(id, err));
    return TAKE(row);
}

int e2b_sandbox_check_current(struct db *db, int64_t conversation, struct error *err)
{
    int found = db_exists(db, err, CURRENT " AND c.serial = ?2", clock_wall_ms(), conversation);

    return found == 0 ? conversation_gone(err) : found;
}

int e2b_sandbox_check_permission(struct service *service, const struct caller *caller,
                                 const char *id, struct error *err)
{
    AUTO_E2B_SANDBOX struct e2b_sandbox *e2b = e2b_sandbox_load(service->db, id, err);
    AUTO_RUN_PERMISSION struct run_permission permission = {0};

    return e2b ? conversation_check_permission(service, service->db, caller, &e2b->conversation,
                                               !*caller->channel, &permission, err)
               : -1;
}

json_t *e2b_sandbox_list(struct db *db, const struct caller *caller,
                         const struct e2b_sandbox_filter *filter, struct error *err)
{
    bool own = *caller->user || conversation_is_personal(caller);

    return db_rows(db, err,
                   filter->oldest_first ? LISTING
                       " AND r.conversation > ?9 ORDER BY r.conversation LIMIT ?10"
                                        : LISTING " AND (?9 = 0 OR r.conversation < ?9)"
                                                  " ORDER BY r.conversation DESC LIMIT ?10",
                   clock_wall_ms(), caller->workspace, own ? caller->user : NULL, filter->paused,
                   filter->running, filter->template, filter->started_after, filter->metadata,
                   filter->after, filter->most, conversation_named_owner(caller));
}

int e2b_sandbox_set_timeout(struct service *service, const struct e2b_sandbox *e2b,
                            int64_t timeout_ms, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, &e2b->conversation);
    SLOT_LOCK(slot);
    int64_t now = clock_wall_ms();
    int changed = db_exec(service->db, err,
                          "UPDATE rentals SET ends_at = ? WHERE conversation = ? AND NOT paused"
                          " AND ends_at > ?",
                          now + timeout_ms, slot_conversation(slot), now);

    if (changed == 0)
        return e2b_sandbox_not_found(e2b->conversation.id, err);
    return changed < 0 ? -1 : e2b_terms_apply(slot, false, err);
}

/* Gives 0 if it is paused already, or does not end by `due_by`. */
static int pause_if_due(struct service *service, const struct caller *caller,
                        const struct e2b_sandbox *e2b, bool keep_memory, int64_t due_by,
                        struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, &e2b->conversation);
    SLOT_LOCK(slot);
    enum slot_control_action how = keep_memory ? SLOT_CONTROL_PAUSE : SLOT_CONTROL_STOP;
    int changed = db_exec(service->db, err,
                          "UPDATE rentals SET paused = TRUE, ends_at = min(ends_at, ?)"
                          " WHERE conversation = ? AND NOT paused AND ends_at <= ?",
                          clock_wall_ms(), slot_conversation(slot), due_by);

    if (changed <= 0)
        return changed;
    slot_keep_until(slot, 0);
    return slot_control_rest(slot, caller, e2b->conversation.id, INTERFACE, how, err) < 0 ? -1 : 1;
}

int e2b_sandbox_pause(struct service *service, const struct caller *caller,
                      const struct e2b_sandbox *e2b, bool keep_memory, struct error *err)
{
    int paused = pause_if_due(service, caller, e2b, keep_memory, CLOCK_NEVER, err);

    if (paused == 0)
        return error_set(err, ERROR_CONFLICT, "already_paused", "the sandbox is paused already");
    return paused < 0 ? -1 : 0;
}

static int end_processes(struct service *service, const struct caller *caller,
                         const struct e2b_sandbox *e2b, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, &e2b->conversation);
    SLOT_LOCK(slot);

    return slot_control_rest(slot, caller, e2b->conversation.id, INTERFACE, SLOT_CONTROL_STOP, err);
}

/* The sandbox first: one that can't start stays paused, and so isn't deleted at its deadline. */
int e2b_sandbox_resume(struct service *service, const struct caller *caller,
                       const struct e2b_sandbox *e2b, int64_t timeout_ms, bool keep_memory,
                       struct error *err)
{
    AUTO_LEASE struct lease lease = {0};

    if ((!keep_memory && e2b->paused && end_processes(service, caller, e2b, err) < 0) ||
        lease_files(service, caller, &e2b->conversation, &lease, err) < 0)
        return -1;
    SLOT_LOCK(lease.slot);
    int64_t now = clock_wall_ms();
    int changed =
        db_exec(service->db, err,
                "UPDATE rentals SET paused = FALSE, ends_at = max(ends_at, ?)"
                " WHERE conversation = ? AND (paused OR on_timeout <> 'end' OR ends_at > ?)",
                now + timeout_ms, e2b->conversation.serial, now);

    if (changed == 0)
        return e2b_sandbox_not_found(e2b->conversation.id, err);
    if (changed < 0 || lifecycle_resume(lease.slot, err) < 0)
        return -1;
    return e2b_terms_apply(lease.slot, false, err);
}

int e2b_sandbox_use(struct service *service, const struct caller *caller,
                    const struct e2b_sandbox *e2b, struct error *err)
{
    if (!e2b->paused)
        return 0;
    if (e2b->auto_resume)
        return e2b_sandbox_resume(service, caller, e2b, e2b->timeout_ms, true, err);
    return error_set(err, ERROR_NOT_FOUND, E2B_SANDBOX_NOT_FOUND,
                     "The sandbox %s was not found running: it is paused, so connect to it first",
                     e2b->conversation.id);
}

int e2b_sandbox_set_override(struct service *service, const struct caller *caller,
                             const struct e2b_sandbox *e2b, const json_t *override,
                             struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_ref_of(service, &e2b->conversation);
    SLOT_LOCK(slot);
    AUTO_TX struct db *tx = db_begin(service->db, err);

    if (!tx ||
        db_exec(tx, err, "UPDATE rentals SET narrowing = ? WHERE conversation = ?", override,
                e2b->conversation.serial) < 0 ||
        audit_change(tx, caller, "conversation.narrow", e2b->conversation.id, override, err) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return -1;
    return e2b_terms_reconcile(slot, err);
}

int e2b_sandbox_end(struct service *service, const struct caller *caller,
                    const struct e2b_sandbox *e2b, struct error *err)
{
    struct resource_call call = {
        .service = service, .db = service->db, .caller = caller, .id = e2b->conversation.id};
    int result = resource_delete(&conversation_resource, call, err);

    wakeup_one(service, SERVICE_E2B, 0);
    return result;
}

static int time_out(struct service *service, const json_t *row, struct error *err)
{
    const char *action = doc_text(row, "on_timeout");
    struct caller daemon = {.role = ROLE_SYSTEM_ADMIN};
    struct e2b_sandbox due = {.conversation = {.serial = doc_int(row, "conversation"),
                                               .workspace = doc_text(row, "workspace"),
                                               .id = doc_text(row, "id")}};

    TEXT_COPY(daemon.workspace, due.conversation.workspace);
    if (!text_equal(action, "end"))
        return pause_if_due(service, &daemon, &due, text_equal(action, "pause"), clock_wall_ms(),
                            err);
    return e2b_sandbox_end(service, &daemon, &due, err) < 0 && err->kind >= ERROR_INTERNAL ? -1 : 0;
}

int e2b_sandbox_expire(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO_JSON json_t *rows =
        db_rows(service->db, err,
                "SELECT r.conversation, c.id, c.workspace, r.on_timeout, r.ends_at AS due"
                " FROM rentals r JOIN conversations c ON c.serial = r.conversation"
                " WHERE NOT paused ORDER BY ends_at LIMIT ?",
                due_work_batch(service));

    return rows ? due_work_run(service, rows, time_out, due_at, err) : -1;
}
