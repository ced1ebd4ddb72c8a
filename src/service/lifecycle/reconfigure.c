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
static int record_settings(struct computer *computer, const json_t *fresh, struct error *err)
{
    AUTO_JSON json_t *settings = json_copy((json_t *)fresh);

    json_object_del(settings, "env");
    json_object_del(settings, "connection");
    json_object_del(settings, "network");
    /* Files that were written under the promise to keep them are still saved. */
    if (persist_is_on(computer->config) && !persist_is_on(fresh))
        json_object_del(settings, "persistent_workspace");
    return db_exec(computer->service->db, err,
                   "UPDATE sandboxes SET settings = json_patch(settings, ?) WHERE conversation = ?",
                   settings, computer->conversation);
}

static int set_resources(struct computer *computer, const json_t *fresh, struct error *err)
{
    struct sandbox *sandbox = computer->sandbox;
    struct sandbox_usage usage;

    if (!sandbox->ops->set_resources ||
        json_equal(doc_get(fresh, "resources"), doc_get(computer->config, "resources")))
        return 0;
    if (sandbox->ops->set_resources(sandbox, fresh, err) < 0 ||
        sandbox->ops->usage(sandbox, false, &usage, err) < 0)
        return -1;
    computer->outgrown = usage.disk_mb < doc_int(fresh, "resources.disk_mb");
    return 0;
}

static int follow_network(struct computer *computer, const json_t *fresh, struct error *err)
{
    const json_t *network = doc_get(fresh, "network");

    if (json_equal(network, doc_get(computer->config, "network")))
        return 0;
    return computer->sandbox->ops->set_network(computer->sandbox, network, err);
}

/*
 * For what is copied out of a configuration; all else is read from `computer->config` when needed.
 * Each step has the computer's lock, and finds the old document in `computer->config`. The sandbox
 * may be paused, or a one-shot's. If a step fails, the sandbox is stopped.
 */
static int (*const steps[])(struct computer *, const json_t *fresh, struct error *) = {
    follow_network,
    record_settings,
    set_resources,
};

/* Gives 0 if there is nothing to change. A build has a configuration that was made for it. */
static int load_fresh(const struct computer *computer, json_t **fresh, struct error *err)
{
    const json_t *old = computer->config;
    struct reference which = {doc_text(old, "id"), doc_int(old, "serial")};
    int found;

    if (!computer->sandbox)
        return 0;
    found = config_load(computer->service, computer->service->db, computer->workspace, which, fresh,
                        err);
    if (found <= 0)
        return found;
    if (doc_bool(old, "network.for_build")) {
        AUTO_JSON json_t *loaded = *fresh;

        *fresh = workshop_follow_config(old, loaded);
    }
    for (size_t i = 0; i < COUNT_OF(fixed_settings); i++) {
        json_object_del(*fresh, fixed_settings[i]);
        json_object_set(*fresh, fixed_settings[i], json_object_get(old, fixed_settings[i]));
    }
    return !json_equal(*fresh, old);
}

static int apply(struct computer *computer, struct error *err)
{
    AUTO_JSON json_t *fresh = NULL;
    int changed = load_fresh(computer, &fresh, err);

    if (changed <= 0)
        return changed;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i](computer, fresh, err) < 0)
            return -1;
    if (computer->sandbox)
        computer_set(computer, computer->sandbox, fresh, computer->paused);
    return 0;
}

int reconfigure_follow(struct computer *computer, struct error *err)
{
    AUTO_JSON json_t *notices = NULL;

    if (apply(computer, err) == 0)
        return 0;
    log_warn("stopping a sandbox in \"%s\" that can't take its changed configuration: %s",
             computer->workspace, err->detail);
    notices = json_array();
    notice_add(notices, "config_changed",
               "The sandbox was stopped, since it could not take a change of its configuration "
               "while it ran. Its files are kept.");
    lifecycle_stop_because(computer, notices);
    return -1;
}

static bool is_affected(struct computer *computer, const char *workspace, const char *config)
{
    LOCK(&computer->service->computers->lock);

    return computer->sandbox && computer_is_in(computer, workspace) &&
           text_equal(doc_text(computer->config, "id"), config);
}

/* Gives false if it would have had to wait for the computer's lock. */
static bool visit(struct computer *computer, bool may_wait)
{
    struct error logged;

    if (may_wait)
        computer_lock(computer);
    else if (pthread_mutex_trylock(&computer->lock) != 0)
        return false;
    reconfigure_follow(computer, &logged);
    pthread_mutex_unlock(&computer->lock);
    return true;
}

void reconfigure_live(struct service *service, const char *workspace, const char *config)
{
    AUTO(computer_release_all) struct computer **all = computer_hold_all(service);
    struct computer **postponed = all;

    /* Those that are in the middle of something slow come last, so that they hold up no other. */
    for (struct computer **at = all; *at; at++) {
        struct computer *computer = *at;

        if (!is_affected(computer, workspace, config) || visit(computer, false))
            continue;
        *at = *postponed;
        *postponed++ = computer;
    }
    for (struct computer **at = all; at < postponed; at++)
        visit(*at, true);
}
