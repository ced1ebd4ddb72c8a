#include "sandbox/remote/remote_sandbox.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/node/node_egress.h"
#include "sandbox/remote/bootstrap.h"
#include "sandbox/remote/node_maintenance.h"

#define UNSTATED_DISK_MB 65536
#define LARGEST_DISK_MB (1 << 24)

static struct remote_sandbox *new_instance(struct node *node, const char *image,
                                           const char *packages, json_t *rules)
{
    struct remote_sandbox *instance = NEW(struct remote_sandbox);

    *instance = (struct remote_sandbox){.sandbox = sandbox_make(node->remote->driver.ops, true),
                                        .node = node,
                                        .rules = json_incref(rules),
                                        .lock = LOCK_INIT(LOCK_REMOTE_SANDBOX),
                                        .cache_lock = LOCK_INIT(LOCK_REMOTE_CACHE)};
    TEXT_COPY(instance->sandbox.image, image ? image : "");
    TEXT_COPY(instance->packages, packages ? packages : "");
    return instance;
}

void remote_sandbox_free(struct sandbox *sandbox)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);

    if (!instance->closed)
        node_maintenance_end_lease(instance->node, instance->access.name);
    agent_link_free(instance->link);
    json_decref(instance->environment);
    json_decref(instance->rules);
    json_decref(instance->ports);
    free(instance);
}

struct remote_sandbox *remote_sandbox_create(const struct remote_sandbox_params *params,
                                             struct error *err)
{
    struct remote_sandbox *instance =
        new_instance(params->node, params->image, params->packages, params->rules);
    struct node_store_entry entry = {NODE_STORE_DISK, false, params->image, instance->packages,
                                     NULL};
    struct control_api_params wanted = {params->template, instance->sandbox.disk, params->rules,
                                        params->kept};
    struct node *node = params->node;

    if (node_store_add(node, &entry, instance->sandbox.disk, err) < 0 ||
        control_api_create(node, &wanted, &instance->access, err) < 0) {
        sandbox_discard(&instance->sandbox, false);
        return NULL;
    }
    if (node_store_name(node->remote, instance->sandbox.disk, instance->access.name, DB_FAST,
                        err) == 0 &&
        node_maintenance_keep_lease(node, instance->access.name, err) == 0 &&
        bootstrap_set_network(instance, params->rules, true, err) == 0 &&
        bootstrap_start_agent(instance, false, err) == 0)
        return instance;
    if (text_equal(err->code, CONTROL_API_NOT_FOUND))
        TEXT_COPY(err->code, NODE_UNAVAILABLE);
    sandbox_discard(&instance->sandbox, false);
    return NULL;
}

/* Its last stop may have failed or never come, and no program from before may get the new rules. */
static int end_old_programs(struct remote_sandbox *instance, struct error *err)
{
    if (control_api_pause(instance->node, instance->access.name, CONTROL_API_STOP, err) < 0)
        return -1;
    return control_api_connect(instance->node, instance->access.name, &instance->access, err);
}

struct remote_sandbox *remote_sandbox_reopen(struct node *node, const json_t *row, json_t *rules,
                                             struct error *err)
{
    struct remote_sandbox *instance =
        new_instance(node, doc_text(row, "image"), doc_text(row, "packages"), rules);
    int kept;

    TEXT_COPY(instance->sandbox.disk, doc_text(row, "id"));
    if (control_api_connect(node, doc_text(row, "name"), &instance->access, err) < 0) {
        sandbox_unref(&instance->sandbox);
        return NULL;
    }
    if (node_maintenance_keep_lease(node, instance->access.name, err) == 0 &&
        (kept = bootstrap_keep_or_close(instance, rules, err)) >= 0 &&
        (kept || !rules || end_old_programs(instance, err) == 0) &&
        bootstrap_start_agent(instance, true, err) == 0 &&
        (kept || !rules || bootstrap_set_network(instance, rules, false, err) == 0))
        return instance;
    if (text_equal(err->code, CONTROL_API_NOT_FOUND)) /* of a route, then, and not of the sandbox */
        TEXT_COPY(err->code, NODE_REFUSED);
    sandbox_discard(&instance->sandbox, true);
    return NULL;
}

int remote_sandbox_ask(struct remote_sandbox *instance, enum node_agent_op op, struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = op);

    return agent_link_ask(instance->link, &call, err);
}

