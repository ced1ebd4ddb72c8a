#include "sandbox/remote/remote_layers.h"

#include "alcove/base/log.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "alcove/crypto/sha256.h"
#include "sandbox/copy_between.h"
#include "sandbox/node/node_egress.h"

#define MOST_LEFT_BY_A_BUILD 10000

void remote_layers_name_image(const struct node *node, const struct config *config,
                              char image[ID_SIZE])
{
    AUTO_FREE char *both = mem_printf("%s %s", node_url(node), config->template);

    sha256_hex(both, strlen(both), image, ID_SIZE);
}

/* One that was built for another service, or for this host, counts as lost. */
static int find_layer(struct node *node, const char *id, json_t **row, struct error *err)
{
    int found = *id ? node_store_find(node->remote, id, row, err) : 0;

    if (found <= 0 || text_equal(node_url(node_store_node_of(node->remote, *row)), node_url(node)))
        return found;
    json_decref(TAKE(*row));
    return 0;
}

int remote_layers_find_packages(struct node *node, const struct sandbox_params *params,
                                json_t **row, struct error *err)
{
    char image[ID_SIZE];

    remote_layers_name_image(node, params->config, image);
    if (!text_equal(image, params->packages.image))
        return 0;
    return find_layer(node, params->packages.layer, row, err);
}

/* Gives 0, and no sandbox, if the service no longer has that snapshot. */
static int create_from(const json_t *row, struct remote_sandbox_params params,
                       struct remote_sandbox **instance, struct error *err)
{
    params.template = doc_text(row, "name");
    *instance = remote_sandbox_create(&params, err);
    if (*instance || !control_api_is_lost(params.node, params.template, true, err))
        return *instance ? 1 : -1;
    log_warn("%s has lost the snapshot %s", node_url(params.node), params.template);
    return node_store_schedule_removal(params.node->remote, doc_text(row, "id"), err);
}

/* Gives 0 if the layer is lost. */
static int copy_skill(struct remote_sandbox *instance, const struct wire_skill *skill,
                      struct error *err)
{
    AUTO_CALL struct agent_link_call note =
        AGENT_LINK_CALL(.request.op = NODE_AGENT_NOTE_SKILL, .body = skill,
                        .length = sizeof(*skill));
    AUTO_FREE char *folder = mem_printf(SANDBOX_SKILLS "/%s", skill->name);
    AUTO_JSON json_t *row = NULL, *closed = node_egress_closed();
    int result = find_layer(instance->node, skill->layer, &row, err);
    struct remote_sandbox *source = NULL;

    if (result > 0)
        result = create_from(row, (struct remote_sandbox_params){instance->node, .rules = closed},
                             &source, err);
    if (result <= 0)
        return result;
    result = copy_between_folder(&source->sandbox, &instance->sandbox, folder, err);
    sandbox_discard(&source->sandbox, false);
    return result < 0 || agent_link_ask(instance->link, &note, err) < 0 ? -1 : 1;
}

/* `missing` gets a byte for each of them. */
static int keep_only(struct remote_sandbox *instance, const struct wire_skill *skills, size_t count,
                     struct buf *missing, struct error *err)
{
    AUTO_CALL struct agent_link_call call =
        AGENT_LINK_CALL(.request.op = NODE_AGENT_KEEP_SKILLS, .body = skills,
                        .length = count * sizeof(*skills));

    if (agent_link_ask(instance->link, &call, err) < 0)
        return -1;
    if (call.answer.length != count)
        return error_internal(err, "the sandbox's list of skills is malformed");
    return count ? buf_append(missing, call.answer.data, count) : 0;
}

