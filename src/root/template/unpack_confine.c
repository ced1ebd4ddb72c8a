#include "root/template/unpack_confine.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "alcove/base/scope.h"

/* To give files their owners and set-id bits, and then still write in and to them. */
#define CAPABILITIES "cap_chown,cap_dac_override,cap_fowner,cap_fsetid=ep"
/* Far above any compressor's presets; an archive's header can ask for 4 GiB. */
#define MAX_MEMORY (2048UL * 1024 * 1024)

/* clang-format off */
static const int allowed_calls[] = {
    /* Reading and writing */
    SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(lseek), SCMP_SYS(ftruncate), SCMP_SYS(open),
    SCMP_SYS(openat), SCMP_SYS(close), SCMP_SYS(fcntl),
    /* Making and replacing entries. mknod is left out. */
    SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(link), SCMP_SYS(linkat), SCMP_SYS(symlink),
    SCMP_SYS(symlinkat), SCMP_SYS(unlink), SCMP_SYS(unlinkat), SCMP_SYS(rmdir), SCMP_SYS(chdir),
    SCMP_SYS(fchdir),
    /* Their attributes. Extended ones are left out. */
    SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(chmod),
    SCMP_SYS(fchmod), SCMP_SYS(fchmodat), SCMP_SYS(chown), SCMP_SYS(lchown), SCMP_SYS(fchown),
    SCMP_SYS(fchownat), SCMP_SYS(utimensat), SCMP_SYS(umask),
    /* The C library */
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(madvise),
    SCMP_SYS(futex), SCMP_SYS(geteuid), SCMP_SYS(clock_gettime), SCMP_SYS(sigaltstack),
    SCMP_SYS(exit_group),
};
/* clang-format on */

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

/* The bounding set matters only to exec, which the filter refuses. */
static int drop_capabilities(struct error *err)
{
    cap_t kept = cap_from_text(CAPABILITIES);
    int result = !kept || cap_set_proc(kept) < 0 ? error_errno(err, "drop capabilities") : 0;

    cap_free(kept);
    return result;
}

static int load_filter(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result = filter ? 0 : -ENOMEM;

    for (size_t i = 0; result == 0 && i < COUNT_OF(allowed_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result < 0 ? error_errno(err, "load the system call filter") : 0;
}

int unpack_confine(struct error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return error_errno(err, "leave the network");
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || close_range(STDOUT_FILENO, STDERR_FILENO, 0) < 0)
        return error_errno(err, "shed core dumps and the terminal");
    if (enter_directory(err) < 0 || limit_memory(err) < 0 || drop_capabilities(err) < 0)
        return -1;
    return load_filter(err);
}
