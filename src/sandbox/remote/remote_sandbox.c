#include "sandbox/remote/remote_sandbox.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "sandbox/node/node_egress.h"
#include "sandbox/remote/bootstrap.h"
#include "sandbox/remote/node_maintenance.h"

#define UNSTATED_DISK_MB 65536
#define LARGEST_DISK_MB (1 << 24)

static struct remote_sandbox *new_box(struct node *node, const char *image, const char *packages,
                                      json_t *rules)
{
    struct remote_sandbox *box = NEW(struct remote_sandbox);

    *box = (struct remote_sandbox){.sandbox = {.ops = node->remote->driver.ops,
                                               .holders = 1,
                                               .is_distant = true,
                                               .contexts_lock = PTHREAD_MUTEX_INITIALIZER,
                                               .mask_lock = PTHREAD_MUTEX_INITIALIZER,
                                               .outputs = SANDBOX_OUTPUTS},
                                   .node = node,
                                   .rules = json_incref(rules),
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .memo_lock = PTHREAD_MUTEX_INITIALIZER};
    TEXT_COPY(box->sandbox.image, image ? image : "");
    TEXT_COPY(box->packages, packages ? packages : "");
    return box;
}

void remote_sandbox_free(struct sandbox *sandbox)
{
    struct remote_sandbox *box = remote_sandbox_of(sandbox);

    if (!box->closed)
        node_maintenance_let_go(box->node, box->access.name);
    agent_link_free(box->tether);
    json_decref(box->environment);
    json_decref(box->rules);
    json_decref(box->ports);
    free(box);
}

void remote_sandbox_discard(struct remote_sandbox *box, bool keep_disk)
{
    struct error err;

    if (remote_sandbox_close(&box->sandbox, keep_disk, &err) < 0)
        log_warn("end a sandbox: %s", err.detail);
    sandbox_unref(&box->sandbox);
}

struct remote_sandbox *remote_sandbox_create(const struct remote_sandbox_params *order,
                                             struct error *err)
{
    struct remote_sandbox *box = new_box(order->node, order->image, order->packages, order->rules);
    struct node_store_entry entry = {NODE_STORE_DISK, false, order->image, box->packages, NULL};
    struct control_api_params wanted = {order->template, box->sandbox.disk, order->rules,
                                        order->kept};
    struct node *node = order->node;

    if (node_store_enrol(node, &entry, box->sandbox.disk, err) < 0 ||
        control_api_create(node, &wanted, &box->access, err) < 0) {
        remote_sandbox_discard(box, false);
        return NULL;
    }
    if (node_store_name(node->remote, box->sandbox.disk, box->access.name, DB_FAST, err) == 0 &&
        node_maintenance_keep(node, box->access.name, err) == 0 &&
        bootstrap_set_network(box, order->rules, true, err) == 0 &&
        bootstrap_start_agent(box, false, err) == 0)
        return box;
    if (text_equal(err->code, CONTROL_API_NOT_FOUND))
        TEXT_COPY(err->code, NODE_UNAVAILABLE);
    remote_sandbox_discard(box, false);
    return NULL;
}

/* Its last stop may have failed or never come, and no program from before may get the new rules. */
static int end_old_programs(struct remote_sandbox *box, struct error *err)
{
    if (control_api_pause(box->node, box->access.name, CONTROL_API_STOP, err) < 0)
        return -1;
    return control_api_connect(box->node, box->access.name, &box->access, err);
}

struct remote_sandbox *remote_sandbox_reopen(struct node *node, const json_t *row, json_t *rules,
                                             struct error *err)
{
    struct remote_sandbox *box =
        new_box(node, doc_text(row, "image"), doc_text(row, "packages"), rules);
    int kept;

    TEXT_COPY(box->sandbox.disk, doc_text(row, "id"));
    if (control_api_connect(node, doc_text(row, "name"), &box->access, err) < 0) {
        sandbox_unref(&box->sandbox);
        return NULL;
    }
    if (node_maintenance_keep(node, box->access.name, err) == 0 &&
        (kept = bootstrap_keep_or_close(box, rules, err)) >= 0 &&
        (kept || !rules || end_old_programs(box, err) == 0) &&
        bootstrap_start_agent(box, true, err) == 0 &&
        (kept || !rules || bootstrap_set_network(box, rules, false, err) == 0))
        return box;
    if (text_equal(err->code, CONTROL_API_NOT_FOUND)) /* of a route, then, and not of the sandbox */
        TEXT_COPY(err->code, NODE_REFUSED);
    remote_sandbox_discard(box, true);
    return NULL;
}

