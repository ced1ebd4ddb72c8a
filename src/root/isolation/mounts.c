/*
 * In the worker's own mount namespace, under LAUNCHER_RUN_DIR:
 *
 *   lower/     the image, read-only
 *   packages/  a layer over it, if there is one
 *   storage/   the disk: workspace/, layers/BASE/{upper,work} for the root's overlay,
 *              skills/{upper,work} for that of the skills, and reserve-N/
 *   system/    memory: dev/, sys/ and scripts/
 *   skill-lower/, skill-overlay/, skills/   once it has had a skill
 *
 * Sandboxed code shapes only what is inside workspace/, layers/BASE/upper/ and
 * skills/upper/ID/skill/, where nothing is opened by path.
 * A disk that was damaged and repaired may hold anything anywhere, so no link on it is followed.
 */
#include "root/isolation/mounts.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "alcove/base/clock.h"
#include "alcove/base/fs.h"
#include "alcove/base/language.h"
#include "alcove/base/mem.h"
#include "alcove/base/text.h"
#include "root/isolation/userns.h"

#define CLONE (OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)
#define RESERVE_FOLDERS 6

static const char *const system_folders[] = {
    "system/scripts",
    "system/dev",
    "system/dev/pts",
    "system/dev/shm",
    "system/sys",
    "system/sys/empty",
    "system/sys/devices",
    "system/sys/devices/system",
    "system/sys/devices/system/cpu",
};

static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    {"system/dev/null", 1, 3},   {"system/dev/zero", 1, 5},    {"system/dev/full", 1, 7},
    {"system/dev/random", 1, 8}, {"system/dev/urandom", 1, 9}, {"system/dev/tty", 5, 0},
};

static const struct {
    const char *path, *target;
} links[] = {
    {"system/dev/fd", "/proc/self/fd"},       {"system/dev/stdin", "/proc/self/fd/0"},
    {"system/dev/stdout", "/proc/self/fd/1"}, {"system/dev/stderr", "/proc/self/fd/2"},
    {"system/dev/ptmx", "pts/ptmx"},
};

static int set_option(int context, const char *option)
{
    const char *value = strchr(option, '=');
    AUTO_FREE char *key = mem_strndup(option, value ? (size_t)(value - option) : strlen(option));

    if (value)
        return fsconfig(context, FSCONFIG_SET_STRING, key, value + 1, 0);
    return fsconfig(context, FSCONFIG_SET_FLAG, key, NULL, 0);
}

int mounts_new(const char *type, const char *const *options, unsigned attributes, struct error *err)
{
    AUTO_FD int context = fsopen(type, FSOPEN_CLOEXEC);
    int mounted;

    if (context < 0)
        return error_errno(err, "use the file system %s", type);
    for (; *options; options++)
        if (set_option(context, *options + (**options == '?')) < 0 && **options != '?')
            return error_errno(err, "mount %s with %s", type, *options);
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (mounted = fsmount(context, FSMOUNT_CLOEXEC, attributes)) < 0)
        return error_errno(err, "mount %s", type);
    return mounted;
}

static int set_attributes(int mounted, uint64_t attributes, int user_namespace)
{
    struct mount_attr change = {.attr_set = attributes, .userns_fd = (uint64_t)user_namespace};

    return mount_setattr(mounted, "", AT_EMPTY_PATH, &change, sizeof(change));
}

int mounts_map_ids(int mounted, int user_namespace, struct error *err)
{
    if (set_attributes(mounted, MOUNT_ATTR_IDMAP, user_namespace) < 0)
        return error_errno(err, "make an id-mapped mount");
    return 0;
}

int mounts_image(const struct launcher_job *job, int user_namespace, int *lock, struct error *err)
{
    AUTO_FREE char *listed = mem_printf("images/%s", job->request.image);
    AUTO_FD int private = fs_open_dir(job->image, "private", err);
    AUTO_FD int lower = -1;

    if (private < 0)
        return -1;
    /* An image is moved away before it is removed, perhaps between the opening and the lock. */
    if (flock(private, LOCK_SH | LOCK_NB) < 0 ||
        faccessat(job->shared->templates, listed, F_OK, 0) < 0)
        return error_errno(err, "the template is being removed");
    lower = open_tree(private, "rootfs", CLONE | AT_SYMLINK_NOFOLLOW);
    if (lower < 0 || set_attributes(lower, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV, 0) < 0)
        return error_errno(err, "mount the template");
    if (mounts_map_ids(lower, user_namespace, err) < 0)
        return error_wrap(err, "the template cache must be on ext4, XFS or Btrfs");
    *lock = TAKE_FD(private);
    return TAKE_FD(lower);
}

