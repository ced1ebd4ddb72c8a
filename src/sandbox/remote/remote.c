#include "alcove/sandbox/remote/remote.h"

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "sandbox/guest_programs.h"
#include "sandbox/node/node_egress.h"
#include "sandbox/remote/node_maintenance.h"
#include "sandbox/remote/remote_layers.h"
#include "sandbox/remote/remote_sandbox.h"

/* A file and not a row, so that a restored backup never takes the original's sandboxes for
 * leftovers.
 */
#define LABEL_FILE "node-label"
#define CHECK_CACHE_MS 1000 /* since anyone may ask /readyz */

static struct remote *remote_of(struct driver *driver)
{
    return (struct remote *)driver;
}

/* NULL for one of another type, and for what is left of one that was deleted. */
static struct node *node_for(struct remote *remote, const struct config *config)
{
    return config->connection ? node_store_node_for(remote, config->connection) : NULL;
}

static int refuse_binding(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, SANDBOX_NOT_BINDABLE,
                     "a configuration of the type " REMOTE_TYPE
                     " can't keep a secret or an account "
                     "bound to hosts, since that needs Alcove's gateway");
}

static int check_config(struct driver *driver, const struct config *config, bool binds_secrets,
                        struct error *err)
{
    AUTO_JSON json_t *rules = NULL;

    (void)driver;
    if (binds_secrets)
        return refuse_binding(err);
    rules = node_egress_translate(config->network, err);
    return rules ? 0 : error_field(err, err->field, "%s %s", err->field, err->detail);
}

static int check_available(struct driver *driver, const struct config *config, struct error *err)
{
    struct node *node = node_for(remote_of(driver), config);
    char image[ID_SIZE];
    bool is_known;

    remote_layers_name_image(node, config, image);
    lock_take(&node->lock);
    is_known = text_equal(node->checked, image) && !node->down &&
               clock_mono_ms() < node->checked_at + CHECK_CACHE_MS;
    lock_release(&node->lock);
    if (is_known)
        return 0;
    if (control_api_find_template(node, config->template, err) < 0)
        return -1;

    LOCK(&node->lock);

    TEXT_COPY(node->checked, image);
    node->checked_at = clock_mono_ms();
    return 0;
}

/* The connection may never be saved, so it is not remembered. */
static json_t *templates(struct driver *driver, const struct config *config, struct error *err)
{
    AUTO(node_free) struct node *node = NULL;

    if (!config->connection)
        return error_null(
            error_field(err, "connection", "connection is required for the type " REMOTE_TYPE));
    node = node_new(remote_of(driver), "", config->connection);
    return control_api_templates(node, err);
}

static int lost(struct error *err)
{
    return error_set(err, ERROR_GONE, "disk_lost", "the service no longer has the sandbox");
}

static json_t *find_disk(struct remote *remote, const char *disk, struct error *err)
{
    json_t *row = NULL;

    if (node_store_find(remote, disk, &row, err) == 0)
        lost(err);
    return row;
}

/* A new key for the same service may be another team's, which can't see what the old one made. */
static int can_reach(struct node *node, const json_t *row, struct error *err)
{
    struct node *owner = node_store_node_of(node->remote, row);
    int sees;

    if (owner == node || !text_equal(node_url(owner), node_url(node)))
        return owner == node;
    sees = control_api_has(node, doc_text(row, "name"), doc_bool(row, "is_snapshot"), err);
    if (sees <= 0)
        return sees;
    return node_store_move(node, doc_text(row, "id"), err) < 0 ? -1 : 1;
}

static int suits(struct driver *driver, const struct sandbox_params *params, struct error *err)
{
    struct remote *remote = remote_of(driver);
    struct node *node = node_for(remote, params->config);
    AUTO_JSON json_t *row = node ? find_disk(remote, params->disk, err) : NULL, *packages = NULL;
    int reached = row ? can_reach(node, row, err) : -1;

    if (!node)
        return 1;
    if (reached <= 0 || remote_layers_find_packages(node, params, &packages, err) < 0)
        return reached == 0 ? 0 : -1;
    return text_equal(doc_text(row, "packages"), doc_text(packages, "id"));
}

