/* Making E2B sandboxes: on a configuration, from a snapshot, or from another. */
#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/audit.h"
#include "alcove/service/e2b/e2b_sandbox.h"
#include "alcove/service/e2b/e2b_snapshot.h"
#include "alcove/service/e2b/e2b_token.h"
#include "alcove/service/snapshots/snapshot.h"
#include "alcove/service/tenancy/conversation.h"

#define OWNER(id) VAULT_OWNER("rentals", id)
#define REPEATED "repeated"
/* So that even the shortest time limit does not end it while it starts. */
#define START_GRACE_MS 300000

static const struct field document_fields[] = {
    FIELD("env", MAP, "Variables for each of its runs.", .item = FIELD_ITEM(STRING, .max = 32768),
          .flags = FIELD_SEALED),
    FIELD_END,
};

struct creation {
    struct service *service;
    const struct caller *caller;
    const struct e2b_create_params *params;
    struct config *config; /* the one that was named, if any */
    char id[ID_SIZE];
    char key[E2B_TOKEN_DIGEST_SIZE], request[E2B_TOKEN_DIGEST_SIZE]; /* empty without a key */
};

static void hash_request(struct creation *creation)
{
    const struct caller *caller = creation->caller;
    AUTO_FREE char *key = mem_printf("%s\n%s\n%s\n%s", caller->key, caller->workspace, caller->user,
                                     creation->params->idempotency_key);
    AUTO_FREE char *request = json_dumps(creation->params->request, JSON_COMPACT | JSON_SORT_KEYS);

    e2b_token_digest(creation->service, "idempotency", key, creation->key);
    e2b_token_digest(creation->service, "request", request, creation->request);
}

/* Fails with REPEATED, and the earlier one's id in `creation`, if there is one. */
static int check_new(struct creation *creation, struct db *db, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found =
        db_row(db, &row, err, "SELECT id, request_hash FROM rentals WHERE idempotency_key = ?",
               creation->key);

    if (found <= 0)
        return found;
    if (!text_equal(doc_text(row, "request_hash"), creation->request))
        return error_set(err, ERROR_UNPROCESSABLE, "idempotency_key_reused",
                         "this Idempotency-Key was sent with another request");
    TEXT_COPY(creation->id, doc_text(row, "id"));
    return error_set(err, ERROR_CONFLICT, REPEATED, "it was made already");
}

static int choose_config(const struct creation *creation, struct db *tx,
                         const struct conversation *row, struct error *err)
{
    struct run_permission_question question = conversation_question(row);
    AUTO_RUN_PERMISSION struct run_permission permission = {0};

    if (creation->config)
        question.requested = (struct reference){creation->config->id, creation->config->serial};
    if (run_permission_ask(creation->service, tx, creation->caller, &question, &permission, err) <
            0 ||
        run_permission_enforce(&permission, err) < 0)
        return -1;
    return conversation_fix_config(tx, row, &permission, err);
}

/* Makes the conversation too, unless a fork has. */
static int insert(void *data, struct db *tx, struct error *err)
{
    struct creation *creation = data;
    const struct e2b_create_params *params = creation->params;
    AUTO_JSON json_t *plain = json_pack("{s:O}", "env", params->env), *sealed = NULL;
    AUTO_CONVERSATION struct conversation *row = NULL;
    AUTO_JSON json_t *terms =
        json_pack("{s:s, s:O}", "template", params->template, "network", params->override);

    if (check_new(creation, tx, err) < 0 ||
        !(row = conversation_enter(tx, creation->caller, creation->id, CONVERSATION_USE, err)) ||
        choose_config(creation, tx, row, err) < 0 ||
        !(sealed = vault_seal(creation->service->vault, tx, document_fields, OWNER(creation->id),
                              plain, err)) ||
        db_exec(tx, err,
                "INSERT INTO rentals (conversation, id, template, ends_at, timeout_ms, on_timeout,"
                " auto_resume, public, metadata, narrowing, idempotency_key, request_hash,"
                " document) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                row->serial, creation->id, params->template, clock_wall_ms() + START_GRACE_MS,
                params->timeout_ms, params->on_timeout, params->auto_resume, params->public,
                params->metadata, params->override, db_nonempty(creation->key),
                db_nonempty(creation->request), sealed) < 0)
        return -1;
    return audit_change(tx, creation->caller, "conversation.rent", creation->id, terms, err);
}

