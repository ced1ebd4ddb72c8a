/*
 * What the server and its libraries call, and nothing else: above all it runs no program, starts no
 * process, and makes no namespace. The refusal is ENOSYS, on which libraries fall back from calls
 * newer than this list, and glibc from clone3, whose flags a filter can't see.
 */
#include "alcove/root/privilege/server_seccomp.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "alcove/base/mem.h"
#include "alcove/base/scope.h"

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
    /* Sockets that exist. The resolver asks for both kinds of address with one sendmmsg. */
    "accept accept4 bind connect shutdown getsockname getpeername getsockopt setsockopt sendto "
    "sendmsg sendmmsg recvfrom recvmsg recvmmsg",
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

/* The kernel reads only the low half of these arguments. */
#define IS(argument, value)                             \
    {                                                   \
        argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value \
    }
#define TYPE_IS(value)                    \
    {                                     \
        1, SCMP_CMP_MASKED_EQ, 0xf, value \
    }
#define NEW_NAMESPACES                                                                         \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)

static const struct rule {
    const char *name;
    struct scmp_arg_cmp only_if[3];
} narrowed[] = {
    /* Threads */
    {"clone", {{0, SCMP_CMP_MASKED_EQ, CLONE_THREAD | NEW_NAMESPACES, CLONE_THREAD}}},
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

DEFINE_AUTO(scmp_filter_ctx, seccomp_release);

static int allow(scmp_filter_ctx filter, const struct rule *rule, struct error *err)
{
    int number = seccomp_syscall_resolve_name(rule->name);
    unsigned count = 0;

    while (count < COUNT_OF(rule->only_if) && rule->only_if[count].op)
        count++;
    if (number == __NR_SCMP_ERROR ||
        (number >= 0 &&
         seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, number, count, rule->only_if) < 0))
        return error_internal(err, "libseccomp has no rule for the call %s", rule->name);
    return 0;
}

static int allow_all(scmp_filter_ctx filter, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(narrowed); i++)
        if (allow(filter, &narrowed[i], err) < 0)
            return -1;
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        AUTO_FREE char *names = mem_strdup(allowed[i]);

        for (char *rest = names, *name; (name = strsep(&rest, " "));)
            if (allow(filter, &(struct rule){.name = name}, err) < 0)
                return -1;
    }
    /* For abort(). Every daemon on the host has the same user id. */
    return allow(filter, &(struct rule){"tgkill", {IS(0, (scmp_datum_t)getpid())}}, err);
}

int server_seccomp_load(struct error *err)
{
    const uint32_t refusal = SCMP_ACT_ERRNO(ENOSYS), binary_tree = 2;
    AUTO(seccomp_release) scmp_filter_ctx filter = seccomp_init(refusal);

    if (!filter || seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, refusal) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 1) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1) < 0 ||
        seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, binary_tree) < 0)
        return error_internal(err, "libseccomp could not begin the server's filter");
    if (allow_all(filter, err) < 0)
        return -1;
    errno = -seccomp_load(filter);
    return errno ? error_errno(err, "load the server's seccomp filter") : 0;
}
