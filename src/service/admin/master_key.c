#include "alcove/service/admin/master_key.h"

#include "alcove/gateway/inspect/ca.h"
#include "alcove/service/core/audit.h"
#include "service/core/wakeup.h"

#define AUTHORITY_OWNER VAULT_OWNER("gateway_authority")

const struct field master_key_fields[] = {
    FIELD("id", STRING, "Tells this key from others, and reveals nothing of it."),
    FIELD("created_at", TIME, "Since when it has been in use."),
    FIELD_END_AS("MasterKey"),
};

static const struct field authority_fields[] = {
    FIELD("pem", STRING, "The private key and the certificate.", .flags = FIELD_SEALED),
    FIELD_END,
};

static int record_rotation(void *caller, struct db *tx, const char *key_id, struct error *err)
{
    return audit_change(tx, caller, "master_key.rotate", key_id, NULL, err);
}

int master_key_rotate(struct service *service, const struct caller *caller, struct error *err)
{
    int result = vault_rotate(service->vault, service->db, record_rotation, (void *)caller, err);

    wakeup_for_scrub(service); /* in case a reader kept the old pages in the log */
    return result;
}

int master_key_forget(struct db *db, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(db, err);

    if (!tx || db_exec(tx, err, "DELETE FROM gateway_authority") < 0 ||
        db_exec(tx, err, "DELETE FROM secrets") < 0 ||
        db_exec(tx, err, "DELETE FROM accounts") < 0 ||
        db_exec(tx, err, "DELETE FROM given_secrets") < 0 || vault_forget(tx, err) < 0 ||
        audit_change(tx, &(struct caller){0}, "master_key.forget", NULL, NULL, err) < 0)
        return -1;
    return db_commit(tx, DB_DURABLE, err);
}

static json_t *create_authority(struct service *service, struct error *err)
{
    AUTO_BUF struct buf pem = {.limit = CA_PEM_MAX, .secret = true};
    AUTO_JSON json_t *document = NULL, *sealed = NULL;
    AUTO_TX struct db *tx = NULL;

    if (ca_generate(&pem, err) < 0 || !(tx = db_begin(service->db, err)))
        return NULL;
    document = json_pack("{s:s}", "pem", buf_text(&pem));
    sealed = vault_seal(service->vault, tx, authority_fields, AUTHORITY_OWNER, document, err);
    if (!sealed || db_exec(tx, err, "INSERT INTO gateway_authority VALUES (1, ?)", sealed) < 0 ||
        db_commit(tx, DB_DURABLE, err) < 0)
        return NULL;
    return json_incref(doc_get(document, "pem"));
}

json_t *master_key_load_authority(struct service *service, struct error *err)
{
    AUTO_JSON json_t *row = NULL;
    int found = db_row(service->db, &row, err, "SELECT document FROM gateway_authority");

    if (found == 0)
        return create_authority(service, err);
    if (found < 0 || vault_unseal(service->vault, authority_fields, AUTHORITY_OWNER,
                                  doc_get(row, "document"), err) < 0)
        return NULL;
    return doc_string(doc_text(row, "document.pem"));
}
