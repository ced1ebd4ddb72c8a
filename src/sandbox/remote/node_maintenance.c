#include "sandbox/remote/node_maintenance.h"

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/base/worker.h"
#include "sandbox/node/control_api.h"
#include "sandbox/remote/node_store.h"

#include <sys/param.h>

#define RENEW_EVERY_MS (CONTROL_API_LEASE_S * 1000 / 3)
#define SEARCH_EVERY_MS (10 * 60 * 1000)
#define FIRST_RETRY_MS 1000
#define GIVE_UP_MS (INT64_C(30) * 86400 * 1000)

/* Under its node's lock. */
struct node_maintenance {
    struct worker worker;
    json_t *leases; /* an object, by the sandboxes' names */
    int64_t renew_at, remove_at, search_at;
    int64_t retry_ms[2]; /* of the last two, and the thread's own */
};

static void bring_forward(struct node_maintenance *maintenance, int64_t *due_at, int64_t at)
{
    *due_at = MIN(*due_at, at);
    worker_wake_at(&maintenance->worker, at);
}

/* Gives whether it has come, and if so clears it. */
static bool take_due(struct node *node, int64_t *due_at)
{
    LOCK(&node->lock);

    if (worker_is_stopping(&node->maintenance->worker) || *due_at > clock_mono_ms())
        return false;
    *due_at = CLOCK_NEVER;
    return true;
}

/* A failure shows where the sandbox is used. */
static void renew_if_due(struct node *node)
{
    AUTO_JSON json_t *leases = NULL;

    if (!take_due(node, &node->maintenance->renew_at))
        return;
    lock_take(&node->lock);
    leases = json_copy(node->maintenance->leases);
    if (json_object_size(leases))
        node->maintenance->renew_at = clock_mono_ms() + RENEW_EVERY_MS;
    lock_release(&node->lock);
    DOC_EACH_MEMBER (name, unused, leases)
        control_api_renew(node, name, &(struct error){0});
}

/* After a change of key, what the old one made can be reached only with the new. */
static int adopt(struct node *node, const json_t *rows, struct error *err)
{
    DOC_EACH (row, rows) {
        struct node *owner = node_store_node_of(node->remote, row);

        if (owner == node || !text_equal(node_url(owner), node_url(node)))
            continue;
        if (control_api_rejects_key(owner) && node_store_move(node, doc_text(row, "id"), err) < 0)
            return -1;
    }
    return 0;
}

/* The rows are read after the listing, so whatever is in use or being made has one. */
static int search_among(struct node *node, bool snapshots, struct error *err)
{
    AUTO_JSON json_t *found = control_api_list_own(node, snapshots, renew_if_due, err);

    DOC_EACH (one, found) {
        AUTO_JSON json_t *rows = db_rows(node->remote->options.db, err,
                                         "SELECT id, node FROM remote_items WHERE name = ?"
                                         " OR (id = ? AND name IS NULL AND doomed_at IS NULL)",
                                         doc_text(one, "name"), doc_text(one, "item"));

        renew_if_due(node);
        if (!rows || adopt(node, rows, err) < 0)
            return -1;
        if (json_array_size(rows))
            continue;
        log_info("removing %s, which was left behind on %s", doc_text(one, "name"), node_url(node));
        if (control_api_delete(node, doc_text(one, "name"), snapshots, err) < 0)
            return -1;
    }
    return found ? 0 : -1;
}

/* A service may have no snapshots at all. */
static int search(struct node *node, struct error *err)
{
    if (search_among(node, false, err) < 0)
        return -1;
    return search_among(node, true, err) < 0 && text_equal(err->code, NODE_UNAVAILABLE) ? -1 : 0;
}

/* One whose making was never answered can be found only by its label. */
static int remove_one(struct node *node, const json_t *row, bool *searched, struct error *err)
{
    const char *name = doc_text(row, "name");

    if (!name && !*searched && search(node, err) < 0)
        return -1;
    *searched |= !name;
    if (name && !doc_int(row, "shared") &&
        control_api_delete(node, name, doc_bool(row, "is_snapshot"), err) < 0)
        return -1;
    return node_store_forget(node->remote, doc_text(row, "id"), err);
}

/* Sandboxes first, since a service may keep a snapshot for as long as one began from it. */
static int remove_doomed(struct node *node, struct error *err)
{
    struct db *db = node->remote->options.db;
    AUTO_JSON json_t *rows =
        db_exec(db, err, "DELETE FROM remote_items WHERE node = ? AND doomed_at < ?", node->id,
                clock_wall_ms() - GIVE_UP_MS) < 0
            ? NULL
            : db_rows(db, err,
                      "SELECT id, name, is_snapshot, EXISTS (SELECT 1 FROM remote_items"
                      " WHERE name = i.name AND doomed_at IS NULL) AS shared FROM remote_items i"
                      " WHERE node = ? AND doomed_at IS NOT NULL ORDER BY is_snapshot",
                      node->id);
    int result = rows ? 0 : -1;
    bool searched = false;

    DOC_EACH (row, rows) {
        renew_if_due(node);
        if (remove_one(node, row, &searched, err) < 0)
            result = -1;
    }
    return result;
}

