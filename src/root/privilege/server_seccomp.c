/*
 * What the server and its libraries call, and nothing else: above all it runs no program, starts no
 * process, and makes no namespace. The refusal is ENOSYS, on which libraries fall back from calls
 * newer than this list, and glibc from clone3, whose flags a filter can't see.
 */
#include "root/privilege/server_seccomp.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "alcove/base/scope.h"
#include "root/privilege/syscall_filter.h"

/* Each has the spellings of both x86-64 and arm64; those of the other are passed over. */
static const char *const allowed[] = {
    /* Moving bytes */
    "read readv pread64 preadv write writev pwrite64 pwritev lseek sendfile splice copy_file_range",
    /* Descriptors, and those that threads, runs and libcurl talk through */
    "close close_range dup dup2 dup3 pipe pipe2 eventfd2 memfd_create",
    /* Reading folders and files: the state, templates, certificates, and NSS's and iconv's modules
     */
    "open openat openat2 access faccessat faccessat2 stat lstat fstat newfstatat statx statfs "
    "fstatfs getdents64 getcwd readlink readlinkat",
    /* Changing them. SQLite gives its journal the database's mode. */
    "mkdir mkdirat rmdir rename renameat renameat2 link linkat unlink unlinkat fchmod utimensat "
    "ftruncate fallocate flock",
    /* Making them durable */
    "fsync fdatasync sync_file_range syncfs fadvise64",
    /* Waiting */
    "poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait futex nanosleep "
    "clock_nanosleep sched_yield restart_syscall",
    /* malloc, threads' stacks, SQLite's shared index, and loading those modules */
    "brk mmap munmap mremap mprotect madvise",
    /* A thread's beginning and end */
    "set_robust_list rseq exit exit_group",
    /* libcurl sets SIGPIPE aside, and new threads block signals. */
    "rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack",
    /* Waiting for the launcher to end */
    "pidfd_open wait4 waitid",
    /* The time, where the vDSO can't give it */
    "clock_gettime clock_getres gettimeofday time",
    /* Facts about itself and the host. OpenSSL seeds itself with getrandom. */
    "getpid gettid getuid geteuid getgid getegid getrusage sched_getaffinity getcpu sysinfo uname "
    "getrandom",
#ifdef __SANITIZE_ADDRESS__
    /* LeakSanitizer stops the threads from a process of its own. */
    "clone ptrace prctl getppid getdents",
#endif
};

/* The resolver asks for both kinds of address with one sendmmsg. */
static const char *const on_sockets[] = {
    "accept accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt sendto "
    "sendmsg sendmmsg recvfrom recvmsg recvmmsg"};

/* The kernel reads only the low half of these arguments. */
#define IS(argument, value)                             \
    {                                                   \
        argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value \
    }
#define TYPE_IS(value)                    \
    {                                     \
        1, SCMP_CMP_MASKED_EQ, 0xf, value \
    }

static const struct syscall_filter_rule narrowed[] = {
    /* Threads */
    {"clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD | SYSCALL_FILTER_NAMESPACES, CLONE_THREAD}}},
    {"prctl", {IS(0, PR_SET_NAME)}},
    {"prctl", {IS(0, PR_GET_NAME)}},
    /* Reading a limit */
    {"prlimit64", {{2, SCMP_CMP_EQ, 0, 0}}},
    /* Not a descriptor's owner, through which any signal could be sent to another process */
    {"fcntl", {IS(1, F_DUPFD)}},
    {"fcntl", {IS(1, F_DUPFD_CLOEXEC)}},
    {"fcntl", {IS(1, F_GETFD)}},
    {"fcntl", {IS(1, F_SETFD)}},
    {"fcntl", {IS(1, F_GETFL)}},
    {"fcntl", {IS(1, F_SETFL)}},
    {"fcntl", {IS(1, F_GETLK)}},
    {"fcntl", {IS(1, F_SETLK)}},
    {"fcntl", {IS(1, F_SETLKW)}},
    {"fcntl", {IS(1, F_ADD_SEALS)}},
    {"fcntl", {IS(1, F_SETPIPE_SZ)}},
    /* Pipes and sockets, terminals, stdio's look at its stream, reflinks, and fe80::1%eth0 */
    {"ioctl", {IS(1, FIONREAD)}},
    {"ioctl", {IS(1, FIONBIO)}},
    {"ioctl", {IS(1, TIOCSWINSZ)}},
    {"ioctl", {IS(1, TCGETS)}},
    {"ioctl", {IS(1, FICLONE)}},
    {"ioctl", {IS(1, SIOCGIFINDEX)}},
};

static const struct syscall_filter_rule new_sockets[] = {
    /* Between threads, and to the daemons behind NSS: nscd, sssd and systemd-resolved */
    {"socketpair", {IS(0, AF_UNIX)}},
    {"socket", {IS(0, AF_UNIX)}},
    /* The host's own addresses, for the gateway and for getaddrinfo() */
    {"socket", {IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)}},
    /* TCP and UDP. Naming any other protocol would make the kernel load its module. */
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_STREAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_DGRAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_STREAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_DGRAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
};

static struct syscall_filter allow_files_and_threads(void)
{
    /* For abort(). Every daemon on the host has the same user id. */
    const struct syscall_filter_rule own_signals = {"tgkill", {IS(0, (scmp_datum_t)getpid())}};
    struct syscall_filter filter = syscall_filter_new();

    syscall_filter_add_names(&filter, SCMP_ACT_ALLOW, allowed, COUNT_OF(allowed));
    syscall_filter_add(&filter, SCMP_ACT_ALLOW, narrowed, COUNT_OF(narrowed));
    syscall_filter_add(&filter, SCMP_ACT_ALLOW, &own_signals, 1);
    return filter;
}

int server_seccomp_load(struct error *err)
{
    struct syscall_filter filter = allow_files_and_threads();

    syscall_filter_add_names(&filter, SCMP_ACT_ALLOW, on_sockets, COUNT_OF(on_sockets));
    syscall_filter_add(&filter, SCMP_ACT_ALLOW, new_sockets, COUNT_OF(new_sockets));
    return syscall_filter_load(&filter, err);
}

int server_seccomp_load_offline(struct error *err)
{
    struct syscall_filter filter = allow_files_and_threads();

    syscall_filter_add(&filter, SCMP_ACT_ALLOW, &(struct syscall_filter_rule){.name = "fchdir"}, 1);
    return syscall_filter_load(&filter, err);
}