bool remote_sandbox_alive(struct sandbox *sandbox)
{
    return agent_link_check(remote_sandbox_of(sandbox)->link, &(struct error){0}) == 0;
}

/* What the agent says bounds what the daemon will store for it, so the service's word caps that. */
static uint64_t within_disk(const struct remote_sandbox *instance, uint64_t bytes)
{
    double stated = doc_number(instance->sandbox.resources, "disk_mb");
    uint64_t most = (uint64_t)(stated >= 1 && stated <= LARGEST_DISK_MB ? stated : UNSTATED_DISK_MB)
                    << 20;

    return bytes < most ? bytes : most;
}

int remote_sandbox_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
                         struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = NODE_AGENT_USAGE);
    const struct wire_usage *reported = &call.reply.usage;
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    bool asks = !thorough && !instance->paused;

    if ((asks ? agent_link_ask(instance->link, &call, err)
              : agent_link_check(instance->link, err)) < 0)
        return -1;

    LOCK(&instance->cache_lock);

    if (asks)
        instance->usage = (struct sandbox_usage){
            .memory_kills = reported->memory_kills,
            .processes = reported->processes,
            .disk_free_bytes = within_disk(instance, reported->disk_free_bytes),
            .disk_free_files = reported->disk_free_files,
            .disk_used_bytes = within_disk(instance, reported->disk_used_bytes)};
    *usage = thorough ? (struct sandbox_usage){0} : instance->usage;
    return 0;
}

static bool had_processes(struct remote_sandbox *instance)
{
    LOCK(&instance->cache_lock);

    return instance->usage.processes != 0;
}

int remote_sandbox_activity(struct sandbox *sandbox, struct sandbox_activity *activity,
                            struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = NODE_AGENT_LOAD);
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);

    if (instance->paused) {
        *activity = (struct sandbox_activity){.has_programs = had_processes(instance)};
        return 0;
    }
    if (agent_link_ask(instance->link, &call, err) < 0)
        return -1;
    *activity = (struct sandbox_activity){call.reply.usage.cpu_us, call.reply.usage.processes != 0};
    return 0;
}

static json_t *read_ports(const struct buf *answer)
{
    json_t *ports = json_array();
    uint16_t port;

    for (size_t i = 0; i < answer->length / sizeof(port) && i < SANDBOX_MAX_PORTS; i++) {
        memcpy(&port, answer->data + i * sizeof(port), sizeof(port));
        if (port)
            json_array_append_new(ports, json_integer(port));
    }
    return ports;
}

json_t *remote_sandbox_ports(struct sandbox *sandbox, struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = NODE_AGENT_PORTS);
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    bool asks = !instance->paused;

    if (asks && agent_link_ask(instance->link, &call, err) < 0)
        return NULL;

    LOCK(&instance->cache_lock);

    if (asks) {
        json_decref(instance->ports);
        instance->ports = read_ports(&call.answer);
    }
    return json_deep_copy(instance->ports);
}

static bool listened_on(struct remote_sandbox *instance, uint16_t port)
{
    LOCK(&instance->cache_lock);

    for (size_t i = 0; i < json_array_size(instance->ports); i++)
        if (json_integer_value(json_array_get(instance->ports, i)) == port)
            return true;
    return false;
}

/* A paused one gets the request when it is resumed. */
int remote_sandbox_connect(struct sandbox *sandbox, uint16_t port, struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {NODE_AGENT_CONNECT, .number = port},
                        .unanswered = instance->paused);
    AUTO_FD int ours = -1;
    int ends[2];

    if (call.unanswered && !listened_on(instance, port))
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                         "nothing listens on port %u in the sandbox; start the server again", port);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");
    ours = ends[0];
    call.streams[NODE_AGENT_INPUT] = ends[1];
    if ((call.streams[NODE_AGENT_OUTPUT] = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "make a socket");
    return agent_link_ask(instance->link, &call, err) < 0 ? -1 : TAKE_FD(ours);
}

/* The functions from here on that take a sandbox are called with its lock held. */

