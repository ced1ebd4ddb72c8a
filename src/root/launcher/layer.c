#include "root/launcher/layer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/disk/tree_copy.h"
#include "root/isolation/mounts.h"
#include "root/launcher/template_ref.h"

int layer_open_store(struct launcher_shared *shared, struct error *err)
{
    AUTO_FREE char *by_descriptor = mem_printf("/proc/self/fd/%d/../layers", shared->disks);
    AUTO_FREE char *path = realpath(by_descriptor, NULL);

    if (!path || mount(path, LAYER_STORE, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, LAYER_STORE, NULL, MS_PRIVATE, NULL) < 0)
        return error_errno(err, "mount the folder of layers");
    shared->layers = fs_open_dir(AT_FDCWD, path, err);
    return shared->layers < 0 ? -1 : 0;
}

bool layer_is_skill_name(const char name[WIRE_NAME_SIZE])
{
    return strnlen(name, WIRE_NAME_SIZE) < WIRE_NAME_SIZE && *name && *name != '.' &&
           !strchr(name, '/');
}

static int save_skill(int storage, const char *name, int layer, const struct tree_copy_rules *rules,
                      uint64_t *bytes, struct error *err)
{
    AUTO_FD int workspace = fs_open_dir(storage, "workspace", err);
    AUTO_FD int skills = workspace < 0 ? -1 : fs_open_dir(workspace, WIRE_SKILLS, err);

    return skills < 0 ? -1 : tree_copy(skills, name, layer, "skill", rules, bytes, err);
}

/* The path to the upper folder is the launcher's own, and missing if the sandbox had packages. */
static int save_packages(const struct launcher_job *job, int storage, int layer,
                         const struct tree_copy_rules *rules, uint64_t *bytes, struct error *err)
{
    AUTO_FREE char *path = mem_printf("layers/%s", job->request.image);
    AUTO_FD int overlay = fs_open_dir(storage, path, err);

    return overlay < 0 ? -1 : tree_copy(overlay, "upper", layer, "packages", rules, bytes, err);
}

static int fill(const struct launcher_job *job, const struct wire_keeper_request *request,
                int storage, uid_t root_id, uint64_t *bytes, struct error *err)
{
    const struct launcher_shared *shared = job->shared;
    struct tree_copy_rules rules = {!*request->skill, root_id,
                                    (uint64_t)job->request.limits.disk_mb << 20};
    AUTO_FD int layer = fs_open_dir(shared->layers, request->target, err);

    if (layer < 0 ||
        (rules.overlay ? save_packages(job, storage, layer, &rules, bytes, err)
                       : save_skill(storage, request->skill, layer, &rules, bytes, err)) < 0)
        return -1;
    if (fsync(shared->layers) < 0)
        return error_errno(err, "save a layer");
    return rules.overlay
               ? template_ref_add(shared, job->request.image, shared->layers, request->target, err)
               : 0;
}

int layer_save(const struct launcher_job *job, const struct wire_keeper_request *request,
               int storage, uid_t root_id, uint64_t *bytes, struct error *err)
{
    if (!id_valid(request->target) || (*request->skill && !layer_is_skill_name(request->skill)))
        return error_internal(err, "the keeper was given a malformed name");
    if (mkdirat(job->shared->layers, request->target, 0700) < 0)
        return error_errno(err, "make a layer");
    if (fill(job, request, storage, root_id, bytes, err) == 0)
        return 0;
    layer_delete(job->shared, request->target, &(struct error){0}); /* or else a later sweep does */
    return -1;
}

int layer_delete(const struct launcher_shared *shared, const char *id, struct error *err)
{
    template_ref_remove(shared, id);
    return fs_remove_tree(shared->layers, id, err);
}

int layer_mount_packages(const char *id, int user_namespace, struct error *err)
{
    AUTO_FREE char *path = mem_printf(LAYER_STORE "/%s/packages", id);
    AUTO_FD int mounted = mounts_clone(path, 0, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV, err);

    if (mounted < 0)
        return -1;
    if (mounts_map_ids(mounted, user_namespace, err) < 0)
        return error_wrap(err, "for skills, the state directory must be on ext4, XFS or Btrfs");
    return TAKE_FD(mounted);
}
