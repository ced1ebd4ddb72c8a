#include "service/lifecycle/reconfigure.h"

#include "alcove/base/log.h"
#include "service/catalog/build_config.h"
#include "service/lifecycle/lifecycle.h"

/* What a sandbox is made of. A change of these waits for its next start. */
static const char *const fixed_settings[] = {"type", "connection", "template"};

/* As at a start, the row gets nothing that can hold a secret. */
static int record_settings(struct sandbox_slot *slot, const struct config *fresh, struct error *err)
{
    AUTO_JSON json_t *settings = json_copy(fresh->doc);

    json_object_del(settings, "env");
    json_object_del(settings, "connection");
    json_object_del(settings, "network");
    /* Files that were written under the promise to keep them are still saved. */
    if (slot_config(slot)->persistence.enabled && !fresh->persistence.enabled)
        json_object_del(settings, "persistent_workspace");
    return sandbox_row_patch_settings(slot_db(slot), slot_conversation(slot), settings, err);
}

static int set_network(struct sandbox_slot *slot, const struct config *fresh, struct error *err)
{
    if (json_equal(fresh->network, slot_config(slot)->network))
        return 0;
    return slot_sandbox(slot)->ops->set_network(slot_sandbox(slot), fresh->network, err);
}

/* Gives 0 if there is nothing to change. A build has a configuration that was made for it. */
static int load_fresh(const struct sandbox_slot *slot, struct config **fresh, struct error *err)
{
    const struct config *old = slot_config(slot);
    struct service *service = slot_service(slot);
    AUTO_CONFIG struct config *loaded = NULL;
    int found = old ? config_load(service, service->db, slot_workspace(slot),
                                  (struct reference){old->id, old->serial}, &loaded, err)
                    : 0;

    if (found <= 0)
        return found;
    if (doc_bool(old->network, "for_build")) {
        *fresh = build_config_reconcile(old, loaded, err);
    } else {
        json_t *doc = json_copy(loaded->doc);

        for (size_t i = 0; i < COUNT_OF(fixed_settings); i++) {
            json_object_del(doc, fixed_settings[i]);
            json_object_set(doc, fixed_settings[i], json_object_get(old->doc, fixed_settings[i]));
        }
        *fresh = config_new(doc, err);
    }
    return *fresh ? !json_equal((*fresh)->doc, old->doc) : -1;
}

/*
 * For what is copied out of a configuration; all else is read from slot_config() when needed. Each
 * step finds the old one in slot_config(). The sandbox may be paused, or a one-shot's.
 */
static int apply(struct sandbox_slot *slot, struct error *err)
{
    AUTO_CONFIG struct config *fresh = NULL;
    int changed = load_fresh(slot, &fresh, err);

    if (changed <= 0)
        return changed;
    if (set_network(slot, fresh, err) < 0 || record_settings(slot, fresh, err) < 0 ||
        slot_set_resources(slot, fresh, err) < 0)
        return -1;
    if (slot_sandbox(slot))
        slot_set(slot, slot_sandbox(slot), fresh, slot_is_paused(slot));
    return 0;
}

int reconfigure_reconcile(struct sandbox_slot *slot, struct error *err)
{
    if (apply(slot, err) == 0)
        return 0;
    log_warn("stopping a sandbox in \"%s\" that can't take its changed configuration: %s",
             slot_workspace(slot), err->detail);
    lifecycle_stop_because(
        slot, "config_changed",
        "The sandbox was stopped, since it could not take a change of its configuration "
        "while it ran. Its files are kept.");

    return -1;
}

/* Gives false if it would have had to wait for the slot's lock. */
static bool reconcile_one(struct sandbox_slot *slot, bool may_wait)
{
    struct error logged;

    if (may_wait)
        slot_lock(slot);
    else if (!slot_try_lock(slot))
        return false;
    reconfigure_reconcile(slot, &logged);
    slot_unlock(slot);
    return true;
}

void reconfigure_live(struct service *service, const char *workspace, const char *config)
{
    AUTO(slot_unref_all) struct sandbox_slot **all = slot_ref_all(service, workspace, config);
    struct sandbox_slot **postponed = all;

    /* Those that are in the middle of something slow come last, so that they hold up no other. */
    for (struct sandbox_slot **at = all; *at; at++) {
        struct sandbox_slot *slot = *at;

        if (reconcile_one(slot, false))
            continue;
        *at = *postponed;
        *postponed++ = slot;
    }
    for (struct sandbox_slot **at = all; at < postponed; at++)
        reconcile_one(*at, true);
}
