/*
 * A sandbox's `injected` has:
 *
 *     user            whose values it may get
 *     runners         the users who have started code in it
 *     personal        whether a process in it was given one of those in clear
 *     placeholders    those that its runs were given; no other stands for anything here
 *     given           of a one-shot, which has no rows in given_secrets
 *     stock           the secrets as last acted on, with all else that the outcome depends on
 */
#include "service/lifecycle/secret_inject.h"

#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "alcove/service/secrets/account_fields.h"
#include "alcove/service/secrets/secret_required.h"
#include "service/lifecycle/lifecycle.h"
#include "service/secrets/secret_set.h"

#define OUTDATED_COPIES 100 /* of replaced and removed values, in one conversation */
#define RECORD_ATTEMPTS 8

/* The secrets of one live sandbox, with its slot's lock held. */
struct view {
    struct sandbox_slot *slot;
    json_t *injected;
    struct conversation *conversation;
    struct secret_scope scope;
    json_t *secrets;
};

static void view_release(struct view *view)
{
    conversation_free(TAKE(view->conversation));
    json_decref(TAKE(view->secrets));
}

#define AUTO_VIEW __attribute__((cleanup(view_release)))

static int refuse_if_missing(const struct secret_inject_params *params,
                             const struct conversation *conversation, const json_t *chosen,
                             struct error *err)
{
    AUTO_JSON json_t *missing = secret_required_missing(params->skill, chosen, params->environment);
    AUTO_BUF struct buf names = BUF_INIT(sizeof(err->detail) / 2);

    if (json_array_size(missing) == 0)
        return 0;
    DOC_EACH_AT (i, key, missing) {
        const char *description = doc_text(key, "description");

        buf_printf(&names, "%s%s", i ? ", " : "", doc_text(key, "name"));
        if (description && *description)
            buf_printf(&names, " (%.120s)", description);
    }
    json_object_set(params->problem, "skill", doc_get(params->skill, "name"));
    json_object_set(params->problem, "keys", missing);
    return error_set(err, ERROR_CONFLICT, "secret_required", "the skill \"%s\" needs %s; %s",
                     doc_text(params->skill, "name"), buf_text(&names),
                     conversation_is_private(conversation)
                         ? "the user can set a value, or an administrator one for the workspace"
                         : "this conversation is or was shared, and so gets only the workspace's "
                           "values, which an administrator can set");
}

int secret_inject_check(struct db *db, const struct secret_inject_params *params,
                        const struct conversation *conversation, const char *config,
                        struct error *err)
{
    struct secret_scope scope = {params->caller->workspace, config,
                                 conversation_is_private(conversation) ? params->caller->user : "",
                                 0};
    AUTO_JSON json_t *secrets = NULL, *chosen = NULL;

    if (!params->skill)
        return 0;
    if (!(secrets = secret_set_load(db, &scope, err)))
        return -1;
    chosen = secret_set_choose(secrets, doc_text(params->skill, "name"));
    return refuse_if_missing(params, conversation, chosen, err);
}

static json_t *injected_of(struct sandbox *sandbox)
{
    if (!sandbox->injected)
        sandbox->injected =
            json_pack("{s:s, s:{}, s:{}, s:[]}", "user", "", "runners", "placeholders", "given");
    return sandbox->injected;
}

static int load_view(struct sandbox_slot *slot, struct view *view, struct error *err)
{
    int64_t serial = slot_conversation(slot);

    view_release(view);
    *view = (struct view){.slot = slot, .injected = injected_of(slot_sandbox(slot))};
    if (serial) {
        if (conversation_load_serial(slot_db(slot), serial, &view->conversation, err) < 0)
            return -1;
        if (!view->conversation)
            return conversation_gone(err);
        doc_set_text(view->injected, "user",
                     view->conversation->user ? view->conversation->user : "");
    }
    view->scope = (struct secret_scope){
        slot_workspace(slot), slot_config(slot)->id,
        conversation_is_private(view->conversation) ? doc_text(view->injected, "user") : "",
        serial};
    view->secrets = secret_set_load(slot_db(slot), &view->scope, err);
    if (!view->secrets)
        return -1;
    return json_array_extend(view->secrets, doc_get(view->injected, "given"));
}

