#include "root/launcher/skill_mounts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"
#include "root/isolation/mounts.h"
#include "root/launcher/layer.h"

#define INERT (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID)

/* An overlay marks a deleted file with a device. `rm -rf *` must not take a skill away for good. */
static bool is_stale(const struct launcher_shared *shared, int changed, const char *layer)
{
    AUTO_FREE char *instructions = mem_printf("%s/skill/SKILL.md", layer);
    struct stat found;

    if (faccessat(shared->layers, layer, F_OK, 0) < 0 && errno == ENOENT)
        return true;
    return fstatat(changed, instructions, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISCHR(found.st_mode);
}

int skill_mounts_drop_stale(const struct launcher_shared *shared, int storage, struct error *err)
{
    AUTO(closedir) DIR *changed = fs_list(storage, MOUNTS_SKILL_CHANGES, &(struct error){0});

    for (struct dirent *entry; changed && (entry = fs_next(changed));)
        if (is_stale(shared, dirfd(changed), entry->d_name) &&
            fs_remove_tree(dirfd(changed), entry->d_name, err) < 0)
            return -1;
    return 0;
}

/* Makes none where the state directory's file system can't map ids. */
static int make_overlay(struct skill_mounts *mounts, struct error *err)
{
    AUTO_FD int store = mounts_clone(LAYER_STORE, 0, MOUNT_ATTR_RDONLY | INERT, err);

    if (store < 0)
        return -1;
    if (mounts_map_ids(store, mounts->user_namespace, err) < 0)
        return err->errnum == EINVAL ? 0 : -1;
    if (mounts_overlay_skills(store, mounts->root_id, err) < 0)
        return -1;
    mounts->has_overlay = true;
    return 0;
}

/*
 * Without the overlay, all sandboxes see the same inodes. Their ids are then not mapped, since an
 * owner could take a lease that holds up every other's open().
 */
static int mount_skill(const struct skill_mounts *mounts, const char *layer, struct error *err)
{
    AUTO_FREE char *path =
        mem_printf("%s/%s/skill", mounts->has_overlay ? MOUNTS_SKILL_OVERLAY : LAYER_STORE, layer);

    return mounts_clone_with_links(path, INERT | (mounts->has_overlay ? 0 : MOUNT_ATTR_RDONLY),
                                   err);
}

static int add_skill(const struct skill_mounts *mounts, const struct wire_skill *skill,
                     uint32_t *lost, struct error *err)
{
    AUTO_FREE char *place = NULL;
    AUTO_FD int mounted = -1;

    if (!id_valid(skill->layer) || !layer_is_skill_name(skill->name))
        return error_internal(err, "the keeper was given a malformed name");
    mounted = mount_skill(mounts, skill->layer, err);
    if (mounted < 0 && err->errnum == ENOENT) {
        ++*lost;
        return 0;
    }
    place = mem_printf(MOUNTS_SKILLS "/%s", skill->name);
    if (mounted >= 0 && mkdir(place, 0755) < 0)
        return error_errno(err, "make %s", place);
    return mounted < 0 ? -1 : mounts_attach(mounted, place, err);
}

/* The folder is put together in the keeper's namespace, where it stays until the next one is. */
int skill_mounts_make(struct skill_mounts *mounts, int list, uint32_t *lost, struct error *err)
{
    static const char *const memory[] = {"size=4k", "mode=755", NULL};
    AUTO_FD int folder = mounts_new("tmpfs", memory, MOUNT_ATTR_NOEXEC, err);
    struct wire_skill skill;

    umount2(MOUNTS_SKILLS, MNT_DETACH);
    if (folder < 0 || mounts_attach(folder, MOUNTS_SKILLS, err) < 0)
        return -1;
    if (chown(MOUNTS_SKILLS, mounts->root_id, mounts->root_id) < 0)
        return error_errno(err, "give the folder of skills to the sandbox");
    for (off_t i = 0; i < WIRE_MAX_SKILLS &&
                      pread(list, &skill, sizeof(skill), i * (off_t)sizeof(skill)) == sizeof(skill);
         i++)
        if ((i == 0 && !mounts->has_overlay && make_overlay(mounts, err) < 0) ||
            add_skill(mounts, &skill, lost, err) < 0)
            return -1;
    if (mount(NULL, MOUNTS_SKILLS, NULL,
              MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV | MS_NOSUID | MS_NOEXEC, NULL) < 0)
        return error_errno(err, "protect the folder of skills");
    return mounts_clone_locked(MOUNTS_SKILLS, mounts->user_namespace, err);
}