int remote_layers_show_skills(struct sandbox *sandbox, const json_t *skills, struct error *err)
{
    AUTO_FREE struct wire_skill *list = mem_zero(json_object_size(skills) + 1, sizeof(*list));
    AUTO_BUF struct buf missing = BUF_INIT(SIZE_MAX / 4);
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);
    size_t count = 0, kept = 0;

    DOC_EACH_MEMBER (name, layer, (json_t *)skills) {
        TEXT_COPY(list[count].name, name);
        TEXT_COPY(list[count].layer, json_string_value(layer));
        count++;
    }
    if (keep_only(instance, list, count, &missing, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        int there = buf_text(&missing)[i] ? copy_skill(instance, &list[i], err) : 1;

        if (there < 0)
            return error_wrap(err, "copy the skill \"%s\" in", list[i].name);
        if (there)
            list[kept++] = list[i];
    }
    if (kept < count && keep_only(instance, list, kept, &missing, err) < 0)
        return -1;
    return (int)(count - kept);
}

/* Only for speed: after a failure, the caller's own show_skills() tries again and reports. */
static void make_start(struct remote_sandbox *instance, const json_t *skills, const char *recipe)
{
    struct node_store_entry entry = {.role = NODE_STORE_START, .recipe = recipe};
    char id[ID_SIZE];
    struct error err;
    int lost = remote_layers_show_skills(&instance->sandbox, skills, &err);

    if (lost < 0 || (lost == 0 && remote_sandbox_snapshot(instance, entry, id, &err) < 0))
        log_warn("keep a sandbox with its skills in place: %s", err.detail);
}

static struct remote_sandbox *create_bare(const json_t *packages,
                                          struct remote_sandbox_params *wanted, struct error *err)
{
    struct remote_sandbox *instance = NULL;

    if (packages && create_from(packages, *wanted, &instance, err) != 0)
        return instance;
    wanted->packages = NULL;
    instance = remote_sandbox_create(wanted, err);
    if (!instance && text_equal(err->code, CONTROL_API_NOT_FOUND))
        error_fill(err, ERROR_UNAVAILABLE, "template_missing",
                   "the service has no template \"%s\"; a system administrator can choose another",
                   wanted->template);
    return instance;
}

struct remote_sandbox *remote_layers_create(struct node *node, const struct sandbox_params *params,
                                            json_t *rules, struct error *err)
{
    char image[ID_SIZE];
    struct remote_sandbox_params wanted = {node,  params->config->template, image, NULL,
                                           rules, params->conversation != 0};
    AUTO_JSON json_t *packages = NULL, *start = NULL;
    AUTO_FREE char *recipe = NULL;
    struct remote_sandbox *instance = NULL;

    remote_layers_name_image(node, params->config, image);
    if (remote_layers_find_packages(node, params, &packages, err) < 0)
        return NULL;
    wanted.packages = doc_text(packages, "id");
    if (json_object_size(params->skills) && !doc_bool(params->config->network, "for_build")) {
        AUTO_JSON json_t *parts =
            json_pack("[s, s, s?, O]", node->id, image, wanted.packages, params->skills);

        recipe = json_dumps(parts, JSON_COMPACT | JSON_SORT_KEYS);
    }
    if ((recipe && node_store_find_start(node->remote, recipe, &start, err) < 0) ||
        (start && create_from(start, wanted, &instance, err) != 0))
        return instance;
    instance = create_bare(packages, &wanted, err);
    if (instance && recipe && (wanted.packages || !packages))
        make_start(instance, params->skills, recipe);
    return instance;
}

static int empty_workdir(struct sandbox *sandbox, struct error *err)
{
    AUTO_LISTING struct sandbox_listing left = {0};

    if (remote_files_list(sandbox, "", false, MOST_LEFT_BY_A_BUILD, &left, err) < 0)
        return -1;
    for (size_t i = 0; i < left.count; i++)
        if (remote_files_remove(sandbox, left.entries[i].name, true, err) < 0)
            return -1;
    return 0;
}

int remote_layers_save(struct sandbox *sandbox, const char *skill, struct sandbox_layer *layer,
                       struct error *err)
{
    struct remote_sandbox *instance = remote_sandbox_of(sandbox);

    if (remote_sandbox_ask(instance, NODE_AGENT_KILL_ALL, err) < 0 ||
        (!skill && empty_workdir(sandbox, err) < 0))
        return -1;
    layer->bytes = 0; /* of this host */
    return remote_sandbox_snapshot(instance, (struct node_store_entry){.role = NODE_STORE_LAYER},
                                   layer->id, err);
}