static struct remote_sandbox *create_from_snapshot(struct node *node, const json_t *row,
                                                   const struct sandbox_params *params,
                                                   json_t *rules, struct error *err)
{
    AUTO_JSON json_t *closed = node_egress_closed();
    struct remote_sandbox_params wanted = {node,
                                           doc_text(row, "name"),
                                           doc_text(row, "image"),
                                           doc_text(row, "packages"),
                                           rules ? rules : closed,
                                           !params->files_only};
    struct remote_sandbox *instance = remote_sandbox_create(&wanted, err);

    if (!instance)
        return NULL;
    instance->temporary = params->files_only;
    if (!rules)
        json_decref(TAKE(instance->rules));
    return instance;
}

static struct remote_sandbox *reopen(struct remote *remote, const struct sandbox_params *params,
                                     json_t *rules, struct error *err)
{
    AUTO_JSON json_t *row = find_disk(remote, params->disk, err);
    struct node *node = row ? node_store_node_of(remote, row) : NULL;
    struct remote_sandbox *instance;

    if (!row)
        return NULL;
    instance = doc_bool(row, "is_snapshot") ? create_from_snapshot(node, row, params, rules, err)
                                            : remote_sandbox_reopen(node, row, rules, err);
    if (!instance &&
        control_api_is_lost(node, doc_text(row, "name"), doc_bool(row, "is_snapshot"), err))
        lost(err);
    return instance;
}

static struct sandbox *open_sandbox(struct driver *driver, const struct sandbox_params *params,
                                    struct error *err)
{
    struct remote *remote = remote_of(driver);
    struct node *node = node_for(remote, params->config);
    AUTO_JSON json_t *rules = NULL;
    struct remote_sandbox *instance;

    if (!params->files_only && !(rules = node_egress_translate(params->config->network, err)))
        return NULL;
    if (!params->disk && !node)
        return error_null(
            error_set(err, ERROR_FORBIDDEN, "no_sandbox", "the configuration was deleted"));
    /* A disk may come with programs, which must not see the network open for a moment. */
    instance = params->disk ? reopen(remote, params, params->network_closed ? NULL : rules, err)
                            : remote_layers_create(node, params, rules, err);
    if (!instance)
        return NULL;
    if (!instance->rules)
        instance->rules = json_incref(rules);
    /* A new one is closed only now, or a service that can't change it would keep it so for good. */
    if (rules && params->network_closed &&
        remote_sandbox_set_network_closed(&instance->sandbox, true, err) < 0) {
        sandbox_discard(&instance->sandbox, text_equal(instance->sandbox.disk, params->disk));
        return NULL;
    }
    return &instance->sandbox;
}

static const struct node_store_entry as_disk = {.role = NODE_STORE_DISK};

static int copy_stopped(struct remote *remote, const char *disk, char copy[ID_SIZE],
                        struct error *err)
{
    AUTO_JSON json_t *row = find_disk(remote, disk, err);
    struct node *node;
    struct remote_sandbox *instance;
    int result;

    if (!row || doc_bool(row, "is_snapshot"))
        return row ? node_store_share(remote, disk, copy, err) : -1;
    node = node_store_node_of(remote, row);
    instance = remote_sandbox_reopen(node, row, NULL, err);
    if (!instance)
        return control_api_is_lost(node, doc_text(row, "name"), false, err) ? lost(err) : -1;
    result = remote_sandbox_snapshot(instance, as_disk, copy, err);
    sandbox_discard(&instance->sandbox, true);
    return result;
}

