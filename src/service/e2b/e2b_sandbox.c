#include "alcove/service/e2b/e2b_sandbox.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/egress/egress_override.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/lifecycle/conversation_admin.h"
#include "alcove/service/lifecycle/slot_control.h"
#include "alcove/service/tenancy/conversation.h"
#include "service/core/wakeup.h"
#include "service/lifecycle/e2b_terms.h"
#include "service/lifecycle/lifecycle.h"
#include "service/slots/due_work.h"

#define INTERFACE "e2b"

/* ?1 is the time. */
#define CURRENT                                                                               \
    "SELECT c.*, r.template, r.paused, r.ends_at, r.timeout_ms, r.on_timeout, r.auto_resume," \
    " r.public, r.metadata, r.narrowing, r.document, s.settings"                              \
    " FROM rentals r JOIN conversations c ON c.serial = r.conversation"                       \
    " LEFT JOIN sandboxes s ON s.conversation = c.serial"                                     \
    " WHERE (r.paused OR r.on_timeout <> 'end' OR r.ends_at > ?1)"

#define LISTING                                                                               \
    CURRENT " AND c.workspace = ?2 AND (?3 IS NULL OR c.user = ?3) AND iif(r.paused, ?4, ?5)" \
            " AND (?6 IS NULL OR ?6 IN (r.template, c.config)) AND c.created_at >= ?7"        \
            " AND NOT EXISTS (SELECT key, value FROM json_each(?8)"                           \
            "  EXCEPT SELECT key, value FROM json_each(r.metadata))"                          \
            " AND (?11 IS NULL OR c.origin <> 'person' OR c.user = ?11)"

int e2b_sandbox_not_found(const char *id, struct error *err)
{
    return error_set(err, ERROR_NOT_FOUND, E2B_SANDBOX_NOT_FOUND,
                     "The sandbox %.100s was not found", id);
}

json_t *e2b_sandbox_load(struct db *db, const char *id, struct error *err)
{
    json_t *row = NULL;

    if (db_row(db, &row, err, CURRENT " AND r.id = ?2", clock_wall_ms(), id) == 0)
        e2b_sandbox_not_found(id, err);
    return row;
}

json_t *e2b_sandbox_find(struct db *db, const struct caller *caller, const char *id,
                         struct error *err)
{
    AUTO_JSON json_t *row = e2b_sandbox_load(db, id, err);

    if (row && (!text_equal(doc_text(row, "workspace"), caller->workspace) ||
                conversation_check_access(caller, row, CONVERSATION_MANAGE, err) < 0)) {
        e2b_sandbox_not_found(id, err);
        return NULL;
    }
    return TAKE(row);
}

int e2b_sandbox_check_current(struct db *db, int64_t conversation, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = db_row(db, &row, err, CURRENT " AND c.serial = ?2", clock_wall_ms(), conversation);

    return found == 0 ? conversation_gone(err) : found;
}

int e2b_sandbox_check_permit(struct service *service, const struct caller *caller, const char *id,
                             struct error *err)
{
    AUTO_JSON json_t *row = e2b_sandbox_load(service->db, id, err);
    struct run_permission_question question = conversation_question(row);
    AUTO_RUN_PERMISSION struct run_permission permit = {0};

    question.any_channel = !*caller->channel;
    if (!row || run_permission_ask(service, service->db, caller, &question, &permit, err) < 0)
        return -1;
    return run_permission_enforce(&permit, err);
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

static struct sandbox_slot *ref_slot(struct service *service, const json_t *rental)
{
    return slot_ref(service, doc_text(rental, "workspace"), doc_int(rental, "serial"));
}

int e2b_sandbox_set_timeout(struct service *service, const json_t *rental, int64_t timeout_ms,
                            struct error *err)
{
    AUTO(slot_unref) struct sandbox_slot *slot = ref_slot(service, rental);
    SLOT_LOCK(slot);
    int64_t now = clock_wall_ms();
    int changed = db_exec(service->db, err,
                          "UPDATE rentals SET ends_at = ? WHERE conversation = ? AND NOT paused"
                          " AND ends_at > ?",
                          now + timeout_ms, slot_conversation(slot), now);