/* With nothing left on it, its key is not kept. The next thing to be made brings the row back. */
static int search_and_retire(struct node *node, struct error *err)
{
    int searched = search(node, err), retired;
    struct error failure;

    if (searched < 0 && !node->rejected)
        return -1;
    retired = db_exec(node->remote->options.db, &failure,
                      "DELETE FROM nodes WHERE id = ?1"
                      " AND NOT EXISTS (SELECT 1 FROM remote_items WHERE node = ?1)",
                      node->id);
    if (retired > 0)
        return 0;
    if (node_maintenance_wake(node, NODE_MAINTENANCE_LATER, &failure) < 0 ||
        node_store_expire_starts(node, &failure) < 0 ||
        node_maintenance_wake(node, NODE_MAINTENANCE_REMOVE, &failure) < 0)
        log_warn("look after %s: %s", node_url(node), failure.detail);
    return searched;
}

/* Tries a task that fails again, ever less often. */
static void do_if_due(struct node *node, int (*task)(struct node *, struct error *),
                      int64_t *due_at, int64_t *retry_ms)
{
    struct error err;

    if (!take_due(node, due_at))
        return;
    if (task(node, &err) == 0) {
        *retry_ms = 0;
        return;
    }

    LOCK(&node->lock);

    if (!*retry_ms && !worker_is_stopping(&node->maintenance->worker))
        log_warn("tidy up on %s: %s", node_url(node), err.detail);
    *retry_ms += *retry_ms < SEARCH_EVERY_MS ? *retry_ms / 4 + FIRST_RETRY_MS : 0;
    bring_forward(node->maintenance, due_at, clock_mono_ms() + *retry_ms);
}

static int64_t run_round(void *data)
{
    struct node *node = data;
    struct node_maintenance *maintenance = node->maintenance;

    renew_if_due(node);
    do_if_due(node, remove_doomed, &maintenance->remove_at, &maintenance->retry_ms[0]);
    do_if_due(node, search_and_retire, &maintenance->search_at, &maintenance->retry_ms[1]);

    LOCK(&node->lock);

    return MIN(maintenance->renew_at, MIN(maintenance->remove_at, maintenance->search_at));
}

/* With the node's lock held. */
static int start(struct node *node, struct error *err)
{
    if (node->maintenance)
        return 0;
    node->maintenance = NEW(struct node_maintenance);
    *node->maintenance = (struct node_maintenance){.worker = WORKER_INIT(CLOCK_NEVER),
                                                   .renew_at = CLOCK_NEVER,
                                                   .remove_at = CLOCK_NEVER,
                                                   .search_at = CLOCK_NEVER};
    if (worker_start(&node->maintenance->worker, "a thread", run_round, node, err) < 0) {
        free(TAKE(node->maintenance));
        return -1;
    }
    node->maintenance->leases = json_object();
    return 0;
}

int node_maintenance_wake(struct node *node, enum node_maintenance_task task, struct error *err)
{
    int64_t now = clock_mono_ms();
    LOCK(&node->lock);

    if (start(node, err) < 0)
        return -1;
    bring_forward(node->maintenance, &node->maintenance->search_at,
                  task == NODE_MAINTENANCE_SEARCH ? now : now + SEARCH_EVERY_MS);
    if (task != NODE_MAINTENANCE_LATER)
        bring_forward(node->maintenance, &node->maintenance->remove_at, now);
    return 0;
}

int node_maintenance_keep_lease(struct node *node, const char *sandbox, struct error *err)
{
    LOCK(&node->lock);

    if (start(node, err) < 0)
        return -1;
    bring_forward(node->maintenance, &node->maintenance->renew_at,
                  clock_mono_ms() + RENEW_EVERY_MS);
    return json_object_set(node->maintenance->leases, sandbox, json_true());
}

void node_maintenance_end_lease(struct node *node, const char *sandbox)
{
    LOCK(&node->lock);

    if (node->maintenance)
        json_object_del(node->maintenance->leases, sandbox);
}

void node_maintenance_stop(struct node *node)
{
    struct node_maintenance *maintenance;

    lock_take(&node->lock);
    maintenance = node->maintenance;
    lock_release(&node->lock);
    if (!maintenance)
        return;
    worker_stop(&maintenance->worker);
    json_decref(maintenance->leases);
    free(TAKE(node->maintenance));
}