int remote_sandbox_params(struct remote_sandbox *box, struct node_agent_request request,
                          struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request = request);

    return agent_link_ask(box->tether, &call, err);
}

bool remote_sandbox_alive(struct sandbox *sandbox)
{
    return agent_link_check(remote_sandbox_of(sandbox)->tether, &(struct error){0}) == 0;
}

static bool is_paused(struct remote_sandbox *box)
{
    LOCK(&box->memo_lock);

    return box->paused;
}

static void set_paused(struct remote_sandbox *box, bool paused)
{
    LOCK(&box->memo_lock);

    box->paused = paused;
}

/* What the agent says bounds what the daemon will store for it, so the service's word caps that. */
static uint64_t within_disk(const struct remote_sandbox *box, uint64_t bytes)
{
    double stated = doc_number(box->sandbox.resources, "disk_mb");
    uint64_t most = (uint64_t)(stated >= 1 && stated <= LARGEST_DISK_MB ? stated : UNSTATED_DISK_MB)
                    << 20;

    return bytes < most ? bytes : most;
}

int remote_sandbox_usage(struct sandbox *sandbox, bool thorough, struct sandbox_usage *usage,
                         struct error *err)
{
    AUTO_CALL struct agent_link_call call = AGENT_LINK_CALL(.request.op = NODE_AGENT_USAGE);
    const struct wire_usage *told = &call.reply.usage;
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    bool asks = !thorough && !is_paused(box);

    if ((asks ? agent_link_ask(box->tether, &call, err) : agent_link_check(box->tether, err)) < 0)
        return -1;

    LOCK(&box->memo_lock);

    if (asks)
        box->usage =
            (struct sandbox_usage){.memory_kills = told->memory_kills,
                                   .processes = told->processes,
                                   .disk_free_bytes = within_disk(box, told->disk_free_bytes),
                                   .disk_free_files = told->disk_free_files,
                                   .disk_used_bytes = within_disk(box, told->disk_used_bytes)};
    *usage = thorough ? (struct sandbox_usage){0} : box->usage;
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
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    bool asks = !is_paused(box);

    if (asks && agent_link_ask(box->tether, &call, err) < 0)
        return NULL;

    LOCK(&box->memo_lock);

    if (asks) {
        json_decref(box->ports);
        box->ports = read_ports(&call.answer);
    }
    return json_deep_copy(box->ports);
}

static bool listened_on(struct remote_sandbox *box, uint16_t port)
{
    LOCK(&box->memo_lock);

    for (size_t i = 0; i < json_array_size(box->ports); i++)
        if (json_integer_value(json_array_get(box->ports, i)) == port)
            return true;
    return false;
}

/* A paused one gets the request when it is resumed. */
int remote_sandbox_connect(struct sandbox *sandbox, uint16_t port, struct error *err)
{
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request = {NODE_AGENT_CONNECT, .number = port},
                        .unanswered = is_paused(box));
    AUTO_FD int ours = -1;
    int ends[2];

    if (call.unanswered && !listened_on(box, port))
        return error_set(err, ERROR_UPSTREAM, SANDBOX_PORT_CLOSED,
                         "nothing listens on port %u in the sandbox; start the server again", port);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket");
    ours = ends[0];
    call.streams[NODE_AGENT_INPUT] = ends[1];
    if ((call.streams[NODE_AGENT_OUTPUT] = fcntl(ends[1], F_DUPFD_CLOEXEC, 0)) < 0)
        return error_errno(err, "make a socket");
    return agent_link_ask(box->tether, &call, err) < 0 ? -1 : TAKE_FD(ours);
}

/* The functions from here on that take a box are called with its lock held. */

