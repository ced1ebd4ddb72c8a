#include "sandbox/remote/node_store.h"

#include <string.h>

#include "alcove/base/clock.h"
#include "alcove/base/log.h"
#include "alcove/base/text.h"
#include "sandbox/remote/node_maintenance.h"
#include <stdio.h>

#define OWNER(id) VAULT_OWNER("nodes", id)
#define START_LIFE_MS (INT64_C(24) * 3600 * 1000)
#define USABLE "name IS NOT NULL AND doomed_at IS NULL"

/* With the driver's lock held. */
static struct node *add_node(struct remote *remote, struct node *node)
{
    node->next = remote->nodes;
    return remote->nodes = node;
}

int node_store_load_nodes(struct remote *remote, struct error *err)
{
    AUTO_JSON json_t *rows = db_rows(remote->options.db, err, "SELECT * FROM nodes");

    DOC_EACH (row, rows) {
        const char *id = doc_text(row, "id");
        LOCK(&remote->lock);

        if (vault_unseal(remote->options.vault, remote_connection_fields, OWNER(id),
                         doc_get(row, "document"), err) < 0)
            return -1;
        add_node(remote, node_new(remote, id, doc_get(row, "document")));
    }
    for (struct node *node = remote->nodes; node; node = node->next)
        if (node_maintenance_wake(node, NODE_MAINTENANCE_SEARCH, err) < 0)
            return -1;
    return rows ? 0 : -1;
}

struct node *node_store_node_for(struct remote *remote, const json_t *connection)
{
    AUTO_JSON json_t *wanted =
        field_show(remote_connection_fields, connection, FIELD_VIEW_INTERNAL);
    char id[ID_SIZE];
    LOCK(&remote->lock);

    for (struct node *node = remote->nodes; node; node = node->next)
        if (json_equal(node->connection, wanted))
            return node;
    id_new(id);
    return add_node(remote, node_new(remote, id, connection));
}

struct node *node_store_node_of(struct remote *remote, const json_t *row)
{
    LOCK(&remote->lock);
    struct node *node = remote->nodes;

    while (!text_equal(node->id, doc_text(row, "node"))) /* every row's node was loaded or made */
        node = node->next;
    return node;
}

static void make_id(const struct remote *remote, char id[ID_SIZE])
{
    char plain[ID_SIZE];

    id_new_in(remote->id_prefix, plain);
    snprintf(id, ID_SIZE, SANDBOX_REMOTE_PREFIX "%.*s",
             (int)(ID_LENGTH - strlen(SANDBOX_REMOTE_PREFIX)), plain);
}

static int store_node(struct db *tx, const struct node *node, struct error *err)
{
    AUTO_JSON json_t *sealed = vault_seal(node->remote->options.vault, tx, remote_connection_fields,
                                          OWNER(node->id), node->connection, err);

    return sealed ? db_exec(tx, err, "INSERT OR IGNORE INTO nodes VALUES (?, ?)", node->id, sealed)
                  : -1;
}

int node_store_add(struct node *node, const struct node_store_entry *entry, char id[ID_SIZE],
                   struct error *err)
{
    AUTO_TX struct db *tx = db_begin(node->remote->options.db, err);
    int is_new = tx ? store_node(tx, node, err) : -1;

    make_id(node->remote, id);
    if (is_new < 0 ||
        db_exec(tx, err,
                "INSERT INTO remote_items (id, node, role, is_snapshot, image, packages, recipe,"
                " created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                id, node->id, entry->role, entry->is_snapshot, entry->image,
                db_nonempty(entry->packages), entry->recipe, clock_wall_ms()) < 0 ||
        db_commit(tx, is_new ? DB_DURABLE : DB_FAST, err) < 0)
        return -1;
    return node_maintenance_wake(node, is_new ? NODE_MAINTENANCE_SEARCH : NODE_MAINTENANCE_LATER,
                                 err);
}

int node_store_name(struct remote *remote, const char *id, const char *name,
                    enum db_durability durability, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(remote->options.db, err);

    if (!tx || db_exec(tx, err, "UPDATE remote_items SET name = ? WHERE id = ?", name, id) < 0)
        return -1;
    return db_commit(tx, durability, err);
}