static int copy_disk(struct driver *driver, struct sandbox_copy *copy, struct error *err)
{
    if (copy->mode != SANDBOX_COPY_STILL)
        return 0;
    if (copy->live)
        return remote_sandbox_snapshot(remote_sandbox_of(copy->live), as_disk, copy->id, err) < 0
                   ? -1
                   : 1;
    return copy_stopped(remote_of(driver), copy->disk, copy->id, err) < 0 ? -1 : 1;
}

static int delete_item(struct driver *driver, const char *id, struct error *err)
{
    return node_store_schedule_removal(remote_of(driver), id, err);
}

static bool has_disk(struct driver *driver, const char *disk)
{
    return db_exists(remote_of(driver)->options.db, &(struct error){0},
                     "SELECT 1 FROM remote_items WHERE id = ?", disk) != 0;
}

static bool has_layer(struct driver *driver, const char *layer)
{
    AUTO_JSON json_t *row = NULL;

    return node_store_find(remote_of(driver), layer, &row, &(struct error){0}) != 0;
}

static json_t *old_disks(struct driver *driver, struct error *err)
{
    return node_store_list_old(remote_of(driver), NODE_STORE_DISK, err);
}

static json_t *old_layers(struct driver *driver, struct error *err)
{
    return node_store_list_old(remote_of(driver), NODE_STORE_LAYER, err);
}

/* For disks on a node that their configuration has left. Each node is asked once. */
struct search {
    struct node *present; /* the configuration's, or NULL */
    bool even_if_up;
    json_t *is_up;    /* by the node's id */
    json_t *names[2]; /* of the present node's sandboxes, and of its snapshots */
};

static void release_search(struct search *search)
{
    json_decref(search->is_up);
    json_decref(search->names[0]);
    json_decref(search->names[1]);
}

static bool is_up(struct search *search, struct node *node)
{
    if (!json_object_get(search->is_up, node->id))
        json_object_set_new(search->is_up, node->id, json_boolean(control_api_answers(node)));
    return doc_bool(search->is_up, node->id);
}

/* The present node may be the same service at a new address. It then takes the disk over. */
static int is_stranded(struct search *search, struct node *owner, const json_t *row,
                       struct error *err)
{
    bool is_snapshot = doc_bool(row, "is_snapshot");
    json_t **names = &search->names[is_snapshot];

    if (owner == search->present || (!search->even_if_up && is_up(search, owner)))
        return 0;
    if (!search->present)
        return 1;
    if (!*names && !(*names = control_api_list_names(search->present, is_snapshot, err)))
        return -1;
    if (!json_object_get(*names, doc_text(row, "name")))
        return 1;
    return node_store_move(search->present, doc_text(row, "id"), err) < 0 ? -1 : 0;
}

static json_t *find_stranded(struct driver *driver, const struct config *config,
                             const json_t *disks, bool even_if_up, struct error *err)
{
    struct remote *remote = remote_of(driver);
    __attribute__((cleanup(release_search))) struct search search = {
        node_for(remote, config), even_if_up, json_object(), {0}};
    AUTO_JSON json_t *stranded = json_array();

    DOC_EACH (disk, disks) {
        AUTO_JSON json_t *row = NULL;
        int found = node_store_find(remote, doc_text(disk, "disk"), &row, err);

        if (found > 0)
            found = is_stranded(&search, node_store_node_of(remote, row), row, err);
        if (found < 0)
            return NULL;
        if (found)
            json_array_append(stranded, disk);
    }
    return TAKE(stranded);
}

static int set_secrets(struct sandbox *sandbox, const json_t *credentials, struct mask *mask,
                       struct error *err)
{
    (void)sandbox;
    (void)mask;
    return json_array_size(credentials) ? refuse_binding(err) : 0;
}

static void shut_down(struct driver *driver)
{
    struct remote *remote = remote_of(driver);

    eventfd_write(remote->ending, 1);
    /* All of them first, since one may use another's node. */
    for (struct node *node = remote->nodes; node; node = node->next)
        node_maintenance_stop(node);
    for (struct node *node; (node = remote->nodes);) {
        remote->nodes = node->next;
        node_free(node);
    }
    scope_close(&remote->ending);
    free(remote);
}

