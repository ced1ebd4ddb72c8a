#include "alcove/base/trusted.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "alcove/base/fs.h"
#include "alcove/base/mem.h"

#define MOST_LINKS 40 /* as in the kernel */

#define unsafe(err, ...) error_set(err, ERROR_FORBIDDEN, "unsafe_folder", __VA_ARGS__)

struct walk {
    int at;
    char *passed; /* the path of `at`, for messages */
    char *ahead;
    size_t given; /* the bytes at the end of `ahead` that came from no link */
    unsigned links;
};

static void release(struct walk *walk)
{
    scope_close(&walk->at);
    free(walk->passed);
    free(walk->ahead);
}

static void replace(char **text, char *with)
{
    free(*text);
    *text = with;
}

static id_t sudo_id(const char *variable)
{
    const char *text = getenv(variable);

    return text ? (id_t)strtoul(text, NULL, 10) : 0;
}

static bool is_administrator(uid_t user)
{
    return user == 0 || user == sudo_id("SUDO_UID");
}

/* Many systems give each user a group of their own, and let it write to all that they make. */
static bool others_can_write(const struct stat *info)
{
    bool own_group =
        info->st_gid && info->st_gid == sudo_id("SUDO_GID") && info->st_gid == sudo_id("SUDO_UID");

    return info->st_mode & (own_group ? S_IWOTH : S_IWOTH | S_IWGRP);
}

/* In a sticky folder, such as /tmp, others can't replace what is not theirs. */
static int check_parent(const struct walk *walk, uid_t also, struct error *err)
{
    const char *path = *walk->passed ? walk->passed : "/";
    struct stat info;

    if (fstat(walk->at, &info) < 0)
        return error_errno(err, "inspect %s", path);
    if (!is_administrator(info.st_uid) && info.st_uid != also)
        return unsafe(err,
                      "%s belongs to the user id %u, who could replace what is in it; give it "
                      "to root, or choose another place",
                      path, info.st_uid);
    if (others_can_write(&info) && !(info.st_mode & S_ISVTX))
        return unsafe(err,
                      "others can write to %s, and so replace what is in it; `chmod go-w` it, "
                      "or choose another place",
                      path);
    return 0;
}

static int restart(struct walk *walk, struct error *err)
{
    scope_close(&walk->at);
    replace(&walk->passed, mem_strdup(""));
    walk->at = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return walk->at < 0 ? error_errno(err, "open /") : 0;
}

static int follow_link(struct walk *walk, int link, uid_t owner, const char *path,
                       struct error *err)
{
    char target[PATH_MAX + 1] = "";

    if (!is_administrator(owner))
        return unsafe(err, "%s is a link that the user id %u made; name the folder itself", path,
                      owner);
    if (++walk->links > MOST_LINKS)
        return unsafe(err, "%s leads through more than %d links", path, MOST_LINKS);
    if (readlinkat(link, "", target, PATH_MAX) < 0)
        return error_errno(err, "read the link %s", path);
    replace(&walk->ahead, mem_printf("%s/%s", target, walk->ahead));
    return *target == '/' ? restart(walk, err) : 0;
}

/* A link such as /proc/PID/root leads to a folder that its text need not name. */
static bool is_magic_link(int link)
{
    struct statfs system;

    return fstatfs(link, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Nothing is made where a link leads, since that may be a volume which is not mounted. */
static int step(struct walk *walk, mode_t mode, struct error *err)
{
    const char *start = walk->ahead + strspn(walk->ahead, "/");
    const char *rest = strchrnul(start, '/');
    AUTO_FREE char *name = mem_strndup(start, (size_t)(rest - start));
    AUTO_FREE char *path = mem_printf("%s/%s", walk->passed, name);
    bool is_given = strlen(rest) < walk->given, is_last = !rest[strspn(rest, "/")];
    AUTO_FD int next = -1;
    struct stat info;

    if (is_given)
        walk->given = strlen(rest);
    if (mode && is_given && faccessat(walk->at, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        mkdirat(walk->at, name, is_last ? mode : 0755) < 0 && errno != EEXIST)
        return error_errno(err, "make %s", path);
    next = openat(walk->at, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (next >= 0 && is_magic_link(next)) {
        scope_close(&next);
        next = openat(walk->at, name, O_PATH | O_CLOEXEC);
    }
    if (next < 0 || fstat(next, &info) < 0)
        return error_errno(err, "open %s", path);
    replace(&walk->ahead, mem_strdup(rest));
    if (S_ISLNK(info.st_mode))
        return follow_link(walk, next, info.st_uid, path, err);
    scope_close(&walk->at);
    walk->at = TAKE_FD(next);
    replace(&walk->passed, TAKE(path));
    return 0;
}

int trusted_open(const char *path, mode_t mode, uid_t also, struct error *err)
{
    __attribute__((cleanup(release))) struct walk walk = {.at = -1};
    AUTO_FREE char *current = *path == '/' ? mem_strdup("") : getcwd(NULL, 0);
    int dir;

    if (!current)
        return error_errno(err, "find the current folder");
    walk.ahead = mem_printf("%s/%s", current, path);
    walk.given = strlen(walk.ahead);
    if (restart(&walk, err) < 0)
        return -1;
    while (walk.ahead[strspn(walk.ahead, "/")])
        if (check_parent(&walk, also, err) < 0 || step(&walk, mode, err) < 0)
            return -1;
    dir = openat(walk.at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? error_errno(err, "open %s", path) : dir;
}

int trusted_check_folder(int dir, const char *path, struct error *err)
{
    struct stat info;

    if (fstat(dir, &info) < 0)
        return error_errno(err, "inspect %s", path);
    if (!is_administrator(info.st_uid) || others_can_write(&info))
        return unsafe(err,
                      "%s must belong to root and be writable by root alone; check what is in "
                      "it, and then `chown root` and `chmod go-w` it",
                      path);
    return 0;
}
