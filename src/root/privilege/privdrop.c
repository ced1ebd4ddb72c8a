#include "root/privilege/privdrop.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/capability.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"

DEFINE_AUTO(cap_t, cap_free);

int privdrop_set_ids(uid_t id)
{
    return setgroups(0, NULL) < 0 || setresgid(id, id, id) < 0 ? -1 : setresuid(id, id, id);
}

int privdrop_set_capabilities(const char *kept, struct error *err)
{
    AUTO(cap_free) cap_t set = cap_from_text(kept);

    return !set || cap_set_proc(set) < 0 ? error_errno(err, "drop the capabilities") : 0;
}

int privdrop_bound_capabilities(uint64_t kept, struct error *err)
{
    for (unsigned cap = 0; prctl(PR_CAPBSET_READ, cap) >= 0; cap++)
        if (!(cap < 64 && kept >> cap & 1) && prctl(PR_CAPBSET_DROP, cap) < 0)
            return error_errno(err, "drop a capability");
    return 0;
}

/*
 * A process may type into its controlling terminal, where root's shell reads. Ctrl-C still arrives,
 * as that goes by process group. Behind the leader of a session there is no shell.
 */
static int leave_terminal(struct error *err)
{
    AUTO_FD int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (terminal >= 0 && getsid(0) != getpid() && ioctl(terminal, TIOCNOTTY) < 0)
        return error_errno(err, "give up the terminal");
    return 0;
}

int privdrop_enter(int data_dir, struct error *err)
{
    umask(077);
    if (leave_terminal(err) < 0)
        return -1;
    if ((data_dir < 0 ? chdir("/") : fchdir(data_dir)) < 0)
        return error_errno(err, "enter the data directory");
    if (privdrop_bound_capabilities(0, err) < 0)
        return -1;
    if (privdrop_set_ids(WIRE_SERVER_ID) < 0)
        return error_errno(err, "change to the user id %u", WIRE_SERVER_ID);
    if (privdrop_set_capabilities("=", err) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(err, "drop the capabilities");
    return 0;
}

int privdrop_check_root(struct error *err)
{
    return geteuid() == 0 ? 0
                          : error_set(err, ERROR_FORBIDDEN, "not_root", "only root may do this");
}

int privdrop_close_others(const struct msg_fds *kept)
{
    unsigned next;

    for (unsigned first = STDERR_FILENO + 1;; first = next + 1) {
        next = ~0U;
        for (size_t i = 0; i < kept->count; i++)
            if ((unsigned)kept->fd[i] >= first && (unsigned)kept->fd[i] < next)
                next = (unsigned)kept->fd[i];
        if (next == ~0U)
            return close_range(first, next, 0);
        if (next > first && close_range(first, next - 1, 0) < 0)
            return -1;
    }
}

void privdrop_try(void)
{
    if (geteuid() == 0)
        privdrop_enter(-1, &(struct error){0});
}
