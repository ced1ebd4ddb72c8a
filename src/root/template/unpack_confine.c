#include "root/template/unpack_confine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "alcove/base/scope.h"
#include "root/privilege/privdrop.h"
#include "root/privilege/syscall_filter.h"

/* To give files their owners and set-id bits, and then still write in and to them. */
#define CAPABILITIES "cap_chown,cap_dac_override,cap_fowner,cap_fsetid=ep"
/* Far above any compressor's presets; an archive's header can ask for 4 GiB. */
#define MAX_MEMORY (2048UL * 1024 * 1024)

static const char *const allowed[] = {
    /* Reading and writing */
    "read write lseek ftruncate open openat close fcntl",
    /* Making and replacing entries. mknod is left out. */
    "mkdir mkdirat link linkat symlink symlinkat unlink unlinkat rmdir chdir fchdir",
    /* Their attributes. Extended ones are left out. */
    "stat lstat fstat newfstatat chmod fchmod fchmodat chown lchown fchown fchownat utimensat "
    "umask",
    /* The C library */
    "brk mmap mremap munmap madvise futex geteuid clock_gettime sigaltstack exit_group",
};

static int enter_directory(struct error *err)
{
    struct mount_attr inert = {.attr_set =
                                   MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_NOSUID};
    AUTO_FD int tree = open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &inert, sizeof(inert)) < 0 ||
        move_mount(tree, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(err, "mount the staging folder");
    if (fchdir(tree) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return error_errno(err, "make the staging folder the root");
    return 0;
}

static int limit_memory(struct error *err)
{
    struct rlimit limit = {MAX_MEMORY, MAX_MEMORY};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    limit.rlim_cur = limit.rlim_max = RLIM_INFINITY; /* their shadow memory counts as data */
#endif
    return setrlimit(RLIMIT_DATA, &limit) < 0 ? error_errno(err, "limit memory") : 0;
}

static int load_filter(struct error *err)
{
    struct syscall_filter filter = syscall_filter_new();

    syscall_filter_add_names(&filter, SCMP_ACT_ALLOW, allowed, COUNT_OF(allowed));
    return syscall_filter_load(&filter, err);
}

int unpack_confine(struct error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "leave the network");
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || close_range(STDOUT_FILENO, STDERR_FILENO, 0) < 0)
        return error_errno(err, "shed core dumps and the terminal");
    /* The bounding set matters only to exec, which the filter refuses. */
    if (enter_directory(err) < 0 || limit_memory(err) < 0 ||
        privdrop_set_capabilities(CAPABILITIES, err) < 0)
        return -1;
    return load_filter(err);
}
