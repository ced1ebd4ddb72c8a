#include "service/lifecycle/reconfigure.h"

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/service/core/notice.h"
#include "alcove/service/tenancy/config.h"
#include "service/install/build_sandbox.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/workdir_archive.h"

/* What a sandbox is made of. A change of these waits for its next start. */
static const char *const fixed_settings[] = {"type", "connection", "template"};

/* As at a start, the row gets nothing that can hold a secret. */
static int record_settings(struct sandbox_slot *slot, const json_t *fresh, struct error *err)
{
    AUTO_JSON json_t *settings = json_copy((json_t *)fresh);

    json_object_del(settings, "env");
    json_object_del(settings, "connection");
    json_object_del(settings, "network");
    /* Files that were written under the promise to keep them are still saved. */
    if (workdir_archive_is_on(slot->config) && !workdir_archive_is_on(fresh))
        json_object_del(settings, "persistent_workspace");
    return db_exec(slot->service->db, err,
                   "UPDATE sandboxes SET settings = json_patch(settings, ?) WHERE conversation = ?",
                   settings, slot->conversation);
}

static int set_resources(struct sandbox_slot *slot, const json_t *fresh, struct error *err)
{
    struct sandbox *sandbox = slot->sandbox;
    struct sandbox_usage usage;

    if (!sandbox->ops->set_resources ||
        json_equal(doc_get(fresh, "resources"), doc_get(slot->config, "resources")))
        return 0;
    if (sandbox->ops->set_resources(sandbox, fresh, err) < 0 ||
        sandbox->ops->usage(sandbox, false, &usage, err) < 0)
        return -1;
    slot->outgrown = usage.disk_mb < doc_int(fresh, "resources.disk_mb");
    return 0;
}

static int follow_network(struct sandbox_slot *slot, const json_t *fresh, struct error *err)
{
    const json_t *network = doc_get(fresh, "network");

    if (json_equal(network, doc_get(slot->config, "network")))
        return 0;
    return slot->sandbox->ops->set_network(slot->sandbox, network, err);
}

/*
 * For what is copied out of a configuration; all else is read from `slot->config` when needed.
 * Each step has the slot's lock, and finds the old document in `slot->config`. The sandbox
 * may be paused, or a one-shot's. If a step fails, the sandbox is stopped.
 */
static int (*const steps[])(struct sandbox_slot *, const json_t *fresh, struct error *) = {
    follow_network,
    record_settings,
    set_resources,
};

/* Gives 0 if there is nothing to change. A build has a configuration that was made for it. */
static int load_fresh(const struct sandbox_slot *slot, json_t **fresh, struct error *err)
{
    const json_t *old = slot->config;
    struct reference which = {doc_text(old, "id"), doc_int(old, "serial")};
    int found;

    if (!slot->sandbox)
        return 0;
    found = config_load(slot->service, slot->service->db, slot->workspace, which, fresh, err);
    if (found <= 0)
        return found;
    if (doc_bool(old, "network.for_build")) {
        AUTO_JSON json_t *loaded = *fresh;

        *fresh = build_sandbox_reconcile_config(old, loaded);
    }
    for (size_t i = 0; i < COUNT_OF(fixed_settings); i++) {
        json_object_del(*fresh, fixed_settings[i]);
        json_object_set(*fresh, fixed_settings[i], json_object_get(old, fixed_settings[i]));
    }
    return !json_equal(*fresh, old);
}

static int apply(struct sandbox_slot *slot, struct error *err)
{
    AUTO_JSON json_t *fresh = NULL;
    int changed = load_fresh(slot, &fresh, err);

    if (changed <= 0)
        return changed;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i](slot, fresh, err) < 0)
            return -1;
    if (slot->sandbox)
        slot_set(slot, slot->sandbox, fresh, slot->paused);
    return 0;
}

int reconfigure_reconcile(struct sandbox_slot *slot, struct error *err)
{
    AUTO_JSON json_t *notices = NULL;

    if (apply(slot, err) == 0)
        return 0;
    log_warn("stopping a sandbox in \"%s\" that can't take its changed configuration: %s",
             slot->workspace, err->detail);
    notices = json_array();
    notice_add(notices, "config_changed",
               "The sandbox was stopped, since it could not take a change of its configuration "
               "while it ran. Its files are kept.");
    lifecycle_stop_because(slot, notices);
    return -1;
}

static bool is_affected(struct sandbox_slot *slot, const char *workspace, const char *config)
{
    LOCK(&slot->service->slots->lock);

    return slot->sandbox && slot_is_in(slot, workspace) &&
           text_equal(doc_text(slot->config, "id"), config);
}

/* Gives false if it would have had to wait for the slot's lock. */
static bool visit(struct sandbox_slot *slot, bool may_wait)
{
    struct error logged;

    if (may_wait)
        slot_lock(slot);
    else if (pthread_mutex_trylock(&slot->lock) != 0)
        return false;
    reconfigure_reconcile(slot, &logged);
    pthread_mutex_unlock(&slot->lock);
    return true;
}

void reconfigure_live(struct service *service, const char *workspace, const char *config)
{
    AUTO(slot_unref_all) struct sandbox_slot **all = slot_ref_all(service);
    struct sandbox_slot **postponed = all;

    /* Those that are in the middle of something slow come last, so that they hold up no other. */
    for (struct sandbox_slot **at = all; *at; at++) {
        struct sandbox_slot *slot = *at;

        if (!is_affected(slot, workspace, config) || visit(slot, false))
            continue;
        *at = *postponed;
        *postponed++ = slot;
    }
    for (struct sandbox_slot **at = all; at < postponed; at++)
        visit(*at, true);
}