    if (changed == 0)
        return e2b_sandbox_not_found(doc_text(rental, "id"), err);
    return changed < 0 ? -1 : e2b_terms_apply(slot, false, err);
}

/* Gives 0 if it is paused already, or does not end by `due_by`. */
static int pause_if_due(struct service *service, const struct caller *caller, const json_t *rental,
                        bool keep_memory, int64_t due_by, struct error *err)
{
    AUTO(slot_unref) struct sandbox_slot *slot = ref_slot(service, rental);
    SLOT_LOCK(slot);
    int changed = db_exec(service->db, err,
                          "UPDATE rentals SET paused = TRUE, ends_at = min(ends_at, ?)"
                          " WHERE conversation = ? AND NOT paused AND ends_at <= ?",
                          clock_wall_ms(), slot_conversation(slot), due_by);

    if (changed <= 0)
        return changed;
    slot_keep_until(slot, 0);
    return slot_control_rest(slot, caller, doc_text(rental, "id"), INTERFACE,
                             keep_memory ? SLOT_CONTROL_PAUSE : SLOT_CONTROL_STOP, err) < 0
               ? -1
               : 1;
}

int e2b_sandbox_pause(struct service *service, const struct caller *caller, const json_t *rental,
                      bool keep_memory, struct error *err)
{
    int paused = pause_if_due(service, caller, rental, keep_memory, CLOCK_NEVER, err);

    if (paused == 0)
        return error_set(err, ERROR_CONFLICT, "already_paused", "the sandbox is paused already");
    return paused < 0 ? -1 : 0;
}

static int reopen(struct sandbox_slot *slot, const json_t *rental, int64_t timeout_ms,
                  struct error *err)
{
    SLOT_LOCK(slot);
    int64_t now = clock_wall_ms();
    int changed = db_exec(slot_service(slot)->db, err,
                          "UPDATE rentals SET paused = FALSE, ends_at = max(ends_at, ?)"
                          " WHERE conversation = ?"
                          " AND (paused OR on_timeout <> 'end' OR ends_at > ?)",
                          now + timeout_ms, slot_conversation(slot), now);

    if (changed == 0)
        return e2b_sandbox_not_found(doc_text(rental, "id"), err);
    return changed < 0 || lifecycle_resume(slot, err) < 0 ? -1 : e2b_terms_apply(slot, false, err);
}

static int end_processes(struct service *service, const struct caller *caller, const json_t *rental,
                         struct error *err)
{
    AUTO(slot_unref) struct sandbox_slot *slot = ref_slot(service, rental);
    SLOT_LOCK(slot);

    return slot_control_rest(slot, caller, doc_text(rental, "id"), INTERFACE, SLOT_CONTROL_STOP,
                             err);
}

/* The sandbox first: one that can't start stays paused, and so isn't deleted at its deadline. */
int e2b_sandbox_resume(struct service *service, const struct caller *caller, const json_t *rental,
                       int64_t timeout_ms, bool keep_memory, struct error *err)
{
    AUTO_LEASE struct lease lease = {0};

    if ((!keep_memory && doc_bool(rental, "paused") &&
         end_processes(service, caller, rental, err) < 0) ||
        lease_files(service, caller, rental, &lease, err) < 0)
        return -1;
    return reopen(lease.slot, rental, timeout_ms, err);
}

int e2b_sandbox_use(struct service *service, const struct caller *caller, const json_t *rental,
                    struct error *err)
{
    if (!doc_bool(rental, "paused"))
        return 0;
    if (doc_bool(rental, "auto_resume"))
        return e2b_sandbox_resume(service, caller, rental, doc_int(rental, "timeout_ms"), true,
                                  err);
    return error_set(err, ERROR_NOT_FOUND, E2B_SANDBOX_NOT_FOUND,
                     "The sandbox %s was not found running: it is paused, so connect to it first",
                     doc_text(rental, "id"));
}

static int store_narrowing(struct service *service, const struct caller *caller,
                           const json_t *rental, const json_t *narrowing, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(service->db, err);

    if (!tx ||
        db_exec(tx, err, "UPDATE rentals SET narrowing = ? WHERE conversation = ?", narrowing,
                doc_int(rental, "serial")) < 0 ||
        audit_change(tx, caller, "conversation.narrow", doc_text(rental, "id"), narrowing, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

int e2b_sandbox_narrow(struct service *service, const struct caller *caller, const json_t *rental,
                       const json_t *narrowing, struct error *err)
{
    AUTO(slot_unref) struct sandbox_slot *slot = ref_slot(service, rental);
    SLOT_LOCK(slot);

    if (store_narrowing(service, caller, rental, narrowing, err) < 0)
        return -1;
    return e2b_terms_reconcile(slot, err);
}

int e2b_sandbox_end(struct service *service, const struct caller *caller, const json_t *rental,
                    struct error *err)
{
    struct resource_call call = {
        .service = service, .db = service->db, .caller = caller, .id = doc_text(rental, "id")};
    int result = resource_delete(&conversation_resource, call, err);

    wakeup_one(service, SERVICE_E2B, 0);
    return result;
}

static int time_out(struct service *service, const json_t *row, struct error *err)
{
    const char *action = doc_text(row, "on_timeout");
    struct caller daemon = {.role = ROLE_SYSTEM_ADMIN};

    TEXT_COPY(daemon.workspace, doc_text(row, "workspace"));
    if (!text_equal(action, "end"))
        return pause_if_due(service, &daemon, row, text_equal(action, "pause"), clock_wall_ms(),
                            err);
    return e2b_sandbox_end(service, &daemon, row, err) < 0 && err->kind >= ERROR_INTERNAL ? -1 : 0;
}

int e2b_sandbox_expire(struct service *service, int64_t *due_at, struct error *err)
{
    AUTO_JSON json_t *rows =
        db_rows(service->db, err,
                "SELECT c.serial, r.conversation, c.id, c.workspace, r.on_timeout, r.ends_at AS due"
                " FROM rentals r JOIN conversations c ON c.serial = r.conversation"
                " WHERE NOT paused ORDER BY ends_at LIMIT ?",
                due_work_batch(service));

    return rows ? due_work_run(service, rows, time_out, due_at, err) : -1;
}