static bool is_usable_account(const struct view *view, const json_t *item)
{
    return secret_set_is(item, "account") &&
           (!secret_set_is_personal(item) || conversation_is_private(view->conversation));
}

static bool is_usable_binding(const struct view *view, const json_t *item)
{
    return secret_set_is(item, "value") && secret_set_is_bound(item) &&
           json_object_get(doc_get(view->injected, "placeholders"), doc_text(item, "placeholder"));
}

static json_t *as_credential(const json_t *item)
{
    AUTO_JSON json_t *account =
        secret_set_is(item, "account")
            ? field_show(account_fields, doc_get(item, "document"), FIELD_VIEW_PUBLIC)
            : NULL;

    return json_pack("{s:O, s:O, s:O, s:O, s:O*, s:O*}", "name", doc_get(item, "name"),
                     "placeholder", doc_get(item, "placeholder"), "value",
                     doc_get(item, "document.value"), "hosts", doc_get(item, "document.hosts"),
                     "scheme", doc_get(account, "scheme"), "username",
                     doc_get(account, "username"));
}

static int send_to_sandbox(const struct view *view, struct error *err)
{
    struct sandbox *sandbox = slot_sandbox(view->slot);
    AUTO_JSON json_t *opened =
        secret_set_open(slot_service(view->slot)->vault, &view->scope, view->secrets);
    AUTO(mask_unref)
    struct mask *mask = secret_set_mask(opened, !conversation_is_private(view->conversation));
    AUTO_JSON json_t *credentials = json_array();

    DOC_EACH (item, opened)
        if (doc_text(item, "document.value") &&
            (is_usable_account(view, item) || is_usable_binding(view, item)))
            json_array_append_new(credentials, as_credential(item));
    sandbox_set_mask(sandbox, mask);
    return sandbox->ops->set_secrets(sandbox, credentials, mask, err);
}

/* Why the processes that were given a person's values must end, if they must. */
static const char *find_exposure(const struct view *view)
{
    if (!doc_bool(view->injected, "personal"))
        return NULL;
    if (!conversation_is_private(view->conversation))
        return "the conversation was shared";
    DOC_EACH (item, view->secrets)
        if (secret_set_is(item, "given") && secret_set_is_personal(item) &&
            !doc_int(item, "user_removed"))
            return NULL;
    return "their owner was removed";
}

static int reconcile(const struct view *view, struct error *err)
{
    const json_t *before = doc_get(view->injected, "stock");
    const char *exposure = find_exposure(view);
    AUTO_JSON json_t *now = NULL;

    if (exposure) {
        lifecycle_stop_because(
            view->slot, "secrets_withdrawn",
            "The sandbox was stopped, since it held personal secrets and %s. Its files are "
            "kept; programs that were running in it have ended.",
            exposure);

        return sandbox_gone(err);
    }
    if (!before && json_array_size(view->secrets) == 0)
        return 0;
    now = json_pack("{s:O, s:b, s:O}", "items", view->secrets, "private",
                    conversation_is_private(view->conversation), "placeholders",
                    doc_get(view->injected, "placeholders"));
    if (json_equal(before, now))
        return 0;
    json_object_set_new(view->injected, "stock", json_object());
    if (send_to_sandbox(view, err) < 0)
        return -1;
    return json_object_set_new(view->injected, "stock", json_deep_copy(now));
}

/* An object with a member for each version. */
static json_t *index_given(const json_t *secrets)
{
    json_t *versions = json_object();

    DOC_EACH (item, secrets)
        if (secret_set_is(item, "given"))
            json_object_set(versions, doc_text(item, "version"), json_true());
    return versions;
}

