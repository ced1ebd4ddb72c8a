#include "sandbox/remote/stranded_disks.h"

#include "sandbox/node/control_api.h"
#include "sandbox/remote/node_store.h"

/* Each node is asked once, however many disks there are. */
struct survey {
    struct node *present;
    bool even_if_up;
    json_t *is_up;    /* by the node's id */
    json_t *names[2]; /* of the present node's sandboxes, and of its snapshots */
};

static void release(struct survey *survey)
{
    json_decref(survey->is_up);
    json_decref(survey->names[0]);
    json_decref(survey->names[1]);
}

static bool is_up(struct survey *survey, struct node *node)
{
    if (!json_object_get(survey->is_up, node->id))
        json_object_set_new(survey->is_up, node->id, json_boolean(control_api_answers(node)));
    return doc_bool(survey->is_up, node->id);
}

/* The present node may be the same service at a new address. It then takes the disk over. */
static int is_stranded(struct survey *survey, struct node *holder, const json_t *row,
                       struct error *err)
{
    bool is_snapshot = doc_bool(row, "is_snapshot");
    json_t **names = &survey->names[is_snapshot];

    if (holder == survey->present || (!survey->even_if_up && is_up(survey, holder)))
        return 0;
    if (!survey->present)
        return 1;
    if (!*names && !(*names = control_api_list_names(survey->present, is_snapshot, err)))
        return -1;
    if (!json_object_get(*names, doc_text(row, "name")))
        return 1;
    return node_store_move(survey->present, doc_text(row, "id"), err) < 0 ? -1 : 0;
}

json_t *stranded_disks_find(struct remote *remote, struct node *present, const json_t *disks,
                            bool even_if_up, struct error *err)
{
    __attribute__((cleanup(release))) struct survey survey = {
        present, even_if_up, json_object(), {0}};
    AUTO_JSON json_t *stranded = json_array();
    json_t *disk;
    size_t i;

    json_array_foreach (disks, i, disk) {
        AUTO_JSON json_t *row = NULL;
        int found = node_store_find(remote, doc_text(disk, "disk"), &row, err);

        if (found > 0)
            found = is_stranded(&survey, node_store_node_of(remote, row), row, err);
        if (found < 0)
            return NULL;
        if (found)
            json_array_append(stranded, disk);
    }
    return TAKE(stranded);
}