static int insert_copy(struct creation *creation, const struct conversation *source,
                       const char *snapshot, struct error *err)
{
    struct snapshot_fork params = {creation->id, snapshot, insert, creation};

    return snapshot_fork(creation->service, creation->caller, source, &params, err);
}

static int insert_by_template(struct creation *creation, struct error *err)
{
    struct service *service = creation->service;
    const struct e2b_create_params *params = creation->params;
    AUTO_CONVERSATION struct conversation *snapshot = NULL;
    AUTO_TX struct db *tx = NULL;

    if (!params->by_default &&
        config_load(service, service->db, creation->caller->workspace,
                    (struct reference){params->template, 0}, &creation->config, err) < 0)
        return -1;
    if (params->by_default || creation->config) {
        tx = db_begin(service->db, err);
        return !tx || insert(creation, tx, err) < 0 ? -1 : db_commit(tx, DB_FAST, err);
    }
    snapshot = e2b_snapshot_find(service->db, creation->caller, params->template, err);
    return snapshot ? insert_copy(creation, snapshot, snapshot->id, err) : -1;
}

static struct e2b_sandbox *start(const struct creation *creation, struct error *err)
{
    struct service *service = creation->service;
    AUTO_E2B_SANDBOX struct e2b_sandbox *e2b = e2b_sandbox_load(service->db, creation->id, err);
    AUTO_LEASE struct lease lease = {0};
    struct error ignored;
    struct e2b_sandbox *started;

    if (!e2b)
        return NULL;
    if (lease_files(service, creation->caller, &e2b->conversation, &lease, err) == 0 &&
        e2b_sandbox_set_timeout(service, e2b, creation->params->timeout_ms, err) == 0 &&
        (started = e2b_sandbox_load(service->db, creation->id, err)))
        return started;
    lease_release(&lease);
    if (e2b_sandbox_end(service, creation->caller, e2b, &ignored) < 0)
        log_warn("delete an E2B sandbox that did not start: %s", ignored.detail);
    return NULL;
}

struct e2b_sandbox *e2b_create_sandbox(struct service *service, const struct caller *caller,
                                       const struct e2b_create_params *params, struct error *err)
{
    struct creation creation = {.service = service, .caller = caller, .params = params};
    int result;

    id_new(creation.id);
    if (params->idempotency_key)
        hash_request(&creation);
    result = insert_by_template(&creation, err);
    config_unref(creation.config);
    if (result < 0 && text_equal(err->code, REPEATED))
        return e2b_sandbox_find(service->db, caller, creation.id, err);
    return result < 0 ? NULL : start(&creation, err);
}

struct e2b_sandbox *e2b_create_fork(struct service *service, const struct caller *caller,
                                    const struct e2b_sandbox *parent, int64_t timeout_ms,
                                    struct error *err)
{
    AUTO_JSON json_t *env = e2b_sandbox_env(service, parent, err);
    struct e2b_create_params params = {.template = parent->template,
                                       .timeout_ms = timeout_ms,
                                       .on_timeout = parent->on_timeout,
                                       .auto_resume = parent->auto_resume,
                                       .public = parent->public,
                                       .metadata = parent->metadata,
                                       .env = env,
                                       .override = parent->network};
    struct creation creation = {.service = service, .caller = caller, .params = &params};

    id_new(creation.id);
    return !env || insert_copy(&creation, &parent->conversation, NULL, err) < 0
               ? NULL
               : start(&creation, err);
}

json_t *e2b_sandbox_env(struct service *service, const struct e2b_sandbox *e2b, struct error *err)
{
    AUTO_JSON json_t *document = json_deep_copy(e2b->document);

    if (vault_unseal(service->vault, document_fields, OWNER(e2b->conversation.id), document, err) <
        0)
        return NULL;
    return doc_get(document, "env") ? json_incref(doc_get(document, "env")) : json_object();
}