/* After a failed call about the sandbox. "Not found" may be said of a route, too. Gives -1. */
static int notice_loss(struct remote_sandbox *box, struct error *err)
{
    AUTO_JSON json_t *facts = NULL;
    struct error again;

    if (!text_equal(err->code, CONTROL_API_NOT_FOUND))
        return -1;
    TEXT_COPY(err->code, NODE_REFUSED);
    facts = control_api_describe(box->node, box->access.name, &again);
    if (facts || !text_equal(again.code, CONTROL_API_NOT_FOUND))
        return -1;
    agent_link_cut(box->tether);
    return sandbox_gone(err);
}

static int freeze(struct remote_sandbox *box, struct error *err)
{
    AUTO_JSON json_t *ports = NULL;
    struct sandbox_usage usage;
    struct error also;

    if (is_paused(box))
        return 0;
    ports = remote_sandbox_ports(&box->sandbox, err);
    if (!ports || remote_sandbox_flush(&box->sandbox, err) < 0 ||
        remote_sandbox_usage(&box->sandbox, false, &usage, err) < 0)
        return -1;
    set_paused(box, true);
    agent_link_detach(box->tether);
    if (control_api_pause(box->node, box->access.name, CONTROL_API_KEEP_MEMORY, err) == 0) {
        node_maintenance_let_go(box->node, box->access.name);
        return 0;
    }
    set_paused(box, false);
    if (agent_link_attach(box->tether, &box->access, &also) < 0)
        agent_link_cut(box->tether);
    return notice_loss(box, err);
}

/* It asks something, so that programs which the service has not kept are missed at once. */
static int thaw(struct remote_sandbox *box, struct error *err)
{
    if (agent_link_check(box->tether, err) < 0)
        return -1;
    if (!is_paused(box))
        return 0;
    if (control_api_connect(box->node, box->access.name, &box->access, err) < 0)
        return notice_loss(box, err);
    set_paused(box, false);
    if (node_maintenance_keep(box->node, box->access.name, err) == 0 &&
        agent_link_attach(box->tether, &box->access, err) == 0)
        return remote_sandbox_params(box, (struct node_agent_request){.op = NODE_AGENT_USAGE}, err);
    agent_link_cut(box->tether);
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
    struct remote_sandbox *box = remote_sandbox_of(sandbox);

    return is_paused(box) ? 0
                          : remote_sandbox_params(
                                box, (struct node_agent_request){.op = NODE_AGENT_SYNC}, err);
}

/* After a paused one was thawed for something. If it can't be paused again, it must not run on. */
static int freeze_again(struct remote_sandbox *box, bool was_paused, int result, struct error *err)
{
    struct error failure;

    if (!was_paused || freeze(box, &failure) == 0)
        return result;
    agent_link_cut(box->tether);
    if (result == 0)
        *err = failure;
    return -1;
}

static bool had_processes(struct remote_sandbox *box)
{
    LOCK(&box->memo_lock);

    return box->usage.processes != 0;
}

int remote_sandbox_kill_tagged(struct sandbox *sandbox, uint64_t tag, struct error *err)
{
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    struct node_agent_request request = {NODE_AGENT_KILL_TAGGED, .process.tag = tag};
    LOCK(&box->lock);
    bool was_paused = is_paused(box);

    if (was_paused && !had_processes(box))
        return 0;
    if (thaw(box, err) < 0)
        return -1;
    return freeze_again(box, was_paused, remote_sandbox_params(box, request, err), err);
}

/* The service may stop the machine meanwhile, for longer than the tether would bear. */
static int copy(struct remote_sandbox *box, const char *id, struct error *err)
{
    char name[CONTROL_API_NAME_SIZE];
    struct error also;
    int result;

    if (remote_sandbox_flush(&box->sandbox, err) < 0)
        return -1;
    agent_link_detach(box->tether);
    result = control_api_snapshot(box->node, box->access.name, id, name, err);
    if (agent_link_attach(box->tether, &box->access, &also) < 0)
        agent_link_cut(box->tether);
    if (result < 0)
        return notice_loss(box, err);
    return node_store_name(box->node->remote, id, name, DB_DURABLE, err);
}

