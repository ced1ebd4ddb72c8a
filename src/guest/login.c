#include "guest/login.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/ioctl.h>

#include "alcove/base/fs.h"
#include "alcove/base/text.h"

#define MOST_GROUPS 256

int login_open_terminal(const struct wire_process_request *request, struct msg_fds *fds,
                        struct error *err)
{
    const struct winsize size = {.ws_row = request->rows, .ws_col = request->columns};
    /* /dev is read-only and code can't mount, so this path is safe to follow. */
    AUTO_FD int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    AUTO_FD int slave = -1;

    if (master < 0 && errno == ENOSPC)
        return error_set(err, ERROR_BUSY, "too_many_terminals",
                         "the sandbox has no terminal left; close one");
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        (slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return error_errno(err, "open a terminal");
    for (int i = WIRE_FD_STDIN; i <= WIRE_FD_STDERR; i++)
        if (dup3(slave, fds->fd[i], O_CLOEXEC) < 0)
            return error_errno(err, "pass a terminal on");
    return TAKE_FD(master);
}

/* A static program has no name service, so the files are read as they are. */
static const struct passwd *find_user(const char *user)
{
    AUTO(fclose) FILE *file = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;

    while (file && (entry = fgetpwent(file)) && !text_equal(entry->pw_name, user))
        continue;
    return entry;
}

static int join_groups(const struct passwd *user)
{
    AUTO(fclose) FILE *file = fopen("/etc/group", "re");
    gid_t groups[MOST_GROUPS] = {user->pw_gid};
    size_t count = 1;

    for (const struct group *group; file && (group = fgetgrent(file));)
        for (char **member = group->gr_mem; *member && count < MOST_GROUPS; member++)
            if (text_equal(*member, user->pw_name))
                groups[count++] = group->gr_gid;
    return setgroups(count, groups);
}

int login_become(const char *user, bool has_terminal, struct error *err)
{
    const struct passwd *found = find_user(user);

    if (!found)
        return error_field(err, "user", "the sandbox has no user %s", user);
    if (setenv("HOME", found->pw_dir, 0) < 0 || setenv("USER", user, 0) < 0 ||
        setenv("LOGNAME", user, 0) < 0 || setenv("SHELL", found->pw_shell, 0) < 0 ||
        (has_terminal && fchown(STDIN_FILENO, found->pw_uid, found->pw_gid) < 0) ||
        join_groups(found) < 0 || setgid(found->pw_gid) < 0 || setuid(found->pw_uid) < 0)
        return error_errno(err, "become %s", user);
    return 0;
}