int mounts_attach(int mounted, const char *path, struct error *err)
{
    if (move_mount(mounted, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "attach %s", path);
    return 0;
}

static int make_folder(const char *path, struct error *err)
{
    return mkdir(path, 0755) < 0 && errno != EEXIST ? error_errno(err, "make %s", path) : 0;
}

static int fill_system(unsigned cpus, struct error *err)
{
    AUTO_FREE char *online = mem_printf("0-%u\n", cpus - 1);

    for (size_t i = 0; i < COUNT_OF(system_folders); i++)
        if (make_folder(system_folders[i], err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (mknod(devices[i].path, S_IFCHR, makedev(devices[i].major, devices[i].minor)) < 0 ||
            chmod(devices[i].path, 0666) < 0)
            return error_errno(err, "make %s", devices[i].path);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlink(links[i].target, links[i].path) < 0)
            return error_errno(err, "make %s", links[i].path);
    /* The C library counts CPUs here, and through it os.cpu_count() and multiprocessing. */
    if (fs_create(AT_FDCWD, "system/sys/devices/system/cpu/online", 0444, online, strlen(online),
                  err) < 0)
        return -1;

    AUTO_FD int scripts = fs_open_dir(AT_FDCWD, "system/scripts", err);

    return scripts < 0 ? -1 : language_place_starters(scripts, err);
}

/* An overlay's upper folder makes sense only over the layers that it was written on. */
static int drop_other_layers(const char *base_id, bool *dropped, struct error *err)
{
    AUTO(closedir) DIR *layers = fs_list(AT_FDCWD, "storage/layers", err);

    if (!layers)
        return -1;
    for (struct dirent *entry; (entry = fs_next(layers));) {
        if (text_equal(entry->d_name, base_id))
            continue;
        *dropped = true;
        if (fs_remove_tree(dirfd(layers), entry->d_name, err) < 0)
            return -1;
    }
    return 0;
}

/*
 * Mounting an overlay takes a few inodes and blocks, even on a disk that code has filled. Empty
 * folders hold them at all other times. One that finds no room now is made at a later start.
 */
static void set_reserved(bool reserved)
{
    for (int i = 0; i < RESERVE_FOLDERS; i++) {
        AUTO_FREE char *path = mem_printf("storage/reserve-%d", i);

        if (reserved)
            mkdir(path, 0700);
        else
            rmdir(path);
    }
}

static int make_overlay(const struct mounts_plan *plan, bool *dropped, struct error *err)
{
    AUTO_FREE char *layer = mem_printf("storage/layers/%s", plan->base_id);
    AUTO_FREE char *upper = mem_printf("upperdir=%s/upper", layer);
    AUTO_FREE char *work = mem_printf("workdir=%s/work", layer);
    const char *lower = plan->packages < 0 ? "lowerdir=lower" : "lowerdir=packages:lower";
    /* redirect_dir lets code rename the image's folders, as pip and dpkg do. */
    const char *const options[] = {lower,       upper,          work, "redirect_dir=on",
                                   "index=off", "metacopy=off", NULL};
    int overlay;

    set_reserved(false);
    if (make_folder("storage/workspace", err) < 0 || make_folder("storage/layers", err) < 0 ||
        drop_other_layers(plan->base_id, dropped, err) < 0 || make_folder(layer, err) < 0 ||
        make_folder(strchr(upper, '=') + 1, err) < 0 || make_folder(strchr(work, '=') + 1, err) < 0)
        return -1;
    overlay = mounts_new("overlay", options, MOUNTS_DISK_ATTRIBUTES, err);
    set_reserved(true);
    return overlay;
}

int mounts_clone(const char *path, unsigned flags, uint64_t attributes, struct error *err)
{
    AUTO_FD int part = open_tree(AT_FDCWD, path, CLONE | AT_SYMLINK_NOFOLLOW | flags);

    if (part < 0 || set_attributes(part, attributes, 0) < 0)
        return error_errno(err, "mount %s", path);
    return TAKE_FD(part);
}

static _Noreturn void send_locked(int socket, const char *path, int user_namespace)
{
    struct error err = {0};
    int part = setns(user_namespace, CLONE_NEWUSER) < 0 || unshare(CLONE_NEWNS) < 0
                   ? error_errno(&err, "lock the mounts of %s", path)
                   : mounts_clone(path, AT_RECURSIVE, 0, &err);

    msg_send(socket, &err, sizeof(err), part < 0 ? NULL : MSG_FDS(part), CLOCK_NEVER, &err);
    _exit(0);
}

/* The kernel locks a mount's attributes only as it copies a namespace for a lesser owner. */
int mounts_clone_locked(const char *path, int user_namespace, struct error *err)
{
    AUTO_FD int ours = -1, theirs = -1;
    AUTO_FDS struct msg_fds fds = {0};
    pid_t pid;

    if (msg_pair(&ours, &theirs, err) < 0)
        return -1;
    /* The launcher reaps it, so that nobody waits while its namespace is taken down. */
    pid = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return error_errno(err, "fork");
    if (pid == 0)
        send_locked(theirs, path, user_namespace);
    scope_close(&theirs);
    msg_receive(ours, err, sizeof(*err), &fds, CLOCK_NEVER, err);
    return fds.count == 1 ? TAKE_FD(fds.fd[0]) : -1;
}

int mounts_clone_with_links(const char *path, uint64_t attributes, struct error *err)
{
    struct mount_attr links_followed = {.attr_clr = MOUNT_ATTR_NOSYMFOLLOW};
    AUTO_FD int part = mounts_clone(path, 0, attributes, err);

    if (part >= 0 &&
        mount_setattr(part, "", AT_EMPTY_PATH, &links_followed, sizeof(links_followed)) < 0)
        return error_errno(err, "mount %s", path);
    return TAKE_FD(part);
}

static int add_part(struct mounts *mounts, int part)
{
    if (part >= 0)
        mounts->parts.fd[mounts->parts.count++] = part;
    return part;
}

static int build(const struct mounts_plan *plan, struct mounts *mounts, struct error *err)
{
    static const char *const memory[] = {"size=160m", "nr_inodes=1024", "mode=755", NULL};
    const uint64_t inert = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV;
    AUTO_FD int system = mounts_new("tmpfs", memory, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC, err);

    if (system < 0 || mounts_attach(system, "system", err) < 0 ||
        mounts_attach(plan->lower, "lower", err) < 0 ||
        (plan->packages >= 0 && mounts_attach(plan->packages, "packages", err) < 0) ||
        mounts_attach(plan->storage, "storage", err) < 0 || fill_system(plan->cpus, err) < 0)
        return -1;
    if (add_part(mounts, make_overlay(plan, &mounts->layers_dropped, err)) < 0 ||
        add_part(mounts, mounts_clone_with_links("storage/workspace", MOUNT_ATTR_NODEV, err)) < 0 ||
        add_part(mounts, mounts_clone("system/dev", 0, MOUNT_ATTR_RDONLY, err)) < 0 ||
        add_part(mounts, mounts_clone("system/sys", 0, inert, err)) < 0 ||
        add_part(mounts, mounts_clone("system/scripts", 0, inert, err)) < 0)
        return -1;
    mounts->scripts_writable = mounts_clone("system/scripts", 0, MOUNT_ATTR_NODEV, err);
    return mounts->scripts_writable < 0 ? -1 : 0;
}

int mounts_build(const struct mounts_plan *plan, struct mounts *mounts, struct error *err)
{
    struct error restoring;
    int result;

    if (unshare(CLONE_NEWNS) < 0 || chdir(LAUNCHER_RUN_DIR) < 0)
        return error_errno(err, "make a mount namespace");
    /* An overlay writes as whoever mounted it, and that id must exist on an id-mapped disk. */
    if (userns_set_fs_id(plan->root_id, err) < 0)
        return -1;
    result = build(plan, mounts, err);
    return userns_set_fs_id(0, result < 0 ? &restoring : err) < 0 ? -1 : result;
}

/* With no redirects, nothing on the disk can make one layer's folder show another's. */
static int attach_skill_overlay(int lower, struct error *err)
{
    static const char *const options[] = {"lowerdir=skill-lower",
                                          ("upperdir=storage/" MOUNTS_SKILL_CHANGES),
                                          "workdir=storage/skills/work",
                                          "redirect_dir=nofollow",
                                          "index=off",
                                          "metacopy=off",
                                          NULL};
    AUTO_FD int overlay = -1;

    if (make_folder("storage/skills", err) < 0 ||
        make_folder("storage/" MOUNTS_SKILL_CHANGES, err) < 0 ||
        make_folder("storage/skills/work", err) < 0 || mounts_attach(lower, "skill-lower", err) < 0)
        return -1;
    set_reserved(false);
    overlay = mounts_new("overlay", options, MOUNTS_DISK_ATTRIBUTES | MOUNT_ATTR_NOSYMFOLLOW, err);
    set_reserved(true);
    return overlay < 0 ? -1 : mounts_attach(overlay, MOUNTS_SKILL_OVERLAY, err);
}

int mounts_overlay_skills(int lower, uid_t root_id, struct error *err)
{
    struct error restoring;
    int result;

    if (userns_set_fs_id(root_id, err) < 0)
        return -1;
    result = attach_skill_overlay(lower, err);
    return userns_set_fs_id(0, result < 0 ? &restoring : err) < 0 ? -1 : result;
}

void mounts_release(void)
{
    umount2(MOUNTS_SKILLS, MNT_DETACH);
    umount2(MOUNTS_SKILL_OVERLAY, MNT_DETACH);
    umount2(LAUNCHER_RUN_DIR "/storage", MNT_DETACH);
}
