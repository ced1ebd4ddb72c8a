#include "alcove/root/privilege/privdrop.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/capability.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "alcove/base/fs.h"
#include "alcove/root/state/folders.h"
#include "alcove/store/db/db.h"

DEFINE_AUTO(cap_t, cap_free);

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
    AUTO(cap_free) cap_t none = cap_init();

    umask(077);
    if (leave_terminal(err) < 0)
        return -1;
    if (fchdir(data_dir) < 0)
        return error_errno(err, "enter the data directory");
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
        if (cap_drop_bound(capability) < 0)
            return error_errno(err, "empty the capability bounding set");
    if (setgroups(0, NULL) < 0 || setresgid(PRIVDROP_ID, PRIVDROP_ID, PRIVDROP_ID) < 0 ||
        setresuid(PRIVDROP_ID, PRIVDROP_ID, PRIVDROP_ID) < 0)
        return error_errno(err, "change to the user id %d", PRIVDROP_ID);
    if (!none || cap_set_proc(none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(err, "drop the capabilities");
    return 0;
}

int privdrop_enter_state(const char *path, int *lock, struct error *err)
{
    AUTO_FD int state_dir = -1, data_dir = -1;

    if (geteuid() != 0)
        return error_set(err, ERROR_FORBIDDEN, "not_root", "only root may do this");
    state_dir = folders_open_state(path, false, err);
    if (state_dir < 0 && err->errnum != ENOENT)
        return -1;
    if (state_dir >= 0)
        data_dir = fs_open_dir(state_dir, "data", err);
    if (data_dir < 0 || faccessat(data_dir, DB_FILE, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return error_set(err, ERROR_NOT_FOUND, "no_database",
                         "there is no database in %s; name the daemon's state directory with "
                         "--state-dir or --config",
                         path);
    if (lock) {
        *lock = openat(state_dir, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) < 0)
            return error_errno(err, "stop the daemon first: lock %s", path);
    }
    return privdrop_enter(data_dir, err);
}