int node_store_share(struct remote *remote, const char *id, char copy[ID_SIZE], struct error *err)
{
    int made;

    make_id(remote, copy);
    made = db_exec(remote->options.db, err,
                   "INSERT INTO remote_items (id, node, role, is_snapshot, name, image, packages,"
                   " created_at) SELECT ?, node, role, is_snapshot, name, image, packages, ?"
                   " FROM remote_items WHERE id = ? AND " USABLE,
                   copy, clock_wall_ms(), id);
    return made == 0 ? error_set(err, ERROR_GONE, "disk_lost", "the snapshot was deleted") : made;
}

int node_store_move(struct node *node, const char *id, struct error *err)
{
    AUTO_TX struct db *tx = db_begin(node->remote->options.db, err);
    int is_new = tx ? store_node(tx, node, err) : -1;

    if (is_new < 0 ||
        db_exec(tx, err, "UPDATE remote_items SET node = ? WHERE id = ?", node->id, id) < 0 ||
        db_commit(tx, DB_FAST, err) < 0)
        return -1;
    return node_maintenance_wake(node, is_new ? NODE_MAINTENANCE_SEARCH : NODE_MAINTENANCE_REMOVE,
                                 err);
}

int node_store_find(struct remote *remote, const char *id, json_t **row, struct error *err)
{
    return db_row(remote->options.db, row, err,
                  "SELECT * FROM remote_items WHERE id = ? AND " USABLE, id);
}

int node_store_find_start(struct remote *remote, const char *recipe, json_t **row,
                          struct error *err)
{
    return db_row(remote->options.db, row, err,
                  "SELECT * FROM remote_items WHERE recipe = ? AND created_at > ? AND " USABLE,
                  recipe, clock_wall_ms() - START_LIFE_MS);
}

json_t *node_store_list_old(struct remote *remote, const char *role, struct error *err)
{
    AUTO_JSON json_t *rows =
        db_rows(remote->options.db, err,
                "SELECT id FROM remote_items WHERE role = ? AND doomed_at IS NULL", role);
    json_t *ids = rows ? json_array() : NULL;

    DOC_EACH (row, rows)
        if (!id_is_in(remote->id_prefix, doc_text(row, "id") + strlen(SANDBOX_REMOTE_PREFIX)))
            json_array_append(ids, doc_get(row, "id"));
    return ids;
}

int node_store_schedule_removal(struct remote *remote, const char *id, struct error *err)
{
    AUTO_JSON json_t *rows =
        db_rows(remote->options.db, err,
                "UPDATE remote_items SET doomed_at = ifnull(doomed_at, ?1) WHERE id = ?2 OR id IN"
                " (SELECT id FROM remote_items WHERE recipe IS NOT NULL AND instr(recipe, ?2))"
                " RETURNING node",
                clock_wall_ms(), id);

    DOC_EACH (row, rows)
        if (node_maintenance_wake(node_store_node_of(remote, row), NODE_MAINTENANCE_REMOVE, err) <
            0)
            return -1;
    return rows ? 0 : -1;
}

void node_store_discard(struct remote *remote, const char *id)
{
    struct error err;

    if (node_store_schedule_removal(remote, id, &err) < 0)
        log_warn("note that %s must be removed from its node: %s", id, err.detail);
}

/* An hour late, for a sandbox that is starting from one. */
int node_store_expire_starts(struct node *node, struct error *err)
{
    int64_t now = clock_wall_ms();

    return db_exec(node->remote->options.db, err,
                   "UPDATE remote_items SET doomed_at = ? WHERE node = ? AND doomed_at IS NULL"
                   " AND recipe IS NOT NULL AND created_at < ?",
                   now, node->id, now - START_LIFE_MS - START_LIFE_MS / 24);
}

int node_store_forget(struct remote *remote, const char *id, struct error *err)
{
    return db_exec(remote->options.db, err, "DELETE FROM remote_items WHERE id = ?", id);
}
