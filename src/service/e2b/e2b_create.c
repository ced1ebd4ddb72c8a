/* Making rentals: on a configuration, from a mould, or from another. */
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

struct making {
    struct service *service;
    const struct caller *caller;
    const struct e2b_create_params *order;
    struct config *config; /* the one that was named, if any */
    char id[ID_SIZE];
    char key[E2B_TOKEN_DIGEST_SIZE],
        request[E2B_TOKEN_DIGEST_SIZE]; /* empty without an idempotency key */
};

static void hash_request(struct making *making)
{
    const struct caller *caller = making->caller;
    AUTO_FREE char *key = mem_printf("%s\n%s\n%s\n%s", caller->key, caller->workspace, caller->user,
                                     making->order->idempotency_key);
    AUTO_FREE char *request = json_dumps(making->order->request, JSON_COMPACT | JSON_SORT_KEYS);

    e2b_token_digest(making->service, "idempotency", key, making->key);
    e2b_token_digest(making->service, "request", request, making->request);
}

/* Fails with REPEATED, and the earlier one's id in `making`, if there is one. */
static int check_new(struct making *making, struct db *db, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found =
        db_row(db, &row, err, "SELECT id, request_hash FROM rentals WHERE idempotency_key = ?",
               making->key);

    if (found <= 0)
        return found;
    if (!text_equal(doc_text(row, "request_hash"), making->request))
        return error_set(err, ERROR_UNPROCESSABLE, "idempotency_key_reused",
                         "this Idempotency-Key was sent with another request");
    TEXT_COPY(making->id, doc_text(row, "id"));
    return error_set(err, ERROR_CONFLICT, REPEATED, "it was made already");
}

static int choose_config(const struct making *making, struct db *tx, const struct conversation *row,
                         struct error *err)
{
    struct run_permission_question question = conversation_question(row);
    AUTO_RUN_PERMISSION struct run_permission permit = {0};

    if (making->config)
        question.requested = (struct reference){making->config->id, making->config->serial};
    if (run_permission_ask(making->service, tx, making->caller, &question, &permit, err) < 0 ||
        run_permission_enforce(&permit, err) < 0)
        return -1;
    return conversation_fix_config(tx, row, &permit, err);
}

/* Makes the conversation too, unless a fork has. */
static int insert(void *data, struct db *tx, struct error *err)
{
    struct making *making = data;
    const struct e2b_create_params *order = making->order;
    AUTO_JSON json_t *plain = json_pack("{s:O}", "env", order->env), *sealed = NULL;
    AUTO_CONVERSATION struct conversation *row = NULL;
    AUTO_JSON json_t *terms =
        json_pack("{s:s, s:O}", "template", order->template, "network", order->narrowing);

    if (check_new(making, tx, err) < 0 ||
        !(row = conversation_enter(tx, making->caller, making->id, CONVERSATION_USE, err)) ||
        choose_config(making, tx, row, err) < 0 ||
        !(sealed = vault_seal(making->service->vault, tx, document_fields, OWNER(making->id), plain,
                              err)) ||
        db_exec(tx, err,
                "INSERT INTO rentals (conversation, id, template, ends_at, timeout_ms, on_timeout,"
                " auto_resume, public, metadata, narrowing, idempotency_key, request_hash,"
                " document) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                row->serial, making->id, order->template, clock_wall_ms() + START_GRACE_MS,
                order->timeout_ms, order->on_timeout, order->auto_resume, order->public,
                order->metadata, order->narrowing, db_nonempty(making->key),
                db_nonempty(making->request), sealed) < 0)
        return -1;
    return audit_change(tx, making->caller, "conversation.rent", making->id, terms, err);
}

static int insert_alone(struct making *making, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(making->service->db, err);

    return !tx || insert(making, tx, err) < 0 ? -1 : db_commit(tx, DB_FAST, err);
}

static int insert_copy(struct making *making, const struct conversation *source,
                       const char *snapshot, struct error *err)
{
    struct snapshot_branch branch = {making->id, snapshot, insert, making};

    return snapshot_branch(making->service, making->caller, source, &branch, err);
}

static int insert_by_template(struct making *making, struct error *err)
{
    struct service *service = making->service;
    const char *template = making->order->template;
    AUTO_CONFIG struct config *config = NULL;
    AUTO_CONVERSATION struct conversation *mould = NULL;
    int result;

    if (!making->order->by_default &&
        config_load(service, service->db, making->caller->workspace,
                    (struct reference){template, 0}, &config, err) < 0)
        return -1;
    if (making->order->by_default || config) {
        making->config = config;
        result = insert_alone(making, err);
        making->config = NULL;
        return result;
    }
    mould = e2b_snapshot_find(service->db, making->caller, template, err);
    return mould ? insert_copy(making, mould, mould->id, err) : -1;
}

static struct e2b_sandbox *start(const struct making *making, struct error *err)
{
    struct service *service = making->service;
    AUTO_E2B_SANDBOX struct e2b_sandbox *rental = e2b_sandbox_load(service->db, making->id, err);
    AUTO_LEASE struct lease lease = {0};
    struct error undoing;
    struct e2b_sandbox *started;

    if (!rental)
        return NULL;
    if (lease_files(service, making->caller, &rental->conversation, &lease, err) == 0 &&
        e2b_sandbox_set_timeout(service, rental, making->order->timeout_ms, err) == 0 &&
        (started = e2b_sandbox_load(service->db, making->id, err)))
        return started;
    lease_release(&lease);
    if (e2b_sandbox_end(service, making->caller, rental, &undoing) < 0)
        log_warn("delete a rental that did not start: %s", undoing.detail);
    return NULL;
}

struct e2b_sandbox *e2b_create_sandbox(struct service *service, const struct caller *caller,
                                       const struct e2b_create_params *order, struct error *err)
{
    struct making making = {.service = service, .caller = caller, .order = order};

    id_new(making.id);
    if (order->idempotency_key)
        hash_request(&making);
    if (insert_by_template(&making, err) == 0)
        return start(&making, err);
    return text_equal(err->code, REPEATED) ? e2b_sandbox_find(service->db, caller, making.id, err)
                                           : NULL;
}

struct e2b_sandbox *e2b_create_fork(struct service *service, const struct caller *caller,
                                    const struct e2b_sandbox *parent, int64_t timeout_ms,
                                    struct error *err)
{
    AUTO_JSON json_t *env = e2b_sandbox_env(service, parent, err);
    struct e2b_create_params order = {.template = parent->template,
                                      .timeout_ms = timeout_ms,
                                      .on_timeout = parent->on_timeout,
                                      .auto_resume = parent->auto_resume,
                                      .public = parent->public,
                                      .metadata = parent->metadata,
                                      .env = env,
                                      .narrowing = parent->network};
    struct making making = {.service = service, .caller = caller, .order = &order};

    id_new(making.id);
    return !env || insert_copy(&making, &parent->conversation, NULL, err) < 0 ? NULL
                                                                              : start(&making, err);
}

json_t *e2b_sandbox_env(struct service *service, const struct e2b_sandbox *rental,
                        struct error *err)
{
    AUTO_JSON json_t *document = json_deep_copy(rental->document);

    if (vault_unseal(service->vault, document_fields, OWNER(rental->conversation.id), document,
                     err) < 0)
        return NULL;
    return doc_get(document, "env") ? json_incref(doc_get(document, "env")) : json_object();
}
