/*
 * An allow-list as wide as a container's default. A refusal is an errno, never a kill: EPERM for
 * what is listed as refused, and ENOSYS for the rest, so that programs fall back from calls newer
 * than this list. Only the native ABI is allowed.
 */
#include "root/isolation/sandbox_seccomp.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/syscall.h>

#include "alcove/base/fs.h"
#include "root/privilege/syscall_filter.h"

static const char *const allowed[] = {
    /* Descriptors; splice and sendfile have rules below */
    "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close "
    "close_range dup dup2 dup3 fcntl ioctl flock pipe pipe2 tee vmsplice copy_file_range "
    "readahead fadvise64 fallocate ftruncate fsync fdatasync sync_file_range syncfs",
    /* Files by name */
    "open openat openat2 creat truncate access faccessat faccessat2 stat lstat fstat newfstatat "
    "statx statfs fstatfs getdents getdents64 getcwd chdir fchdir chroot mkdir mkdirat rmdir "
    "rename renameat renameat2 link linkat symlink symlinkat readlink readlinkat unlink unlinkat "
    "mknod mknodat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat umask utime utimes "
    "futimesat utimensat getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr "
    "llistxattr flistxattr removexattr lremovexattr fremovexattr",
    /* Waiting for events */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_gettime "
    "timerfd_settime inotify_init inotify_init1 inotify_add_watch inotify_rm_watch futex "
    "futex_waitv",
    /* Memory */
    "brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 mlockall munlock "
    "munlockall memfd_create membarrier pkey_alloc pkey_free pkey_mprotect get_mempolicy "
    "map_shadow_stack",
    /* Processes; clone and personality have rules below */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp "
    "setpgid getsid setsid prctl arch_prctl set_tid_address set_robust_list get_robust_list rseq "
    "getrlimit setrlimit prlimit64 getrusage times pidfd_open pidfd_send_signal ptrace "
    "process_vm_readv process_vm_writev restart_syscall",
    /* Scheduling */
    "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam "
    "sched_setparam sched_getscheduler sched_setscheduler sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set "
    "getcpu",
    /* Ids, and confining itself further */
    "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
    "setfsuid setgid setregid setresgid setfsgid setgroups capget capset seccomp "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    /* Signals and time */
    "kill tkill tgkill rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn "
    "rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack pause alarm getitimer setitimer "
    "nanosleep clock_nanosleep clock_getres clock_gettime gettimeofday time timer_create "
    "timer_delete timer_getoverrun timer_gettime timer_settime",
    /* Sockets; making one has rules below */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg",
    /* The sandbox's own IPC namespace */
    "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open "
    "mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
    /* Facts about the system */
    "uname sysinfo getrandom",
};

static const char *const refused[] = {
    /* New namespaces would give back every capability. clone3 hides its flags: it gets ENOSYS. */
    "unshare setns",
    /* The mounts are the boundary. */
    "mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr "
    "name_to_handle_at open_by_handle_at",
    /* Large parts of the kernel, with long records of holes, that data work does not need. */
    "io_uring_setup io_uring_enter io_uring_register bpf perf_event_open userfaultfd modify_ldt "
    "fanotify_init fanotify_mark",
    /* Keyrings and the budget for asynchronous I/O belong to the whole host. */
    "add_key keyctl request_key io_setup",
    /* Reaching into other processes. */
    "kcmp pidfd_getfd process_madvise migrate_pages move_pages",
    /* The host's own business. */
    "reboot kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff acct "
    "quotactl syslog settimeofday clock_settime adjtimex clock_adjtime sethostname setdomainname "
    "iopl ioperm vhangup",
};

/* sync() would flush every disk of the host. The keeper syncs this one's within seconds. */
static const char *const ignored[] = {"sync"};

/* clang-format off */
#define IS(argument, value) {argument, SCMP_CMP_EQ, value, 0}
#define IS_NOT(argument, value) {argument, SCMP_CMP_NE, value, 0}
#define HAS_FLAG(flag) {0, SCMP_CMP_MASKED_EQ, flag, flag}
#define TYPE_IS(value) {1, SCMP_CMP_MASKED_EQ, 0xf, value}
/* clang-format on */

