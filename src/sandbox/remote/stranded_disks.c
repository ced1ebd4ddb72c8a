#include "sandbox/remote/stranded_disks.h"

#include "sandbox/node/control_api.h"
#include "sandbox/remote/node_store.h"

/* Each node is asked once, however many disks there are. */
struct search {
    struct node *present;
    bool even_if_up;
    json_t *is_up;    /* by the node's id */
    json_t *names[2]; /* of the present node's sandboxes, and of its snapshots */
};

static void release(struct search *search)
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

json_t *stranded_disks_find(struct remote *remote, struct node *present, const json_t *disks,
                            bool even_if_up, struct error *err)
{
    __attribute__((cleanup(release))) struct search search = {
        present, even_if_up, json_object(), {0}};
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
