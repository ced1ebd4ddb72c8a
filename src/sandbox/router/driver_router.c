#include "alcove/sandbox/router/driver_router.h"

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/copy_between.h"
#include "sandbox/node/node.h"

struct router {
    struct driver driver;
    struct driver *local, *remote;
    const json_t *types;
};

static struct driver *by_type(struct driver *driver, const struct config *config)
{
    const struct router *router = (struct router *)driver;

    return config && text_equal(config->type, REMOTE_TYPE) ? router->remote : router->local;
}

static struct driver *by_id(struct driver *driver, const char *id)
{
    const struct router *router = (struct router *)driver;

    return id && text_starts(id, SANDBOX_REMOTE_PREFIX) ? router->remote : router->local;
}

static int check_offered(const struct driver *driver, const struct config *config,
                         struct error *err)
{
    if (doc_contains(((const struct router *)driver)->types, config->type))
        return 0;
    return error_field(err, "type", "the type \"%s\" is not offered here (config_types)",
                       config->type);
}

static int check_config(struct driver *driver, const struct config *config, bool binds_secrets,
                        struct error *err)
{
    struct driver *chosen = by_type(driver, config);

    if (check_offered(driver, config, err) < 0)
        return -1;
    return chosen->ops->check_config ? chosen->ops->check_config(chosen, config, binds_secrets, err)
                                     : 0;
}

/* What was fine when it was saved is no fault of the request that meets it now. */
static int check_usable(struct driver *driver, const struct config *config, struct error *err)
{
    struct error cause;

    if (check_config(driver, config, false, &cause) == 0)
        return 0;
    return error_set(err, ERROR_FORBIDDEN, "no_sandbox",
                     "a system administrator must change the configuration: %s", cause.detail);
}

static int check_available(struct driver *driver, const struct config *config, struct error *err)
{
    struct driver *chosen = by_type(driver, config);

    return check_usable(driver, config, err) < 0
               ? -1
               : chosen->ops->check_available(chosen, config, err);
}

static int suits(struct driver *driver, const struct sandbox_params *params, struct error *err)
{
    struct driver *owner = by_id(driver, params->disk);

    if (owner != by_type(driver, params->config))
        return 0;
    return owner->ops->suits ? owner->ops->suits(owner, params, err) : 1;
}

/* A node that has been left keeps the only copy, so no failure of it but a loss counts as one. */
static struct sandbox *open_old(struct driver *driver, const struct sandbox_params *params,
                                struct error *err)
{
    struct driver *owner = by_id(driver, params->disk);
    struct sandbox_params leaving = *params;
    struct sandbox *old;

    leaving.files_only = leaving.network_closed = true;
    old = owner->ops->open(owner, &leaving, err);
    if (!old && (text_equal(err->code, NODE_UNAVAILABLE) || err->kind == ERROR_UPSTREAM))
        error_fill(err, ERROR_UNAVAILABLE, NODE_UNAVAILABLE,
                   "the conversation's files are still on the node that its configuration had "
                   "before, which a system administrator can abandon if it will not be back: %s",
                   err->detail);
    return old;
}

static struct sandbox *copy_to_new(struct driver *driver, const struct sandbox_params *params,
                                   struct sandbox *old, struct error *err)
{
    struct driver *chosen = by_type(driver, params->config);
    struct sandbox_params arriving = *params;
    struct sandbox *fresh;

    arriving.disk = arriving.image = NULL;
    arriving.skills = NULL;
    if (!(fresh = chosen->ops->open(chosen, &arriving, err)))
        return NULL;
    if (copy_between_folder(old, fresh, "/workspace", err) == 0 &&
        fresh->ops->flush(fresh, err) == 0) {
        fresh->packages_lost = true;
        return fresh;
    }
    sandbox_discard(fresh, false);
    return error_null(error_wrap(err, "move the files to a new sandbox"));
}

static struct sandbox *open_sandbox(struct driver *driver, const struct sandbox_params *params,
                                    struct error *err)
{
    struct driver *chosen =
        params->disk ? by_id(driver, params->disk) : by_type(driver, params->config);
    struct sandbox *old, *fresh;
    int fits = 1;

    if (!params->files_only && (check_usable(driver, params->config, err) < 0 ||
                                (params->disk && (fits = suits(driver, params, err)) < 0)))
        return NULL;
    if (fits)
        return chosen->ops->open(chosen, params, err);
    if (!(old = open_old(driver, params, err)))
        return NULL;
    fresh = copy_to_new(driver, params, old, err);
    sandbox_discard(old, true); /* its disk stays, until the caller has recorded the new one */
    return fresh;
}