static const struct driver_ops ops = {
    .check_config = check_config,
    .check_available = check_available,
    .suits = suits,
    .open = open_sandbox,
    .templates = templates,
    .shut_down = shut_down,
    .copy_disk = copy_disk,
    .delete_disk = delete_item,
    .has_disk = has_disk,
    .old_disks = old_disks,
    .find_stranded = find_stranded,
    .has_layer = has_layer,
    .delete_layer = delete_item,
    .old_layers = old_layers,
    .save_layer = remote_layers_save,
    .show_skills = remote_layers_show_skills,
    .close = remote_sandbox_close,
    .free = remote_sandbox_free,
    .alive = remote_sandbox_alive,
    .pause = remote_sandbox_pause,
    .resume = remote_sandbox_resume,
    .sync = remote_sandbox_flush,
    .flush = remote_sandbox_flush,
    .usage = remote_sandbox_usage,
    .activity = remote_sandbox_activity,
    .set_network_closed = remote_sandbox_set_network_closed,
    .set_network = remote_sandbox_set_network,
    .set_secrets = set_secrets,
    .spawn = remote_processes_spawn,
    .kill = remote_processes_kill,
    .observe = remote_processes_observe,
    .signal = remote_processes_signal,
    .resize = remote_processes_resize,
    .wait = remote_processes_wait,
    .forget = remote_processes_forget,
    .kill_tagged = remote_sandbox_kill_tagged,
    .ports = remote_sandbox_ports,
    .connect = remote_sandbox_connect,
    .file_open = remote_files_open,
    .file_read = remote_files_read,
    .file_create = remote_files_create,
    .file_write = remote_files_write,
    .file_commit = remote_files_commit,
    .file_close = remote_files_close,
    .remove = remote_files_remove,
    .list = remote_files_list,
    .arrange = remote_files_arrange,
};

/*
 * The file has the label, and which database it is for: a copy with the same label would take the
 * original's sandboxes for leftovers. On a full volume the label lasts until the daemon stops.
 */
static int read_label(struct remote *remote, struct error *err)
{
    AUTO_BUF struct buf text = BUF_INIT(ID_SIZE + DB_INSTANCE_SIZE);
    char instance[DB_INSTANCE_SIZE];
    AUTO_FREE char *line = NULL;

    if (db_identify(instance, err) < 0)
        return -1;
    if (fs_read_file(remote->options.data_dir, LABEL_FILE, &text, err) == 0 &&
        text.length > ID_SIZE && text_equal(buf_text(&text) + ID_SIZE, instance))
        TEXT_COPY(remote->label, buf_text(&text));
    if (id_valid(remote->label))
        return 0;
    id_new(remote->label);
    line = mem_printf("%s %s", remote->label, instance);
    if (fs_replace(remote->options.data_dir, LABEL_FILE, 0600, line, strlen(line), err) < 0)
        log_warn("%s", err->detail);
    return 0;
}

struct driver *remote_start(const struct remote_options *options, struct error *err)
{
    struct remote *remote = NEW(struct remote);
    struct guest_programs_file node_agent = guest_programs_node_agent();

    *remote = (struct remote){.driver.ops = &ops,
                              .options = *options,
                              .ending = eventfd(0, EFD_CLOEXEC),
                              .lock = LOCK_INIT(LOCK_NODES)};
    id_new(remote->id_prefix);
    sha256_hex(node_agent.bytes, node_agent.length, remote->node_agent_digest, ID_SIZE);
    if (remote->ending < 0)
        error_fill_errno(err, "make a descriptor");
    else if (read_label(remote, err) == 0 && node_store_load_nodes(remote, err) == 0)
        return &remote->driver;
    shut_down(&remote->driver);
    return NULL;
}
