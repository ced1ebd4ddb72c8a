#include "service/secrets/secret_set.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"

static const struct field sealed_fields[] = {
    FIELD("value", STRING, "The secret itself.", .flags = FIELD_SEALED),
    FIELD_END,
};

#define SELECT_ALL(config)                                                                        \
    "SELECT 'value' AS kind, config, user, skill, name, version, placeholder, document,"          \
    " 0 AS user_removed FROM secrets WHERE workspace = ?1 AND " config " AND user IN ('', ?3)"    \
    " UNION ALL SELECT 'given', config, user, skill, name, version, NULL, document, user_removed" \
    " FROM given_secrets WHERE conversation = ?4"                                                 \
    " UNION ALL SELECT 'account', NULL, user, NULL, name, placeholder, placeholder, document,"    \
    " 0 FROM accounts WHERE conversation = ?4"

json_t *secret_set_load(struct db *db, const struct secret_scope *scope, struct error *err)
{
    return db_rows(db, err, scope->config ? SELECT_ALL("config = ?2") : SELECT_ALL("?2 IS NULL"),
                   scope->workspace, scope->config, scope->user, scope->conversation);
}

bool secret_set_is(const json_t *item, const char *kind)
{
    return text_equal(doc_text(item, "kind"), kind);
}

bool secret_set_is_personal(const json_t *item)
{
    return *doc_text(item, "user");
}

bool secret_set_is_bound(const json_t *item)
{
    return json_array_size(doc_get(item, "document.hosts")) > 0;
}

/* An account's place is its conversation, and a value's is its configuration and skill. */
static char *place_of(const struct secret_scope *scope, const json_t *item)
{
    AUTO_JSON json_t *place =
        secret_set_is(item, "account")
            ? json_pack("[I]", (json_int_t)scope->conversation)
            : json_pack("[O, O]", doc_get(item, "config"), doc_get(item, "skill"));

    return doc_dump(place);
}

#define OWNER(scope, place, item)                                             \
    VAULT_OWNER("secrets", (scope)->workspace, place, doc_text(item, "user"), \
                doc_text(item, "name"))

json_t *secret_set_seal(struct vault *vault, struct db *tx, const struct secret_scope *scope,
                        const json_t *item, const json_t *document, struct error *err)
{
    AUTO_FREE char *place = place_of(scope, item);

    return vault_seal(vault, tx, sealed_fields, OWNER(scope, place, item), document, err);
}

/* A damaged one must stop only the runs that need it, and can still be replaced or removed. */
void secret_set_unseal(struct vault *vault, const struct secret_scope *scope, json_t *item)
{
    AUTO_FREE char *place = place_of(scope, item);
    json_t *document = doc_get(item, "document");
    struct error err;

    if (vault_unseal(vault, sealed_fields, OWNER(scope, place, item), document, &err) == 0)
        return;
    log_error("%s: %s", doc_text(item, "name"), err.detail);
    json_object_del(document, "value");
}

json_t *secret_set_open(struct vault *vault, const struct secret_scope *scope,
                        const json_t *secrets)
{
    AUTO_JSON json_t *versions = json_object();
    json_t *opened = json_array();

    DOC_EACH (item, secrets)
        if (secret_set_is(item, "given") || !json_object_get(versions, doc_text(item, "version")))
            json_object_set(versions, doc_text(item, "version"), item);
    DOC_EACH_MEMBER (version, item, versions) {
        json_t *copy = json_deep_copy(item);

        secret_set_unseal(vault, scope, copy);
        json_array_append_new(opened, copy);
    }
    return opened;
}

/* The person's for the skill, else the person's for the configuration, else the workspace's. */
static int rank(const json_t *item)
{
    if (!secret_set_is_personal(item))
        return 1;
    return *doc_text(item, "skill") ? 3 : 2;
}

json_t *secret_set_choose(const json_t *secrets, const char *skill)
{
    json_t *chosen = json_object();

    DOC_EACH (item, secrets) {
        const char *name = doc_text(item, "name"), *its_skill = doc_text(item, "skill");
        const json_t *rival = json_object_get(chosen, name);

        if (secret_set_is(item, "value") && (!*its_skill || text_equal(its_skill, skill)) &&
            (!rival || rank(item) > rank(rival)))
            json_object_set(chosen, name, item);
    }
    return chosen;
}

struct mask *secret_set_mask(const json_t *opened, bool with_others)
{
    struct mask *mask = json_array_size(opened) ? mask_new() : NULL;

    DOC_EACH (item, opened) {
        if (secret_set_is(item, "given"))
            mask_set_given(mask);
        if (doc_text(item, "document.value"))
            mask_add(mask, doc_text(item, "name"), doc_text(item, "document.value"),
                     secret_set_is(item, "given") && !doc_int(item, "user_removed") &&
                         !(with_others && secret_set_is_personal(item)));
    }
    return mask;
}

json_t *secret_set_load_quotable(struct db *db, const struct caller *caller,
                                 const struct conversation *conversation, const char *config,
                                 struct error *err)
{
    const char *owner =
        conversation && conversation_is_private(conversation) ? conversation->user : NULL;
    struct secret_scope scope = {caller->workspace, config, owner ? owner : caller->user,
                                 conversation_serial(conversation)};

    return secret_set_load(db, &scope, err);
}

struct mask *secret_set_mask_quotable(struct service *service, const struct caller *caller,
                                      const struct conversation *conversation,
                                      const json_t *quotable)
{
    struct secret_scope scope = {caller->workspace, NULL, "", conversation_serial(conversation)};
    AUTO_JSON json_t *opened = secret_set_open(service->vault, &scope, quotable);

    return secret_set_mask(opened, true);
}