/* Copied within the database, so that neither a removal nor a new master key is undone. */
static int store_copies(const struct sandbox_slot *slot, const json_t *versions, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(slot_db(slot), err);

    if (!tx ||
        db_exec(tx, err,
                "INSERT OR IGNORE INTO given_secrets"
                " (conversation, config, user, skill, name, version, document)"
                " SELECT c.serial, s.config, s.user, skill, name, version, document"
                " FROM conversations c, secrets s"
                " WHERE c.serial = ? AND version IN (SELECT value FROM json_each(?))",
                slot_conversation(slot), versions) < 0 ||
        db_exec(tx, err,
                "DELETE FROM given_secrets WHERE serial IN (SELECT serial FROM given_secrets g"
                " WHERE conversation = ?"
                " AND NOT EXISTS (SELECT 1 FROM secrets WHERE version = g.version)"
                " ORDER BY serial DESC LIMIT -1 OFFSET ?)",
                slot_conversation(slot), OUTDATED_COPIES) < 0)
        return -1;
    return db_commit(tx, DB_FAST, err);
}

/* Gives 1 if any was not on record yet, and the view is outdated. */
static int record(const struct view *view, json_t *chosen, struct error *err)
{
    AUTO_JSON json_t *versions = json_array(), *given = index_given(view->secrets);

    DOC_EACH_MEMBER (name, item, chosen) {
        if (secret_set_is_bound(item) || json_object_get(given, doc_text(item, "version")))
            continue;
        json_array_append(versions, doc_get(item, "version"));
        if (!view->conversation) {
            doc_set_text(item, "kind", "given");
            json_array_append(doc_get(view->injected, "given"), item);
        }
    }
    if (json_array_size(versions) == 0)
        return 0;
    return view->conversation && store_copies(view->slot, versions, err) < 0 ? -1 : 1;
}

/* A back end that names no user runs on nobody's behalf, even in somebody's conversation. */
static json_t *choose(const struct view *view, const struct secret_inject_params *params)
{
    AUTO_JSON json_t *own = json_array();

    DOC_EACH (item, view->secrets)
        if (!secret_set_is_personal(item) ||
            text_equal(doc_text(item, "user"), params->caller->user))
            json_array_append(own, item);
    return secret_set_choose(own, doc_text(params->skill, "name"));
}

/* No value is handed out before it is on record, and so in the mask. */
static json_t *choose_and_record(struct view *view, const struct secret_inject_params *params,
                                 struct error *err)
{
    for (int attempt = 0; attempt < RECORD_ATTEMPTS; attempt++) {
        AUTO_JSON json_t *chosen = choose(view, params);
        int outdated = refuse_if_missing(params, view->conversation, chosen, err) < 0
                           ? -1
                           : record(view, chosen, err);

        if (outdated == 0)
            return TAKE(chosen);
        if (outdated < 0 || load_view(view->slot, view, err) < 0)
            return NULL;
    }
    return error_null(error_set(err, ERROR_BUSY, "secrets_changing",
                                "the run's secrets keep changing; try again"));
}

static int add_variable(const struct view *view, const json_t *value, json_t *variables,
                        struct error *err)
{
    AUTO_JSON json_t *item = json_deep_copy(value);
    const char *name = doc_text(item, "name");

    secret_set_unseal(slot_service(view->slot)->vault, &view->scope, item);
    if (!doc_text(item, "document.value"))
        return error_set(err, ERROR_INTERNAL, "secret_unreadable",
                         "the stored value of %s is damaged; set it again", name);
    if (secret_set_is_bound(item)) {
        json_object_set(doc_get(view->injected, "placeholders"), doc_text(item, "placeholder"),
                        json_true());
        return json_object_set(variables, name, doc_get(item, "placeholder"));
    }
    if (secret_set_is_personal(item))
        json_object_set(view->injected, "personal", json_true());
    return json_object_set(variables, name, doc_get(item, "document.value"));
}

static json_t *list_variables(const struct view *view, json_t *chosen, struct error *err)
{
    AUTO_JSON json_t *variables = json_object();

    DOC_EACH (item, view->secrets)
        if (is_usable_account(view, item) && doc_text(item, "document.variable"))
            json_object_set(variables, doc_text(item, "document.variable"),
                            doc_get(item, "placeholder"));
    DOC_EACH_MEMBER (name, item, chosen)
        if (add_variable(view, item, variables, err) < 0)
            return NULL;
    return TAKE(variables);
}