/* After a failed call about the sandbox. "Not found" may be said of a route, too. Gives -1. */
static int notice_loss(struct remote_sandbox *instance, struct error *err)
{
    AUTO_JSON json_t *facts = NULL;
    struct error again;

    if (!text_equal(err->code, CONTROL_API_NOT_FOUND))
        return -1;
    TEXT_COPY(err->code, NODE_REFUSED);
    facts = control_api_describe(instance->node, instance->access.name, &again);
    if (facts || !text_equal(again.code, CONTROL_API_NOT_FOUND))
        return -1;
    agent_link_cut(instance->link);
    return sandbox_gone(err);
}

static int freeze(struct remote_sandbox *instance, struct error *err)
{
    AUTO_JSON json_t *ports = NULL;
    struct sandbox_usage usage;
    struct error also;

    if (instance->paused)
        return 0;
    ports = remote_sandbox_ports(&instance->sandbox, err);
    if (!ports || remote_sandbox_flush(&instance->sandbox, err) < 0 ||
        remote_sandbox_usage(&instance->sandbox, false, &usage, err) < 0)
        return -1;
    instance->paused = true;
    agent_link_detach(instance->link);
    if (control_api_pause(instance->node, instance->access.name, CONTROL_API_KEEP_MEMORY, err) ==
        0) {
        node_maintenance_end_lease(instance->node, instance->access.name);
        return 0;
    }
    instance->paused = false;
    if (agent_link_attach(instance->link, &instance->access, &also) < 0)
        agent_link_cut(instance->link);
    return notice_loss(instance, err);
}

/* It asks something, so that programs which the service has not kept are missed at once. */
static int thaw(struct remote_sandbox *instance, struct error *err)
{
    if (agent_link_check(instance->link, err) < 0)
        return -1;
    if (!instance->paused)
        return 0;
    if (control_api_connect(instance->node, instance->access.name, &instance->access, err) < 0)
        return notice_loss(instance, err);
    instance->paused = false;
    if (node_maintenance_keep_lease(instance->node, instance->access.name, err) == 0 &&
        agent_link_attach(instance->link, &instance->access, err) == 0)
        return remote_sandbox_ask(instance, NODE_AGENT_USAGE, err);
    agent_link_cut(instance->link);
    return -1;
}

int remote_sandbox_pause(struct sandbox *sandbox, struct error *err)
{
    LOCK(&remote_sandbox_of(sandbox)->lock);

    return freeze(remote_sandbox_of(sandbox), err);
}

int remote_sandbox_resume(struct sandbox *sandbox, struct error *err)
{
    LOCK(&remote_sandbox_of(sandbox)->lock);

    return thaw(remote_sandbox_of(sandbox), err);
}

int remote_sandbox_flush(struct sandbox *sandbox, struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);

    return instance->paused ? 0 : remote_sandbox_ask(instance, NODE_AGENT_SYNC, err);
}

/* After a paused one was thawed for something. If it can't be paused again, it must not run on. */
static int freeze_again(struct remote_sandbox *instance, bool was_paused, int result,
                        struct error *err)
{
    struct error failure;

    if (!was_paused || freeze(instance, &failure) == 0)
        return result;
    agent_link_cut(instance->link);
    if (result == 0)
        *err = failure;
    return -1;
}

int remote_sandbox_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {NODE_AGENT_KILL_TAGGED, .process.tag = tag});
    LOCK(&instance->lock);
    bool was_paused = instance->paused;

    if (was_paused && !had_processes(instance))
        return 0;
    if (thaw(instance, err) < 0)
        return -1;
    return freeze_again(instance, was_paused, agent_link_ask(instance->link, &call, err), err);
}

/* The service may stop the machine meanwhile, for longer than the link would bear. */
static int copy(struct remote_sandbox *instance, const char *id, struct error *err)
{
    char name[CONTROL_API_NAME_SIZE];
    struct error also;
    int result;

    if (remote_sandbox_flush(&instance->sandbox, err) < 0)
        return -1;
    agent_link_detach(instance->link);
    result = control_api_snapshot(instance->node, instance->access.name, id, name, err);
    if (agent_link_attach(instance->link, &instance->access, &also) < 0)
        agent_link_cut(instance->link);
    if (result < 0)
        return notice_loss(instance, err);
    return node_store_name(instance->node->remote, id, name, DB_DURABLE, err);
}

