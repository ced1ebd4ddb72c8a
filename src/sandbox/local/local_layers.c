#include "sandbox/local/local_layers.h"

#include <fcntl.h>

#include "alcove/base/fs.h"
#include "alcove/base/text.h"
#include "sandbox/local/pool.h"

_Static_assert(SANDBOX_MAX_SKILLS <= WIRE_MAX_SKILLS, "a keeper must take them all");

int local_layers_save(struct sandbox *sandbox, const char *skill, struct sandbox_layer *layer,
                      struct error *err)
{
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    struct wire_keeper_request request = {.op = WIRE_SAVE_LAYER};
    struct wire_reply reply;

    id_new_in(instance->local->id_prefix, request.target);
    TEXT_COPY(request.skill, skill ? skill : "");
    instance->dead = true;
    if (local_sandbox_call_keeper(instance, &request, NULL, &reply, NULL, err) < 0)
        return -1;
    TEXT_COPY(layer->id, request.target);
    layer->bytes = reply.layer_bytes;
    return 0;
}

static int encode(const json_t *skills, struct error *err)
{
    AUTO_BUF struct buf bytes = BUF_INIT(WIRE_MAX_SKILLS * sizeof(struct wire_skill));

    DOC_EACH_MEMBER (name, layer, (json_t *)skills) {
        struct wire_skill skill = {0};

        TEXT_COPY(skill.name, name);
        TEXT_COPY(skill.layer, json_string_value(layer));
        if (buf_append(&bytes, &skill, sizeof(skill)) < 0)
            return error_internal(err, "a sandbox takes at most %d skills", WIRE_MAX_SKILLS);
    }
    return fs_sealed("skills", buf_text(&bytes), bytes.length, err);
}

/* The keeper makes the mount and init attaches it, so that the pool need know nothing of skills. */
int local_layers_show_skills(struct sandbox *sandbox, const json_t *skills, struct error *err)
{
    static const struct wire_keeper_request make = {.op = WIRE_MOUNT_SKILLS};
    static const struct wire_guest_request attach = {.op = WIRE_ATTACH_SKILLS};
    struct local_sandbox *instance = local_sandbox_of(sandbox);
    AUTO_FD int list = encode(skills, err);
    AUTO_FDS struct msg_fds mount = {0};
    struct wire_reply made, attached;

    if (list < 0 ||
        local_sandbox_call_keeper(instance, &make, MSG_FDS(list), &made, &mount, err) < 0)
        return -1;
    if (mount.count != 1)
        return error_internal(err, "the keeper gave no mount");
    if (local_sandbox_call_init(instance, &attach, mount.fd[0], &attached, NULL, err) < 0)
        return -1;
    return (int)made.lost_skills;
}

bool local_layers_has(struct driver *driver, const char *layer)
{
    return id_valid(layer) && faccessat(local_of(driver)->launcher->layers, layer, F_OK, 0) == 0;
}

int local_layers_delete(struct driver *driver, const char *layer, struct error *err)
{
    struct wire_launcher_request request = {.op = WIRE_DELETE_LAYER};

    TEXT_COPY(request.target, layer);
    pool_forget(local_of(driver)->pool, layer);
    return local_sandbox_call_launcher(local_of(driver), &request, &(struct wire_reply){0}, err);
}

json_t *local_layers_list_old(struct driver *driver, struct error *err)
{
    const struct local *local = local_of(driver);
    AUTO(closedir) DIR *folder = fs_list(local->launcher->layers, ".", err);
    json_t *ids = folder ? json_array() : NULL;

    for (struct dirent *entry; folder && (entry = fs_next(folder));)
        if (id_valid(entry->d_name) && !id_is_in(local->id_prefix, entry->d_name))
            json_array_append_new(ids, json_string(entry->d_name));
    return ids;
}