static bool applies_resources(struct driver *driver, const struct config *config)
{
    return by_type(driver, config) == ((const struct router *)driver)->local;
}

static char *about(struct driver *driver, const struct config *config)
{
    struct driver *chosen = by_type(driver, config);

    return chosen->ops->about ? chosen->ops->about(chosen, config) : NULL;
}

static unsigned find_languages(struct driver *driver, const struct config *config,
                               const char *image)
{
    struct driver *chosen = by_type(driver, config);

    return chosen->ops->languages ? chosen->ops->languages(chosen, config, image)
                                  : SANDBOX_ALL_LANGUAGES;
}

static json_t *templates(struct driver *driver, const struct config *config, struct error *err)
{
    struct driver *chosen = by_type(driver, config);

    if (config && check_offered(driver, config, err) < 0)
        return NULL;
    return chosen->ops->templates(chosen, config, err);
}

static json_t *status(struct driver *driver)
{
    const struct router *router = (struct router *)driver;
    json_t *facts = router->local->ops->status(router->local);

    json_object_set_new(facts, "config_types", json_deep_copy(router->types));
    return facts;
}

static void shut_down(struct driver *driver)
{
    struct router *router = (struct router *)driver;

    router->remote->ops->shut_down(router->remote);
    router->local->ops->shut_down(router->local);
    free(router);
}

static int copy_disk(struct driver *driver, struct sandbox_copy *copy, struct error *err)
{
    struct driver *owner = by_id(driver, copy->disk);

    return owner->ops->copy_disk(owner, copy, err);
}

static int delete_disk(struct driver *driver, const char *disk, struct error *err)
{
    struct driver *owner = by_id(driver, disk);

    return owner->ops->delete_disk(owner, disk, err);
}

static bool has_disk(struct driver *driver, const char *disk)
{
    struct driver *owner = by_id(driver, disk);

    return owner->ops->has_disk(owner, disk);
}

static uint64_t disk_bytes(struct driver *driver, const char *disk)
{
    struct driver *owner = by_id(driver, disk);

    return owner->ops->disk_bytes ? owner->ops->disk_bytes(owner, disk) : 0;
}

static bool has_layer(struct driver *driver, const char *layer)
{
    struct driver *owner = by_id(driver, layer);

    return owner->ops->has_layer(owner, layer);
}

static int delete_layer(struct driver *driver, const char *layer, struct error *err)
{
    struct driver *owner = by_id(driver, layer);

    return owner->ops->delete_layer(owner, layer, err);
}

/* Takes over both lists, which are NULL after a failure. */
static json_t *join(json_t *one, json_t *other)
{
    AUTO_JSON json_t *first = one, *second = other;

    return first && second && json_array_extend(first, second) == 0 ? TAKE(first) : NULL;
}

static json_t *old_disks(struct driver *driver, struct error *err)
{
    const struct router *router = (struct router *)driver;

    return join(router->local->ops->old_disks(router->local, err),
                router->remote->ops->old_disks(router->remote, err));
}

static json_t *find_stranded(struct driver *driver, const struct config *config,
                             const json_t *disks, bool even_if_up, struct error *err)
{
    struct driver *remote = ((const struct router *)driver)->remote;

    return remote->ops->find_stranded(remote, config, disks, even_if_up, err);
}

static json_t *old_layers(struct driver *driver, struct error *err)
{
    const struct router *router = (struct router *)driver;

    return join(router->local->ops->old_layers(router->local, err),
                router->remote->ops->old_layers(router->remote, err));
}

struct driver *driver_router_start(struct driver *local, struct driver *remote, const json_t *types)
{
    static const struct driver_ops ops = {.check_config = check_config,
                                          .check_available = check_available,
                                          .open = open_sandbox,
                                          .about = about,
                                          .languages = find_languages,
                                          .applies_resources = applies_resources,
                                          .templates = templates,
                                          .status = status,
                                          .shut_down = shut_down,
                                          .copy_disk = copy_disk,
                                          .delete_disk = delete_disk,
                                          .has_disk = has_disk,
                                          .disk_bytes = disk_bytes,
                                          .old_disks = old_disks,
                                          .find_stranded = find_stranded,
                                          .has_layer = has_layer,
                                          .delete_layer = delete_layer,
                                          .old_layers = old_layers};
    struct router *router = NEW(struct router);

    *router = (struct router){{&ops}, local, remote, types};
    return &router->driver;
}