static const struct syscall_filter_rule narrowed[] = {
    {"clone", {{0, SCMP_CMP_MASKED_EQ, SYSCALL_FILTER_NAMESPACES, 0}}},
    {"personality", {IS(0, PER_LINUX)}},
    {"personality", {IS(0, ADDR_NO_RANDOMIZE)}},
    {"personality", {IS(0, 0xffffffff)}},
    {"sendfile", {IS_NOT(2, 0)}},
    {"socketpair", {IS(0, AF_UNIX)}},
    {"socket", {IS(0, AF_UNIX)}},
    {"socket", {IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)}},
    /* Plain TCP and UDP: naming any other protocol would make the kernel load its module. */
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_STREAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_DGRAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_STREAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_DGRAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET6), TYPE_IS(SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
};

static const struct syscall_filter_rule new_namespaces[] = {
    {"clone", {HAS_FLAG(CLONE_NEWUSER)}},   {"clone", {HAS_FLAG(CLONE_NEWNS)}},
    {"clone", {HAS_FLAG(CLONE_NEWPID)}},    {"clone", {HAS_FLAG(CLONE_NEWNET)}},
    {"clone", {HAS_FLAG(CLONE_NEWIPC)}},    {"clone", {HAS_FLAG(CLONE_NEWUTS)}},
    {"clone", {HAS_FLAG(CLONE_NEWCGROUP)}},
};

/*
 * These hold a pipe's lock while they wait for a socket or a terminal. The server has the other end
 * of a run's pipes, and would wait for that lock with no timeout, past even SIGKILL. With an offset
 * the source must be a file. On EINVAL, programs fall back to read() and write().
 */
static const struct syscall_filter_rule splicing[] = {{.name = "splice"}, {"sendfile", {IS(2, 0)}}};

/* sudo and useradd go on without an audit socket only if the refusal is EPROTONOSUPPORT. */
static const struct syscall_filter_rule other_netlink = {
    "socket", {IS(0, AF_NETLINK), IS_NOT(2, NETLINK_ROUTE)}};

/*
 * Put before libseccomp's program, whose rules can't say "all requests but these". Two push input
 * into a terminal, and TIOCSETD makes the kernel load a line discipline's module. The kernel reads
 * only the request's low half, which comes first in memory.
 */
static const struct sock_filter terminal_guard[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 5),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TIOCSTI, 2, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TIOCSETD, 1, 0),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TIOCLINUX, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
};
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "terminal_guard reads the wrong half");

static int export(int file, struct error *err)
{
    struct syscall_filter filter = syscall_filter_new();

    filter.may_be_newer = true;
    syscall_filter_add_names(&filter, SCMP_ACT_ALLOW, allowed, COUNT_OF(allowed));
    syscall_filter_add_names(&filter, SCMP_ACT_ERRNO(EPERM), refused, COUNT_OF(refused));
    syscall_filter_add_names(&filter, SCMP_ACT_ERRNO(0), ignored, COUNT_OF(ignored));
    syscall_filter_add(&filter, SCMP_ACT_ERRNO(EPERM), new_namespaces, COUNT_OF(new_namespaces));
    syscall_filter_add(&filter, SCMP_ACT_ERRNO(EINVAL), splicing, COUNT_OF(splicing));
    syscall_filter_add(&filter, SCMP_ACT_ALLOW, narrowed, COUNT_OF(narrowed));
    syscall_filter_add(&filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), &other_netlink, 1);
    return syscall_filter_export(&filter, file, err);
}

int sandbox_seccomp_compile(struct error *err)
{
    AUTO_BUF struct buf program = BUF_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    AUTO_FD int draft = memfd_create("filter", MFD_CLOEXEC);

    if (draft < 0 || export(draft, err) < 0 || lseek(draft, 0, SEEK_SET) < 0)
        return error_internal(err, "libseccomp could not compile the filter");
    buf_append(&program, terminal_guard, sizeof(terminal_guard));
    if (buf_read_fd(&program, draft, err) < 0)
        return error_wrap(err, "read the seccomp filter");
    return fs_sealed("filter", program.data, program.length, err);
}