int remote_sandbox_take_snapshot(struct remote_sandbox *box, struct node_store_entry entry,
                                 char id[ID_SIZE], struct error *err)
{
    LOCK(&box->lock);
    bool was_paused = is_paused(box);
    char made[ID_SIZE];

    entry.is_snapshot = true;
    entry.image = box->sandbox.image;
    entry.packages = box->packages;
    if (node_store_enrol(box->node, &entry, made, err) < 0)
        return -1;
    if (thaw(box, err) < 0 || freeze_again(box, was_paused, copy(box, made, err), err) < 0) {
        node_store_give_up(box->node->remote, made);
        return -1;
    }
    memcpy(id, made, ID_SIZE);
    return 0;
}

int remote_sandbox_snapshot(struct sandbox *sandbox, char copy[ID_SIZE], struct error *err)
{
    return remote_sandbox_take_snapshot(
        remote_sandbox_of(sandbox), (struct node_store_entry){.role = NODE_STORE_DISK}, copy, err);
}

/* A service need not cut open connections when its rules change, but none outlasts a pause. */
static int give_rules(struct remote_sandbox *box, const json_t *rules, bool cuts, struct error *err)
{
    if (bootstrap_set_network(box, rules, false, err) < 0)
        return notice_loss(box, err);
    return cuts && (freeze(box, err) < 0 || thaw(box, err) < 0) ? -1 : 0;
}

static int change_network(struct remote_sandbox *box, const json_t *rules, bool cuts,
                          struct error *err)
{
    bool was_paused = is_paused(box);

    if (thaw(box, err) == 0 &&
        freeze_again(box, was_paused, give_rules(box, rules, cuts, err), err) == 0)
        return 0;
    box->must_stop |= cuts;
    return -1;
}

int remote_sandbox_set_network_closed(struct sandbox *sandbox, bool closed, struct error *err)
{
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    LOCK(&box->lock);
    AUTO_JSON json_t *rules = closed ? node_egress_closed() : json_incref(box->rules);
    struct error cause;

    if (change_network(box, rules, closed, err) == 0) {
        box->network_closed = closed;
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
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    LOCK(&box->lock);
    AUTO_JSON json_t *rules = node_egress_translate(network, err);

    if (!rules) {
        box->must_stop = true;
        return -1;
    }
    if (!box->network_closed && !json_equal(rules, box->rules) &&
        change_network(box, rules, !node_egress_only_add(rules, box->rules), err) < 0)
        return -1;
    json_decref(box->rules);
    box->rules = TAKE(rules);
    return 0;
}

static void cut_loose(struct remote_sandbox *box)
{
    if (box->tether) {
        agent_link_cut(box->tether);
        agent_link_detach(box->tether);
    }
    node_maintenance_let_go(box->node, box->access.name);
}

static int destroy(struct remote_sandbox *box, struct error *err)
{
    struct remote *remote = box->node->remote;

    cut_loose(box);
    if (*box->access.name && control_api_delete(box->node, box->access.name, false, err) == 0)
        return node_store_forget(remote, box->sandbox.disk, err);
    node_store_give_up(remote, box->sandbox.disk);
    return *box->access.name ? -1 : 0;
}

/*
 * The agent ends the programs that it knows of, and the service those that hid from it. For that a
 * paused one is always resumed, whatever the agent last counted.
 */
static int stop(struct remote_sandbox *box, struct error *err)
{
    if (box->tether && thaw(box, err) == 0 &&
        remote_sandbox_params(box, (struct node_agent_request){.op = NODE_AGENT_KILL_ALL}, err) ==
            0)
        remote_sandbox_flush(&box->sandbox,
                             err); /* so does the pause, on any service that keeps files */
    cut_loose(box);
    if (is_paused(box) && control_api_connect(box->node, box->access.name, &box->access, err) < 0)
        return -1;
    return control_api_pause(box->node, box->access.name,
                             box->must_stop ? CONTROL_API_STOP_URGENTLY : CONTROL_API_STOP, err);
}

int remote_sandbox_close(struct sandbox *sandbox, bool keep_disk, struct error *err)
{
    struct remote_sandbox *box = remote_sandbox_of(sandbox);
    LOCK(&box->lock);

    if (box->closed)
        return 0;
    box->closed = true;
    return keep_disk && !box->temporary ? stop(box, err) : destroy(box, err);
}