/* A non-owner is noted first: the conversation may have stopped being shared since the admission.
 */
static int enter(const struct lease *lease, const struct caller *caller, struct view *view,
                 struct error *err)
{
    struct sandbox_slot *slot = lease->slot;

    if (slot_sandbox(slot) != lease->sandbox)
        return sandbox_gone(err);
    if (caller_confirm_user(slot_db(slot), caller, err) < 0)
        return -1;
    json_object_set(doc_get(injected_of(lease->sandbox), "runners"), caller->user, json_true());
    if (!slot_conversation(slot))
        doc_set_text(injected_of(lease->sandbox), "user", caller->user);
    if (load_view(slot, view, err) < 0)
        return -1;
    if (conversation_is_non_owner(caller, view->conversation) &&
        !view->conversation->had_non_owner &&
        (conversation_note_non_owner(slot_db(slot), slot_conversation(slot), err) < 0 ||
         load_view(slot, view, err) < 0))
        return -1;
    return find_exposure(view) ? reconcile(view, err) : 0;
}

json_t *secret_inject_variables(const struct lease *lease,
                                const struct secret_inject_params *params, struct error *err)
{
    SLOT_LOCK(lease->slot);
    AUTO_VIEW struct view view = {0};
    AUTO_JSON json_t *chosen = NULL, *variables = NULL;

    if (enter(lease, params->caller, &view, err) < 0 ||
        !(chosen = choose_and_record(&view, params, err)) ||
        !(variables = list_variables(&view, chosen, err)) || reconcile(&view, err) < 0)
        return NULL;
    return TAKE(variables);
}

int secret_inject_reconcile(struct sandbox_slot *slot, struct error *err)
{
    AUTO_VIEW struct view view = {0};

    return load_view(slot, &view, err) < 0 ? -1 : reconcile(&view, err);
}

bool secret_inject_has_run(const struct sandbox_slot *slot, const char *user)
{
    return slot_sandbox(slot) &&
           json_object_get(doc_get(slot_sandbox(slot)->injected, "runners"), user);
}

static bool is_concerned(const struct sandbox_slot *slot, const char *config, const char *user)
{
    const json_t *injected = slot_sandbox(slot) ? slot_sandbox(slot)->injected : NULL;

    return injected && (!config || text_equal(slot_config(slot)->id, config)) &&
           (!user || !*user || text_equal(doc_text(injected, "user"), user));
}

/* Where it is not known what the sandbox may keep, it is stopped. */
static int apply(struct sandbox_slot *slot, const char *config, const char *user, struct error *err)
{
    SLOT_LOCK(slot);
    struct error stopping;

    if (!is_concerned(slot, config, user) || secret_inject_reconcile(slot, err) == 0 ||
        !slot_sandbox(slot))
        return 0;
    if (err->kind == ERROR_GONE) /* whoever deleted it is about to end it */
        return 0;
    if (lifecycle_stop(slot, &stopping) < 0)
        log_warn("stop a sandbox: %s", stopping.detail);
    return text_equal(err->code, SANDBOX_GONE) ? 0 : -1;
}

int secret_inject_apply(struct service *service, int64_t conversation, struct error *err)
{
    AUTO_SLOT struct sandbox_slot *slot = slot_find(service, conversation);

    return slot ? apply(slot, NULL, NULL, err) : 0;
}

int secret_inject_apply_all(struct service *service, const char *workspace, const char *config,
                            const char *user, struct error *err)
{
    AUTO(slot_unref_all)
    struct sandbox_slot **all = slot_ref_all(service, workspace, config ? config : "");
    struct error failure;
    int status = 0;

    for (struct sandbox_slot **at = all; *at; at++) {
        if (apply(*at, config, user, &failure) < 0) {
            *err = failure;
            status = -1;
        }
    }
    return status;
}