int remote_sandbox_snapshot(struct remote_sandbox *instance, struct node_store_entry entry,
                            char id[ID_SIZE], struct error *err)
{
    LOCK(&instance->lock);
    bool was_paused = instance->paused;
    char made[ID_SIZE];

    entry.is_snapshot = true;
    entry.image = instance->sandbox.image;
    entry.packages = instance->packages;
    if (node_store_add(instance->node, &entry, made, err) < 0)
        return -1;
    if (thaw(instance, err) < 0 ||
        freeze_again(instance, was_paused, copy(instance, made, err), err) < 0) {
        node_store_discard(instance->node->remote, made);
        return -1;
    }
    memcpy(id, made, ID_SIZE);
    return 0;
}

/* A service need not cut open connections when its rules change, but none outlasts a pause. */
static int give_rules(struct remote_sandbox *instance, const json_t *rules, bool cuts,
                      struct error *err)
{
    if (bootstrap_set_network(instance, rules, false, err) < 0)
        return notice_loss(instance, err);
    return cuts && (freeze(instance, err) < 0 || thaw(instance, err) < 0) ? -1 : 0;
}

static int change_network(struct remote_sandbox *instance, const json_t *rules, bool cuts,
                          struct error *err)
{
    bool was_paused = instance->paused;

    if (thaw(instance, err) == 0 &&
        freeze_again(instance, was_paused, give_rules(instance, rules, cuts, err), err) == 0)
        return 0;
    instance->must_stop |= cuts;
    return -1;
}

int remote_sandbox_set_network_closed(struct sandbox *sandbox, bool closed, struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    LOCK(&instance->lock);
    AUTO_JSON json_t *rules = closed ? node_egress_closed() : json_incref(instance->rules);
    struct error cause;

    if (change_network(instance, rules, closed, err) == 0) {
        instance->network_closed = closed;
        return 0;
    }
    if (!closed || err->kind == ERROR_UNAVAILABLE)
        return -1;
    cause = *err;
    return error_set(err, ERROR_FORBIDDEN, "command_refused",
                     "nothing runs in a protected turn or conversation here, since the network "
                     "could not be closed: %s",
                     cause.detail);
}

int remote_sandbox_set_network(struct sandbox *sandbox, const json_t *network, struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    LOCK(&instance->lock);
    AUTO_JSON json_t *rules = node_egress_translate(network, err);

    if (!rules) {
        instance->must_stop = true;
        return -1;
    }
    if (!instance->network_closed && !json_equal(rules, instance->rules) &&
        change_network(instance, rules, !node_egress_only_add(rules, instance->rules), err) < 0)
        return -1;
    json_decref(instance->rules);
    instance->rules = TAKE(rules);
    return 0;
}

static void disconnect(struct remote_sandbox *instance)
{
    if (instance->link) {
        agent_link_cut(instance->link);
        agent_link_detach(instance->link);
    }
    node_maintenance_end_lease(instance->node, instance->access.name);
}

static int destroy(struct remote_sandbox *instance, struct error *err)
{
    struct remote *remote = instance->node->remote;

    disconnect(instance);
    if (*instance->access.name &&
        control_api_delete(instance->node, instance->access.name, false, err) == 0)
        return node_store_forget(remote, instance->sandbox.disk, err);
    node_store_discard(remote, instance->sandbox.disk);
    return *instance->access.name ? -1 : 0;
}

/*
 * The agent ends the programs that it knows of, and the service those that hid from it. For that a
 * paused one is always resumed, whatever the agent last counted.
 */
static int stop(struct remote_sandbox *instance, struct error *err)
{
    if (instance->link && thaw(instance, err) == 0 &&
        remote_sandbox_ask(instance, NODE_AGENT_KILL_ALL, err) == 0)
        remote_sandbox_flush(&instance->sandbox,
                             err); /* so does the pause, on any service that keeps files */
    disconnect(instance);
    if (instance->paused &&
        control_api_connect(instance->node, instance->access.name, &instance->access, err) < 0)
        return -1;
    return control_api_pause(instance->node, instance->access.name,
                             instance->must_stop ? CONTROL_API_STOP_URGENTLY : CONTROL_API_STOP,
                             err);
}

int remote_sandbox_close(struct sandbox *sandbox, bool keep_disk, struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    LOCK(&instance->lock);

    if (instance->closed)
        return 0;
    instance->closed = true;
    return keep_disk && !instance->temporary ? stop(instance, err) : destroy(instance, err);
}
